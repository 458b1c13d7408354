"""Cross-lingual few-shot news recommendation for RecBole.

Importing this package registers its models with RecBole. It loads neither RecBole nor PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_xling.recbole.patches import install_patches
from recbole_xling.training.registration import register_models
from recbole_xling.utils.errors import UserError

if TYPE_CHECKING:
    from recbole_xling.serving.recommender import Recommender
    from recbole_xling.training.pipeline import convert, run

__all__ = ["Recommender", "UserError", "convert", "run"]
_LAZY_MODULES = {
    "convert": "training.pipeline",
    "run": "training.pipeline",
    "Recommender": "serving.recommender",
}

install_patches()
register_models()


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
