"""Which settings a search varies, and over what values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from recbole_xling.config.entries import (
    SEARCHES,
    Entry,
    build_entries,
    find_config,
    parse_flag_entries,
    read_entries,
)
from recbole_xling.config.fields import StrictModel
from recbole_xling.config.resolved import Settings
from recbole_xling.config.settings import ConversionSettings, RunSettings
from recbole_xling.config.validation import NULL_LITERALS, validate_entries
from recbole_xling.registry.loading import (
    KNOWN_KEYS,
    load_settings,
    resolve_settings,
    select_applicable,
)
from recbole_xling.utils.errors import UserError

NOT_SEARCHABLE = {
    *RunSettings.model_fields,
    *("model", "seed", "shots", "valid_metric", "evaluate_from", "train_from", "target_users"),
    *("target_format", "target_path", "negative_pool", "sampled_negatives", "live_signals"),
    *("negative_window_hours", "min_history", "split_seed", "max_daily_clicks"),
}
"""Changing one of these would change the validation data or metric between trials."""


class Range(StrictModel):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("low has to be below high, and above 0 with log")
        return self


@dataclass(frozen=True)
class Search:
    base: list[Entry]
    space: dict[str, Range | list[Any]]
    earlier_dataset: str | None = None
    """The conversion in an earlier format version that this search began on."""

    @property
    def grid_size(self) -> int | None:
        """None if any setting has a range."""
        lists = [choices for choices in self.space.values() if isinstance(choices, list)]
        return prod(map(len, lists)) if len(lists) == len(self.space) else None

    def dump_space(self) -> dict[str, Any]:
        return {
            key: dict(values) if isinstance(values, Range) else values
            for key, values in self.space.items()
        }

    def resolve_settings(self, values: Mapping[str, Any], origin: str = "the search") -> Settings:
        if self.earlier_dataset and values.keys().isdisjoint(ConversionSettings.model_fields):
            values = {**values, "dataset": self.earlier_dataset}
        return resolve_settings([*self.base, *build_entries(values, origin)])


def load_search(name: str, files: Sequence[str | Path], flags: Mapping[str, Any]) -> Search:
    """Omit a setting if a flag gives it, its value is null, or the model fixes or lacks it."""
    spec = load_settings(files, flags).spec
    search = Search([*read_entries(files), *parse_flag_entries(flags)], {})
    path = find_config(name, SEARCHES)
    for key, entry in select_applicable(read_entries([path]), search.base, spec).items():
        if key in NOT_SEARCHABLE:
            raise UserError(
                f"{entry.origin}: {key} can't be searched, as trials would not compare."
            )
        pinned = key in flags or key in spec.fixed_settings
        is_unused = key in KNOWN_KEYS and not spec.accepts_setting(key)
        if not (pinned or is_unused) and entry.value not in NULL_LITERALS:
            search.space[key] = _parse_search_values(entry, search)
    if not search.space:
        raise UserError(f"The search '{name}' leaves no setting of {spec.name} to vary.")
    return search


def get_setting_value(settings: Settings, key: str) -> Any:
    """Return the JSON value, or None for a RecBole model's key that was not given."""
    return (settings.dump_values() | settings.model_settings).get(key)


def _parse_search_values(entry: Entry, search: Search) -> Range | list[Any]:
    def parse_value(value: Any) -> Any:
        return get_setting_value(
            search.resolve_settings({entry.key: value}, entry.origin), entry.key
        )

    if isinstance(entry.value, dict):
        span = validate_entries(Range, build_entries(entry.value, entry.origin), entry.origin)
        # Integer settings are parsed to ints, which tells the sampler to sample integers.
        return span.model_copy(
            update={"low": parse_value(span.low), "high": parse_value(span.high)}
        )
    if not (isinstance(entry.value, list) and entry.value):
        raise UserError(f"{entry.origin}: give {entry.key} a list, or {{low: ..., high: ...}}.")
    values = list(map(parse_value, entry.value))
    return [value for index, value in enumerate(values) if value not in values[:index]]
