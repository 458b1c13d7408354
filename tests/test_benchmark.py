"""The benchmark command: its plans, its runs and what it writes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_xling import UserError
from recbole_xling.experiments.benchmark import index, runner
from recbole_xling.experiments.benchmark.studies import build_plan
from recbole_xling.experiments.benchmark.user_map import compute_mixing
from recbole_xling.experiments.workers import Failure, run_jobs
from recbole_xling.training import provenance
from tests.raw import write_lines
from tests.runs import run

HOSTILE = "=1+1 <script>alert(1)</script> 50% & \\input{x}"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text.strip())


def build_study_plan(study, models=(), **flags):
    return build_plan(["mind2adressa"], flags, [study], models, [1])


def get_result_times(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).glob("runs/*/result.json")}


def test_the_presets_plan_the_papers_studies():
    cells = build_study_plan("all").cells
    by_study = {
        name: [c for c in cells if c.study == name] for name in build_study_plan("all").studies
    }
    sizes = {name: len(members) for name, members in by_study.items()}
    assert sizes == {
        "main": 25 * 3 - 1,  # TDAR has no zero-shot setting.
        "additions": 9,
        "cold_readers": 8,
        "live": 16,
        "signals": 6,
        "ablation": 8,
        "target_users": 15,
        "threshold": 9,
        "top_k": 3,
        "transformer": 15,
    }
    ablation = {
        (
            c.settings.hyperparameters.masking,
            c.settings.hyperparameters.alignment_weight,
            c.settings.top_k,
        )
        for c in by_study["ablation"]
        if c.settings.model == "XLingNRMS"
    }
    assert ablation == {(*parts, k) for parts in [(True, 1), (True, 0), (False, 1)] for k in (0, 1)}
    assert not any(c.settings.hyperparameters.sentence_vectors for c in by_study["ablation"])
    assert len({str(c.settings.get_conversion_values()) for c in by_study["target_users"]}) == 1
    assert all(
        "multilingual" in c.settings.hyperparameters.news_encoder for c in by_study["transformer"]
    )


def test_flags_replace_a_studys_axes_and_settings():
    cells = build_study_plan(
        "transformer", ["NRMS"], trained_users="5, 10", news_encoder="x", shots=["0", "2"]
    ).cells
    assert [
        (c.settings.shots, c.settings.trained_users, c.settings.hyperparameters.news_encoder)
        for c in cells
    ] == [(shots, users, "x") for shots in (0, 2) for users in (5, 10)]
    weights = [
        c.settings.hyperparameters.alignment_weight
        for c in build_study_plan(
            "main", ["XLingNRMS", "NRMS"], alignment_weight="0.5", shots="4"
        ).cells
    ]
    assert weights == [0.5, 0]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["title: T", "model: [NRMS]"], "line 2: model: Extra inputs"),
        (["models: [NRMS]"], "study.yaml: title: Field required"),
        (["title: T", "sweep: {top_k: [1, many]}"], "top_k can't be 'many'"),
        (["title: T", "variants: {A: {maskin: false}}"], "Did you mean 'masking'"),
        (["title: T", "variants: {A: {model: NRMS, masking: true}}"], "NRMS is XLingNRMS with"),
        (["title: T", "sweep: {seed: [1, 2]}"], "--seeds"),
    ],
)
def test_a_error_in_a_study_shows_before_any_run(lines, message):
    with pytest.raises(UserError, match=message):
        build_study_plan(write_lines(Path("study.yaml"), lines))


@pytest.mark.slow
def test_the_tables_and_report_hold_what_the_runs_measured(config, command):
    site = Path(shutil.copytree(config["source_path"], "source"))
    for path in site.glob("*/news.tsv"):
        path.write_text(path.read_text().replace("\tsub\t", f"\tsub\t{HOSTILE} "))
    settings = config | {"source_path": site, "similarity_threshold": -1, "data_path": "data"}
    study = write_lines(Path("own.yaml"), ["title: <i>$k^$</i>", "sweep: {top_k: [1, 9]}"])
    models = ["XLingNRMS", "SourceTarget", "TDAR", "BPR"]
    lists = {"models": ",".join(models), "shots": "0 4", "seeds": "1 2", "studies": f"main {study}"}
    status, printed = command("benchmark", **settings, **lists, jobs=2, output_dir="out")
    assert status == 0
    assert "Main table, 4 shots" in printed
    assert len(list(Path("data").glob("*/manifest.json"))) == 4  # two seeds, two values of top_k
    assert len(get_result_times("out")) == 2 * (7 + 2)  # The studies share the runs with top_k 1.

    runs = pd.read_csv("out/runs.csv").query("study == 'main'")
    alone = run(settings, model="SourceTarget", shots=0, seed=2)
    [same] = runs.query("row == 'SourceTarget' and shots == 0 and seed == 2")["auc"]
    assert same == pytest.approx(alone["test"]["auc"], abs=0.02)
    table = pd.read_csv("out/tables/main.csv").set_index(["row", "shots"])
    assert list(table.index.unique("row")) == models
    for (row, shots), members in runs.groupby(["row", "shots"]):
        results = [Path("out/runs", name, "result.json").read_bytes() for name in members["folder"]]
        aucs = [json.loads(result)["test"]["auc"] for result in results]
        cell = table.loc[row, shots]
        assert (cell.auc_mean, cell.auc_sd) == pytest.approx((np.mean(aucs), np.std(aucs, ddof=1)))
        if row != "XLingNRMS":
            expected = cell.auc_mean - table.auc_mean["XLingNRMS", shots]
            assert cell.auc_low < cell.auc_difference == pytest.approx(expected)
            assert cell.auc_high_with_seeds >= cell.auc_high > cell.auc_difference
    assert table.unseen_candidates["BPR", 4] == 1
    used = pd.read_csv("out/tables/own.csv").query("shots == 4")["target_articles_used"].tolist()
    assert 0 < used[0] < used[1] <= 1

    page, cell = Page("out/report.html"), table.loc["XLingNRMS", 4]
    shown = f"{cell.auc_mean:.3f} ± {cell.auc_sd:.3f}"
    assert shown in page.texts
    texts = [text for text in page.texts if text]
    sizes = [value for key, value in pairwise(texts) if key == "embedding_size"]
    assert sizes == ["32"] * (len(models) + 1)
    assert shown in Path("out/tables/main.md").read_text("utf-8")
    assert shown.replace("±", r"$\pm$") in Path("out/tables/main.tex").read_text("utf-8")
    assert sum(text.startswith(HOSTILE) for text in page.texts) >= 10
    assert not {"script", "i", "link"} & {tag for tag, _ in page.tags}
    images = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert len(images) == 5  # each study's plot and curves, and the UMAP
    assert all(source.startswith("data:") for source in images)
    assert all(attributes["href"][0] == "#" for tag, attributes in page.tags if tag == "a")
    assert pd.read_csv("out/tables/examples.csv")["d"].str.startswith(f"'{HOSTILE}").all()
    assert r"\input" not in Path("out/tables/examples.tex").read_text("utf-8")


@pytest.mark.slow
def test_a_failed_run_is_recorded_and_only_it_is_tried_again(config, command):
    settings = config | {"models": "NRMS Bilingual", "translator": "none", "output_dir": "out"}
    status, printed = command("benchmark", **settings, shots=4, seed=1)
    assert status == 1
    assert "1 of 2 runs failed" in printed
    errors = pd.read_csv("out/runs.csv", keep_default_na=False).set_index("row")["error"]
    assert not errors["NRMS"]
    assert {errors["Bilingual"], "failed"} <= set(Page("out/report.html").texts)
    before = get_result_times("out")
    assert command("benchmark", **settings, shots=4, seed=1)[0] == 1
    assert get_result_times("out") == before
    command("benchmark", **settings | {"epochs": 1}, shots=4, seed=1)
    assert len(get_result_times("out")) == 2  # Other settings never pass for a finished run's.


@pytest.mark.slow
def test_a_later_command_adds_to_the_table_and_never_mixes_other_runs_in(
    config, command, monkeypatch
):
    def run_benchmark(model, **changes):
        flags = config | {"models": model, "shots": 4, "seeds": 1, "output_dir": "out"} | changes
        assert command("benchmark", **flags)[0] == 0
        return get_rows("out")

    def get_rows(directory):
        return pd.read_csv(Path(directory, "tables/main.csv"))["row"].tolist()

    run_benchmark("SentenceCosine")
    assert run_benchmark("Pop") == ["SentenceCosine", "Pop"]
    texts = Page("out/report.html").texts
    assert "Rows: SentenceCosine; Pop." in texts
    assert not any("XLingNRMS," in text or "paper's recipe" in text for text in texts)
    assert not Path("out/previous").exists()

    assert run_benchmark("Pop", target_history=2) == ["Pop"]
    assert get_rows("out/previous/1") == ["SentenceCosine", "Pop"]

    run_count = len(get_result_times("out"))
    for module in (index, runner):
        monkeypatch.setattr(module, "compute_code_digest", lambda: "other code")
    assert run_benchmark("Pop", target_history=2) == get_rows("out/previous/2") == ["Pop"]
    assert len(get_result_times("out")) == run_count + 1


def test_the_code_digest_changes_with_a_model_but_not_with_the_report(monkeypatch):
    source = shutil.copytree(provenance.SOURCE_DIRECTORY, "source")
    monkeypatch.setattr(provenance, "SOURCE_DIRECTORY", Path(source))
    compute_digest = provenance.compute_code_digest.__wrapped__
    original = compute_digest()
    write_lines(Path(source, "experiments/benchmark/plots.py"), ["# changed"])
    assert compute_digest() == original
    write_lines(Path(source, "models/xlingnrms/model.py"), ["# changed"])
    assert compute_digest() != original


def test_missing_data_is_the_users_error(command):
    status, printed = command("benchmark", config_files="mind2adressa", models="Pop", seeds=1)
    assert status == 2
    assert "Found no MIND data" in printed


@pytest.mark.slow
def test_a_killed_benchmark_resumes_without_repeating_a_run(config, command):
    settings = config | {
        "models": "NRMS",
        "shots": 4,
        "seeds": "1 2 3",
        "stopping_step": 5,
        "epochs": 5,
    }
    arguments = [f"--{key}={value}" for key, value in (settings | {"output_dir": "out"}).items()]
    code = "import sys, recbole_xling.cli as cli; cli.main(sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", code, "benchmark", *arguments]) as process:
        while not (get_result_times("out") and len(list(Path("out").glob("runs/*/run.json"))) > 1):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    before = get_result_times("out")
    assert len(before) < 3
    assert command("benchmark", **settings, output_dir="out")[0] == 0
    assert before.items() < get_result_times("out").items()
    assert command("benchmark", **settings, output_dir="whole")[0] == 0
    assert Path("out/tables/main.csv").read_bytes() == Path("whole/tables/main.csv").read_bytes()


def die_or_invert(number):
    if number < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return 1 / number


def test_a_crash_loses_only_its_own_job():
    outcomes = dict(run_jobs(die_or_invert, {"killed": -1, "raises": 0, "fine": 4}, workers=2))
    assert outcomes["fine"] == 0.25
    assert outcomes["killed"] == Failure("Its process died with status -9. Did memory run out?")
    assert "die_or_invert" in outcomes["raises"].trace


@pytest.mark.slow
def test_each_of_many_crashes_at_once_is_reported_with_its_own_status():
    outcomes = dict(run_jobs(die_or_invert, dict.fromkeys(map(str, range(40)), -1), workers=4))
    assert len(outcomes) == 40
    assert all("status -9" in outcome.message for outcome in outcomes.values())


def test_mixing_is_a_half_for_mixed_sites_and_zero_for_separate_ones():
    vectors, from_source = np.random.default_rng(0).normal(size=(600, 8)), np.arange(600) < 300
    assert compute_mixing(vectors, from_source) == pytest.approx(0.5, abs=0.04)
    assert compute_mixing(vectors + 9 * from_source[:, None] - 4.5, from_source) == 0
