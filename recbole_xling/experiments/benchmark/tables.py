"""Formats a study's figures as tables of text."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from recbole_xling.evaluation.intervals import LEVEL
from recbole_xling.evaluation.metrics import METRICS
from recbole_xling.experiments.benchmark.studies import Study
from recbole_xling.experiments.benchmark.summary import ATTENTION_SUFFIX

METRIC_NAMES = dict(zip(METRICS, ("AUC", "MRR", "nDCG@5", "nDCG@10"), strict=True))
NEIGHBOUR_KEYS = ("similarity_threshold", "top_k")


@dataclass(frozen=True)
class Table:
    """Every cell is plain text."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    best: set[tuple[int, int]] = field(default_factory=set)
    """The row and column of each cell to print in bold."""
    wraps: bool = False
    """Whether its cells are sentences, not labels and numbers."""


def build_study_tables(study: Study, summary: pd.DataFrame, digits: int) -> list[Table]:
    """Return one table for each number of shots."""
    return [
        _build_table(f"{study.title}, {shots} shots", study, cells.reset_index(drop=True), digits)
        for shots, cells in summary.groupby("shots", sort=False)
    ]


def _build_table(caption: str, study: Study, cells: pd.DataFrame, digits: int) -> Table:
    records = cells.to_dict("records")
    seed_count = int((cells["seeds"] + cells["failed"]).max())
    columns = {"": [_format_label(record, seed_count) for record in records]}
    if study.swept_key:
        columns[study.swept_key] = cells["value"].tolist()
    best = set()
    for metric, name in METRIC_NAMES.items():
        means = cells[f"{metric}_mean"]
        if means.count() > 1:
            best |= {(row, len(columns)) for row in cells.index[means == means.max()]}
        columns[name] = [_format_mean(record, metric, digits) for record in records]
    if cells["auc_difference"].notna().any():
        heading = f"AUC minus {cells['reference'][0]}"
        columns[heading] = [_format_signed(number, digits) for number in cells["auc_difference"]]
    for suffix, heading in (("", f"{LEVEL:.0%} interval"), ("_with_seeds", "with seed noise")):
        lows, highs = cells[f"auc_low{suffix}"], cells[f"auc_high{suffix}"]
        if lows.notna().any():
            columns[heading] = [
                _format_interval(low, high, digits) for low, high in zip(lows, highs, strict=True)
            ]
    if cells["unseen_candidates"].notna().any():
        columns["unseen candidates"] = list(map(_format_share, cells["unseen_candidates"]))
    for name in cells.columns[cells.columns.str.endswith(ATTENTION_SUFFIX) & cells.notna().any()]:
        columns[f"attention to {name.removesuffix(ATTENTION_SUFFIX)}"] = list(
            map(_format_share, cells[name])
        )
    if study.swept_key in NEIGHBOUR_KEYS:
        columns["target articles used"] = list(map(_format_share, cells["target_articles_used"]))
    return Table(caption, list(columns), list(map(list, zip(*columns.values(), strict=True))), best)


def _format_label(cell: dict[str, Any], seed_count: int) -> str:
    if 0 < cell["seeds"] < seed_count:
        return f"{cell['row']} ({cell['seeds']} of {seed_count} seeds)"
    return str(cell["row"])


def _format_mean(cell: dict[str, Any], metric: str, digits: int) -> str:
    mean, deviation = cell[f"{metric}_mean"], cell[f"{metric}_sd"]
    if not cell["seeds"]:
        return "failed"
    return f"{mean:.{digits}f}" + ("" if pd.isna(deviation) else f" ± {deviation:.{digits}f}")


def _format_signed(number: float, digits: int) -> str:
    return "" if pd.isna(number) else f"{number:+.{digits}f}"


def _format_interval(low: float, high: float, digits: int) -> str:
    return (
        "" if pd.isna(low) else f"{_format_signed(low, digits)} to {_format_signed(high, digits)}"
    )


def _format_share(share: float) -> str:
    return "" if pd.isna(share) else f"{share:.1%}"
