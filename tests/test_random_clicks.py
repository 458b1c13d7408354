"""The null test: where clicks are uniformly random, no model may beat chance."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_xling.evaluation.metrics import compute_mean_metrics
from recbole_xling.registry.loading import load_settings
from recbole_xling.registry.specs import FAMILIES, get_spec
from recbole_xling.split.protocol import get_evaluation_start, split_target
from tests import planted
from tests.raw import DAY, START, build_click, parse_log, to_datetime, write_adressa, write_table
from tests.runs import run

POOLS = ["live", "recent", "catalogue"]
MODELS = {
    "XLingNRMS": {"live_signals": True},
    "IGNiteR": {},
    "TDAR": {},
    "SentenceCosine": {},
    "RecentClicks": {},
    "Newest": {},
    "Pop": {"history_examples": 1},
    "GRU4Rec": {"history_examples": 1},
    "FM": {"history_examples": 1},
}
SPLIT = {"shots": "all", "target_users": None, "sampled_negatives": 5, "negative_window_hours": 72}


def simulate_random_clicks(click_count, article_count):
    """Articles appear over 12 days. Most of them get only a few clicks."""
    random = np.random.default_rng(0)
    published_at = np.sort(random.integers(-2 * DAY, 10 * DAY, article_count))
    times = np.sort(random.integers(10 * DAY, size=click_count))
    articles = {
        "article_id": range(article_count),
        "title": [" ".join(random.choice(planted.SHARED_WORDS, 3)) for _ in published_at],
        "published_at": START + published_at,
    }
    events = {
        "user_id": random.integers(400, size=click_count),
        "article_id": random.integers(np.searchsorted(published_at, times)),
        "time": START + times,
    }
    return pd.DataFrame(articles), pd.DataFrame(events)


def assert_chance_level(metrics):
    # The standard deviation of one impression's AUC is at most 0.35 with five negatives.
    assert metrics["impressions"] > 200
    assert metrics["auc"] == pytest.approx(0.5, abs=3.5 * 0.35 / metrics["impressions"] ** 0.5)


@pytest.fixture(scope="module")
def random_site(tmp_path_factory):
    articles, events = simulate_random_clicks(5000, 2000)
    return write_table(tmp_path_factory.mktemp("random"), articles=articles, events=events)


def test_every_family_is_covered():
    assert {get_spec(model).family for model in MODELS} == FAMILIES - {"external"}


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_no_model_beats_chance(config, random_site, model, pool):
    target = {"target_format": "table", "target_path": random_site, "negative_pool": pool}
    training = {"source_users": 40, "train_batch_size": 64, "epochs": 1}
    training |= {"target_history": 5, "MAX_ITEM_LIST_LENGTH": 5}
    settings = config | SPLIT | target | training | MODELS[model]
    assert_chance_level(run(settings, model=model, evaluate_from=to_datetime(5 * DAY))["test"])


@pytest.mark.parametrize(
    ("layout", "pool"), [*product(["dated", "undated", "adressa"], POOLS), ("clicked only", "live")]
)
@pytest.mark.slow
def test_neither_counts_nor_age_reveal_the_label_in_any_split(layout, pool):
    articles, events = simulate_random_clicks(20_000, 15_000)
    if layout == "adressa":  # It lists an article only if somebody clicks it.
        dates = [f"{to_datetime(time - START).isoformat()}Z" for time in articles["published_at"]]
        rows = events.astype(object).itertuples(index=False)
        clicks = [
            build_click(f"u{u}", f"a{a}", t - START, publishtime=dates[a]) for u, a, t in rows
        ]
        log = parse_log("adressa", write_adressa(Path("log"), clicks))
    else:
        if layout == "undated":
            articles = articles.drop(columns="published_at")
        elif layout == "clicked only":
            articles = articles[articles["article_id"].isin(events["article_id"])]
        log = parse_log("table", write_table(Path("log"), articles=articles, events=events))
    settings = load_settings(
        [], SPLIT | {"negative_pool": pool, "evaluate_from": to_datetime(6 * DAY)}
    )
    split = split_target(log, settings, get_evaluation_start(log, settings))

    click_times = log.events["time"].groupby(log.candidates["article"]).agg(list).to_dict()
    article_rows = pd.Index(log.articles["id"]).get_indexer(split.articles["id"])
    for name in ("train", "valid", "test"):
        rows = np.flatnonzero(split.events["split"] == name)
        candidates = split.candidates.take(rows)
        times = split.events["time"].to_numpy()[rows][candidates.get_row_indices()]
        earlier_clicks = [
            [time for time in click_times.get(article, []) if time < now]
            for article, now in zip(article_rows[candidates["article"]], times, strict=True)
        ]
        features = [
            list(map(len, earlier_clicks)),
            [max(clicks, default=0) for clicks in earlier_clicks],
            split.articles["published_at"].fillna(0).to_numpy()[candidates["article"]],
        ]
        for values in features:
            scores = np.array(values, dtype=float)
            assert_chance_level(
                compute_mean_metrics(candidates.lengths, candidates["clicked"], scores)
            )
