"""Executes a plan. Finished runs of the same code are reused, and the others are retried."""

import logging
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from recbole_xling.atomic.store import ensure_converted, require_clicks
from recbole_xling.config.resolved import Settings
from recbole_xling.config.settings import SharedSettings
from recbole_xling.config.spec import ModelSpec
from recbole_xling.experiments.benchmark.studies import Cell, Plan
from recbole_xling.experiments.workers import Failure, run_jobs
from recbole_xling.training import pipeline
from recbole_xling.training.provenance import compute_code_digest
from recbole_xling.training.results import read_result
from recbole_xling.training.run_directory import (
    CHECKPOINT_FILE,
    RESULT_FILE,
    get_job_settings,
)
from recbole_xling.training.run_identity import get_result_identity
from recbole_xling.utils.files import compute_file_digest, compute_short_digest, write_text

logger = logging.getLogger(__name__)

RUNS_DIRECTORY, FAILURE_FILE = "runs", "failure.txt"


@dataclass(frozen=True)
class Run:
    """The outcome of a cell: a result or an error."""

    cell: Cell
    directory: Path | None
    converted: Path | None
    result: dict[str, Any] | None
    error: str


def execute_plan(plan: Plan, output_dir: Path, workers: int) -> list[Run]:
    conversions = {_get_conversion_key(cell.settings): cell.settings for cell in plan.cells}
    logger.info("Finding or making %d conversions", len(conversions))
    converted = dict(run_jobs(_convert_job, conversions, workers))

    directories, pending = {}, {}
    for number, cell in enumerate(plan.cells):
        dataset = converted[_get_conversion_key(cell.settings)]
        if not isinstance(dataset, Failure):
            directory = directories[number] = (
                output_dir / RUNS_DIRECTORY / _get_run_name(cell.settings, dataset)
            )
            if not (directory / RESULT_FILE).exists():
                pending[directory.name] = get_job_settings(cell.settings, directory)
    logger.info("%d of %d runs are still to do", len(pending), len(set(directories.values())))

    failures = {}
    for done, (name, outcome) in enumerate(run_jobs(_train_job, pending, workers), start=1):
        if isinstance(outcome, Failure):
            failures[name] = outcome.message
            write_text(
                output_dir / RUNS_DIRECTORY / name / FAILURE_FILE,
                f"{outcome.message}\n{outcome.trace}",
            )
            logger.warning("[%d/%d] %s failed: %s", done, len(pending), name, outcome.message)
        else:
            logger.info("[%d/%d] %s: validation AUC %.4f", done, len(pending), name, outcome)

    runs = []
    for number, cell in enumerate(plan.cells):
        dataset = converted[_get_conversion_key(cell.settings)]
        if isinstance(dataset, Failure):
            runs.append(Run(cell, None, None, None, dataset.message))
            continue
        directory = directories[number]
        if error := failures.get(directory.name):
            runs.append(Run(cell, directory, cell.settings.data_path / dataset, None, error))
        else:
            runs.append(read_run(cell, directory))
    return runs


def read_run(cell: Cell, directory: Path) -> Run:
    """Return a finished run, with the settings that it used: `dataset` can change those planned."""
    result = read_result(directory / RESULT_FILE)
    values = {key: result["config"][key] for key in SharedSettings.model_fields}
    settings = SharedSettings.model_validate(values | {"data_path": cell.settings.data_path})
    converted = settings.converted_directory
    cell = replace(cell, settings=settings)
    return Run(cell, directory, converted if converted.exists() else None, result, "")


def _get_run_name(settings: Settings, dataset: str) -> str:
    identity = get_result_identity(settings) | {"dataset": dataset}
    digest = compute_short_digest(
        [identity, compute_code_digest(), _compute_source_digest(settings.spec)]
    )
    return f"{settings.spec.name}-{settings.shots}shots-seed{settings.seed}-{digest}"


def _compute_source_digest(spec: ModelSpec) -> str | None:
    """An external model's runs are repeated after its module has changed."""
    module = sys.modules.get(spec.class_path.partition(":")[0]) if spec.is_external else None
    return compute_file_digest(Path(module.__file__)) if module and module.__file__ else None


def _get_conversion_key(settings: Settings) -> str:
    location = settings.model_dump(mode="json", include={"dataset", "data_path"})
    return compute_short_digest([settings.get_conversion_values(), location])


def _convert_job(settings: Settings) -> str:
    settings = ensure_converted(settings)
    require_clicks(settings, "A benchmark")
    return str(settings.dataset)


def _train_job(settings: Settings) -> float:
    assert settings.output_dir
    result = pipeline.train(settings)
    for name in (CHECKPOINT_FILE, FAILURE_FILE):  # A checkpoint is four times the model's size.
        (settings.output_dir / name).unlink(missing_ok=True)
    return float(result["valid"]["auc"])
