"""What the routes share."""

from dataclasses import dataclass

from credence.api.gateway import Gateway
from credence.engines.base import Json
from credence.sampling.choices import Job
from credence.sampling.embedder import Embedder
from credence.scoring.options import ConfidenceOptions
from credence.scoring.scorer import Scorer
from credence.scoring.tracker import require_segment_scores
from credence.scoring.usage import Usage


@dataclass(frozen=True)
class Service:
    gateway: Gateway
    embedder: Embedder
    defaults: ConfidenceOptions

    def job(self, scorer: Scorer, request: Json, given: ConfidenceOptions) -> Job:
        """Each option that the request gives, even as null, replaces the server's."""
        options = self.defaults.model_copy(
            update={name: getattr(given, name) for name in given.model_fields_set}
        )
        require_segment_scores(scorer, request, options)
        return Job(scorer, request, options, Usage())
