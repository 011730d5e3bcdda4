"""A fitting run's work so far, in one SQLite file, so that an interrupted run loses nothing."""

import json
import sqlite3
from pathlib import Path

import numpy as np

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.hashing import digest

FORMAT_VERSION = 1


class RunStore:
    """Values are filed under what produced them. Each is on disk when its `put` returns."""

    def __init__(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, isolation_level=None, timeout=60)
            [version] = self._database.execute("PRAGMA user_version").fetchone()
            if version not in (0, FORMAT_VERSION):
                self.close()
                raise CredenceError(f"{path} has run format {version}. Upgrade Credence to open it.")
            self._database.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                PRAGMA user_version = {FORMAT_VERSION};
                CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value BLOB NOT NULL);
            """)
        except (OSError, sqlite3.Error) as error:
            raise CredenceError(f"Cannot open the run file {path}: {error}") from None

    def close(self) -> None:
        self._database.close()

    def get_json(self, origin: object) -> Json | None:
        value = self._get(origin)
        return None if value is None else dict(json.loads(value))

    def put_json(self, origin: object, value: Json) -> None:
        self._put(origin, json.dumps(value, separators=(",", ":")).encode())

    def get_vector(self, origin: object) -> np.ndarray | None:
        value = self._get(origin)
        return None if value is None else np.frombuffer(value, "<f4")

    def put_vector(self, origin: object, value: np.ndarray) -> None:
        self._put(origin, value.astype("<f4").tobytes())

    def _get(self, origin: object) -> bytes | None:
        row = self._database.execute("SELECT value FROM results WHERE key = ?", [_key(origin)]).fetchone()
        return None if row is None else bytes(row[0])

    def _put(self, origin: object, value: bytes) -> None:
        self._database.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", [_key(origin), value])


def _key(origin: object) -> str:
    return digest(json.dumps(origin, sort_keys=True))
