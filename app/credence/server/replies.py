"""The shapes of replies, for the API's description. The tests hold every route's replies against them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from credence.scoring.confidence import Checkpoint, Claim, Confidence, Segment
from credence.types import Comparison, Vote

Json = dict[str, Any]


class TokenUsage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    escalation: "TokenUsage | None" = Field(None, description="The larger model's part of these.")


class Error(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorReply(BaseModel):
    error: Error


class _Head(BaseModel):
    id: str
    created: int
    model: str


class AssistantMessage(BaseModel):
    role: Literal["assistant"]
    content: str | None
    refusal: str | None = Field(description="In place of an answer that is withheld.")
    reasoning: str | None = None
    tool_calls: list[Json] | None = None


class ChatChoice(BaseModel):
    index: int
    message: AssistantMessage
    finish_reason: str
    stop_reason: str | int | None = None
    logprobs: Json | None
    confidence: Confidence | None = Field(None, description="Left out where scoring is off.")
    tts: Vote | None = Field(None, description="On the routes that vote.")


class ChatCompletion(_Head):
    object: Literal["chat.completion"]
    choices: list[ChatChoice]
    usage: TokenUsage
    tts: Vote | None = None


class ScoresSoFar(BaseModel, extra="forbid"):
    """Each is sent once, when its text has ended."""

    segments: list[Segment] = []
    claims: list[Claim] = []
    thoughts: list[Checkpoint] = []


class ChunkChoice(BaseModel):
    index: int
    delta: Json
    finish_reason: str | None
    confidence: Confidence | ScoresSoFar | None = Field(None, description="Whole, beside `finish_reason`.")


class ChatChunk(_Head):
    object: Literal["chat.completion.chunk"]
    choices: list[ChunkChoice]
    usage: TokenUsage | None = None
    tts: Vote | None = None


class ResponseReply(BaseModel):
    """OpenAI's response object."""

    id: str
    object: Literal["response"]
    model: str
    status: Literal["in_progress", "completed", "incomplete"]
    output: list[Json]
    usage: Json | None = None
    confidence: Confidence | None = None


class ResponseEvent(BaseModel):
    type: str
    sequence_number: int
    response: ResponseReply | None = None
    delta: str | None = None
    confidence: ScoresSoFar | None = None


class TextChoice(BaseModel):
    index: int
    text: str
    finish_reason: str | None
    logprobs: Json | None


class TextCompletion(_Head):
    object: Literal["text_completion"]
    choices: list[TextChoice]
    usage: TokenUsage | None = None


class ScoreReply(BaseModel):
    model: str
    confidence: Confidence
    usage: TokenUsage


class ComparisonReply(Comparison):
    model: str
    usage: TokenUsage


class ScaCluster(BaseModel):
    answer: str | None
    count: int
    mass: float = Field(description="The probability with which the model gives this answer.")


class ScaReply(ScoreReply):
    mass: float | None
    clusters: list[ScaCluster] = Field(description="The heaviest first. The score is that one's.")
    baselines: dict[str, float]


class Abilities(BaseModel):
    options: list[str] = Field(
        description="The options of `confidence` that this model and server can honour."
    )
    abstain_below: float | None = Field(description="The server's default.")
    max_error: float | None = Field(description="The server's default.")
    feedback: bool = Field(description="Whether the server has a store.")


class ModelCard(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "credence"
    max_model_len: int
    adapter: str | None
    confidence: Abilities


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[ModelCard]


class Graded(BaseModel):
    object: Literal["feedback"] = "feedback"
    id: str
    right: bool
    index: int


class Deleted(BaseModel):
    id: str
    object: Literal["feedback"] = "feedback"
    deleted: bool = True


class AnswerToGrade(BaseModel):
    id: str
    index: int
    created: int
    model: str
    messages: list[Json]
    tools: list[Any] | None = None
    documents: list[Any] | None = None
    content: str
    tool_calls: list[Json]


class Queue(BaseModel):
    object: Literal["list"]
    data: list[AnswerToGrade]


class Status(BaseModel):
    status: str
