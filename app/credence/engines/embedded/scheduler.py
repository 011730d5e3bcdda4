"""Continuous batching: one thread advances every open job by one forward pass at a time."""

import logging
import queue
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import torch

from credence.engines.embedded.attention import Span
from credence.engines.embedded.network import Network
from credence.engines.embedded.token_tree import Node, TokenTree

logger = logging.getLogger(__name__)

# New tokens a step. It bounds how long a long prompt holds up the answers that are streaming.
STEP_TOKENS = 256


@dataclass(eq=False)
class Job:
    """A token sequence whose last position is wanted. Callbacks run on the scheduler's thread."""

    tokens: list[int]
    salt: str | None
    # Takes the next token's logits and the job's path, and gives a token to go on with.
    advance: Callable[[torch.Tensor, list[Node]], int | None]
    fail: Callable[[Exception], None]
    lora: str | None = None
    urgent: bool = False
    computed: int = 0  # tokens that were not in the cache
    closed: bool = False  # set from any thread to cancel
    path: list[Node] = field(default_factory=list)


class Scheduler:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._tree = TokenTree(network.capacity)
        self._inbox: queue.SimpleQueue[list[Job] | None] = queue.SimpleQueue()
        self.jobs: list[Job] = []
        self._thread = threading.Thread(target=self._run, name="credence-engine", daemon=True)
        self._thread.start()

    def submit(self, jobs: list[Job]) -> None:
        self._inbox.put(jobs)

    def stop(self) -> None:
        self._inbox.put(None)
        self._thread.join()

    def _run(self) -> None:
        while True:
            while not self.jobs or not self._inbox.empty():
                arrivals = self._inbox.get()
                if arrivals is None:
                    return
                self.jobs += arrivals
            try:
                self._step()
            except Exception as error:
                logger.exception("The embedded engine failed; its cache is cleared")
                failed, self.jobs = self.jobs, []
                self._tree = TokenTree(self._network.capacity)
                for job in failed:
                    job.fail(error)

    def _step(self) -> None:
        self._drop_closed()
        # Reads go first: they are nearly always cached, and an answer is waiting for each.
        waiting = sorted(self.jobs, key=lambda job: not job.urgent)
        spans: list[Span] = []
        due: list[Job] = []
        budget = STEP_TOKENS
        while waiting and budget:
            job = waiting.pop(0)
            added = self._extend(job, budget, waiting)
            if added:
                end = len(job.path)
                spans.append(Span(job.tokens[end - added : end], [node.slot for node in job.path], job.lora))
                budget -= added
                job.computed += added
            if len(job.path) < len(job.tokens):
                break
            if job.urgent and not spans:
                self._deliver([job])
            else:
                due.append(job)
        if spans:
            self._network.forward(spans)
        self._deliver(due)
        self._drop_closed()

    def _extend(self, job: Job, budget: int, younger: list[Job]) -> int:
        """Walk the job's path towards its last token, and count the nodes that need computing."""
        added = 0
        while len(job.path) < len(job.tokens) and added < budget:
            # What was cached before a layer was tapped lacks that layer's states.
            parent: Hashable = job.path[-1] if job.path else (job.salt, job.lora, len(self._network.tapped))
            acquired = self._tree.acquire(parent, job.tokens[len(job.path)])
            if acquired is not None:
                job.path.append(acquired[0])
                added += acquired[1]
            elif younger:
                # The cache is full. The youngest job gives up its slots and walks again later.
                self._release(younger.pop())
            else:
                break
        return added

    def _deliver(self, jobs: list[Job]) -> None:
        slots = list({job.path[-1].slot for job in jobs})
        logits = dict(zip(slots, self._network.logits(slots), strict=True)) if slots else {}
        for job in jobs:
            try:
                token = job.advance(logits[job.path[-1].slot], job.path)
            except Exception as error:  # one request's fault must not end the others
                job.fail(error)
                token = None
            if token is None:
                job.closed = True
            else:
                job.tokens.append(token)

    def _drop_closed(self) -> None:
        still_open = []
        for job in self.jobs:
            if job.closed:
                self._release(job)
            else:
                still_open.append(job)
        self.jobs = still_open

    def _release(self, job: Job) -> None:
        self._tree.release(job.path)
        job.path = []
