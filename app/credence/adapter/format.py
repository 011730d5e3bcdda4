"""The adapter: what turns one model's states into probabilities. docs/how-it-works.md has the format."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from credence.adapter.calibration import Calibration, is_own_data
from credence.adapter.canaries import Canary
from credence.adapter.claims import LongFit
from credence.adapter.feature_names import READ_FEATURES, TAP_FEATURES, Purpose
from credence.adapter.lora import NAME_PREFIX, Lora, lora_name
from credence.adapter.migration import from_format_3
from credence.adapter.readout import Readout
from credence.adapter.scope import Scope
from credence.adapter.tap_head import TapHead
from credence.engines.base import Tap
from credence.errors import CredenceError
from credence.files import stamp_of, write_atomically
from credence.hashing import digest
from credence.shipped import ADAPTERS

FILE_NAME = "adapter.json"
FORMAT_VERSION = 4


class DataSummary(BaseModel):
    source: str
    credit: str
    questions: int
    answers: int
    accuracy: float | None
    use: str = "answers"  # as a recipe's source has it, which says what heads it taught


class TapFit(Calibration):
    """The tap's heads, and what is fitted on their scores."""

    layer: int
    heads: dict[Purpose, TapHead] = Field(min_length=1)
    long: LongFit | None = Field(None, exclude_if=lambda fit: fit is None)

    @model_validator(mode="after")
    def _heads_agree(self) -> Self:
        if any(head.features != TAP_FEATURES[purpose] for purpose, head in self.heads.items()):
            raise ValueError("a head has other features than this Credence computes")
        if not np.isfinite(self.tap.weight).all():  # type: ignore[arg-type]
            raise ValueError("a head's weights are not finite")
        if self.long and "claim" not in self.heads:
            raise ValueError("`long` needs a head for sentences")
        return self

    @cached_property
    def tap(self) -> Tap:
        """All heads' rows together."""
        weights, biases = zip(*(head.projection for head in self.heads.values()), strict=True)
        return Tap(self.layer, np.vstack(weights), np.concatenate(biases))

    @cached_property
    def columns(self) -> dict[Purpose, slice]:
        """Where each head's rows are among the tap's."""
        ends = np.cumsum([len(head.projection[1]) for head in self.heads.values()]).tolist()
        return {purpose: slice(a, b) for purpose, a, b in zip(self.heads, [0, *ends], ends, strict=False)}


class Adapter(Calibration):
    """Its own calibration is that of the read."""

    format_version: int = FORMAT_VERSION
    name: str
    base_model: str
    revision: str | None
    tokenizer_hash: str
    labelled: bool = True  # false: it predicts agreement between samples, and is not calibrated
    scope: Scope
    head_scopes: dict[Purpose, Scope] = {}  # of the heads that were fitted on other requests than answers'
    data: list[DataSummary]
    fitting: dict[str, Any]
    canaries: list[Canary]
    readouts: dict[Purpose, Readout]
    tap: TapFit | None = None
    lora: Lora | None = None
    thought_end: list[int] = []  # the tokens with which the model goes from its thoughts to its answer
    seen_questions: str = ""  # a short digest of each, with spaces between
    folder: Path = Field(Path(), exclude=True)
    stamp: str | None = Field(None, exclude=True)  # of its file, from just before that was read

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        readout = self.readouts.get("answer")
        if readout is None or {len(canary.read) for canary in self.canaries} != {len(readout.rows)}:
            raise ValueError("it needs a read-out, and canaries that cover its rows")
        if not all(
            readout.takes(READ_FEATURES.get(purpose, [])) for purpose, readout in self.readouts.items()
        ):
            raise ValueError("a read-out's rows, features and weights disagree")
        if "thought" in self.readouts and not self.thought_end:
            raise ValueError("a head for thoughts needs `thought_end`")
        if self.segments and "prefix" not in self.readouts:
            raise ValueError("`segments` needs a read-out for prefixes")
        return self

    @property
    def served_until(self) -> float:
        """When the latest answer was served that it has learnt from a feedback store."""
        return float(self.fitting.get("served_until", 0))

    @property
    def supplied_prior(self) -> float | None:
        """The share of right answers among the supplied ones that it was last fitted on."""
        graded = [
            (d.accuracy, d.answers) for d in self.data if d.use == "supplied" and d.accuracy is not None
        ]
        share = sum(a * count for a, count in graded) / sum(count for _, count in graded) if graded else None
        prior: float | None = self.fitting.get("supplied_prior", share and round(share, 2))
        return prior

    @property
    def claim_prior(self) -> float | None:
        """The same for sentences."""
        prior: float | None = self.fitting.get("claim_prior")
        return prior

    @property
    def saw_own_supplied(self) -> bool:
        """Whether the head for supplied answers learnt from the user's, which can be of any length."""
        return any(each.use == "supplied" and is_own_data(each.source, each.credit) for each in self.data)

    @property
    def knows_writer(self) -> bool:
        """Whether the head for sentences was fitted on long replies that the user supplied."""
        return bool(self.fitting.get("knows_writer"))

    @cached_property
    def id(self) -> str:
        """A name that changes whenever the scores would."""
        parts = [*self.readouts.values(), self.segments, self.votes, self.sca, self.lora, self.tap]
        # What format 4 added beside the weights is left out, so an older adapter keeps its id.
        added: Any = {"features": True, "canaries": {"__all__": {"token_ids"}}}
        weights = "".join(part.model_dump_json(exclude=added) for part in parts if part)
        return f"{self.name}@{digest(weights, 6)}"


