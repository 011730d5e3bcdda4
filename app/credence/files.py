"""Writing files so that a failure loses nothing."""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from credence.errors import CredenceError


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` by the whole of `content`, or leave it as it was."""
    unfinished = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with unfinished.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise CredenceError(f"Cannot write {path}: {error.strerror}.") from None


def stamp_of(path: Path) -> str:
    """A text that changes whenever the file is written, replaced or removed."""
    try:
        found = path.stat()
    except OSError:
        return ""
    return f"{found.st_ino} {found.st_mtime_ns} {found.st_size}"


@contextmanager
def exclusive(folder: Path, if_taken: str) -> Iterator[None]:
    """Hold a folder against other processes. The lock ends with this one, however that ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CredenceError(if_taken) from None
        yield
    finally:
        os.close(descriptor)
