"""Writes a benchmark's tables and plots, and one self-contained page that holds them all."""

import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from recbole_xling.config.settings import RunSettings
from recbole_xling.experiments.benchmark import plots
from recbole_xling.experiments.benchmark.examples import sample_triples
from recbole_xling.experiments.benchmark.markup import format_latex, format_markdown
from recbole_xling.experiments.benchmark.runner import Run
from recbole_xling.experiments.benchmark.studies import Study
from recbole_xling.experiments.benchmark.summary import summarise_runs, tabulate_runs
from recbole_xling.experiments.benchmark.tables import Table, build_study_tables
from recbole_xling.experiments.benchmark.user_map import NoMapError, build_user_maps
from recbole_xling.training.results import BIASED_NEGATIVES, SIMULATED
from recbole_xling.utils.csv_export import format_csv
from recbole_xling.utils.files import write_text

REPORT_FILE, RUNS_FILE = "report.html", "runs.csv"
OUTPUT_NAMES = (REPORT_FILE, RUNS_FILE, "tables", "plots")
DIGITS = 3


@dataclass(frozen=True)
class Section:
    study: Study
    tables: list[Table]
    plot: str
    curves: str
    settings: list[Table]


def write_report(
    directory: Path, common: RunSettings, studies: dict[str, Study], runs: Sequence[Run]
) -> list[Table]:
    """Return the studies' tables. At least one run must have finished."""
    studies, runs = split_by_track(studies, runs)
    results = [run.result for run in runs if run.result]
    simulated = results[0]["simulated"]
    data_settings = next(run.cell.settings for run in runs if run.result)
    write_text(directory / RUNS_FILE, format_csv(tabulate_runs(runs)))
    sections = [
        _write_section(
            directory,
            name,
            study,
            common,
            [run for run in runs if run.cell.study == name],
            simulated,
        )
        for name, study in studies.items()
    ]
    triples = sample_triples(runs)
    examples = Table(
        "Source articles d, with d' and d''", list(triples), triples.to_numpy().tolist(), wraps=True
    )
    if examples.rows:
        _write_tables(directory, "examples", triples, [examples])
    try:
        users, missing_map_reason = (
            _write_plot(directory, "users", plots.plot_users(build_user_maps(runs))),
            "",
        )
    except NoMapError as error:
        users, missing_map_reason = "", str(error)

    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(REPORT_FILE).render(
        common=data_settings,
        has_source=data_settings.source_format != "none",
        model_warnings=list(
            dict.fromkeys(text for result in results for text in result.get("warnings", []))
        ),
        warning=SIMULATED if simulated else "",
        biased_negatives=BIASED_NEGATIVES * any(result["biased_negatives"] for result in results),
        seeds=list(dict.fromkeys(run.cell.settings.seed for run in runs)),
        sections=sections,
        has_unseen_items=any("unseen" in result for result in results),
        failures=_tabulate_failures(runs),
        examples=examples,
        users=users,
        missing_map_reason=missing_map_reason,
        provenance=_tabulate_provenance(results),
    )
    write_text(directory / REPORT_FILE, page)
    return [table for section in sections for table in section.tables]


def split_by_track(
    studies: dict[str, Study], runs: Sequence[Run]
) -> tuple[dict[str, Study], list[Run]]:
    """Move runs with live signals to their own studies, since they use additional data."""
    with_content = {run.cell.study for run in runs if not run.cell.settings.live_signals}
    tracks, moved = {}, []
    for run in runs:
        name, study = run.cell.study, studies[run.cell.study]
        if run.cell.settings.live_signals:
            name += "-live" * (name in with_content)
            study = study.model_copy(update={"title": f"{study.title}, live track"})
        tracks[name] = study
        moved.append(replace(run, cell=replace(run.cell, study=name)))
    return tracks, moved


def _write_section(
    directory: Path, name: str, study: Study, common: RunSettings, runs: list[Run], simulated: bool
) -> Section:
    rows = list(dict.fromkeys(run.cell.row for run in runs))
    if set(rows) != study.row_settings.keys():  # The description may name the absent rows.
        study = study.model_copy(update={"description": f"Rows: {'; '.join(rows)}."})
    if simulated:  # The label must remain when the table is copied elsewhere.
        study = study.model_copy(update={"title": f"{study.title} (simulated data)"})
    summary = summarise_runs(study, runs)
    chosen = "metric_decimal_place" in common.model_fields_set
    tables = build_study_tables(study, summary, common.metric_decimal_place if chosen else DIGITS)
    _write_tables(directory, name, summary, tables)
    plot = (
        plots.plot_sweep(study, summary)
        if study.swept_key
        else plots.plot_ranking({study.title: summary})
    )
    trained = list(filter(plots.has_curve, runs))
    curves = plots.plot_learning_curves(study, trained) if trained else ""
    settings = [_tabulate_settings(row, runs) for row in rows]
    return Section(
        study,
        tables,
        _write_plot(directory, name, plot),
        _write_plot(directory, f"{name}-curves", curves),
        [table for table in settings if table.rows],
    )


def _tabulate_settings(row: str, runs: Sequence[Run]) -> Table:
    """Return a row's resolved settings. One that varies between its runs lists each value."""
    values: dict[str, dict[str, None]] = {}
    for config in (run.result["config"] for run in runs if run.result and run.cell.row == row):
        for key, value in (config | config["model_settings"]).items():
            if key not in (*RunSettings.model_fields, "model_settings"):
                values.setdefault(key, {})[json.dumps(value, ensure_ascii=False)] = None
    return Table(row, [], [[key, " or ".join(texts)] for key, texts in values.items()], wraps=True)


def _write_tables(directory: Path, name: str, numbers: pd.DataFrame, tables: list[Table]) -> None:
    texts = {
        "csv": format_csv(numbers),
        "md": "\n".join(map(format_markdown, tables)),
        "tex": "\n".join(map(format_latex, tables)),
    }
    for suffix, text in texts.items():
        write_text(directory / "tables" / f"{name}.{suffix}", text)


def _write_plot(directory: Path, name: str, svg: str) -> str:
    """Write a plot to its own file, and return it as a data URL."""
    if not svg:
        return ""
    write_text(directory / "plots" / f"{name}.svg", svg)
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


def _tabulate_failures(runs: Sequence[Run]) -> Table:
    rows = [
        [cell.study, cell.row, cell.shots, cell.value, str(cell.settings.seed), error]
        for cell, error in ((run.cell, run.error) for run in runs if run.error)
    ]
    header = ["study", "row", "shots", "value", "seed", "cause"]
    return Table("Failed runs", header, rows, wraps=True)


def _tabulate_provenance(results: list[dict[str, Any]]) -> Table:
    def format_range(numbers: list[int]) -> str:
        low, high = min(numbers), max(numbers)
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    def join_distinct(texts: Any) -> str:
        return ", ".join(dict.fromkeys(texts))

    rows = [
        [
            "test impressions of a run",
            format_range([result["test"]["impressions"] for result in results]),
        ],
        *(
            [
                f"{domain} clicks of a run",
                format_range([r["training"][domain]["clicks"] for r in results]),
            ]
            for domain in ("source", "target")
        ),
        ["device", join_distinct(f"{r['device']} with {r['threads']} threads" for r in results)],
        ["versions", join_distinct(f"{k} {v}" for r in results for k, v in r["versions"].items())],
        ["code digest", join_distinct(result["fingerprints"]["code"] for result in results)],
    ]
    return Table("Data and software", [], rows, wraps=True)
