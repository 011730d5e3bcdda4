"""Refusing options that would otherwise do nothing, or act on a number that is no probability."""

from credence.adapter.scope import settings_of, wants_json
from credence.engines.base import Json
from credence.errors import RequestError
from credence.scoring.options import ConfidenceOptions
from credence.scoring.scorer import Scorer


def require_support(scorer: Scorer, request: Json, options: ConfidenceOptions) -> None:
    adapter, settings = scorer.adapter, settings_of(request)
    for name in ("lookahead", "stop_below"):
        if getattr(options, name) and not (adapter and scorer.segment_fit and adapter.labelled):
            raise _needs(name, "graded answers of several segments", scorer)
    if options.lookahead and settings:
        raise RequestError(f"`lookahead` cannot go with `{min(settings)}`.", param="confidence.lookahead")
    if options.fields and not wants_json(request):
        raise RequestError("`fields` needs a JSON `response_format`, or `tools`.", param="confidence.fields")
    if options.fields and not scorer.has("field"):
        raise _needs("fields", "JSON answers", scorer)
    if options.stop_thinking_above is not None:
        if not (adapter and adapter.labelled and scorer.has("thought")):
            raise _needs("stop_thinking_above", "graded answers of a model that thinks", scorer)
        if wants_json(request):  # the answer is a plain continuation, which no schema or parser follows
            raise RequestError(
                "`stop_thinking_above` cannot go with `tools` or a JSON `response_format`.",
                param="confidence.stop_thinking_above",
            )
    if options.claims:
        require_claims(scorer)
    if options.prior:
        raise RequestError(
            "`prior` is for supplied answers, at /v1/confidence/score.", param="confidence.prior"
        )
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
