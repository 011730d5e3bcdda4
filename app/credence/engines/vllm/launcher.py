"""Starting vLLM as a child process, and starting it again when it dies."""

import asyncio
import logging
import os
import secrets
import shlex
import shutil
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from credence.engines.http_client import HttpClient
from credence.engines.vllm.bundled_tap import plugin_path
from credence.errors import CredenceError, EngineError

logger = logging.getLogger(__name__)

_RESTART_DELAY_SECONDS = 3
_SHUTDOWN_SECONDS = 15
# Runs a command, and ends its whole process group once the standard input closes, as it does when we are
# killed. Linux's parent-death signal would miss vLLM's workers, and macOS has none.
_WITH_WATCHDOG = """
exec 3<&0 </dev/null
(trap '' TERM; read -r _ <&3; kill -TERM 0; sleep 2; kill -KILL 0) &
exec "$@" 3<&-
"""


@asynccontextmanager
async def launched_vllm(command: str, model: str) -> AsyncIterator[HttpClient]:
    """A client of a vLLM that is up, with the tap. It listens on loopback, behind a key that only we hold."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [word.replace("{model}", model) for word in shlex.split(command)]
    arguments += ["--host", "127.0.0.1", "--port", str(port)]
    with plugin_path() as plugin, closing(_Child(arguments, secrets.token_urlsafe(), plugin)) as child:
        await child.start()
        try:
            async with HttpClient(f"http://127.0.0.1:{port}/v1", child.api_key) as client:
                await _wait_until_up(client, child)
                supervisor = asyncio.create_task(child.supervise())
                try:
                    yield client
                finally:
                    supervisor.cancel()
        finally:
            await child.stop()


class _Child:
    process: asyncio.subprocess.Process

    def __init__(self, arguments: list[str], api_key: str, plugin: str) -> None:
        self._arguments = arguments
        self._plugin = plugin
        self.api_key = api_key
        self._lifeline = os.pipe()

    async def start(self) -> None:
        # The `vllm` extra puts its command beside our interpreter, which may not be on PATH.
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
        packages = os.pathsep.join(filter(None, [self._plugin, os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PATH": path, "PYTHONPATH": packages, "VLLM_API_KEY": self.api_key}
        if not shutil.which(self._arguments[0], path=path):
            raise CredenceError(
                f"Cannot run `{self._arguments[0]}`: there is no such program. Install Credence's `vllm` "
                "extra, or set --vllm-command."
            )
        logger.info("Starting %s", self._arguments[0])
        command = ["/bin/sh", "-c", _WITH_WATCHDOG, "credence", *self._arguments]
        self.process = await asyncio.create_subprocess_exec(
            *command, stdin=self._lifeline[0], env=environment, start_new_session=True
        )

    async def supervise(self) -> None:
        while True:
            status = await self.process.wait()
            logger.error("vLLM exited with status %s; starting it again", status)
            self._signal_all(signal.SIGKILL)  # its workers would keep the GPU's memory
            await asyncio.sleep(_RESTART_DELAY_SECONDS)
            try:
                await self.start()
            except (CredenceError, OSError) as error:
                logger.error("%s", error)

    async def stop(self) -> None:
        self._signal_all(signal.SIGTERM)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.process.wait(), _SHUTDOWN_SECONDS)
        finally:
            self._signal_all(signal.SIGKILL)

    def close(self) -> None:
        for end in self._lifeline:
            os.close(end)

    def _signal_all(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group
            os.killpg(self.process.pid, number)


async def _wait_until_up(client: HttpClient, child: _Child) -> None:
    """With no deadline, since a large model's first download can take hours."""
    while child.process.returncode is None:
        with suppress(EngineError):
            await client.call("models")
            return
        await asyncio.sleep(0.5)
    raise CredenceError(
        f"vLLM exited with status {child.process.returncode} before it was ready. Its output is above."
    )