def adapter_file(given: Path) -> Path:
    """That of a folder, of the shipped adapter of that name, or of hf://NAME, which is downloaded."""
    if given.parts[:1] == ("hf:",):
        return _downloaded("/".join(given.parts[1:])) / FILE_NAME
    folder = ADAPTERS / given if not given.exists() and (ADAPTERS / given / FILE_NAME).exists() else given
    return folder if folder.name == FILE_NAME else folder / FILE_NAME


def _downloaded(name: str) -> Path:
    from huggingface_hub import snapshot_download  # it is slow to import

    repository, _, revision = name.partition("@")
    try:
        wanted = [FILE_NAME, f"{NAME_PREFIX}*"]
        return Path(snapshot_download(repository, revision=revision or None, allow_patterns=wanted))
    except (OSError, ValueError) as error:
        raise CredenceError(f"Cannot download the adapter hf://{name}: {error}") from None


def load_adapter(given: Path) -> Adapter:
    path = adapter_file(given)
    stamp = stamp_of(path)
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise CredenceError(f"Cannot read the adapter {path}: {error}") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if version not in (3, FORMAT_VERSION):
        raise CredenceError(
            f"{path} has format version {version}, and this Credence reads versions 3 and {FORMAT_VERSION}. "
            "Upgrade Credence, or fit the adapter again."
        )
    try:
        content = from_format_3(content) if version == 3 else content
        adapter = Adapter.model_validate(content | {"folder": path.parent, "stamp": stamp})
        if adapter.lora and lora_name(path.parent / adapter.lora.name) != adapter.lora.name:
            raise CredenceError(
                f"The files in {path.parent / adapter.lora.name} are not those that were fitted."
            )
    except ValidationError as error:
        raise CredenceError.from_validation(error, f"{path} is damaged") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise CredenceError(f"{path} is damaged: {error!r}") from None
    except OSError as error:
        raise CredenceError(f"Cannot read the adapter's LoRA: {error}") from None
    return adapter


def lora_folders(adapters: Iterable[Adapter]) -> tuple[Path, ...]:
    return tuple(adapter.folder / adapter.lora.name for adapter in adapters if adapter.lora)


def save_adapter(adapter: Adapter, folder: Path) -> None:
    """One line a field, so that the head of the file can be read. An old adapter is replaced whole."""
    content = adapter.model_dump(mode="json")
    fields = [f'"{name}": {json.dumps(value, separators=(",", ":"))}' for name, value in content.items()]
    write_atomically(folder / FILE_NAME, "{\n" + ",\n".join(fields) + "\n}\n")
