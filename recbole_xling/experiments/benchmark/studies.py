"""Turns studies, config files and flags into a plan: the settings of every run in every table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from recbole_xling.config.entries import (
    STUDIES,
    Entry,
    build_entries,
    find_config,
    list_presets,
    parse_flag_entries,
    read_entries,
)
from recbole_xling.config.fields import StrictModel, split_list
from recbole_xling.config.resolved import Settings
from recbole_xling.config.settings import DEFAULT_MODEL, SharedSettings
from recbole_xling.config.spec import ModelSpec
from recbole_xling.config.validation import load_document
from recbole_xling.registry.loading import (
    find_chosen_spec,
    resolve_settings,
    validate_fixed_settings,
    validate_used,
)
from recbole_xling.utils.errors import UserError

MAIN_STUDY = "main"


class Study(StrictModel):
    """A file in properties/studies."""

    title: str
    description: str = ""
    about: str = DEFAULT_MODEL
    """The model of a variant that names none."""
    variants: dict[str, dict[str, Any]] = {}
    """Rows: a label, and the settings that make it."""
    models: list[str] = []
    """More rows, one for each."""
    reference: str = DEFAULT_MODEL
    """The row that the others are compared with, or else the first."""
    shots: list[str] = Field(default=["4"], min_length=1)
    sweep: dict[str, list[str]] = Field(default={}, max_length=1)
    """One setting, and the values that it takes."""
    settings: dict[str, Any] = {}
    """Applied to all of the study's runs. They override config files, and flags override them."""

    @model_validator(mode="after")
    def _validate_sweep(self) -> Self:
        if self.swept_key in ("seed", "shots", "model"):
            raise ValueError("Seeds, shots and models have lists of their own, such as --seeds")
        return self

    @property
    def swept_key(self) -> str | None:
        return next(iter(self.sweep), None)

    @property
    def row_settings(self) -> dict[str, dict[str, Any]]:
        """The settings that make each row, by its label."""
        rows = {label: {"model": self.about} | row for label, row in self.variants.items()}
        rows |= {model: {"model": model} for model in self.models}
        return rows or {self.about: {"model": self.about}}


@dataclass(frozen=True)
class Cell[Values: SharedSettings]:
    """One run's position in a study's tables."""

    study: str
    row: str
    shots: str
    value: str
    """The value of the swept setting, or "" if there is none."""
    settings: Values
    """A plan has whole Settings. A finished run has the shared ones that it really used."""


@dataclass(frozen=True)
class Plan:
    studies: dict[str, Study]
    cells: list[Cell[Settings]]
    common: Settings
    """The settings from the config files and flags, without any study's."""
    given: list[Entry]
    """The entries that `common` was resolved from."""


def build_plan(
    files: Sequence[str | Path],
    flags: Mapping[str, Any],
    study_names: Sequence[str],
    models: Sequence[str],
    seeds: Sequence[int],
) -> Plan:
    """Validate the settings of every run, so that any error precedes the first run."""
    for model in models:
        _get_spec(model, "--models")
    before = read_entries(files)
    given_models = [entry.value for entry in before if entry.key == "model"]
    about = str(given_models[-1]) if given_models else DEFAULT_MODEL
    about = about if _list_studies_about(about) else DEFAULT_MODEL
    study_names = study_names or [MAIN_STUDY if about == DEFAULT_MODEL else "all"]
    names = [
        one
        for name in study_names
        for one in (_list_studies_about(about) if name == "all" else [name])
    ]
    paths = {path.stem: path for path in (find_config(name, STUDIES) for name in names)}
    order = sorted(paths, key=lambda name: name != MAIN_STUDY)
    studies = {name: load_document(paths[name], Study) for name in order}

    # A flag replaces the values of an axis. With a single value it is a common setting too.
    axes = {"shots"} | {key for study in studies.values() for key in study.sweep}
    lists = {key: split_list(flags[key]) for key in axes & flags.keys()}
    shared = {key: value for key, value in flags.items() if key not in lists}
    shared |= {key: values[0] for key, values in lists.items() if len(values) == 1}
    after = parse_flag_entries(shared)

    rows_by_study = {
        name: _select_rows(study, models, all_rows=name == MAIN_STUDY)
        for name, study in studies.items()
    }
    specs = {
        row["model"]: _get_spec(row["model"], f"the study '{name}'")
        for name, rows in rows_by_study.items()
        for row in rows.values()
    }
    all_specs = list(specs.values())

    cells = []
    for name, study in studies.items():
        rows, key, origin = rows_by_study[name], study.swept_key, f"the study '{name}'"
        values = lists.get(key, study.sweep[key]) if key else [""]
        common = [*before, *build_entries(study.settings, paths[name]), *after]
        shot_counts = lists.get("shots", study.shots)
        for seed, row, shots, value in product(seeds, rows, shot_counts, values):
            if specs[rows[row]["model"]].accepts_shots(shots):
                coordinates = {
                    **rows[row],
                    "seed": seed,
                    "shots": shots,
                    **({key: value} if key else {}),
                }
                settings = resolve_settings(
                    [*common, *build_entries(coordinates, origin)], all_specs
                )
                row_entries = build_entries(rows[row], paths[name])
                validate_used(row_entries, [settings.spec])
                validate_fixed_settings(row_entries, settings)
                cells.append(Cell(name, row, shots, value, settings))
        if key and rows:
            validate_used(
                build_entries({key: values}, origin), [specs[row["model"]] for row in rows.values()]
            )
    if not cells:
        selection = {"studies": studies, "models": models, "shots": lists.get("shots")}
        flag_texts = [f"--{key}={','.join(values)}" for key, values in selection.items() if values]
        raise UserError(f"No run matches {' and '.join(flag_texts)}.")
    validate_used(after, all_specs)
    studies = {name: studies[name] for name in dict.fromkeys(cell.study for cell in cells)}
    first_model = build_entries({"model": cells[0].settings.model, "shots": cells[0].shots}, "")
    return Plan(
        studies,
        cells,
        resolve_settings([*before, *after, *first_model], all_specs),
        [*before, *after],
    )


def _get_spec(model: str, origin: str) -> ModelSpec:
    return find_chosen_spec(build_entries({"model": model}, origin))


def _list_studies_about(model: str) -> list[str]:
    presets = list_presets(STUDIES).items()
    return [name for name, path in presets if load_document(path, Study).about == model]


def _select_rows(study: Study, models: Sequence[str], all_rows: bool) -> dict[str, dict[str, Any]]:
    if models and all_rows:
        return {model: {"model": model} for model in models}
    rows = study.row_settings
    return {label: row for label, row in rows.items() if not models or row["model"] in models}
