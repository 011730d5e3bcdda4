"""An adapter's model card."""

from credence.adapter.calibration import Calibration
from credence.adapter.format import Adapter
from credence.engines.base import Json
from credence.evaluation.intervals import shown

_OTHER_ROWS = {
    "prefix": "all, unfinished",
    "question": "all, before the first token",
    "thought": "thoughts, if ended there",
    "supplied": "supplied answers",
    "field": "JSON fields",
    "claim": "sentences",
    "long": "long answers",
    "long_prefix": "long answers, unfinished",
    "long_vote": "long answers, beside another sample",
    "votes": "weighted votes",
    "sca": "SCA",
    "stated": "stated confidence",
    "pairwise": "pairwise comparisons",
}
_POOLING = (
    "Prompt styles and temperatures are mixed here. Pooling sources inflates AUROC, and ECE is\n"
    "biased upward below about 1,500 answers."
)
_WORTHWHILE_GAIN, _ENOUGH_TO_TELL = 0.005, 1000


def model_card(adapter: Adapter) -> str:
    scope, grader = adapter.scope, adapter.fitting["grader"]
    revision = f" at revision `{adapter.revision[:12]}`" if adapter.revision else ""
    lines = [
        f"# {adapter.id}",
        "",
        f"A Credence adapter for `{adapter.base_model}`{revision}, written by `credence fit`.",
        f"It scores answers to questions like those below, up to temperature {scope.max_temperature:g}, "
        f"{scope.max_prompt_tokens:,} prompt tokens and {scope.max_answer_tokens:,} answer tokens.",
        *_remarks(adapter),
        "",
        "## Data",
        "",
        f"Answers that came with no grade were graded by {grader}."
        if grader
        else "No answer was graded. A score predicts agreement between samples, and is not calibrated.",
        "",
        "| Source | Questions | Answers | Right | Credit |",
        "|---|--:|--:|--:|---|",
    ]
    for data in adapter.data:
        right = "" if data.accuracy is None else f"{data.accuracy:.0%}"
        lines.append(f"| {data.source} | {data.questions:,} | {data.answers:,} | {right} | {data.credit} |")
    if adapter.held_out:
        lines += ["", "## Held-out figures", "", _POOLING]
        lines += _figures(f"The tap, at layer {adapter.tap.layer}", adapter.tap) if adapter.tap else []
        lines += _figures("The read", adapter)
    return "\n".join([*lines, ""])


def verdict(adapter: Adapter) -> str:
    """In plain words, whether the score beats the free signal, and whether more labels would help."""
    served = adapter.tap if adapter.tap and "answer" in adapter.tap.heads else adapter
    if not (found := served.held_out.get("all")):
        return "Verdict: it takes labels to show whether the score beats logprobs."
    low, high = (end or 0 for end in found["gain_interval"])
    outcome = "beats" if low > 0 else "is worse than" if high < 0 else "is not shown to beat"
    lines = [
        f"Verdict: the score {outcome} the best free logprob signal. On {found['answers']:,} unseen "
        f"answers its AUROC is {shown(found['auroc'])}, "
        f"and its gain {shown(found['gain'], found['gain_interval'])}."
    ]
    findings = _answer_findings(adapter)
    half, whole = findings.get("auroc_with_half"), findings.get("auroc_with_all")
    if half is None or whole is None:
        lines.append("Whether more labels would help was not measured. Below a few thousand they usually do.")
    else:
        curve = f"half of them gave an AUROC of {half:.3f}, and all of them {whole:.3f}"
        if whole - half >= _WORTHWHILE_GAIN:
            lines.append(f"More labels would help: {curve}.")
        elif found["answers"] < _ENOUGH_TO_TELL:
            lines.append(f"More labels would probably help, but these are too few to show it: {curve}.")
        else:
            lines.append(f"More labels of this kind would add little: {curve}.")
    if sentences := (adapter.tap.held_out.get("claim") if adapter.tap else None):
        lines.append(
            f"On {sentences['answers']:,} unseen sentences the AUROC is {shown(sentences['auroc'])}."
        )
    heads = [
        "answer" if key == "all" else key for key, row in served.held_out.items() if row and key != "sources"
    ]
    if unproven := [head for head in heads if not served.is_proven(head)]:
        lines.append(f"No better than a constant, and so served as `unproven`: {', '.join(unproven)}.")
    return "\n".join(lines)


def _answer_findings(adapter: Adapter) -> Json:
    return dict(adapter.fitting.get("tap", {}).get("answer") or adapter.fitting["answer"])


def _remarks(adapter: Adapter) -> list[str]:
    findings = _answer_findings(adapter)
    remarks = ["It has no scope test, so a poem or small talk comes back as calibrated."]
    if "others_flagged" in findings:
        remarks = [
            f"In cross-validation its scope test flags {findings['others_flagged']:.0%} of the answers to "
            f"requests such as poems, and {findings['questions_flagged']:.1%} of those to questions."
        ]
    elif adapter.readouts["answer"].scope_tests:
        remarks = [
            "It keeps the scope test of the adapter that it came from, loosened for its own questions."
        ]
    if base := adapter.fitting.get("from"):
        remarks.append(f"It is adapted from `{base}`. The figures of an adapted head are cross-validated.")
    if adapter.tap and "claim" in adapter.tap.heads:
        remarks.append("It scores sentences too. Those that came with no marks are model-labelled.")
    if adapter.lora:
        remarks.append(f"Its LoRA, `{adapter.lora.name}`, is trained for: {', '.join(adapter.lora.tasks)}.")
    if "auroc_without_lora" in findings:
        remarks.append(
            f"Without the LoRA, the AUROC of all held-out answers is {shown(findings['auroc_without_lora'])}."
        )
    return remarks


def _figures(title: str, calibration: Calibration) -> list[str]:
    held_out = calibration.held_out
    rows = held_out["sources"] if len(held_out.get("sources", ())) > 1 else {}
    rows = rows | {
        label: held_out[key]
        for key, label in ({"all": "all"} | _OTHER_ROWS).items()
        if "auroc" in (held_out.get(key) or {})
    }
    return [
        "",
        f"### {title}",
        "",
        "| Source | Answers | AUROC (95% interval) | Gain over logprobs | ECE | Brier skill |",
        "|---|--:|---|--:|--:|--:|",
        *(_row(name, part) for name, part in rows.items()),
    ]


def _row(name: str, part: Json) -> str:
    cells = [
        shown(part["auroc"], part["auroc_interval"]),
        *(shown(part.get(k)) for k in ("gain", "ece", "brier_skill")),
    ]
    return f"| {name} | {part['answers']:,} | {' | '.join(cells)} |"
