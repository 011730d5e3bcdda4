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

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def shipped_texts(file: str | Path) -> dict[str, Any]:
    """The wordings that generated questions are made from."""
    return tomllib.loads((RECIPES / file).read_text(encoding="utf-8"))
