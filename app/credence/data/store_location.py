"""Telling a feedback store's name from a file's, without the database library, which is slow to import."""

import re
from pathlib import Path

FILE_NAME = "feedback.sqlite"
HOW_TO_DRAW = 'Grade what GET /v1/feedback/queue gives, with "random": true, or give --judge-url.'


def is_database_url(location: str) -> bool:
    return bool(re.match(r"postgres(ql)?(\+\w+)?://", location))


def is_store(location: str) -> bool:
    return is_database_url(location) or (Path(location) / FILE_NAME).is_file()


def shown_location(location: str) -> str:
    """A URL can hold a password in several places, so none of it is shown."""
    return "PostgreSQL" if is_database_url(location) else location
