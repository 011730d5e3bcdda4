"""What a policy tells its route, which renders it. A choice's events end with its `Finished`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from credence.engines.deltas import Chunk, Delta
from credence.scoring.confidence import Confidence, Segment
from credence.types import Vote


@dataclass(slots=True)
class Text:
    """More of a choice. Of `chunk`, which it came in, only the fields beside the deltas count."""

    index: int
    chunk: Chunk
    delta: Delta


@dataclass(slots=True)
class SegmentScored:
    index: int
    segment: Segment


@dataclass(slots=True)
class VoteProgress:
    index: int
    chunk: Chunk  # of the latest sample
    vote: Vote


@dataclass(slots=True)
class Finished:
    index: int
    finish_reason: str | None
    stop_reason: str | int | None
    confidence: Confidence | None
    vote: Vote | None = None


Event = Text | SegmentScored | VoteProgress | Finished
Emit = Callable[[Event], Awaitable[None]]
