"""What has to hold for any log or scores. The examples are sampled with a fixed seed."""

import csv
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from recbole_xling import UserError
from recbole_xling.evaluation.metrics import METRICS, compute_impression_metrics
from recbole_xling.registry.loading import load_settings
from recbole_xling.split.protocol import get_evaluation_start, split_target
from tests.raw import (
    HOUR,
    START,
    build_click,
    get_contents,
    parse_log,
    to_records,
    write_adressa,
    write_lines,
    write_mind,
    write_table,
)

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)

ids = st.sampled_from(["007", "7", "NA", "null", "1e5", "-1", "9" * 19, "a,b", 'q"', "ø;"])
titles = st.text("ab å雪,;|\"'\\=#\t\n", max_size=12).map(lambda text: f'"{text}z')
clicks = st.lists(st.tuples(ids, ids, st.integers(0, 5000)), min_size=1, max_size=12)


def normalize_whitespace(title):
    return " ".join(title.split())


@seeded
@given(st.data(), clicks, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_a_table_gives_back_what_was_saved(data, rows, separator, line_end, in_milliseconds):
    articles = {article: data.draw(titles) for _, article, _ in rows}

    def format_time(milliseconds):
        total = START * 1000 + milliseconds
        return total if in_milliseconds else pd.Timestamp(total, unit="ms").isoformat()

    tables = {
        "articles": (["article_id", "title"], list(articles.items())),
        "events": (["user_id", "article_id", "time"], [(u, a, format_time(t)) for u, a, t in rows]),
    }
    with TemporaryDirectory() as directory:
        for name, (header, body) in tables.items():
            with Path(directory, f"{name}.csv").open("w", encoding="utf-8", newline="") as stream:
                writer = csv.writer(stream, delimiter=separator, lineterminator=line_end)
                writer.writerows([header, *data.draw(st.permutations(body))])
        log = parse_log("table", Path(directory))

    found = dict(
        zip(log.articles["id"], map(normalize_whitespace, log.articles["title"]), strict=True)
    )
    assert found == {id_: normalize_whitespace(title) for id_, title in articles.items()}
    first_reads = {(user, article): time for user, article, time in sorted(rows, reverse=True)}
    events = to_records(log)
    assert {(e["user"], *e["clicked"]): round(e["seconds"] * 1000) for e in events} == first_reads
    for event in events:
        earlier = {
            a
            for (u, a), t in first_reads.items()
            if u == event["user"] and t < round(event["seconds"] * 1000)
        }
        assert set(event["history"]) == earlier
    counts = log.statistics.to_json()["events"]
    assert (counts["read"], counts["kept"]) == (len(rows), len(first_reads))


@seeded
@given(clicks)
def test_clicks_read_the_same_as_adressa_and_as_a_table(rows):
    events = [
        build_click(user, article, time, eventId=f"{user}:{article}")
        for user, article, time in rows
    ]
    table = pd.DataFrame(events).rename(columns={"userId": "user_id", "id": "article_id"})
    with TemporaryDirectory() as directory:
        adressa = parse_log("adressa", write_adressa(Path(directory, "adressa"), events))
        write_lines(Path(directory, "events.jsonl"), map(json.dumps, table.to_dict("records")))
        write_table(Path(directory), articles=table[["article_id", "title"]])
        assert get_contents(parse_log("table", Path(directory))) == get_contents(adressa)


@seeded
@given(st.data(), st.lists(titles.map(normalize_whitespace), min_size=3, max_size=6))
def test_mind_gives_back_what_was_saved(data, news_titles):
    news = {f"N{number}": title for number, title in enumerate(news_titles)}
    some = st.lists(st.sampled_from(sorted(news)), unique=True)
    rows = [
        ("U1", seconds, data.draw(some), shown := data.draw(some.filter(len)), shown[::2])
        for seconds in sorted(data.draw(st.sets(st.integers(0, 200_000), min_size=2, max_size=6)))
    ]
    with TemporaryDirectory() as directory:
        log = parse_log("mind", write_mind(Path(directory), news, rows[:1], rows[1:]))
    keys = ("user", "seconds", "history", "shown", "clicked")
    assert [tuple(event[key] for key in keys) for event in to_records(log)] == rows
    assert log.articles["title"].tolist() == news_titles


@settings(seeded, max_examples=120)
@given(
    st.data(), st.sampled_from(["events.csv", "articles.csv", "train/behaviors.tsv", "20170101"])
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(data, name):
    format_name = {"csv": "table", "tsv": "mind"}.get(name[-3:], "adressa")
    with TemporaryDirectory() as index:
        directory, impressions = Path(index), [("u", 1, ["a"], ["a", "b"], ["b"])] * 2
        write_mind(directory, {"a": "One", "b": "Two"}, impressions, impressions)
        write_adressa(directory, [build_click("u", "a", 1), build_click("u", "b", 2)])
        articles = {"article_id": ["a", "b"], "title": "T, t", "published_at": "2020-01-31T10:00Z"}
        events = {"user_id": "u", "article_id": ["a", "b"], "time": START, "clicked": [0, 1]}
        write_table(directory, articles=articles, events=events)
        whole = (directory / name).read_bytes()
        start, lost = data.draw(st.integers(0, len(whole))), data.draw(st.integers(0, 12))
        noise = data.draw(st.binary(max_size=3) | st.sampled_from([b'"', b",", b"\n", b"\t", b"9"]))
        (directory / name).write_bytes(whole[:start] + noise + whole[start + lost :])
        try:
            assert parse_log(format_name, directory).events["time"].is_monotonic_increasing
        except UserError as error:
            assert index in str(error)


@seeded
@given(
    st.integers(0, 2**32 - 1),
    st.integers(8, 30),
    st.sampled_from([0, 4, "all"]),
    st.sampled_from(["live", "recent", "catalogue"]),
)
def test_a_split_keeps_the_protocol(seed, users, shots, pool):
    random = np.random.default_rng(seed)
    hours = np.sort(random.integers(100, size=200)).tolist()  # with many ties
    rows = [
        (f"u{random.integers(users)}", f"a{h // 3 + random.integers(6)}", h * HOUR) for h in hours
    ]
    given = {"seed": seed, "shots": shots, "negative_pool": pool, "target_users": 3}
    with TemporaryDirectory() as directory:
        whole = parse_log(
            "adressa", write_adressa(Path(directory), [build_click(*row) for row in rows])
        )
    cut = get_evaluation_start(whole, chosen := load_settings([], given))
    try:
        log = split_target(whole, chosen, cut)
    except UserError:
        assume(False)
    events = to_records(log)

    train, valid, test = (
        {e["user"] for e in events if e["split"] == s} for s in ("train", "valid", "test")
    )
    assert valid and test and not valid & test
    assert len(train) <= 3 and (shots == "all" or not train & (valid | test))
    known = set(log.articles["id"][log.articles["known"]])
    assert known <= {article for _, article, time in rows if START + time < cut}
    for event in events:
        assert (START + event["seconds"] < cut) == (event["split"] == "train")
        own = [(a, t) for user, a, t in rows if user == event["user"]]
        assert set(event["history"]) == {a for a, t in own if t < event["seconds"]}
        negatives = set(event["shown"][1:])
        assert len(negatives) == len(event["shown"]) - 1 > 0
        assert not negatives & {a for a, t in own if t <= event["seconds"]}
        assert event["split"] != "train" or negatives <= known
        if pool != "catalogue":
            assert negatives <= {a for _, a, t in rows if 0 < event["seconds"] - t <= 24 * HOUR}
    counts = log.statistics.to_json()["events"]
    assert (counts["read"], counts["kept"]) == (len(rows), len(events))


pairs = st.lists(st.tuples(st.booleans(), st.integers(-3, 3)), min_size=2, max_size=14)
impressions = pairs.filter(lambda rows: len({label for label, _ in rows}) == 2)


def compute_metrics(*lists):
    labels, scores = np.array([row for rows in lists for row in rows], dtype=float).T
    metrics = compute_impression_metrics(np.array(list(map(len, lists))), labels == 1, scores)
    return {name: values[-1] for name, values in metrics.items()}


@settings(seeded, max_examples=200)
@given(st.data(), impressions, impressions)
def test_metrics_depend_on_an_impressions_own_ranking_alone(data, rows, other):
    metrics = compute_metrics(rows)
    assert all(0 <= metrics[name] <= 1 + 1e-12 for name in METRICS)
    assert metrics["auc"] == pytest.approx(roc_auc_score(*zip(*rows, strict=True)))
    stretched = [(label, np.exp(score)) for label, score in data.draw(st.permutations(rows))]
    assert compute_metrics(other, stretched) == pytest.approx(metrics)
    assert compute_metrics([(label, -score) for label, score in rows])["auc"] == pytest.approx(
        1 - metrics["auc"]
    )
    better = compute_metrics([(label, score + label) for label, score in rows])
    assert all(better[name] >= metrics[name] - 1e-12 for name in METRICS)
