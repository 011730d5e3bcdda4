"""From trials to the results that `credence eval` prints."""

import numpy as np
from rich.table import Table
from rich.text import Text

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.evaluation.trials import Trial
from credence.fitting.baselines import logprob_baselines
from credence.fitting.figures import figures, shown


def summarise(data: str, trials: list[Trial]) -> list[Json]:
    """One result a temperature, and one for all of them together where there are several."""
    temperatures = sorted({trial.temperature for trial in trials})
    selections = [[temperature] for temperature in temperatures] + [temperatures] * (len(temperatures) > 1)
    return [
        {"data": data, "temperatures": chosen} | _result([t for t in trials if t.temperature in chosen])
        for chosen in selections
    ]


def _result(trials: list[Trial]) -> Json:
    scored = [trial for trial in trials if trial.score is not None and trial.text_logprobs]
    if not scored:
        raise CredenceError("No answer got a score, so there is nothing to measure. Check the engine's log.")
    # Engines report the end-of-turn token's logprob too. Either reading may make the better baseline.
    with_end = logprob_baselines([trial.logprobs for trial in scored])
    baselines = logprob_baselines([trial.text_logprobs for trial in scored])
    baselines |= {f"{name} + end": values for name, values in with_end.items()}
    return figures(
        np.array([trial.right for trial in scored]),
        np.array([trial.score for trial in scored]),
        baselines,
        np.array([trial.group for trial in scored]),
    ) | {"unscored": len(trials) - len(scored), "uncalibrated": sum(not t.calibrated for t in scored)}


def result_table(result: Json) -> Table:
    temperatures = " and ".join(f"{temperature:g}" for temperature in result["temperatures"])
    table = Table(
        "Signal",
        "AUROC (95% interval)",
        "ECE",
        "Brier",
        "Skill",
        title=Text(
            f"{result['data']} at temperature {temperatures}: {result['answers']} answers, "
            f"accuracy {shown(result['accuracy'])}"
        ),
        caption=f"AUROC gain over the best baseline: {shown(result['gain'], result['gain_interval'])}\n"
        f"{result['uncalibrated']} marked uncalibrated (counted), {result['unscored']} unscored (left out)",
    )
    for name, row in {"Credence": result, **result["baselines"]}.items():
        table.add_row(
            name,
            shown(row["auroc"], row["auroc_interval"]),
            *(shown(row[k]) for k in ("ece", "brier", "brier_skill")),
        )
    return table
