"""The adapter: what turns one model's reads into probabilities. docs/adapters.md has the format."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from credence.adapter.canaries import Canary
from credence.adapter.feature_names import COUNTS, Purpose
from credence.adapter.lora import Lora, lora_name
from credence.adapter.readout import Calibrator, Finite, Logistic, Readout
from credence.adapter.scope import Scope, narrowing_of, temperature_of
from credence.engines.base import Json
from credence.errors import CredenceError
from credence.hashing import digest
from credence.settings import STRATEGIES, Strategy

FILE_NAME = "adapter.json"
FORMAT_VERSION = 3


class DataSummary(BaseModel):
    source: str
    credit: str
    questions: int
    answers: int
    accuracy: float | None


class SegmentFit(Finite):
    calibrators: dict[Strategy, Calibrator] = Field(min_length=len(STRATEGIES))
    surprisal_threshold: float  # where the `entropy` strategy cuts
    # The weight of a segment's own score beside later ones: along the real text, and sampled branches.
    real_alpha: float = Field(ge=0, le=1)
    branch_alpha: float = Field(ge=0, le=1)


class SampleScope(Finite):
    """How much agreement says depends on how the samples were drawn."""

    max_samples: int
    min_temperature: float
    max_temperature: float
    narrowing: dict[str, float] = Field(default_factory=dict)

    def covers(self, request: Json, samples: int) -> bool:
        in_range = self.min_temperature <= temperature_of(request) <= self.max_temperature
        return samples <= self.max_samples and in_range and narrowing_of(request) == self.narrowing


class VoteFit(Finite, validate_by_name=True, serialize_by_alias=True):
    scope: SampleScope
    right: Logistic  # that a cluster's answer is right
    # The accuracy that a few more samples are expected to add, and the least for which they are drawn.
    expected_gain: Logistic = Field(alias="hope")
    least_gain: float = Field(alias="least_hope")


class ScaFit(Finite):
    scope: SampleScope
    right: Logistic


class Ballot(NamedTuple):
    """One sample's part in a vote."""

    cluster: int  # numbered in order of first appearance
    score: float
    truncated: bool = False


class Record(Finite):
    """One question's graded samples."""

    temperature: float
    among_options: bool
    ballots: list[Ballot]
    right: list[bool]
    greedy_first: bool = False  # the first ballot is the greedy answer's, and not drawn at `temperature`

    @property
    def is_vote(self) -> bool:
        return len(self.ballots) > 1

    @property
    def samples(self) -> range:
        """The indices of the ballots that were drawn at `temperature`."""
        return range(self.greedy_first, len(self.ballots))

    def in_order(self, order: Sequence[int]) -> Self:
        """As if just these had come, in this order. The greedy answer can only come first."""
        numbers: dict[int, int] = {}
        ballots = [self.ballots[index] for index in order]
        return self.model_copy(
            update={
                "ballots": [b._replace(cluster=numbers.setdefault(b.cluster, len(numbers))) for b in ballots],
                "right": [self.right[index] for index in order],
                "greedy_first": self.greedy_first and order[0] == 0,
            }
        )


class Evidence(Finite):
    """What an error bound is computed from. The read-out saw neither part, and no calibrator the second."""

    calibration: list[Record]
    held_out: list[Record]


class Adapter(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    base_model: str
    revision: str | None
    tokenizer_hash: str
    labelled: bool = True  # false: it predicts agreement between samples, and is not calibrated
    scope: Scope
    data: list[DataSummary]
    fitting: dict[str, Any]
    held_out: dict[str, Any]
    canaries: list[Canary]
    readouts: dict[Purpose, Readout]
    # Each of these is missing where the fit had too little of the data that it needs.
    supplied_scope: Scope | None = None
    segments: SegmentFit | None = None
    votes: VoteFit | None = None
    sca: ScaFit | None = None
    lora: Lora | None = None
    evidence: Evidence = Evidence(calibration=[], held_out=[])
    seen_questions: str = ""  # a short digest of each, with spaces between
    folder: Path = Field(Path(), exclude=True)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        readout = self.readouts.get("answer")
        if readout is None or {len(canary.read) for canary in self.canaries} != {len(readout.rows)}:
            raise ValueError("it needs a read-out, and canaries that cover its rows")
        if not all(readout.takes(COUNTS[purpose]) for purpose, readout in self.readouts.items()):
            raise ValueError("the sizes of a read-out's rows and weights disagree")
        if self.segments and "prefix" not in self.readouts:
            raise ValueError("`segments` needs a read-out for prefixes")
        return self

    @cached_property
    def id(self) -> str:
        """Changes whenever the scores would."""
        parts = [*self.readouts.values(), self.segments, self.votes, self.sca, self.lora]
        weights = "".join(part.model_dump_json() for part in parts if part)
        return f"{self.name}@{digest(weights, 6)}"


def load_adapter(folder: Path) -> Adapter:
    path = folder if folder.name == FILE_NAME else folder / FILE_NAME
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise CredenceError(f"Cannot read the adapter {path}: {error}") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if version != FORMAT_VERSION:
        raise CredenceError(
            f"{path} has format version {version}, and this Credence reads version {FORMAT_VERSION}. "
            "Upgrade Credence, or fit the adapter again."
        )
    try:
        adapter = Adapter.model_validate(content | {"folder": path.parent})
        if adapter.lora and lora_name(path.parent / adapter.lora.name) != adapter.lora.name:
            raise CredenceError(
                f"The files in {path.parent / adapter.lora.name} are not those that were fitted."
            )
    except ValidationError as error:
        raise CredenceError.from_validation(error, f"{path} is damaged") from None
    except OSError as error:
        raise CredenceError(f"Cannot read the adapter's LoRA: {error}") from None
    return adapter


def lora_folders(adapters: Iterable[Adapter]) -> tuple[Path, ...]:
    return tuple(adapter.folder / adapter.lora.name for adapter in adapters if adapter.lora)


def save_adapter(adapter: Adapter, folder: Path) -> None:
    """One line a field, so that the head of the file can be read. An old adapter is replaced whole."""
    content = adapter.model_dump(mode="json")
    fields = [f'"{name}": {json.dumps(value, separators=(",", ":"))}' for name, value in content.items()]
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = folder / f"{FILE_NAME}.part"
    unfinished.write_text("{\n" + ",\n".join(fields) + "\n}\n", encoding="utf-8")
    unfinished.replace(folder / FILE_NAME)
