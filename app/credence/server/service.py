"""What the routes share, and one request's attempt on one replica."""

import time
import uuid
from dataclasses import dataclass, field

from credence import metrics
from credence.answers.embedder import Embedder
from credence.policies.choices import Job
from credence.policies.events import Finished
from credence.scoring.options import ConfidenceOptions
from credence.scoring.requirements import require_support
from credence.scoring.scorer import Scorer
from credence.scoring.usage import Usage
from credence.server.admission import Admission
from credence.server.escalation import LargerModel
from credence.server.gateway import Gateway
from credence.server.ledger import Ledger, hidden_ids
from credence.server.observer import Observer
from credence.server.salts import CacheSalts
from credence.server.schemas import ChatRequest
from credence.types import Confidence


@dataclass(frozen=True)
class Service:
    gateway: Gateway
    embedder: Embedder
    admission: Admission
    salts: CacheSalts
    larger: LargerModel | None = None
    ledger: Ledger | None = None
    observer: Observer = field(default_factory=Observer)


@dataclass(frozen=True)
class Caller:
    key: bytes = field(repr=False)  # empty on a server without keys
    arrival: float  # by `time.perf_counter`


@dataclass(frozen=True)
class Call:
    service: Service
    route: str
    scorer: Scorer
    caller: Caller
    usage: Usage = field(default_factory=Usage)
    # The reply's id, less its prefix. An engine's own could be chosen by a client, or be repeated.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def job(self, body: ChatRequest, given: ConfidenceOptions) -> Job:
        """The work of a scored request. Each option that it gives, even as null, replaces the server's."""
        own = {name: getattr(given, name) for name in given.model_fields_set}
        options = self.service.gateway.defaults.model_copy(update=own)
        request = self.scorer.resolved(body.for_engine(self.scorer.model.name))
        if body.hides_reasoning:  # vLLM would withhold the token ids too, so the renderer does the hiding
            request["include_reasoning"] = True
        require_support(self.scorer, request, options)
        return Job(self.scorer, request, options, self.usage)

    def count(self, confidence: Confidence) -> None:
        self.service.observer.count_answer(self.route, self.scorer, confidence, None, 1)

    def count_first_text(self) -> None:
        metrics.FIRST_TOKEN_SECONDS.labels(self.route).observe(time.perf_counter() - self.caller.arrival)

    def record(self, ending: Finished, max_samples: int = 1, is_shown: bool = True) -> None:
        """Count a scored answer, and keep it where there is a store."""
        confidence, origin, service = ending.confidence, ending.origin, self.service
        if not (confidence and origin):
            return
        service.observer.count_answer(self.route, origin.scorer, confidence, ending.vote, max_samples)
        if service.ledger:
            # Feedback on a refusal says nothing of the answer behind it, so that gets an id of its own.
            replaced, withheld = hidden_ids(self.id)
            identity = replaced if not is_shown else withheld if confidence.abstained else self.id
            service.ledger.keep(identity, self.caller.key, ending)
