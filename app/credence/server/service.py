"""What the routes share, and one request's attempt on one replica."""

from dataclasses import dataclass, field

from credence.answers.embedder import Embedder
from credence.engines.base import Json
from credence.policies.choices import Job
from credence.scoring.options import ConfidenceOptions
from credence.scoring.requirements import require_support
from credence.scoring.scorer import Scorer
from credence.scoring.usage import Usage
from credence.server.admission import Admission
from credence.server.gateway import Gateway
from credence.server.observer import Observer


@dataclass(frozen=True)
class Service:
    gateway: Gateway
    embedder: Embedder
    admission: Admission
    observer: Observer = field(default_factory=Observer)


@dataclass(frozen=True)
class Call:
    service: Service
    scorer: Scorer
    usage: Usage = field(default_factory=Usage)

    def job(self, request: Json, given: ConfidenceOptions) -> Job:
        """Each option that the request gives, even as null, replaces the server's."""
        own = {name: getattr(given, name) for name in given.model_fields_set}
        options = self.service.gateway.defaults.model_copy(update=own)
        require_support(self.scorer, request, options)
        return Job(self.scorer, request, options, self.usage)
