"""Where the adapters, recipes and plugin that come with Credence are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds these folders inside the package; a checkout keeps them at its root.
_ROOT = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent.parent

ADAPTERS = _ROOT / "adapters"
RECIPES = _ROOT / "models"
TAP = _ROOT / "tap"

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
