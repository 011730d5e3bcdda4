"""From trials to the results that `credence eval` prints."""

import numpy as np
from rich.table import Table
from rich.text import Text

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.evaluation.trials import Trial
from credence.fitting.baselines import logprob_baselines
from credence.fitting.figures import figures, measure, shown


def summarise(trials: list[Trial]) -> Json:
    scored = [trial for trial in trials if trial.score is not None and trial.text_logprobs]
    if not scored:
        raise CredenceError("No answer got a score, so there is nothing to measure. Check the engine's log.")
    # Engines report the end-of-turn token's logprob too. Either reading may make the better baseline.
    with_end = logprob_baselines([trial.logprobs for trial in scored])
    baselines = logprob_baselines([trial.text_logprobs for trial in scored])
    baselines |= {f"{name} + end": values for name, values in with_end.items()}
    labels, groups = np.array([trial.right for trial in scored]), np.array([trial.group for trial in scored])
    forecasts = np.array([trial.question_score for trial in scored], dtype=float)
    return figures(labels, np.array([trial.score for trial in scored]), baselines, groups) | {
        "question": None if np.isnan(forecasts).any() else measure(labels, forecasts, groups),
        "unscored": len(trials) - len(scored),
        "uncalibrated": sum(not trial.calibrated for trial in scored),
    }


def result_table(title: str, result: Json) -> Table:
    table = Table(
        "Signal",
        "AUROC (95% interval)",
        "ECE",
        "Brier",
        "Skill",
        title=Text(f"{title}: {result['answers']} answers, accuracy {shown(result['accuracy'])}"),
        caption=f"AUROC gain over the best baseline: {shown(result['gain'], result['gain_interval'])}\n"
        f"{result['uncalibrated']} marked uncalibrated (counted), {result['unscored']} unscored (left out)",
    )
    forecast = {"before answering": result["question"]} if result["question"] else {}
    for name, row in {"Credence": result, **forecast, **result["baselines"]}.items():
        table.add_row(
            name,
            shown(row["auroc"], row["auroc_interval"]),
            *(shown(row[k]) for k in ("ece", "brier", "brier_skill")),
        )
    return table
