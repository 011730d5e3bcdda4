"""An adapter's model card."""

from credence.engines.base import Json
from credence.fitting.figures import shown
from credence.scoring.adapter import Adapter


def model_card(adapter: Adapter) -> str:
    fitting, scope = adapter.fitting, adapter.scope
    revision = f" at revision `{adapter.revision[:12]}`" if adapter.revision else ""
    data = [
        f"| {d.source} | {d.questions:,} | {d.answers:,} | {d.accuracy:.0%} | {d.credit} |"
        for d in adapter.data
    ]
    held_out = [_row(name, part) for name, part in adapter.held_out["sources"].items()]
    return "\n".join(
        [
            f"# {adapter.id}",
            "",
            f"A Credence adapter for `{adapter.base_model}`{revision}, written by `credence fit`.",
            "It gives the probability that an answer is right, for questions like those below, up to",
            f"temperature {scope.max_temperature:g}, {scope.max_prompt_tokens:,} prompt tokens and "
            f"{scope.max_answer_tokens:,} answer tokens.",
            "Its score means nothing for a request that has no right answer, such as a poem.",
            "",
            "## Data",
            "",
            "The answers are the model's own, graded by rule against each set's accepted answers.",
            f"Split by question, {fitting['readout_answers']:,} fitted the read-out, "
            f"{fitting['calibration_answers']:,} calibrated it and "
            f"{fitting['held_out_answers']:,} were held out.",
            "The rest were drawn for votes and SCA.",
            f"{fitting['continued_prefixes']:,} prefixes were continued, "
            f"with {fitting['continuation_tokens']:,} tokens.",
            "",
            "| Source | Questions | Answers | Right | Credit |",
            "|---|--:|--:|--:|---|",
            *data,
            "",
            "## Held-out figures",
            "",
            "Prompt styles and temperatures are mixed here. Pooling sources inflates AUROC, and ECE is",
            "biased upward below about 1,500 answers.",
            "",
            "| Source | Answers | AUROC (95% interval) | Gain over logprobs | ECE | Brier skill |",
            "|---|--:|---|--:|--:|--:|",
            *held_out * (len(held_out) > 1),
            _row("all", adapter.held_out["all"]),
            *(
                _row(label, {"answers": part["examples"], "gain": None} | part)
                for key, label in (("prefix", "all, unfinished"), ("question", "all, before the first token"))
                if (part := adapter.held_out.get(key))
            ),
            "",
        ]
    )


def _row(name: str, part: Json) -> str:
    cells = [
        shown(part["auroc"], part["auroc_interval"]),
        *(shown(part[k]) for k in ("gain", "ece", "brier_skill")),
    ]
    return f"| {name} | {part['answers']:,} | {' | '.join(cells)} |"
