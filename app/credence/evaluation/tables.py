"""The results of `credence eval`, in rows and words."""

from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from credence.data.reading import printable
from credence.engines.base import Json
from credence.evaluation.escalation import OWN
from credence.evaluation.intervals import shown
from credence.evaluation.segment_summary import MOST_RIGHT_CUT

_REASONS = {
    "no_adapter": "the model has no adapter",
    "no_labels": "the adapter was fitted without labels",
    "no_answer": "the reply declines, repeats the question or loops",
    "out_of_scope": "the request is unlike those that the adapter was fitted on",
    "unproven": "the head did no better than a constant in its fit",
    "truncated": "the answer was cut off, so raise --max-tokens",
    "read_failed": "the engine gave nothing to score",
}


def tables_of(result: Json) -> Iterator[Table]:
    title = title_of(result)
    if "sca" in result:
        yield sca_table(title, result["sca"])
    else:
        yield result_table(title, result)
        yield from (claims_table(title, claims) for claims in result["claims"])
        yield from (steps_table(title, steps) for steps in result["segments"])


def title_of(result: Json) -> str:
    return f"{result['data']} at temperature {' and '.join(f'{t:g}' for t in result['temperatures'])}"


def result_table(title: str, result: Json) -> Table:
    title = f"{title}: {result['answers']} answers, accuracy {shown(result['accuracy'])}"
    return _signals_table(title, signal_rows(result), remarks(result))


def claims_table(title: str, result: Json) -> Table:
    rows = {"Credence": result} | result["baselines"]
    return _signals_table(f"{title}: {claims_title(result)}", rows, [])


def claims_title(result: Json) -> str:
    task = f" of the task {printable(result['domain'])}" if result["domain"] else ""
    unchecked = f", and {result['unchecked']} that the reference does not check" * bool(result["unchecked"])
    return f"{result['answers']} sentences{task}, accuracy {shown(result['accuracy'])}{unchecked}"


def _signals_table(title: str, rows: dict[str, Json], notes: list[str]) -> Table:
    columns = "Signal", "AUROC (95% interval)", "ECE", "Brier", "Skill"
    table = Table(*columns, title=Text(title), caption="\n".join(notes))
    for name, row in rows.items():
        table.add_row(
            name,
            shown(row["auroc"], row["auroc_interval"]),
            *(shown(row[k]) for k in ("ece", "brier", "brier_skill")),
        )
    return table


def signal_rows(result: Json) -> dict[str, Json]:
    own = {"Credence": result, "before answering": result["question"], "its JSON fields": result["fields"]}
    if against := result.get("against"):
        own[against["adapter"]] = against
    rows = own | result["baselines"] | result["costly_baselines"]
    return {name: row for name, row in rows.items() if row}


def remarks(result: Json) -> list[str]:
    lines = [
        f"AUROC gain over the best logprob signal: {shown(result['gain'], result['gain_interval'])}",
        f"{result['uncalibrated']} marked uncalibrated (counted), {result['unscored']} unscored (left out)",
    ]
    lines += [
        f"{count} with the reason {reason}: {_REASONS[reason]}" for reason, count in result["reasons"].items()
    ]
    if result["unchecked"]:
        lines.append(
            f"{result['unchecked']} long answers are left out, since a sentence could not be checked"
        )
    if made_up := result["made_up"]:
        lines.append(f"Mean score of {made_up['answers']} made-up answers: {shown(made_up['mean_score'])}")
    if against := result.get("against"):
        gains = [shown(against[name], against[f"{name}_interval"]) for name in ("auroc_gain", "brier_gain")]
        lines.append(f"Over {against['adapter']}: AUROC higher by {gains[0]}, Brier lower by {gains[1]}")
    if escalation := result.get("escalation"):
        lines += _escalation_remarks(escalation)
    for method, pairs in result["comparison"].items():
        lines.append(
            f"Comparing questions by {method}: AUCc {shown(pairs['auc_c'])}, AUCa {shown(pairs['auc_a'])}"
        )
    return lines


def _escalation_remarks(found: Json) -> list[str]:
    wanted, needed = shown(found["wanted_accuracy"]), found["needed"]
    lines = [f"The larger model's accuracy: {shown(found['larger_accuracy'])}"]
    if not (own := needed[OWN]):
        return [*lines, f"No threshold reaches an accuracy of {wanted}"]
    others = "".join(
        f" ({way['share']:.0%} by {name})" for name, way in needed.items() if way and name != OWN
    )
    return [
        *lines,
        f"For an accuracy of {wanted}, set escalate_below to {own['threshold']:g}, "
        f"which escalates {own['share']:.0%}{others}",
    ]


def sca_table(title: str, results: dict[str, Json]) -> Table:
    names = list(results["mixed"]["baselines"])
    columns = ("Questions", "Count", "Right", "Mean score", "ECE", "AUROC", "mass alone", *names)
    table = Table(*columns, title=Text(title), caption="The last four columns are AUROCs")
    for name, result in results.items():
        cells = [result[key] for key in ("accuracy", "mean_score", "ece", "auroc", "mass_auroc")]
        cells += [result["baselines"][baseline]["auroc"] for baseline in names]
        table.add_row(Text(name), str(result["answers"]), *map(shown, cells))
    return table


def steps_table(title: str, result: Json) -> Table:
    gains = [
        f"{name.replace('_', ' ')} {shown(g['value'], g['interval'])}" for name, g in result["gains"].items()
    ]
    cost = result["lookahead_tokens_a_token"]
    table = Table(
        "AUROC, ECE",
        "First",
        "Last but one",
        "Average",
        "Saved",
        title=Text(f"{title}, by {result['strategy']}: {result['answers']} answers of several segments"),
        caption=f"Gain in average AUROC: {'; '.join(gains)}\n"
        f"Saved: of the wrong answers' tokens, with {MOST_RIGHT_CUT:.0%} of right answers cut"
        + (f"\nLook-ahead took {cost:.1f} more tokens for each token of the answers" if cost else ""),
    )
    for name, row in result["signals"].items():
        cells = [
            f"{shown(row[p]['auroc'])}, {shown(row[p]['ece'])}" for p in ("first", "last_but_one", "average")
        ]
        table.add_row(name, *cells, shown((row["stop_below"] or {}).get("saved")))
    return table
