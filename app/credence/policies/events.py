"""What a policy tells its route, which renders it. A choice's events end with its `Finished`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from credence.engines.base import Json
from credence.engines.deltas import Chunk, Delta, joined
from credence.scoring.confidence import Checkpoint, Claim, Confidence, Part, Segment
from credence.scoring.generation import Generation
from credence.scoring.scorer import Scorer
from credence.types import Vote


@dataclass(slots=True)
class Text:
    """More of a choice. Of `chunk`, which it came in, only the fields beside the deltas count."""

    index: int
    chunk: Chunk
    delta: Delta


@dataclass(slots=True)
class PartScored:
    index: int
    part: Part

    @property
    def confidence(self) -> Json:
        """As a stream shows it. `segments` is always there, for clients that read only that."""
        name = {Segment: "segments", Claim: "claims", Checkpoint: "thoughts"}[type(self.part)]
        return {"segments": []} | {name: [self.part.model_dump(exclude={"revised_score"})]}


@dataclass(slots=True)
class VoteProgress:
    index: int
    chunk: Chunk  # of the latest sample
    vote: Vote


@dataclass(frozen=True)
class Origin:
    """What a score was computed from. It is for the server's own books, and is never rendered."""

    scorer: Scorer
    request: Json
    generation: Generation | None


@dataclass(slots=True)
class Finished:
    index: int
    finish_reason: str | None
    stop_reason: str | int | None
    confidence: Confidence | None
    vote: Vote | None = None
    origin: Origin | None = None


Event = Text | PartScored | VoteProgress | Finished
Emit = Callable[[Event], Awaitable[None]]


class Kept:
    """Fed events, it holds each choice's text and ending."""

    def __init__(self) -> None:
        self.texts: dict[int, list[Text]] = {}
        self.endings: dict[int, Finished] = {}

    async def feed(self, event: Event) -> None:
        if isinstance(event, Text):
            self.texts.setdefault(event.index, []).append(event)
        elif isinstance(event, Finished):
            self.endings[event.index] = event

    def delta(self, index: int) -> Delta:
        return joined([text.delta for text in self.texts[index]])
