"""Failures whose message is written for the user."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pydantic import ValidationError


class CredenceError(Exception):
    """The command line prints the message and exits; the API sends it in OpenAI's shape."""

    status = 500

    def __init__(
        self,
        message: str,
        *,
        param: str | None = None,
        code: str | None = None,
        status: int | None = None,
        quotes_peer: bool = False,
    ) -> None:
        """`quotes_peer`: the message holds another server's text, which can quote a prompt or an answer."""
        super().__init__(message)
        self.quotes_peer = quotes_peer
        self.param = param
        self.code = code
        if status is not None:
            self.status = status

    @classmethod
    def from_validation(cls, error: "ValidationError", where: str = "") -> Self:
        """Name the first bad field, without its value, which may be a prompt or a key."""
        problem = error.errors(include_url=False, include_input=False)[0]
        field = ".".join(str(part)[:100] for part in problem["loc"])
        reason = problem["msg"].removeprefix("Value error, ")
        parts = [where, field and f"`{field}`", reason]
        return cls(": ".join(filter(None, parts)), param=field or None)


class RequestError(CredenceError):
    """The caller asked for something that cannot be done."""

    status = 400


class EngineError(CredenceError):
    """The engine could not be reached, or its reply made no sense."""

    status = 502


class Unreachable(EngineError):
    """Nothing listens where the engine should be, or it is not fit for traffic."""

    status = 503


class Overloaded(EngineError):
    """The engine is alive, and turned a request away for now with 429 or 503."""

    status = 429


class EngineTimeout(EngineError):
    """The engine took a request, and then sent nothing for too long."""

    status = 504


class UnfitEngine(CredenceError):
    """The engine works, but lacks something that scoring needs."""


def unknown_model(name: str, served: Iterable[str]) -> RequestError:
    return RequestError(
        f"The model `{name}` does not exist. This server has: {', '.join(served)}.",
        param="model",
        code="model_not_found",
        status=404,
    )
