"""Several gateway processes on one port."""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from multiprocessing.process import BaseProcess

import uvloop
from prometheus_client.multiprocess import mark_process_dead

from credence import metrics
from credence.logs import configure_logging
from credence.server.lifecycle import open_backends, serving
from credence.settings import ServerSettings

logger = logging.getLogger(__name__)

_RESTART_DELAY_SECONDS = 1.0
_EXIT_SECONDS = 5.0  # after draining; a worker that is stuck is then killed


@asynccontextmanager
async def running_workers(
    listener: socket.socket, settings: ServerSettings, metrics_folder: str
) -> AsyncIterator[None]:
    """A worker that dies is started again. On leaving, each drains its requests."""
    # Workers read this as they import the metrics. This process has done so already, and stays out.
    os.environ[metrics.SHARED_FOLDER_VARIABLE] = metrics_folder

    async def keep_one() -> None:
        while True:
            worker = multiprocessing.get_context("spawn").Process(target=_work, args=(listener, settings))
            worker.start()
            try:
                await _until_readable(worker.sentinel)
            finally:
                await _end(worker, settings.drain_seconds + _EXIT_SECONDS)
                mark_process_dead(worker.pid, metrics_folder)  # type: ignore[no-untyped-call]
            logger.error("A worker exited with status %s; starting another", worker.exitcode)
            await asyncio.sleep(_RESTART_DELAY_SECONDS)

    keepers = [asyncio.create_task(keep_one()) for _ in range(settings.workers)]
    try:
        yield
    finally:
        listener.close()  # or new clients would wait in its queue for nobody
        for keeper in keepers:
            keeper.cancel()
        await asyncio.gather(*keepers, return_exceptions=True)
        del os.environ[metrics.SHARED_FOLDER_VARIABLE]


async def _end(worker: BaseProcess, seconds: float) -> None:
    worker.terminate()
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(_until_readable(worker.sentinel), seconds)
    finally:
        worker.kill()
        worker.join()


async def _until_readable(descriptor: int) -> None:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)


def _work(listener: socket.socket, settings: ServerSettings) -> None:
    async def main() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        orphaned = asyncio.create_task(_until_readable(parent.sentinel))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, orphaned.cancel)
        async with open_backends(settings) as backends, serving(backends, listener, settings):
            await asyncio.wait([orphaned])

    # A terminal sends these to the whole group. The parent passes them on as SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    configure_logging(settings.log_format, serving=True)
    uvloop.run(main())
