"""`recbole-xling tune`. It never scores the test impressions."""

import json
import logging
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from recbole_xling.atomic.manifest import SETTINGS_SINCE_VERSION_2
from recbole_xling.atomic.store import ensure_converted, find_earlier_conversions, require_clicks
from recbole_xling.config.entries import build_entries
from recbole_xling.config.resolved import Settings, format_config
from recbole_xling.experiments.tuning.sampling import propose_trial
from recbole_xling.experiments.tuning.search import Search
from recbole_xling.experiments.tuning.trials_file import (
    TRIALS_FILE,
    read_matching_trials,
    write_trials,
)
from recbole_xling.experiments.workers import Failure, run_jobs
from recbole_xling.training import pipeline
from recbole_xling.training.run_directory import (
    CHECKPOINT_FILE,
    DEFAULT_PARENT,
    get_job_settings,
    lock_directory,
)
from recbole_xling.training.run_identity import get_result_identity
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.files import (
    compute_short_digest,
    write_text,
)

logger = logging.getLogger(__name__)

BEST_FILE = "best.yaml"
DEFAULT_TRIALS = 30


def run_search(search: Search, trial_count: int | None) -> str:
    """Run trials until there are `trial_count` in total. Return the summary to print."""
    settings, grid = search.resolve_settings({}), search.grid_size
    trial_count = min(trial_count or grid, grid) if grid else trial_count or DEFAULT_TRIALS
    with pipeline.configure_logging(settings.state):
        search = _resume_on_earlier_conversion(search)
        converted = ensure_converted(search.resolve_settings({}))
        require_clicks(converted, "Tuning")
        directory = _find_directory(search, converted) or _get_new_directory(search, converted)
        with lock_directory(directory):
            trials = read_matching_trials(directory, search, converted)
            if trials is None and (directory / TRIALS_FILE).exists():
                raise UserError(
                    f"{directory} holds a search with other settings, data or values to try. "
                    "Choose another output_dir."
                )
            trials = trials or []
            write_trials(directory, search, converted, trials)
            while len(trials) < trial_count:
                trial_directory = directory / "trials" / str(len(trials) + 1)
                trials.append(_run_trial(search, propose_trial(search, trials), trial_directory))
                _validate_same_impressions(trials, directory)
                write_trials(directory, search, converted, trials)
                (trial_directory / CHECKPOINT_FILE).unlink(missing_ok=True)
                logger.info(
                    "[%d/%d] %s", len(trials), trial_count, _format_trial(trials[-1], settings)
                )
            return _write_best(search, trials, directory / BEST_FILE)


def _get_name_prefix(settings: Settings) -> str:
    return f"tune-{settings.spec.name}-{settings.task}"


def _find_directory(search: Search, converted: Settings) -> Path | None:
    """Return the directory in which this search has already started, if there is one."""
    default_directories = sorted(DEFAULT_PARENT.glob(f"{_get_name_prefix(converted)}-*"))
    for directory in [converted.output_dir] if converted.output_dir else default_directories:
        with suppress(UserError):  # A damaged file may belong to an unrelated search.
            if read_matching_trials(directory, search, converted) is not None:
                return directory
    return None


def _get_new_directory(search: Search, converted: Settings) -> Path:
    digest = compute_short_digest([search.dump_space(), get_result_identity(converted)])
    return converted.output_dir or DEFAULT_PARENT / f"{_get_name_prefix(converted)}-{digest[:6]}"


def _resume_on_earlier_conversion(search: Search) -> Search:
    """Keep a search that began on an earlier format version on its validation impressions."""
    for converted in find_earlier_conversions(search.resolve_settings({})):
        if directory := _find_directory(search, converted):
            split = converted.model_dump(include=set(SETTINGS_SINCE_VERSION_2))
            base = [*search.base, *build_entries(split, directory / TRIALS_FILE)]
            return replace(search, base=base, earlier_dataset=converted.dataset)
    return search


def _validate_same_impressions(trials: list[dict[str, Any]], directory: Path) -> None:
    if len({trial["valid"]["impressions"] for trial in trials if "valid" in trial}) > 1:
        raise UserError(
            f"The trials in {directory} were validated on other impressions than a new trial "
            "would be, so their scores can't be compared. Choose another output_dir."
        )


def _run_trial(search: Search, values: dict[str, Any], directory: Path) -> dict[str, Any]:
    try:
        settings = search.resolve_settings(values)
    except UserError as error:  # Each value is valid, but their combination is not.
        return {"values": values, "score": None, "error": str(error)}
    [(_, outcome)] = run_jobs(
        pipeline.train_and_validate, {"": get_job_settings(settings, directory)}, workers=1
    )
    if isinstance(outcome, Failure):
        return {"values": values, "score": None, "error": outcome.message}
    return {"values": values, "score": outcome[settings.valid_metric], "valid": outcome}


def _write_best(search: Search, trials: list[dict[str, Any]], path: Path) -> str:
    finished = [trial for trial in trials if trial["score"] is not None]
    if not finished:
        raise UserError(f"Every trial failed, the first with: {trials[0]['error']}")
    best = max(finished, key=lambda trial: trial["score"])
    settings = replace(search, earlier_dataset=None).resolve_settings(best["values"])
    values = {"model": settings.model} | settings.dump_values(exclude_unset=True)
    if not settings.model_settings:
        values.pop("model_settings", None)
    summary = f"The best of {len(trials)} trials has {_format_trial(best, settings)}"
    write_text(path, f"# {summary}\n{format_config(values, settings.spec, search.space)}")
    command = f"recbole-xling train --config_files={shlex.quote(str(path))}"
    return f"{summary}\nTrain and test it with: {command}"


def _format_trial(trial: dict[str, Any], settings: Settings) -> str:
    def format_value(value: Any) -> str:
        return f"{value:.3g}" if isinstance(value, float) else json.dumps(value)

    values = ", ".join(f"{key}={format_value(value)}" for key, value in trial["values"].items())
    if trial["score"] is None:
        return f"failed with {values}: {trial['error']}"
    score = f"{trial['score']:.{settings.metric_decimal_place}f}"
    return f"validation {settings.valid_metric} {score} with {values}"
