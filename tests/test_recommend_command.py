"""`recbole-xling recommend`."""

import csv
import json
import re
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from recbole_xling import Recommender
from tests.raw import START, write_lines, write_table
from tests.runs import get_output_path, read_scores, run

COLUMNS = ["user_id", "rank", "article_id", "score", "title"]
TITLES = {"007": "t0x0", "NA": '=HYPERLINK("x")', "@a": "-2+3 t1x0", "9" * 19: "t1x1;=1+1"}


@pytest.fixture(scope="module")
def result(config, tmp_path_factory):
    return run(config, epochs=1, output_dir=tmp_path_factory.mktemp("run"))


@pytest.fixture
def flags(result):
    articles = {"article_id": list(TITLES), "title": list(TITLES.values())}
    events = {"user_id": ["+47", "b"], "article_id": ["007", "long gone"], "time": START}
    write_table(Path(), articles=articles, events=events)
    model = get_output_path(result, "model")
    return {"model_dir": model, "articles": "articles.csv", "events": "events.csv"}


def test_it_writes_each_users_unread_articles_and_no_formula(command, flags):
    status, printed = command("recommend", **flags, top_k=10, output="new/top.csv")
    assert status == 0
    assert "events: kept 1 of 2, dropped 1 (no title)" in printed
    text = Path("new/top.csv").read_text("utf-8")
    header, *rows = csv.reader(text.splitlines())
    assert header == COLUMNS
    assert [row[:2] for row in rows] == [
        *(["'+47", rank] for rank in "123"),
        *(["b", rank] for rank in "1234"),
    ]
    assert {row[2] for row in rows[:3]} == {"NA", "'@a", "9" * 19}
    for separator in ",;":
        for cell in (c for row in csv.reader(text.splitlines(), delimiter=separator) for c in row):
            assert not re.match(r"[=+@]|-(?![\d.e-]+$)", cell)
    expected = Recommender.load(flags["model_dir"]).rank(["t0x0"], list(TITLES.values())[1:])
    assert [float(row[3]) for row in rows[:3]] == pytest.approx(sorted(expected)[::-1], abs=1e-4)
    assert text in command("recommend", **flags)[1]


def test_files_for_programs_keep_the_text_as_it_is(command, flags):
    for name in ("top.jsonl", "top.parquet"):
        assert command("recommend", **flags, output=name, explain=True)[0] == 0
    lines = Path("top.jsonl").read_text("utf-8").splitlines()
    for table in (pd.DataFrame(map(json.loads, lines)), pd.read_parquet("top.parquet")):
        assert list(table) == [*COLUMNS, "because_id", "because_title"]
        assert dict(zip(table["article_id"], table["title"], strict=True)) == TITLES
        assert table["because_id"].tolist() == ["007"] * 3 + [""] * 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"output": "events.csv"}, "would write over the input"),
        ({"output": "."}, "has to be a file"),
        ({"events": "clicks.csv"}, "clicks.csv does not exist"),
        ({"events": "articles.csv"}, "articles.csv needs a column named user_id"),
        ({"articles": ""}, "--articles"),
        ({"model_dir": "runs"}, "Give the model/ directory"),
        ({"topk": 3}, "Did you mean 'top_k'"),
        ({"top_k": 0}, "top_k can't be '0'"),
        ({"epochs": 3}, "recommend has no such flag"),
    ],
)
def test_errors_are_named_and_write_nothing(command, flags, changes, message):
    before = {path: path.read_bytes() for path in Path().glob("*.csv")}
    status, printed = command("recommend", **flags | {"output": "top.csv"} | changes)
    assert (status, message in printed) == (2, True)
    assert {path: path.read_bytes() for path in Path().glob("*.csv")} == before


@pytest.fixture
def unlabelled(sites):
    directory = Path(shutil.copytree(sites / "target/dev", "MINDlarge_test"))
    behaviors = directory / "behaviors.tsv"
    behaviors.write_text(re.sub(r"-[01]\b", "", behaviors.read_text()))
    return directory


def test_minds_test_set_gets_the_leaderboards_file(command, result, unlabelled):
    behaviors = unlabelled / "behaviors.tsv"
    lines = [*behaviors.read_text().splitlines(), "0\tU\t11/9/2019 1:00:00 PM\t\tN0 tnew0n0"]
    write_lines(behaviors, lines)
    model, files = (
        get_output_path(result, "model"),
        {"events": behaviors, "articles": unlabelled / "news.tsv"},
    )
    assert command("recommend", model_dir=model, **files, output="prediction.txt")[0] == 0
    ranks = dict(line.split(" ") for line in Path("prediction.txt").read_text().splitlines())
    assert list(ranks) == [line.split("\t")[0] for line in lines]
    assert ranks["0"] == "[2,1]"
    for id_, rows in read_scores(result).groupby("impression_id"):
        expected = rows["score"].rank(ascending=False, method="first").astype(int)
        assert json.loads(ranks[id_]) == expected.tolist()

    assert command("recommend", model_dir=model, events=behaviors, output="again.txt")[0] == 0
    assert Path("again.txt").read_bytes() == Path("prediction.txt").read_bytes()
    archive = shutil.make_archive("MINDlarge_test", "zip", unlabelled)
    assert command("recommend", model_dir=model, events=archive, output="prediction.zip")[0] == 0
    with zipfile.ZipFile("prediction.zip") as packed:
        assert packed.read("prediction.txt") == Path("prediction.txt").read_bytes()


def test_news_of_another_edition_gets_no_prediction_file(command, result, unlabelled, sites):
    files = {"events": unlabelled, "articles": sites / "source/dev/news.tsv"}
    status, printed = command(
        "recommend", model_dir=get_output_path(result, "model"), **files, output="p.txt"
    )
    assert (status, "different editions" in printed, Path("p.txt").exists()) == (2, True, False)
