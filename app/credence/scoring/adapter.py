"""The adapter: what turns one model's reads into probabilities. docs/adapters.md has the format."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError, model_validator

from credence.errors import CredenceError
from credence.scoring.canaries import Canary
from credence.scoring.readout import Readout
from credence.scoring.scope import Scope

FILE_NAME = "adapter.json"
FORMAT_VERSION = 1


class DataSummary(BaseModel):
    source: str
    credit: str
    questions: int
    answers: int
    accuracy: float


class Adapter(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    base_model: str
    revision: str | None
    tokenizer_hash: str
    scope: Scope
    data: list[DataSummary]
    fitting: dict[str, Any]
    held_out: dict[str, Any]
    canaries: list[Canary]
    readouts: dict[Literal["answer"], Readout]

    @model_validator(mode="after")
    def _canaries_watch_the_readout(self) -> Self:
        readout = self.readouts.get("answer")
        if readout is None or {len(canary.read) for canary in self.canaries} != {len(readout.rows)}:
            raise ValueError("it needs a read-out, and canaries that cover its rows")
        return self

    @cached_property
    def id(self) -> str:
        """Changes whenever the scores would."""
        weights = "".join(readout.model_dump_json() for readout in self.readouts.values())
        return f"{self.name}@{hashlib.sha256(weights.encode()).hexdigest()[:6]}"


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
        return Adapter.model_validate(content)
    except ValidationError as error:
        raise CredenceError.from_validation(error, f"{path} is damaged") from None


def save_adapter(adapter: Adapter, folder: Path) -> None:
    """One line a field, so that the head of the file can be read. An old adapter is replaced whole."""
    fields = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in adapter.model_dump(mode="json").items()]
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = folder / f"{FILE_NAME}.part"
    unfinished.write_text("{\n" + ",\n".join(fields) + "\n}\n", encoding="utf-8")
    unfinished.replace(folder / FILE_NAME)
