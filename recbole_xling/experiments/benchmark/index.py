"""benchmark.json: which runs the tables hold, so that a later command adds to them."""

import logging
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from recbole_xling.config.settings import RunSettings
from recbole_xling.experiments.benchmark.report import OUTPUT_NAMES, RUNS_FILE
from recbole_xling.experiments.benchmark.runner import RUNS_DIRECTORY, Run, read_run
from recbole_xling.experiments.benchmark.studies import Cell, Plan, Study
from recbole_xling.training.provenance import compute_code_digest
from recbole_xling.training.run_directory import RESULT_FILE
from recbole_xling.utils.files import (
    compute_short_digest,
    parse_versioned_json,
    write_atomically,
    write_json,
)

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
INDEX_FILE, ARCHIVE_DIRECTORY = "benchmark.json", "previous"


def merge_with_earlier_runs(
    directory: Path, plan: Plan, runs: Sequence[Run]
) -> tuple[dict[str, Study], list[Run]]:
    """Return the studies and runs of this command, and the earlier ones that are comparable.

    If any earlier run is left out, the report that holds it is copied to `previous/` first.
    """
    origin = _compute_origin_digest(runs)
    entries: dict[str, Any] = {
        name: {"signature": _compute_signature(plan, study), "study": study.model_dump()}
        for name, study in plan.studies.items()
    }
    earlier = _read_index(directory)
    comparable = {
        name: entry
        for name, entry in earlier["studies"].items()
        if earlier["origin"] == origin and entries.get(name, entry) == entry
    }
    earlier_runs = [
        read_run(Cell(**record["cell"], settings=plan.common), run_directory)
        for record in earlier["runs"]
        if record["cell"]["study"] in comparable
        if ((run_directory := directory / RUNS_DIRECTORY / record["name"]) / RESULT_FILE).exists()
    ]
    if not earlier["runs"] or len(earlier_runs) < len(earlier["runs"]):
        _archive_report(directory)

    by_key = {_get_key(run): run for run in earlier_runs}
    by_key |= {_get_key(run): run for run in runs if run.result or _get_key(run) not in by_key}
    merged = list(by_key.values())
    entries = {name: (comparable | entries)[name] for name, *_ in by_key}
    records = [
        {"cell": _describe_cell(run.cell), "name": run.directory.name}
        for run in merged
        if run.result and run.directory
    ]
    index = {"origin": origin, "studies": entries, "runs": records}
    write_json(directory / INDEX_FILE, {"format_version": FORMAT_VERSION, **index})
    return {name: Study(**entry["study"]) for name, entry in entries.items()}, merged


def _read_index(directory: Path) -> dict[str, Any]:
    path = directory / INDEX_FILE
    if not path.exists():
        return {"studies": {}, "runs": []}
    return parse_versioned_json(path.read_bytes(), path, FORMAT_VERSION)


def _describe_cell(cell: Cell) -> dict[str, str]:
    return {"study": cell.study, "row": cell.row, "shots": cell.shots, "value": cell.value}


def _get_key(run: Run) -> tuple[Any, ...]:
    return *_describe_cell(run.cell).values(), run.cell.settings.seed


def _compute_origin_digest(runs: Sequence[Run]) -> str:
    """Return a digest of the code and of the logs' content."""
    inputs = next(run.result for run in runs if run.result)["fingerprints"]["inputs"]
    return compute_short_digest(
        [compute_code_digest(), inputs.get("source_path"), inputs["target_path"]]
    )


def _compute_signature(plan: Plan, study: Study) -> str:
    """Return a digest of the given settings, except the axes of the study's tables."""
    ignored = {*RunSettings.model_fields.keys() - {"dataset"}, "shots", *study.sweep}
    given = {
        f"{entry.key} {entry.condition}": str(entry.value)
        for entry in plan.given
        if entry.key not in ignored
    }
    return compute_short_digest(given)


def _archive_report(directory: Path) -> None:
    if not (directory / RUNS_FILE).exists():
        return
    candidates = (directory / ARCHIVE_DIRECTORY / str(number) for number in count(1))
    archive = next(path for path in candidates if not path.exists())
    with write_atomically(archive) as partial:
        partial.mkdir(parents=True)
        for name in OUTPUT_NAMES:
            if (path := directory / name).exists():
                (shutil.copytree if path.is_dir() else shutil.copyfile)(path, partial / name)
    logger.warning(
        "The earlier report has runs of other settings, data or code. It is now in %s", archive
    )
