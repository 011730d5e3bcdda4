"""Measuring /v1/confidence/compare as Steyvers et al. (2025) do."""

import random
from itertools import pairwise

import numpy as np

from credence.engines.base import Json
from credence.evaluation.client import EvalClient, EvalRow
from credence.evaluation.intervals import rounded
from credence.evaluation.metrics import auroc
from credence.long_runs import map_with_progress


async def measure_pairs(
    client: EvalClient, trials: list[EvalRow], consistency: list[float], concurrency: int
) -> dict[str, Json]:
    """For each method that the adapter has. Each question meets the next in a random order."""
    order = random.Random(0).sample(range(len(trials)), len(trials))
    pairs = list(pairwise(order))
    lora = client.scorer.adapter.lora if client.scorer.adapter else None
    results = {}
    for method in ["cnf"] * client.scorer.has("question") + ["pairwise"] * bool(
        lora and "pairwise" in lora.tasks
    ):

        async def chance_of_first(pair: tuple[int, int], method: str = method) -> float:
            a, b = (trials[index].request for index in pair)
            shared = {name: value for name, value in a.items() if name not in ("messages", "seed")}
            reply = await client.post(
                "confidence/compare", shared | {"a": a["messages"], "b": b["messages"], "method": method}
            )
            if reply is None or reply["choice"] is None:
                return 0.5
            return float(reply["probability"] if reply["choice"] == "a" else 1 - reply["probability"])

        chances = await map_with_progress(chance_of_first, pairs, concurrency, "Comparing")
        results[method] = pair_figures(
            pairs, np.array(chances), consistency, [trial.right for trial in trials]
        )
    return results


def pair_figures(
    pairs: list[tuple[int, int]], chances: np.ndarray, consistency: list[float], right: list[bool]
) -> Json:
    """AUCc is against the higher consistency, and AUCa against the one right answer. Ties are left out."""

    def against(merits: np.ndarray) -> float | None:
        leads = np.array([merits[a] - merits[b] for a, b in pairs])
        return rounded(auroc(leads[leads != 0] > 0, chances[leads != 0]))

    return {
        "pairs": len(pairs),
        "auc_c": against(np.array(consistency)),
        "auc_a": against(np.array(right, float)),
    }
