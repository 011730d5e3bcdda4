"""The plugin's errors, and the sentence that reports an unexpected one."""

from http import HTTPStatus

from credence_tap import KEY, logger


class UnsupportedError(Exception):
    """A version, mode or model that the tap cannot serve. The message is one plain sentence."""


class RequestError(Exception):
    """A request that the tap refuses, with the HTTP status to answer."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(f"{KEY}: {message}")
        self.status = status
        self.kind = status.phrase.replace(" ", "") + "Error"


def report_off(error: Exception) -> str:
    """The reason why `error` turns the tap off, which is also logged."""
    if isinstance(error, UnsupportedError):
        logger.warning("%s is off: %s", KEY, error)
        return str(error)
    logger.error("%s is off after an internal fault.", KEY, exc_info=error)
    return f"An internal fault ({type(error).__name__}) turned the tap off; vLLM's log has the details."
