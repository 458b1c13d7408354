"""Reconciles a run's settings with those stored in the converted directory that it names."""

from pathlib import Path
from typing import Any

from recbole_xling.atomic.manifest import is_converted, read_manifest
from recbole_xling.config.resolved import Settings
from recbole_xling.config.settings import ConversionSettings
from recbole_xling.utils.errors import UserError


def find_named_conversion(settings: Settings) -> Path | None:
    """Return the converted directory whose full name is `dataset`, if there is one."""
    directory = settings.data_path / (settings.dataset or "")
    return directory if settings.dataset and is_converted(directory) else None


def apply_stored_settings(settings: Settings, directory: Path) -> Settings:
    """Return `settings` with the conversion settings of `directory`, and `dataset` naming it."""
    stored = read_manifest(directory)["settings"]
    validate_against_stored(settings, directory, settings.model_fields_set)
    shots = (
        settings.shots if "shots" in settings.model_fields_set or not stored["all_shots"] else "all"
    )
    values: dict[str, Any] = {key: stored[key] for key in ConversionSettings.model_fields}
    values |= {"shots": shots, "dataset": directory.name}
    return settings.replace_values(values)


def validate_against_stored(settings: Settings, directory: Path, keys: set[str]) -> None:
    """Raise if one of `keys` would need another conversion. Those that name files are skipped."""
    manifest, requested = read_manifest(directory), settings.get_conversion_values()
    stored = manifest["settings"]
    # A RecBole model's own `embedding_size` is unrelated to that of the token vectors.
    keys = keys - {"source_path", *manifest["inputs"], *settings.spec.recbole_defaults}
    if not settings.translates_target:
        keys.discard("reverse_translator")
    for key in sorted(keys & stored.keys()):
        if requested[key] != stored[key]:
            raise UserError(
                f"{directory} was converted with {key}={stored[key]}, not {requested[key]}. Leave "
                "out dataset to convert again."
            )
    if "shots" in keys and requested["all_shots"] != stored["all_shots"]:
        raise UserError(
            f"{directory} doesn't suit shots={settings.shots}: shots=all evaluates other users "
            "than a number does. Leave out dataset to convert again."
        )
