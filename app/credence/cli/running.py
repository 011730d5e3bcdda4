"""Running a command's coroutine."""

import signal
import sys
from collections.abc import Coroutine
from typing import Any

from credence.errors import CredenceError
from credence.settings import LogFormat

RESUMABLE = "Interrupted. Run the same command to resume."


def run(
    command: Coroutine[Any, Any, None], if_stopped: str | None, log_format: LogFormat | None = None
) -> None:
    """A signal cancels the command, so that it closes what it opened. `if_stopped` makes that a failure."""
    import asyncio

    import uvloop

    from credence.logs import configure_logging

    async def main() -> None:
        task = asyncio.ensure_future(command)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, task.cancel)
        await task

    configure_logging(log_format or "text", serving=log_format is not None)
    try:
        uvloop.run(main())
    except CredenceError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:  # a full disk, above all, which any library can meet
        sys.exit(f"Error: {error}")
    except (KeyboardInterrupt, asyncio.CancelledError):
        if if_stopped is not None:
            sys.exit(if_stopped)
