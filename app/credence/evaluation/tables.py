"""The results of `credence eval`, in rows and words."""

from rich.table import Table
from rich.text import Text

from credence.engines.base import Json
from credence.fitting.figures import shown


def title_of(result: Json) -> str:
    return f"{result['data']} at temperature {' and '.join(f'{t:g}' for t in result['temperatures'])}"


def result_table(title: str, result: Json) -> Table:
    table = Table(
        "Signal",
        "AUROC (95% interval)",
        "ECE",
        "Brier",
        "Skill",
        title=Text(f"{title}: {result['answers']} answers, accuracy {shown(result['accuracy'])}"),
        caption="\n".join(remarks(result)),
    )
    for name, row in signal_rows(result).items():
        table.add_row(
            name,
            shown(row["auroc"], row["auroc_interval"]),
            *(shown(row[k]) for k in ("ece", "brier", "brier_skill")),
        )
    return table


def signal_rows(result: Json) -> dict[str, Json]:
    own = {"Credence": result, "before answering": result["question"], "its JSON fields": result["fields"]}
    rows = own | result["baselines"] | result["costly_baselines"]
    return {name: row for name, row in rows.items() if row}


def remarks(result: Json) -> list[str]:
    lines = [
        f"AUROC gain over the best logprob signal: {shown(result['gain'], result['gain_interval'])}",
        f"{result['uncalibrated']} marked uncalibrated (counted), {result['unscored']} unscored (left out)",
    ]
    if made_up := result["made_up"]:
        lines.append(f"Mean score of {made_up['answers']} made-up answers: {shown(made_up['mean_score'])}")
    for method, pairs in result["comparison"].items():
        lines.append(
            f"Comparing questions by {method}: AUCc {shown(pairs['auc_c'])}, AUCa {shown(pairs['auc_a'])}"
        )
    return lines
