"""Questions, and what is known of their answers."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from credence.engines.base import Json, message_text
from credence.hashing import digest

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_FINGERPRINT_LENGTH = 10


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Option(_Row):
    label: Text
    text: Text


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    role: str
    content: str | list[_Part] | None = None


_CHAT = TypeAdapter(list[_Message])


def checked_chat(messages: Any) -> list[Json]:
    """The messages as they are, if they have the form of a chat."""
    try:
        _CHAT.validate_python(messages)
    except ValidationError as error:
        place = ".".join(map(str, ["messages", *error.errors()[0]["loc"][:2]]))
        raise ValueError(
            f"`{place}` is not as a chat has it. Each message needs a `role`, and a `content` that is "
            'text or a list of parts such as {"type": "text", "text": "..."}.'
        ) from None
    return list(messages)


class RequestFields(BaseModel):
    """What a question may add to its request. A fit or an evaluation sets the temperature and the length."""

    tools: list[Json] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    functions: list[Json] | None = None
    function_call: str | Json | None = None
    documents: list[Json] | None = None
    response_format: Json | None = None
    structured_outputs: Json | None = None
    chat_template_kwargs: Json | None = None
    reasoning_effort: str | None = None
    thinking_token_budget: int | None = None
    stop: str | list[str] | None = None
    stop_token_ids: list[int] | None = None
    allowed_token_ids: list[int] | None = None
    bad_words: list[str] | None = None
    logit_bias: dict[str, float] | None = None
    min_tokens: int | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repetition_penalty: float | None = None


class Served(BaseModel):
    """How a reply in the feedback store came about."""

    generation: Json  # as `Generation.stored` gives it
    created: float
    temperature: float
    model_names: list[str]
    volunteered: bool  # whoever graded it chose to, so such grades are no random sample


class Question(_Row):
    question: Text
    answers: list[Text]  # empty where the sources hold no answer, or no tool should be called
    # A long answer is right where none of its sentences is wrong, and its `answers` are reference texts.
    task: Literal["short", "choice", "math", "json", "long"] = "short"
    choices: list[Option] = []
    context: str | None = None
    passages: list[str] = []  # the parts of a context that has several
    answer_sets: list[list[Text]] = []  # where different answers are right: the names of each
    domain: str | None = None
    messages: list[Json] = []  # a whole chat, which is asked as it is; `question` is the user's last turn
    response_format: Json | None = None
    request: Json = {}  # any of `RequestFields`
    labelled: bool = True  # false: the accepted answers are not known
    reply: str | None = None  # an answer that was given before, and is not generated
    right: bool | None = None  # its grade
    spans: list[tuple[int, int]] | None = None  # the wrong parts of a long `reply`; None: it is not marked
    served: Served | None = None
    family: str | None = None  # what it shares with others that must stay on its side of a split
    origin: str | None = None  # the fingerprint of the question that this one was made from

    @field_validator("task", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _can_be_graded(self) -> Self:
        if self.labelled and not (self.answers or self.has_sources or "tools" in self.request):
            raise ValueError(
                "`answers` is empty, which only a question with a `context`, `documents` or `tools` may be"
            )
        if not self.labelled and self.reply is None and not any(map(str.isalnum, self.question)):
            raise ValueError("`question` holds no word")
        if (self.task == "choice") != bool(self.choices):
            raise ValueError('`choices` and `"task": "choice"` go together')
        if self.choices and not set(self.answers) <= {option.label for option in self.choices}:
            raise ValueError("`answers` must hold labels of `choices`")
        if self.messages and self.messages[-1].get("role") not in ("user", "tool", "function"):
            raise ValueError("`messages` must end with the user's question or a tool's result")
        if self.messages and (self.context or self.choices):
            shown = "\n".join(map(message_text, self.messages))
            if not all(text in shown for text in [*self._passages, *(c.text for c in self.choices)]):
                raise ValueError(
                    "`messages` is asked as it is, so it must hold the `context` and the `choices`"
                )
        return self

    def remade(self, **changes: Any) -> Self:
        """A changed copy that remembers which question it was made from."""
        return self.model_copy(update=changes | {"origin": self.origin or self.fingerprint})

    def as_long(self) -> Self:
        """The same request for a long answer. A grade of the whole reply then stands for each sentence."""
        spans = self.spans
        if spans is None and self.reply is not None and self.right is not None:
            spans = [] if self.right else [(0, len(self.reply))]
        return self.model_copy(update={"task": "long", "choices": [], "spans": spans})

    def held_to(self, schema: Json) -> Self:
        wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        return self.model_copy(update={"response_format": wanted})

    @property
    def is_logged(self) -> bool:
        """Whether it has a reply of which only the text is known."""
        return self.reply is not None and not self.served

    @property
    def is_volunteered(self) -> bool:
        return bool(self.served and self.served.volunteered)

    @property
    def has_sources(self) -> bool:
        """Whether it comes with a passage, documents or a tool's result."""
        has_result = any(message.get("role") in ("tool", "function") for message in self.messages)
        return bool(self.context or "documents" in self.request or has_result)

    @property
    def settings(self) -> Json:
        """What its request holds beside the messages."""
        return self.request | ({"response_format": self.response_format} if self.response_format else {})

    @property
    def identity(self) -> str:
        """The same wherever the question stands, so seeds and splits survive a changed file."""
        ends_with_question = self.messages and self.messages[-1].get("role") == "user"
        earlier = map(str, self.messages[:-1] if ends_with_question else self.messages)
        return digest(
            "\n".join([self.question, self.context or "", *(c.text for c in self.choices), *earlier])
        )

    @property
    def group(self) -> str:
        """Questions on one passage stay together in splits and in resampling."""
        return digest(self.family or self.context or self.question)

    @property
    def fingerprint(self) -> str:
        """A short name for the question as it is asked."""
        return self.identity[-_FINGERPRINT_LENGTH:]

    @property
    def _passages(self) -> list[str]:
        return [self.context] if self.context and not self.passages else self.passages

    @property
    def passage_fingerprints(self) -> set[str]:
        return {digest(f"passage {passage}", _FINGERPRINT_LENGTH) for passage in self._passages}

    @property
    def fingerprints(self) -> set[str]:
        """What an adapter keeps of a question, so that `eval` can leave it out in any form."""
        return {self.fingerprint, self.origin or self.fingerprint} | self.passage_fingerprints

    @property
    def seed(self) -> int:
        return int(self.identity[-7:], 16)


def sample_questions(questions: Iterable[Question], limit: int | None, skip: int = 0) -> list[Question]:
    """A fixed random sample, after the first `skip`. A larger limit only adds to it.

    Repeats count once. Where their grades differ they all stay, so that their mean is the target.
    """
    repeats: dict[tuple[str, str, str], list[Question]] = {}
    for question in questions:
        repeats.setdefault((question.identity, question.reply or "", str(question.settings)), []).append(
            question
        )
    chosen: list[Question] = []
    for key in sorted(repeats)[skip:][:limit]:
        graded = [question for question in repeats[key] if question.right is not None]
        chosen += graded if len({question.right for question in graded}) > 1 else repeats[key][-1:]
    # Questions on one passage go together, so that the engine computes the passage once.
    return sorted(chosen, key=lambda question: digest(question.context or ""))
