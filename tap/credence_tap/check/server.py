"""A vLLM server on loopback, with a key of its own, and a client of it."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from typing import Any

HOST = "127.0.0.1"
REQUEST_SECONDS = 900
STOP_SECONDS = 30
LOG_TAIL_BYTES = 6000


class CheckError(Exception):
    """The check could not be carried out."""


class Client:
    def __init__(self, port: int, key: str) -> None:
        self._port = port
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def fetch(self, path: str, body: object = None) -> bytes:
        """The whole body of a GET, or of a POST of `body`."""
        with closing(HTTPConnection(HOST, self._port, timeout=REQUEST_SECONDS)) as connection:
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, data, self._headers)
            response = connection.getresponse()
            content = response.read()
        if response.status != HTTPStatus.OK:
            raise CheckError(f"{path} answered {response.status}: {content[:500].decode(errors='replace')}")
        return content

    def json(self, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(path, body))


@contextmanager
def serve(model: str, flags: Sequence[str], tap: bool) -> Iterator[Client]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    key = secrets.token_urlsafe()
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", model, *flags]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [*command, "--host", HOST, "--port", str(port)],
            env={**os.environ, "VLLM_API_KEY": key, "CREDENCE_TAP": str(int(tap))},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            client = Client(port, key)
            _wait(process, client)
            yield client
        except (CheckError, OSError) as error:
            size = os.fstat(log.fileno()).st_size
            tail = os.pread(log.fileno(), LOG_TAIL_BYTES, max(0, size - LOG_TAIL_BYTES))
            raise CheckError(f"{error}\n\nThe end of vLLM's log:\n{tail.decode(errors='replace')}") from None
        finally:
            _stop(process)


def _wait(process: subprocess.Popen[bytes], client: Client) -> None:
    # No deadline: downloading and compiling a large model can take an hour.
    while process.poll() is None:
        with suppress(OSError):
            client.fetch("/health")
            return
        time.sleep(1)
    raise CheckError(f"vLLM ended with status {process.returncode} before it was ready.")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(STOP_SECONDS)
    with suppress(ProcessLookupError):  # A worker that is left would keep its device's memory.
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
