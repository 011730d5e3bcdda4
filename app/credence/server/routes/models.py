"""The served models, each with what it can do."""

import time

from fastapi import APIRouter

from credence.scoring.requirements import options_of
from credence.scoring.scorer import Scorer
from credence.server.replies import Abilities, ModelCard, ModelList
from credence.server.service import Service


def model_routes(service: Service) -> APIRouter:
    v1, started = APIRouter(), int(time.time())

    def card(scorer: Scorer) -> ModelCard:
        defaults = service.gateway.defaults
        abilities = Abilities(
            options=[name for name in options_of(scorer) if name != "escalate_below" or service.larger],
            abstain_below=defaults.abstain_below,
            max_error=defaults.max_error,
            feedback=service.ledger is not None,
        )
        return ModelCard(
            id=scorer.model.name,
            created=started,
            max_model_len=scorer.model.context_length,
            adapter=scorer.adapter.id if scorer.adapter else None,
            confidence=abilities,
        )

    @v1.get("/v1/models")
    async def list_models() -> ModelList:
        return ModelList(data=list(map(card, service.gateway.scorers.values())))

    @v1.get("/v1/models/{name:path}")
    async def get_model(name: str) -> ModelCard:
        return card(service.gateway.scorer(name))

    return v1
