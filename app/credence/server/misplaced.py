"""Refusing an option that stands where it would be ignored, as vLLM ignores any field it does not know."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from functools import lru_cache

from credence.engines.base import Json
from credence.errors import RequestError
from credence.scoring.options import ConfidenceOptions

_VOTES = "/v1/tts/self-consistency or /v1/tts/early-stop"
_ROUTES_OF = {
    "max_samples": "/v1/tts/self-consistency, /v1/tts/early-stop or /v1/confidence/sca",
    "wave_size": _VOTES,
    "threshold": "/v1/tts/early-stop",
    "tau": "/v1/confidence/sca",
}
_OURS = [*ConfidenceOptions.model_fields, *_ROUTES_OF, "confidence", "extra_body", "tts"]
_LIKENESS = 0.85  # `max_tokens` and `max_error` stay well apart, as do all of OpenAI's and vLLM's fields


def require_placed(request: Json, known: Collection[str]) -> None:
    """Raises for a field of ours, or a near spelling of one, that is none of the route's `known` fields."""
    for name, value in request.items():
        # Some clients send an empty `extra_body` of their own accord.
        if name not in known and (meant := _meant(name)) and (value or meant != "extra_body"):
            raise RequestError(f"`{name}` would be ignored here. {_remedy(meant, known)}", param=name)
    options = request.get("confidence")
    for name in _ROUTES_OF.keys() & (options if isinstance(options, dict) else ()):
        raise RequestError(
            f"`{name}` is no option of `confidence`. {_remedy(name, known)}", param=f"confidence.{name}"
        )


@lru_cache(maxsize=1024)
def _meant(name: str) -> str | None:
    plain = re.sub(r"[^a-z0-9]+", "_", name.lower())
    for spelling in (plain.removeprefix("confidence_"), plain.partition("_")[0] * plain.startswith("conf")):
        if found := get_close_matches(spelling, _OURS, 1, _LIKENESS):
            return found[0]
    return None


def _remedy(meant: str, known: Collection[str]) -> str:
    if meant == "extra_body":
        return (
            "It is an argument of OpenAI's Python client. In JSON, put its fields at the top level: "
            '{"messages": [...], "confidence": {"abstain_below": 0.5}}.'
        )
    if meant == "tts":
        return f'For a vote, send {{"max_samples": ...}} to {_VOTES}.'
    if meant in _ROUTES_OF:
        route = "" if meant in known else f" of a request to {_ROUTES_OF[meant]}"
        return f'Write {{"{meant}": ...}} at the top level{route}.'
    if "confidence" not in known:
        is_comparison = "method" in known
        rest = 'its one option is {"method": ...}' if is_comparison else "gives no score. Send a chat"
        return f"This route takes no `confidence`, and {rest}."
    inside = "..." if meant == "confidence" else f'"{meant}": ...'
    return f'Write {{"confidence": {{{inside}}}}}.'
