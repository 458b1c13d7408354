"""The numbers of a benchmark: one row for each run, and one for each cell over its seeds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_xling.evaluation.intervals import Interval, compute_paired_interval
from recbole_xling.evaluation.metrics import METRICS, compute_impression_metrics
from recbole_xling.experiments.benchmark.runner import Run
from recbole_xling.experiments.benchmark.studies import Study
from recbole_xling.training.run_directory import SCORES_FILE

SHARES = ("unseen_candidates", "target_articles_used")
ATTENTION_SUFFIX = "_attention"


def _list_share_columns(runs: Sequence[Run]) -> list[str]:
    views = (view for run in runs if run.result for view in run.result.get("view_attention", {}))
    return [*SHARES, *(view + ATTENTION_SUFFIX for view in dict.fromkeys(views))]


def tabulate_runs(runs: Sequence[Run]) -> pd.DataFrame:
    numbers = [
        "valid_auc",
        *METRICS,
        "impressions",
        "best_epoch",
        "training_seconds",
        *_list_share_columns(runs),
    ]
    columns = ["study", "row", "model", "shots", "value", "seed", *numbers, "folder", "error"]
    frame = pd.DataFrame(map(_build_run_record, runs), columns=columns)
    return frame.astype({"impressions": "Int64", "best_epoch": "Int64"})


def summarise_runs(study: Study, runs: Sequence[Run]) -> pd.DataFrame:
    """Test metrics over each cell's finished seeds, and differences from the reference cell."""
    rows, first_value = list(dict.fromkeys(run.cell.row for run in runs)), runs[0].cell.value
    reference_row = study.reference if study.reference in rows else rows[0]
    cells: dict[tuple[str, str, str], list[Run]] = {}
    for run in runs:
        cells.setdefault((run.cell.shots, run.cell.row, run.cell.value), []).append(run)

    records = []
    references: dict[Path, pd.DataFrame] = {}
    for (shots, row, value), members in cells.items():
        finished = tabulate_runs([run for run in members if run.result])
        record: dict[str, Any] = {"row": row, "shots": shots, "value": value}
        record |= {"seeds": len(finished), "failed": len(members) - len(finished)}
        for name in (*METRICS, "valid_auc"):
            scores = finished[name].astype(float)
            record |= {f"{name}_mean": scores.mean(), f"{name}_sd": scores.std()}
        record |= {
            name: finished[name].astype(float).mean() for name in _list_share_columns(members)
        }
        # A sweep of a single row has nothing but its first value to compare with.
        reference = (shots, reference_row, value if len(rows) > 1 else first_value)
        record["reference"] = (
            reference_row if len(rows) > 1 or not value else f"that at {first_value}"
        )
        others = [] if reference == (shots, row, value) else cells.get(reference, [])
        records.append(record | _compute_differences(list(_pair_runs(members, others, references))))
    return pd.DataFrame(records)


def read_impression_metrics(directory: Path) -> pd.DataFrame:
    """Return each test impression's user and metrics, from a run's scores."""
    texts = dict.fromkeys(["impression_id", "user_id", "item_id"], str)
    scores = pd.read_csv(directory / SCORES_FILE, sep="\t", dtype=texts, keep_default_na=False)
    impressions = scores.groupby("impression_id", sort=False)["user_id"].agg(["first", "size"])
    metrics = compute_impression_metrics(
        impressions["size"].to_numpy(), scores["label"].to_numpy(), scores["score"].to_numpy()
    )
    return impressions.rename(columns={"first": "user_id"}).assign(**metrics)


def _build_run_record(run: Run) -> dict[str, Any]:
    cell, result = run.cell, run.result
    record = {
        **{name: getattr(cell, name) for name in ("study", "row", "shots", "value")},
        "model": cell.settings.model,
        "seed": cell.settings.seed,
        "folder": run.directory.name if run.directory else "",
        "error": run.error,
    }
    if result is None:
        return record
    extension = result["extension"]
    return record | {
        **result["test"],
        "valid_auc": result["valid"]["auc"],
        "best_epoch": result["best_epoch"],
        **{
            view + ATTENTION_SUFFIX: share
            for view, share in result.get("view_attention", {}).items()
        },
        "training_seconds": sum(epoch["seconds"] for epoch in result["epochs"]),
        "unseen_candidates": result.get("unseen", {}).get("candidates", np.nan),
        "target_articles_used": extension["used_as_neighbour"]
        / max(extension["known_target_articles"], 1),
    }


def _pair_runs(
    runs: Sequence[Run], references: Sequence[Run], read: dict[Path, pd.DataFrame]
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield both runs' metrics for each seed that both finished on the same impressions."""
    by_seed = {run.cell.settings.seed: run.directory for run in references if run.result}
    for run in runs:
        if run.result and run.directory and (directory := by_seed.get(run.cell.settings.seed)):
            if directory not in read:
                read[directory] = read_impression_metrics(directory)
            metrics, identity = read_impression_metrics(run.directory), ["user_id", "size"]
            if metrics[identity].equals(read[directory][identity]):
                yield metrics, read[directory]


def _compute_differences(pairs: Sequence[tuple[pd.DataFrame, pd.DataFrame]]) -> dict[str, float]:
    users = [metrics["user_id"].to_numpy(dtype=object) for metrics, _ in pairs]
    record: dict[str, float] = {}
    for name in METRICS:
        differences = [(metrics[name] - other[name]).to_numpy() for metrics, other in pairs]
        interval = (
            compute_paired_interval(differences, users)
            if pairs
            else [np.nan] * len(Interval._fields)
        )
        keys = (f"{name}_{part}" for part in Interval._fields)
        record |= dict(zip(keys, interval, strict=True))
    return record
