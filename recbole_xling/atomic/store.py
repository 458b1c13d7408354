"""Finds the converted directory for given settings, and creates it if there is none."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from recbole_xling.atomic.conversion import convert_dataset
from recbole_xling.atomic.inputs import Inputs
from recbole_xling.atomic.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    SETTINGS_SINCE_VERSION_2,
    find_changed_files,
    has_target_clicks,
    is_converted,
    read_manifest,
)
from recbole_xling.atomic.stored_settings import apply_stored_settings, find_named_conversion
from recbole_xling.config.resolved import Settings
from recbole_xling.utils.cache import TextCache
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.files import compute_short_digest

logger = logging.getLogger(__name__)


def ensure_converted(settings: Settings) -> Settings:
    """Return `settings` with `dataset` naming an intact, matching directory under `data_path`."""
    if directory := find_named_conversion(settings):
        stored_settings = apply_stored_settings(settings, _validate_intact(directory))
        _validate_same_files(settings, stored_settings, directory)
        return stored_settings

    cache = _open_cache(settings)
    inputs = Inputs(settings, cache)
    if inputs.missing:
        directory = _validate_intact(_find_copied_conversion(settings, inputs))
        settings = _select_conversion(settings, directory)
        logger.warning(
            "Found no files for %s. Using %s, which has split_seed=%d and max_daily_clicks=%s",
            " and ".join(inputs.missing),
            directory,
            settings.split_seed,
            settings.max_daily_clicks,
        )
        return settings

    # Input files are identified by content, so moving them does not invalidate the conversion.
    identity = [FORMAT_VERSION, settings.get_conversion_values() | inputs.fingerprints]
    prefix = settings.dataset or settings.task
    directory = settings.data_path / f"{prefix}-{compute_short_digest(identity)}"
    settings.data_path.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_name(f".{directory.name}.lock")):
        if is_converted(directory) and not find_changed_files(directory):
            logger.info("Reusing %s", directory)
        else:
            logger.info("Converting into %s", directory)
            convert_dataset(directory, settings, inputs, cache)
    return settings.model_copy(update={"dataset": directory.name})


def find_earlier_conversions(settings: Settings) -> list[Settings]:
    """Return `settings` for each matching conversion in an earlier format version.

    A new run that has the raw files never uses one, but a run that started on one resumes on it.
    """
    manifests = {
        directory: manifest
        for directory, manifest in _read_manifests(settings).items()
        if manifest["format_version"] < FORMAT_VERSION
    }
    if not manifests or find_named_conversion(settings):
        return []
    inputs = Inputs(settings, _open_cache(settings))
    return [
        _select_conversion(settings, directory)
        for directory, manifest in manifests.items()
        if _is_match(manifest, settings, inputs)
    ]


def require_clicks(settings: Settings, needed_by: str) -> None:
    """Raise if the target has no clicks. `settings` must come from `ensure_converted`."""
    if not has_target_clicks(read_manifest(settings.converted_directory)):
        raise UserError(
            f"{needed_by} needs clicks on the target, which has only articles. Train XLingNRMS "
            "for a zero-shot model."
        )


def _validate_intact(directory: Path) -> Path:
    if changed := find_changed_files(directory):
        raise UserError(
            f"{directory / changed[0]} is missing or has changed since the conversion. Copy the "
            "directory again, or convert again from the raw files."
        )
    return directory


def _validate_same_files(requested: Settings, stored: Settings, directory: Path) -> None:
    """Raise if `requested` names other files than `directory` was converted from.

    The files may have been moved, or be missing on this machine.
    """
    fingerprints = read_manifest(directory)["inputs"]
    unused_keys = set() if requested.translates_target else {"reverse_translator"}
    changes = {
        key: getattr(requested, key)
        for key in requested.model_fields_set & fingerprints.keys() - unused_keys
        if getattr(requested, key) != getattr(stored, key)
    }
    if not changes:
        return
    inputs = Inputs(stored.model_copy(update=changes), _open_cache(requested))
    for key in sorted(changes.keys() - inputs.missing.keys()):
        if inputs.fingerprints.get(key) != fingerprints[key]:
            raise UserError(
                f"{directory} was converted with {key}={getattr(stored, key)}, not {changes[key]}. "
                "Leave out dataset to convert again."
            )


def _open_cache(settings: Settings) -> TextCache:
    return TextCache(settings.cache_dir or settings.data_path)


def _select_conversion(settings: Settings, directory: Path) -> Settings:
    stored = read_manifest(directory)["settings"]
    migrated = {key: stored[key] for key in SETTINGS_SINCE_VERSION_2}
    return settings.model_copy(update=migrated | {"dataset": directory.name})


def _read_manifests(settings: Settings) -> dict[Path, dict[str, Any]]:
    """Skip manifests that are damaged or from a later release, which may be of unrelated data."""
    manifests = {}
    for path in sorted(settings.data_path.glob(f"[!.]*/{MANIFEST_FILE}")):
        with suppress(UserError):
            manifests[path.parent] = read_manifest(path.parent)
    return manifests


def _is_match(manifest: dict[str, Any], settings: Settings, inputs: Inputs) -> bool:
    """Input files are compared by content where they exist, and otherwise by their setting."""
    expected = settings.get_conversion_values() | inputs.fingerprints
    if manifest["format_version"] == 1:
        for key in set(SETTINGS_SINCE_VERSION_2) - settings.model_fields_set:
            del expected[key]
    stored = manifest["settings"] | {
        key: manifest["inputs"].get(key) for key in inputs.fingerprints
    }
    return all(stored[key] == value for key, value in expected.items())


def _find_copied_conversion(settings: Settings, inputs: Inputs) -> Path:
    """Without the raw files: return the only directory that was converted with `settings`."""
    versions = {
        directory: manifest["format_version"]
        for directory, manifest in _read_manifests(settings).items()
        if _is_match(manifest, settings, inputs)
    }
    matches = [path for path, version in versions.items() if version == max(versions.values())]
    if not matches:
        raise inputs.build_missing_error()
    if len(matches) > 1:
        raise UserError(
            f"Found no files for {' and '.join(inputs.missing)}, and several conversions of "
            f"them: {', '.join(directory.name for directory in matches)}. Choose one with dataset."
        )
    return matches[0]
