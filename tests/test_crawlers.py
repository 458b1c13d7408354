"""Users with an implausible click rate are excluded, counted and named."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from recbole_xling import Recommender
from recbole_xling.formats.log import format_row_statistics
from recbole_xling.split import negatives
from recbole_xling.split.negatives import NegativeSampler
from tests import planted
from tests.raw import DAY, HOUR, START, parse_log, to_datetime, write_mind, write_table
from tests.runs import get_output_path, read_scores, run


def build_articles(count):
    random = np.random.default_rng(0)
    titles = [" ".join(random.choice(planted.SHARED_WORDS, 3)) for _ in range(count)]
    return pd.DataFrame({"article_id": range(count), "title": titles, "published_at": START - DAY})


def build_clicks(user_id, articles, start, duration):
    times = START + start + np.arange(len(articles)) * duration // len(articles)
    return pd.DataFrame({"user_id": user_id, "article_id": articles, "time": times})


def read_table(events, **settings):
    articles = build_articles(events["article_id"].max() + 1)
    return parse_log(
        "table", write_table(Path("site"), articles=articles, events=events), **settings
    )


@pytest.mark.parametrize(
    ("articles", "duration", "settings", "is_crawler"),
    [
        (range(300), 12 * HOUR, {}, False),
        (range(301), 12 * HOUR, {}, True),
        (range(150), 60, {}, False),
        (range(151), HOUR, {}, True),
        (range(3000), 20 * DAY, {}, False),  # a heavy user, day after day
        ([0, 1] * 500, 60, {}, False),  # reloads
        (range(1000), HOUR, {"max_daily_clicks": "all"}, False),
        (range(21), 12 * HOUR, {"max_daily_clicks": 20}, True),
    ],
)
def test_the_limit_counts_distinct_articles_per_day_and_hour(
    articles, duration, settings, is_crawler
):
    events = [build_clicks("fast", articles, 0, duration), build_clicks("slow", [0, 1], 0, DAY)]
    log = read_table(pd.concat(events), **settings)
    assert log.statistics.crawlers == ({"fast": len(articles)} if is_crawler else {})
    assert ("fast" in log.user_ids[log.events["user"]]) != is_crawler


def test_a_crawler_is_excluded_from_a_log_with_impressions():
    titles = {f"N{number}": "Title" for number in range(200)}
    train = [("bot", seconds, [], ["N0", id_], [id_]) for seconds, id_ in enumerate(titles)]
    dev = [("person", DAY, [], ["N0", "N1"], ["N1"])]
    log = parse_log("mind", write_mind(Path("mind"), titles, train, dev))
    assert log.user_ids[log.events["user"]].tolist() == ["person"]
    lines = format_row_statistics(log.statistics.to_json())
    assert "events: kept 1 of 201, dropped 200 (by a crawler)" in lines
    assert "crawlers: excluded 1 above max_daily_clicks: 'bot' (200 events)" in lines


def test_metrics_and_recommendations_are_those_of_the_log_without_it(config, command):
    random, articles = np.random.default_rng(0), build_articles(400)
    clean = pd.concat(
        build_clicks(f"u{user}", random.choice(40, 12, replace=False), user, 4 * DAY)
        for user in range(50)
    )
    crawled = pd.concat([clean, build_clicks("bot", range(400), 3 * DAY + 6 * HOUR, DAY)])
    settings = config | {"source_format": "none", "target_format": "table", "live_signals": True}
    settings |= {"shots": "all", "target_users": None, "evaluate_from": to_datetime(3 * DAY)}
    results, lists = [], []
    for name, events in (("clean", clean), ("crawled", crawled)):
        site = write_table(Path(name), articles=articles, events=events)
        status, printed = command(
            "train", **settings | {"target_path": site}, output_dir=f"{name}-run"
        )
        results.append(json.loads(Path(f"{name}-run/result.json").read_bytes()))
        catalogue = Recommender.load(f"{name}-run/model").index(articles, events)
        lists.append(catalogue.top_k())
    assert status == 0
    assert "'bot' (400 events)" in printed
    assert results[1]["crawlers"] == {"target": {"bot": 400}}
    assert catalogue.counts()["crawlers"] == {"bot": 400}
    assert_frame_equal(*map(read_scores, results))
    assert_frame_equal(*lists)

    result = run(settings, target_path=site, max_daily_clicks="all", epochs=0)
    recommender = Recommender.load(get_output_path(result, "model"))
    assert "crawlers" not in recommender.index(articles, crawled).counts()
    assert "crawlers" in recommender.index(articles, crawled, max_daily_clicks=300).counts()


def test_the_probes_for_one_click_are_bounded_if_a_user_has_read_everything(monkeypatch):
    monkeypatch.setattr(negatives, "MIN_PROBE_LIMIT", 50)
    events = [build_clicks(user, range(2000), lag, 2 * HOUR) for user, lag in (("a", 0), ("b", 1))]
    log = read_table(pd.concat(events), max_daily_clicks="all")
    sampler, probe_counts = NegativeSampler(log, "live", 5, 0, DAY), []
    is_unread = sampler._is_unread

    def count_probes(events, articles):
        probe_counts.append(articles.size)
        return is_unread(events, articles)

    monkeypatch.setattr(sampler, "_is_unread", count_probes)
    follower_clicks = np.flatnonzero(log.user_ids[log.events["user"]] == "b")
    assert not sampler.sample_negatives(follower_clicks).lengths.any()
    assert 0 < sum(probe_counts) <= 2000 * 50


def test_ranking_a_given_history_by_content_does_not_index_the_events(config):
    recommender = Recommender.load(get_output_path(run(config, model="SentenceCosine"), "model"))
    catalogue = recommender.index(build_articles(3))
    expected = catalogue.rank([0], [1, 2])
    catalogue.add_events(build_clicks("user", [7, 8], 0, HOUR))  # Indexing would refuse these ids.
    assert catalogue.rank([0], [1, 2]).tolist() == expected.tolist()
