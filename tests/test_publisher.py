"""A small publisher's way from an export to recommendations, on simulated users."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_xling import Recommender, UserError
from recbole_xling.demo.simulation import simulate
from tests.raw import HOUR, START, parse_log, to_records, write_table
from tests.runs import PAPER, convert, get_output_path, read_manifest, read_scores, run

GUIDE = (Path(__file__).parent.parent / "docs/publisher.md").read_text("utf-8")


def find_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


@pytest.mark.slow
def test_the_guide_runs_as_it_is_written(command):
    simulate(Path("simulated"), user_count=200)
    shutil.copytree("simulated/mind", "data/mind")
    log = parse_log("adressa", Path("simulated/adressa"))
    shift = pd.Timestamp("2024-05-13") - pd.Timestamp("2017-01-01")
    articles = log.articles.assign(
        at=pd.to_datetime(log.articles["published_at"], unit="s") + shift
    )
    events = pd.DataFrame(to_records(log)).explode("clicked")
    events["at"] = pd.to_datetime(START + events["seconds"], unit="s") + shift
    tables = {
        "articles": articles[["id", "title", "at"]],
        "events": events[["user", "clicked", "at"]],
    }
    Path("export").mkdir()
    for (name, table), sample in zip(tables.items(), find_code_blocks("csv"), strict=True):
        header = sample.splitlines()[0].split(";")
        table.to_csv(
            f"export/{name}.csv", sep=";", index=False, header=header, encoding="utf-8-sig"
        )
    Path("site.yaml").write_text(*find_code_blocks("yaml"), "utf-8")

    printed = ""
    for line in "".join(find_code_blocks("sh")).replace("\\\n", "").splitlines():
        status, text = command(*shlex.split(line)[1:])
        assert status == 0, text
        printed += text
    assert "events: kept" in printed
    assert json.loads(Path("runs/site/result.json").read_bytes())["test"]["auc"] > 0.6
    top = pd.read_csv("top.csv").merge(
        articles, left_on=["article_id", "title"], right_on=["id", "title"]
    )
    assert top.groupby("user_id").size().to_dict() == dict.fromkeys(events["user"], 10)
    assert top["at"].min() >= pd.Timestamp("2024-05-18")
    assert top.merge(events, left_on=["user_id", "id"], right_on=["user", "clicked"]).empty

    for directory in ("atomic_files", "export", "data"):
        shutil.rmtree(directory)
    refuse_pickle = (
        "import sys; sys.addaudithook(lambda e, _: e == 'pickle.find_class' and exit(e))"
    )
    program = "\n".join(
        [refuse_pickle, *find_code_blocks("python"), "assert scores[0] > scores[1]"]
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def write_as_table(site, directory):
    """A MIND directory's impressions, after a click for each article of the users' histories."""
    log = parse_log("mind", site)
    events = to_records(log)
    rows = [
        (event["user"], id_, START + event["seconds"], id_ in event["clicked"])
        for event in events
        for id_ in event["shown"]
    ]
    rows += {(e["user"], id_, START - HOUR, True) for e in events for id_ in e["history"]}
    articles = log.articles[["id", "title"]].rename(columns={"id": "article_id"})
    columns = ["reader", "article_id", "time", "clicked"]
    return write_table(
        Path(directory), articles=articles, events=pd.DataFrame(rows, columns=columns)
    )


@pytest.fixture
def only_articles(config, sites):
    (write_as_table(sites / "target", "target") / "events.csv").unlink()
    return config | {"target_format": "table", "target_path": "target"}


def test_a_table_is_a_source_and_articles_alone_get_a_zero_shot_model(
    only_articles, sites, command
):
    settings = {"source_format": "table", "source_path": write_as_table(sites / "source", "source")}
    settings |= {"source_columns": "{user_id: Reader}", "source_language": "en"}
    settings["epochs"] = 12
    status, printed = command("train", **only_articles | PAPER | settings, output_dir="run")
    assert (status, "zero-shot model" in printed) == (0, True)
    result = json.loads(Path("run/result.json").read_bytes())
    assert (result["valid"], result["test"], len(read_scores(result))) == (None, None, 0)
    assert result["training"]["source"]["users"] == 240
    assert result["training"]["target"]["clicks"] == 0

    catalogue = Recommender.load("run/model").index("target/articles.csv")
    hits = [
        event["shown"][catalogue.rank(event["history"], event["shown"]).argmax()]
        in event["clicked"]
        for event in to_records(parse_log("mind", sites / "target"))[-200:]
    ]
    assert np.mean(hits) > 0.7  # Chance is 0.25.


@pytest.mark.parametrize(
    ("changes", "events"),
    [
        ({"source_format": "none"}, None),
        ({"model": "SentenceCosine"}, "user_id,article_id,time\n"),
        ({"live_signals": True}, f"user_id,article_id,time,clicked\nu,told0n0,{START},0\n"),
    ],
)
def test_other_ways_to_have_no_clicks(only_articles, changes, events):
    if events:
        Path("target/events.csv").write_text(events)
    result = run(only_articles | changes, epochs=1)
    catalogue = Recommender.load(get_output_path(result, "model")).index("target/articles.csv", [])
    assert result["test"] is None
    assert catalogue.top_k({"u": ["told3n0"]}, k=1)["title"][0].startswith("t3x")


def test_without_clicks_the_default_trains_one_epoch_and_a_longer_run_resumes(only_articles):
    usual = {key: value for key, value in only_articles.items() if key != "epochs"}
    assert run(usual, output_dir="parts")["best_epoch"] == 1
    resumed, whole = run(usual, output_dir="parts", epochs=2, resume=True), run(usual, epochs=2)
    weights = [
        get_output_path(result, "model/model.safetensors").read_bytes()
        for result in (resumed, whole)
    ]
    assert (resumed["best_epoch"], weights[0]) == (2, weights[1])


def test_what_needs_clicks_says_so(only_articles, command):
    for name, flags in (
        ("train", {"model": "BPR"}),
        ("tune", {}),
        ("benchmark", {"seeds": 1, "models": "NRMS"}),
    ):
        status, printed = command(name, **only_articles, **flags)
        assert (status, "needs clicks on the target" in printed) == (2, True)


def test_clicks_under_another_name_are_not_taken_for_no_clicks(only_articles):
    Path("target/clicks.csv").write_text("user_id,article_id,time\n")
    with pytest.raises(UserError, match=r"If clicks.csv holds the clicks.*shots=0"):
        convert(only_articles)
    assert read_manifest(convert(only_articles, shots=0))["evaluation_start"] is None


@pytest.mark.parametrize(
    ("user_count", "hours_apart", "given", "advice", "remedy"),
    [
        (30, 1, {"target_users": 200}, "Set shots=all", {"shots": "all"}),
        (30, 1, {"target_users": 200}, "lower target_users to 15", {"target_users": 15}),
        (
            30,
            30,
            {"shots": "all", "negative_pool": "recent"},
            "raise negative_window_hours",
            {"negative_window_hours": 999},
        ),
        (1, 1, {"shots": "all"}, "the articles file alone", {"target_path": "site/articles.csv"}),
    ],
)
def test_too_few_users_are_told_what_to_set(
    config, command, user_count, hours_apart, given, advice, remedy
):
    rows = np.arange(300)
    articles = {"article_id": rows, "title": [f"t{row % 9}x0" for row in rows]}
    events = {
        "user_id": rows % user_count,
        "article_id": rows // 3,
        "time": START + rows * hours_apart * HOUR,
    }
    site = write_table(Path("site"), articles=articles, events=events)
    settings = (
        config | {"source_format": "none", "target_format": "table", "target_path": site} | given
    )
    status, printed = command("train", **settings)
    assert (status, advice in printed) == (2, True)
    status, printed = command("train", **settings | remedy)
    assert (status, "too few impressions to choose" in printed) == (0, user_count > 1)
