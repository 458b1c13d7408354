"""Merges presets, config files and flags into the validated settings of one model."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from recbole_xling.config.entries import Entry, build_entries, parse_flag_entries, read_entries
from recbole_xling.config.resolved import Settings
from recbole_xling.config.settings import DEFAULT_MODEL, SharedSettings
from recbole_xling.config.spec import ModelSettings, ModelSpec
from recbole_xling.config.validation import parse_field, parse_value, validate_entries
from recbole_xling.registry.external import CLASS_PATH, get_installed_models
from recbole_xling.registry.recbole_properties import get_general_keys, get_model_defaults
from recbole_xling.registry.recbole_specs import RECBOLE_FAMILIES, BaselineSettings, RecBoleSpec
from recbole_xling.registry.specs import (
    FAMILIES,
    NATIVE_SPECS,
    get_spec,
    get_stored_spec,
    list_models,
)
from recbole_xling.utils.errors import UserError, format_suggestion

SETTINGS_CLASS_BY_KEY: dict[str, type[ModelSettings]] = {
    key: settings_class
    for settings_class in (
        BaselineSettings,
        *(spec.settings_class for spec in NATIVE_SPECS.values()),
    )
    for key in settings_class.model_fields
}
"""The model settings that a shared config file may contain, whichever model it is used with."""
KNOWN_KEYS = {*SharedSettings.model_fields, *SETTINGS_CLASS_BY_KEY}


def load_settings(files: Sequence[str | Path], overrides: Mapping[str, Any]) -> Settings:
    """Later files override earlier ones, and `overrides` override all files.

    A file may be shared between models, so its keys for other models are skipped. A key in
    `overrides` that the model doesn't use is an error.
    """
    flags = parse_flag_entries(overrides)
    settings = resolve_settings([*read_entries(files), *flags])
    validate_used(flags, [settings.spec])
    validate_fixed_settings(flags, settings)
    return settings


def resolve_settings(entries: Sequence[Entry], other_specs: Sequence[ModelSpec] = ()) -> Settings:
    """Later entries override earlier ones. Keys that only `other_specs` accept are skipped."""
    spec = find_chosen_spec(entries)
    applied = select_applicable(entries, entries, spec)
    for entry in applied.values():
        if not any(other.accepts_setting(entry.key) for other in (spec, *other_specs)):
            _validate_key(entry.key, entry.origin, [*spec.setting_names, *spec.recbole_defaults])
            parse_field(entry, SETTINGS_CLASS_BY_KEY[entry.key])
    validate_used([entry for entry in applied.values() if "model" in entry.condition], [spec])

    merged = [
        *build_entries(spec.default_settings, spec.name),
        *applied.values(),
        *build_entries(spec.fixed_settings, spec.name),
    ]
    own = [entry for entry in merged if entry.key in spec.setting_names]
    parts = {"spec": spec, "hyperparameters": validate_entries(spec.settings_class, own)}
    shared = [entry for entry in merged if entry.key in SharedSettings.model_fields]
    settings = validate_entries(Settings, [*shared, *build_entries(parts, spec.name)])

    recbole_entries: list[Entry] = []
    for entry in sorted(applied.values(), key=entries.index):
        if entry.key == "model_settings":
            recbole_entries += build_entries(settings.model_settings, entry.origin)
        elif entry.key in spec.recbole_defaults:
            recbole_entries.append(entry)
    model_settings = {entry.key: _parse_recbole_setting(entry, spec) for entry in recbole_entries}
    return settings.model_copy(update={"model_settings": model_settings})


def restore_settings(values: Mapping[str, Any]) -> Settings:
    """Rebuild the settings that a checkpoint or a result.json of any release holds."""
    spec = get_stored_spec(values["model"], "The stored run")
    keys = {*SharedSettings.model_fields, *spec.setting_names}
    settings = resolve_settings(
        build_entries({key: values[key] for key in values if key in keys}, "The stored run")
    )
    return settings.model_copy(update={"model_settings": values["model_settings"]})


def find_chosen_spec(entries: Sequence[Entry]) -> ModelSpec:
    """Return the spec of the model that the last applicable `model` entry names."""
    named = [entry for entry in entries if entry.key == "model"]
    unconditional = [entry for entry in named if not entry.condition]
    spec = _get_named_spec(unconditional[-1]) if unconditional else get_spec(DEFAULT_MODEL)
    chosen = select_applicable(named, entries, spec).get("model")
    return _get_named_spec(chosen) if chosen and chosen.condition else spec


def select_applicable(
    entries: Sequence[Entry], context: Sequence[Entry], spec: ModelSpec
) -> dict[str, Entry]:
    """Return, for each key, the last of `entries` whose condition `context` and `spec` meet."""
    values = {"model": DEFAULT_MODEL, "family": spec.family}
    values |= {entry.key: str(entry.value) for entry in context if not entry.condition}
    applied = {}
    for entry in entries:
        for key, value in entry.condition.items():
            _validate_condition(key, value, entry, spec)
        if all(values.get(k, "").lower() == v.lower() for k, v in entry.condition.items()):
            applied[entry.key] = entry
        elif not (
            entry.key in KNOWN_KEYS or spec.accepts_setting(entry.key) or _is_external(entry)
        ):
            keys = {key for name in RECBOLE_FAMILIES for key in get_model_defaults(name)}
            _validate_key(entry.key, entry.origin, keys)
    return applied


def validate_used(entries: Sequence[Entry], specs: Sequence[ModelSpec]) -> None:
    """Raise if none of `specs` uses one of `entries`, which were meant for those models."""
    for entry in entries:
        if not any(spec.accepts_setting(entry.key) for spec in specs):
            names = " or ".join(dict.fromkeys(spec.name for spec in specs))
            raise UserError(
                f"{entry.origin}: {entry.key} is not a setting of {names}. Remove it, or move it "
                "to the top level of a config file that several models share."
            )


def validate_fixed_settings(entries: Sequence[Entry], settings: Settings) -> None:
    """Raise if one of `entries`, which were meant for this model, contradicts its definition."""
    spec = settings.spec
    for entry in (entry for entry in entries if entry.key in spec.fixed_settings):
        owner = settings.hyperparameters if entry.key in spec.setting_names else settings
        value = getattr(owner, entry.key)
        if parse_field(entry, type(owner)) == value:
            continue
        if not spec.variant_of:
            raise UserError(f"{entry.origin}: {spec.name} needs {entry.key}={value}.")
        raise UserError(
            f"{entry.origin}: {spec.name} is {spec.variant_of} with {entry.key}={value}. To "
            f"change that, use the model {spec.variant_of}."
        )


def _get_named_spec(entry: Entry) -> ModelSpec:
    try:
        return get_spec(str(entry.value))
    except UserError as error:
        raise UserError(f"{entry.origin}: model can't be {entry.value!r}. {error}.") from None


def _is_external(entry: Entry) -> bool:
    """Whether it is in a block for external models, whose keys are unknown before import."""
    model, family = entry.condition.get("model", ""), entry.condition.get("family")
    return family == ModelSpec.family or ":" in model or model in get_installed_models()


def _validate_condition(key: str, value: str, entry: Entry, spec: ModelSpec) -> None:
    """A block under a mistyped name would silently never apply."""
    if key not in ("model", "family"):
        if not (spec.accepts_setting(key) or _is_external(entry)):
            _validate_key(key, entry.origin, ())
    elif not (key == "model" and (value in NATIVE_SPECS or CLASS_PATH.fullmatch(value))):
        names = list_models() if key == "model" else FAMILIES
        if value.lower() not in map(str.lower, names):
            suggestion = format_suggestion(value, names)
            raise UserError(f"{entry.origin}: there is no {key} '{value}'.{suggestion}")


def _validate_key(key: str, origin: str, model_keys: Collection[str]) -> None:
    if key in KNOWN_KEYS or key in model_keys:
        return
    if key in get_general_keys():
        raise UserError(
            f"{origin}: RecBole's setting '{key}' has no effect here, where the protocol fixes the "
            "files, the split, the negatives and the metrics. --help lists the settings."
        )
    suggestion = format_suggestion(key, sorted({*KNOWN_KEYS, *model_keys, "config_files"}))
    raise UserError(f"{origin}: there is no setting '{key}'.{suggestion}")


def _parse_recbole_setting(entry: Entry, spec: ModelSpec) -> Any:
    if not isinstance(spec, RecBoleSpec):
        raise UserError(
            f"{entry.origin}: model_settings are for RecBole's models, not for {spec.name}."
        )
    if entry.key not in spec.recbole_defaults:
        suggestion = format_suggestion(entry.key, spec.recbole_defaults)
        raise UserError(f"{entry.origin}: {spec.name} has no setting '{entry.key}'.{suggestion}")
    return parse_value(entry, spec.get_setting_type(entry.key))
