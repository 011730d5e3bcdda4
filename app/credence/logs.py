"""How log lines look."""

import logging
import os
from contextvars import ContextVar

from pythonjsonlogger.json import JsonFormatter

from credence.settings import LogFormat

# Tasks inherit it, so a line from a sample or a read names the request that it belongs to.
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def configure_logging(log_format: LogFormat, serving: bool) -> None:
    handler = logging.StreamHandler()
    if log_format == "json":
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # they would break the lines
        handler.setFormatter(
            JsonFormatter(
                ["levelname", "name", "message"], rename_fields={"levelname": "level"}, timestamp=True
            )
        )
    else:
        layout = "%(asctime)s %(levelname)s [%(request_id)s] %(message)s"
        handler.setFormatter(logging.Formatter(layout, "%H:%M:%S", defaults={"request_id": "-"}))
    handler.addFilter(_add_request_id)
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("credence").setLevel(logging.INFO)
    # `eval` and `ask` run a server too, whose line for each request would bury their own output.
    logging.getLogger("credence.requests").setLevel(logging.INFO if serving else logging.WARNING)


def _add_request_id(record: logging.LogRecord) -> bool:
    if current := request_id.get():
        record.request_id = current
    return True
