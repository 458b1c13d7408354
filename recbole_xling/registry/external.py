"""Builds the spec of a model class from outside this package."""

import re
import sys
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name

from recbole_xling.config.settings import SharedSettings
from recbole_xling.config.spec import ModelSpec
from recbole_xling.registry.recbole_specs import (
    CONTEXT,
    GENERAL,
    RECBOLE_FAMILIES,
    SEQUENTIAL,
    UNSUPPORTED_MODELS,
    build_recbole_spec,
)
from recbole_xling.utils.errors import UserError, get_first_line

ENTRY_POINT_GROUP = "recbole_xling.models"
CLASS_PATH = re.compile(r"\w+(\.\w+)*:\w+")
FAMILY_BY_MODEL_TYPE = {
    "GENERAL": GENERAL,
    "TRADITIONAL": GENERAL,
    "SEQUENTIAL": SEQUENTIAL,
    "CONTEXT": CONTEXT,
}


@cache
def get_installed_models() -> dict[str, str]:
    """Return the class path of each model that a package has registered as an entry point."""
    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}


def is_imported(class_path: str) -> bool:
    """Whether the program has already imported the class, so that resolving it runs no code."""
    module_name, _, class_name = class_path.partition(":")
    return module_name in sys.modules and class_name in vars(sys.modules[module_name])


def load_external_spec(class_path: str) -> ModelSpec:
    """Import `package.module:Class`, which subclasses NewsModel or a RecBole model."""
    model_class = _import_class(class_path)
    spec = getattr(model_class, "spec", None)
    if not isinstance(spec, ModelSpec):
        spec = _derive_recbole_spec(model_class)
    elif reserved := SharedSettings.model_fields.keys() & spec.settings_class.model_fields:
        raise UserError(
            f"The settings class of {class_path} defines {min(reserved)}, which is a shared "
            "setting. To change its default, use default_settings in the spec"
        )
    return replace(spec, name=model_class.__name__, class_path=class_path)


def _import_class(class_path: str) -> type:
    # A console script's sys.path lacks the working directory. Appended, it shadows no package.
    if (working_directory := str(Path.cwd())) not in sys.path:
        sys.path.append(working_directory)
    try:
        model_class = resolve_name(class_path)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"It can't be imported ({get_first_line(error)}). Install its package, or run the "
            "command in the directory that contains it"
        ) from error
    if not isinstance(model_class, type):
        raise UserError("It is not a class")
    return model_class


def _derive_recbole_spec(model_class: type) -> ModelSpec:
    """A subclass inherits the defaults, loader and trainer of the RecBole model that it
    extends.
    """
    bases = [
        base.__name__ for base in model_class.__mro__ if base.__module__.startswith("recbole.")
    ]
    if "AbstractRecommender" not in bases:
        raise UserError(
            "It must be a subclass of recbole_xling.models.base.NewsModel or of a RecBole model"
        )
    for name in UNSUPPORTED_MODELS.keys() & bases:
        raise UserError(f"It extends {name}, which can't run here: {UNSUPPORTED_MODELS[name]}")
    model_type = model_class.type.name  # type: ignore[attr-defined]
    if model_type not in FAMILY_BY_MODEL_TYPE:
        raise UserError(f"RecBole's model type {model_type} can't run here")
    name = next((base for base in bases if base in RECBOLE_FAMILIES), "External")
    spec = build_recbole_spec(name, RECBOLE_FAMILIES.get(name, FAMILY_BY_MODEL_TYPE[model_type]))
    added_defaults = getattr(model_class, "default_settings", {})
    return replace(
        spec,
        recbole_defaults={**spec.recbole_defaults, **added_defaults},
        added_defaults=added_defaults,
    )
