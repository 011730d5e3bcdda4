"""The public sets as plain rows, from a local copy or else from where their authors publish them."""

import gzip
import json
import os
from dataclasses import dataclass
from pathlib import Path

from credence.engines.base import Json
from credence.files import write_atomically

_DOWNLOADS = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "credence/public"


@dataclass(frozen=True)
class PublicSets:
    folder: Path

    def rows(self, name: str) -> list[Json]:
        kept = _DOWNLOADS / f"{name}.jsonl"
        copies = [self.folder / f"{name}.jsonl", self.folder / f"tasks/{name}.jsonl.gz", kept]
        if not (path := next(filter(Path.exists, copies), None)):
            from questions.downloads import download  # the hub's client takes seconds to import

            text = "".join(json.dumps(row) + "\n" for row in download(name))
            kept.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path := kept, text)
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            return list(map(json.loads, file))

    def part(self, name: str, unseen: bool) -> list[Json]:
        return self.rows(f"{name}.{'test' if unseen else 'train'}")
