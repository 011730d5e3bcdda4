"""Refusing options that would otherwise do nothing, or act on a number that is no probability."""

from credence.adapter.scope import settings_of, wants_json
from credence.engines.base import Json
from credence.errors import RequestError
from credence.scoring.options import ConfidenceOptions
from credence.scoring.scorer import Scorer

_DATA_FOR = {
    "lookahead": "graded answers of several segments",
    "stop_below": "graded answers of several segments",
    "stop_thinking_above": "graded answers of a model that thinks",
    "fields": "JSON answers",
}


def options_of(scorer: Scorer) -> list[str]:
    """Those that need a head, and whose head the scorer has."""
    is_labelled = bool(scorer.adapter and scorer.adapter.labelled)
    found = dict.fromkeys(("abstain_below", "escalate_below"), is_labelled)
    found |= dict.fromkeys(("lookahead", "stop_below"), is_labelled and bool(scorer.segment_fit))
    found["stop_thinking_above"] = is_labelled and scorer.has("thought")
    found |= {"fields": scorer.has("field"), "claims": scorer.is_tapped("claim")}
    return [name for name, is_there in found.items() if is_there]


def require_support(scorer: Scorer, request: Json, options: ConfidenceOptions) -> None:
    if options.fields and not wants_json(request):
        raise RequestError("`fields` needs a JSON `response_format`, or `tools`.", param="confidence.fields")
    for name in _DATA_FOR:
        if options.asks_for(name) and name not in options_of(scorer):
            raise _needs(name, _DATA_FOR[name], scorer)
    settings = settings_of(request)
    if options.lookahead and settings:
        raise RequestError(f"`lookahead` cannot go with `{min(settings)}`.", param="confidence.lookahead")
    if options.asks_for("stop_thinking_above") and wants_json(request):  # no schema follows a continuation
        raise RequestError(
            "`stop_thinking_above` cannot go with `tools` or a JSON `response_format`.",
            param="confidence.stop_thinking_above",
        )
    if options.claims:
        require_claims(scorer)
    if options.method == "stated":
        scorer.lora_for("stated", "confidence.method")
        if options.max_error:
            raise RequestError("`max_error` has no evidence for `stated`.", param="confidence.max_error")


def require_claims(scorer: Scorer) -> None:
    tap = scorer.adapter.tap if scorer.adapter else None
    if scorer.is_tapped("claim"):
        return
    if tap and "claim" in tap.heads:
        message = "`claims` needs the tap, which this vLLM does not give. The server's log has the cause. "
    else:
        message = (
            f"`claims` needs an adapter with a head for sentences, and {scorer.model.name} has none. Add one "
            "with `credence fit --from ADAPTER --recipe claims.toml`, on an engine with the tap. "
        )
    remedy = "To get the tap on vLLM, install the package `credence-tap` beside it, and restart it."
    raise RequestError(message + remedy, param="confidence.claims")


def _needs(option: str, data: str, scorer: Scorer) -> RequestError:
    return RequestError(
        f"`{option}` needs an adapter that was fitted on {data}, and {scorer.model.name} has none.",
        param=f"confidence.{option}",
    )
