"""Decides whether stored settings describe the same run as the current ones."""

import json
from collections.abc import Mapping
from typing import Any

from recbole_xling.config.resolved import Settings
from recbole_xling.config.settings import ConversionSettings, RunSettings, SharedSettings

IRRELEVANT_KEYS = {*RunSettings.model_fields.keys() - {"dataset"}, *ConversionSettings.model_fields}
"""`dataset`, the name of the converted directory, stands for the conversion's settings."""
MUTABLE_ON_RESUME = {"epochs", "stopping_step", "eval_batch_size"}


def get_result_identity(settings: Settings) -> dict[str, Any]:
    """Return the settings that determine a run's result."""
    return {
        key: value for key, value in settings.dump_values().items() if key not in IRRELEVANT_KEYS
    }


def get_resume_identity(settings: Settings) -> dict[str, Any]:
    """Return the settings that a resumed run must share with its earlier start."""
    identity = get_result_identity(settings)
    return {key: value for key, value in identity.items() if key not in MUTABLE_ON_RESUME}


def find_changes(
    stored: Mapping[str, Any], identity: Mapping[str, Any], settings: Settings
) -> list[str]:
    """Describe each value of `identity`, which comes from `settings`, that differs in `stored`.

    `stored` may be from another release. Its keys that the model doesn't use are ignored, and
    a key that it lacks counts as having its default.
    """
    defaults = {
        key: value
        for schema in (SharedSettings, settings.spec.settings_class)
        for key, value in schema.model_construct().model_dump(mode="json").items()
    }
    earlier, current = map(settings.complete_recbole_settings, (defaults | dict(stored), identity))
    return [
        f"{key} was {json.dumps(earlier[key])} and is now {json.dumps(value)}"
        for key, value in current.items()
        if value != earlier[key]
    ]
