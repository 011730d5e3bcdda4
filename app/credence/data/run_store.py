"""A fitting run's work so far, in one SQLite file, so that an interrupted run loses nothing."""

import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.hashing import digest

FORMAT_VERSION = 1
_PRIVATE = 0o600  # it holds prompts and answers

Loader = Callable[[], np.ndarray]  # reads a stored array each time that it is called


class RunStore:
    """Values are filed under what produced them. Each is on disk when its `put` returns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT, _PRIVATE))
            with suppress(PermissionError):  # another user's, who has shared it
                path.chmod(_PRIVATE)  # before SQLite opens its journals, which get the same mode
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
        value = self._value(_key(origin))
        return None if value is None else dict(json.loads(value))

    def put_json(self, origin: object, value: Json) -> None:
        self._put(origin, json.dumps(value, separators=(",", ":")).encode())

    def has(self, origin: object) -> bool:
        return self._execute("SELECT 1 FROM results WHERE key = ?", _key(origin)) is not None

    def vector(self, origin: object) -> Loader:
        return partial(self._array, _key(origin), "<f4", (-1,))

    def put_vector(self, origin: object, value: np.ndarray) -> None:
        self._put(origin, value.astype("<f4").tobytes())

    def put_matrix(self, origin: object, value: np.ndarray) -> None:
        """In half precision, since there is a row for every token."""
        self._put(origin, value.astype("<f2").tobytes())

    def matrix(self, origin: object, width: int) -> Loader:
        return partial(self._array, _key(origin), "<f2", (-1, width))

    def _array(self, key: str, kind: str, shape: tuple[int, ...]) -> np.ndarray:
        return np.frombuffer(self._value(key) or b"", kind).reshape(shape)

    def _value(self, key: str) -> bytes | None:
        return self._execute("SELECT value FROM results WHERE key = ?", key)

    def _put(self, origin: object, value: bytes) -> None:
        self._execute("INSERT OR REPLACE INTO results VALUES (?, ?)", _key(origin), value)

    def _execute(self, statement: str, *values: object) -> bytes | None:
        try:
            row = self._database.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise CredenceError(
                f"Cannot use the run file {self._path}: {error}. The same command resumes from it."
            ) from None
        return None if row is None else row[0]


def _key(origin: object) -> str:
    return digest(json.dumps(origin, sort_keys=True))
