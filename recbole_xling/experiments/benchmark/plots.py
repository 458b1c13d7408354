"""The report's figures, as SVG."""

from collections.abc import Callable, Sequence
from functools import wraps
from io import StringIO
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from recbole_xling.experiments.benchmark.runner import Run
from recbole_xling.experiments.benchmark.studies import Study
from recbole_xling.experiments.benchmark.tables import NEIGHBOUR_KEYS
from recbole_xling.experiments.benchmark.user_map import UserMap

# Okabe and Ito's palette, which is distinguishable with colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = "osD^vP*Xh"
WIDTH, CURVES_PER_ROW = 9.0, 4


def render_as_svg[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @wraps(draw)
    def render(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        with rc_context(
            {
                "text.parse_math": False,  # A label's $ is text.
                "svg.hashsalt": "",  # A fixed salt makes the SVG reproducible.
                "font.size": 9,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.grid": True,
                "grid.color": "#e8e8e8",
                "legend.frameon": False,
            }
        ):
            stream = StringIO()
            metadata = {"Date": None, "Creator": None}
            draw(*arguments, **options).savefig(stream, format="svg", metadata=metadata)
        return stream.getvalue()

    return render


@render_as_svg
def plot_ranking(summaries: dict[str, pd.DataFrame]) -> Figure:
    """Plot each row's test AUC at each number of shots, with one panel per summary."""
    everything = pd.concat(summaries.values())
    rows = everything["row"].unique()
    shots = everything["shots"].unique()
    figure = Figure((WIDTH, 1.2 + len(rows) * (0.16 + 0.05 * len(shots))), layout="constrained")
    panels = figure.subplots(1, len(summaries), sharey=True, squeeze=False)[0]
    for axes, (title, summary) in zip(panels, summaries.items(), strict=True):
        for number, count in enumerate(shots):
            cells = summary[summary["shots"] == count]
            offset = (number - (len(shots) - 1) / 2) * 0.6 / len(shots)
            axes.errorbar(
                cells["auc_mean"],
                pd.Index(rows).get_indexer(cells["row"]) + offset,
                xerr=cells["auc_sd"].fillna(0),
                linestyle="",
                label=f"{count} shots",
                **_get_style(number),
            )
        axes.axvline(0.5, color="#777777", linewidth=0.8, linestyle="--")
        axes.set(title=title, xlabel="test AUC", ylim=(len(rows) - 0.5, -0.5))
    panels[0].set_yticks(range(len(rows)), rows)
    _add_legend(figure, panels[0])
    return figure


@render_as_svg
def plot_sweep(study: Study, summary: pd.DataFrame) -> Figure:
    """Plot test AUC against the swept setting, beside the share of target articles used as d'."""
    values = summary["value"].unique()
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(dtype=float)
    positions = numbers if np.isfinite(numbers).all() else np.arange(len(values))
    summary = summary.assign(index=positions[pd.Index(values).get_indexer(summary["value"])])
    figure = Figure((WIDTH, 3.4), layout="constrained")
    panels = figure.subplots(1, 1 + (study.swept_key in NEIGHBOUR_KEYS), squeeze=False)[0]
    for number, ((row, shots), cells) in enumerate(summary.groupby(["row", "shots"], sort=False)):
        cells, style = cells.sort_values("index"), _get_style(number)
        deviation, label = cells["auc_sd"].fillna(0), f"{row}, {shots} shots"
        panels[0].errorbar(cells["index"], cells["auc_mean"], deviation, label=label, **style)
        for axes in panels[1:]:
            axes.plot(cells["index"], cells["target_articles_used"], **style)
    for axes, quantity in zip(panels, ("test AUC", "target articles used as d'"), strict=False):
        axes.set(xlabel=study.swept_key, ylabel=quantity)
        axes.set_xticks(positions, values)
    panels[0].set_title(study.title)
    for axes in panels[1:]:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_ylim(bottom=0)
    _add_legend(figure, panels[0])
    return figure


def has_curve(run: Run) -> bool:
    return bool(run.result and run.result["untrained_valid"] and run.result["epochs"])


@render_as_svg
def plot_learning_curves(study: Study, runs: Sequence[Run]) -> Figure:
    """Plot validation AUC by epoch: a panel per row, a line per run, and a marker at its best
    epoch.
    """
    rows = list(dict.fromkeys(run.cell.row for run in runs))
    kinds = list(dict.fromkeys((run.cell.shots, run.cell.value) for run in runs))
    across = min(len(rows), CURVES_PER_ROW)
    down = ceil(len(rows) / across)
    figure = Figure((WIDTH, 1.2 + 1.7 * down), layout="constrained")
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for run in runs:
        assert run.result
        curve = {0: run.result["untrained_valid"]["auc"]}
        curve |= {e["epoch"]: e["valid"]["auc"] for e in run.result["epochs"] if "valid" in e}
        panels[rows.index(run.cell.row)].plot(
            list(curve),
            list(curve.values()),
            markevery=[list(curve).index(run.result["best_epoch"])],
            **_get_style(kinds.index((run.cell.shots, run.cell.value))),
        )
    for axes, row in zip(panels, rows, strict=False):
        axes.set_title(row, fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    for axes in panels[len(rows) :]:
        axes.set_visible(False)
    figure.supxlabel("epoch", fontsize=9)
    figure.supylabel("validation AUC", fontsize=9)
    labels = [f"{n} shots" + (f", {study.swept_key} {v}" if v else "") for n, v in kinds]
    lines = [Line2D([], [], **_get_style(number)) for number in range(len(kinds))]
    figure.legend(lines, labels, loc="outside upper center", ncols=3)
    return figure


@render_as_svg
def plot_users(maps: Sequence[UserMap]) -> Figure:
    figure = Figure((WIDTH, 4.4), layout="constrained")
    panels = figure.subplots(1, len(maps), squeeze=False)[0]
    for axes, users in zip(panels, maps, strict=True):
        for colour, domain, chosen in zip(
            COLOURS, ("source", "target"), (users.from_source, ~users.from_source), strict=False
        ):
            points = users.points[chosen].T
            axes.scatter(*points, s=9, color=colour, alpha=0.6, lw=0, label=f"{domain} users")
        mixing = f"{users.mixing:.1%} of nearest users are from the other domain"
        axes.set(title=users.title, xlabel=mixing, xticks=[], yticks=[])
    _add_legend(figure, panels[0])
    return figure


def _get_style(number: int) -> dict[str, Any]:
    colour, marker = COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1}


def _add_legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
