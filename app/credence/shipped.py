"""Where the adapters, recipes and plugin that come with Credence are."""

import tomllib
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent
# A wheel holds these folders inside the package; a checkout keeps them at its root.
_ROOT = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent.parent

ADAPTERS = _ROOT / "adapters"
RECIPES = _ROOT / "models"
TAP = _ROOT / "tap"

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"

# Without the first, a model with a long context does not start on a card that cannot cache all of it.
_FOR_EVERY_VLLM = {"max-model-len": "auto", "scheduling-policy": "priority"}


def _recipe_of(model: str | None) -> tuple[Path, dict[str, Any]]:
    for path in sorted(RECIPES.glob("*.toml")):
        content = tomllib.loads(path.read_text(encoding="utf-8"))
        is_for_model = (
            content.get("model", "").casefold() == (model or "?").casefold()
        )  # as the hub takes names
        if is_for_model and content.get("name") == path.stem:
            return path, content
    return RECIPES / "default.toml", {}


def usual_recipe(model: str | None) -> Path:
    """The model's own recipe, or the default one. That of a shipped adapter is cut down for a CPU."""
    path, _ = _recipe_of(model)
    return RECIPES / "default.toml" if (ADAPTERS / path.stem).exists() else path


def vllm_options(model: str) -> dict[str, str | bool]:
    """By the names of vLLM's flags."""
    own: dict[str, str | bool] = _recipe_of(model)[1].get("vllm", {})
    return _FOR_EVERY_VLLM | own
