"""What the routes share, and one request's attempt on one replica."""

from dataclasses import dataclass, field

from credence.answers.embedder import Embedder
from credence.policies.choices import Job
from credence.scoring.options import ConfidenceOptions
from credence.scoring.requirements import require_support
from credence.scoring.scorer import Scorer
from credence.scoring.usage import Usage
from credence.server.admission import Admission
from credence.server.gateway import Gateway
from credence.server.observer import Observer
from credence.server.salts import CacheSalts
from credence.server.schemas import ChatRequest
from credence.types import Confidence, Vote


@dataclass(frozen=True)
class Service:
    gateway: Gateway
    embedder: Embedder
    admission: Admission
    salts: CacheSalts
    observer: Observer = field(default_factory=Observer)


@dataclass(frozen=True)
class Call:
    service: Service
    route: str
    scorer: Scorer
    usage: Usage = field(default_factory=Usage)

    def job(self, body: ChatRequest, given: ConfidenceOptions) -> Job:
        """The work of a scored request. Each option that it gives, even as null, replaces the server's."""
        own = {name: getattr(given, name) for name in given.model_fields_set}
        options = self.service.gateway.defaults.model_copy(update=own)
        request = self.scorer.resolved(body.for_engine(self.scorer.model.name))
        if body.hides_reasoning:  # vLLM would withhold the token ids too, so the renderer does the hiding
            request["include_reasoning"] = True
        require_support(self.scorer, request, options)
        return Job(self.scorer, request, options, self.usage)

    def count(self, confidence: Confidence | None, vote: Vote | None = None, max_samples: int = 1) -> None:
        if confidence:
            self.service.observer.count_answer(self.route, self.scorer, confidence, vote, max_samples)
