"""An adapter's model card."""

from credence.adapter.format import Adapter
from credence.engines.base import Json
from credence.evaluation.intervals import shown

_OTHER_ROWS = {
    "prefix": "all, unfinished",
    "question": "all, before the first token",
    "supplied": "supplied answers",
    "field": "JSON fields",
}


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
    return "\n".join([*lines, *_figures(adapter), ""])


def _remarks(adapter: Adapter) -> list[str]:
    findings = adapter.fitting["answer"]
    remarks = ["It has no scope test, so a poem or code comes back as calibrated."]
    if "others_flagged" in findings:
        remarks = [
            f"In cross-validation its scope test flags {findings['others_flagged']:.0%} of the answers to "
            f"requests such as poems and code, and {findings['questions_flagged']:.1%} of those to questions."
        ]
    if base := adapter.fitting.get("from"):
        remarks.append(f"It is adapted from `{base}`, and its figures are cross-validated.")
    if adapter.lora:
        remarks.append(f"Its LoRA, `{adapter.lora.name}`, is trained for: {', '.join(adapter.lora.tasks)}.")
    if "auroc_without_lora" in findings:
        remarks.append(
            f"Without the LoRA, the AUROC of all held-out answers is {shown(findings['auroc_without_lora'])}."
        )
    return remarks


def _figures(adapter: Adapter) -> list[str]:
    held_out = adapter.held_out
    if not held_out:
        return []
    rows = (held_out["sources"] if len(held_out["sources"]) > 1 else {}) | {"all": held_out["all"]}
    rows |= {label: held_out[key] for key, label in _OTHER_ROWS.items() if key in held_out}
    return [
        "",
        "## Held-out figures",
        "",
        "Prompt styles and temperatures are mixed here. Pooling sources inflates AUROC, and ECE is",
        "biased upward below about 1,500 answers.",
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
