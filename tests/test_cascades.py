"""What is known of a cascade at a timestamp, against plain loops over a simulated log."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from recbole_xling.demo.cascades import AUTHORS, CIRCLES, DAY, START, simulate_cascades
from recbole_xling.live.cascades import Cascades
from recbole_xling.live.series import HOURS, WINDOWS, compute_hourly_series, compute_recent_series
from recbole_xling.live.traffic import Traffic
from recbole_xling.models.components.sparse import SparseTable
from recbole_xling.models.igniter.cascade_view import CascadeSampler
from recbole_xling.models.igniter.influence import (
    UNKNOWN,
    Influence,
    get_embedding_rows,
    sample_pairs,
)
from recbole_xling.registry.loading import load_settings
from recbole_xling.split.protocol import get_evaluation_start, split_target
from tests import raw

CUT = START + 9 * DAY


def read_cascades(directory):
    log = raw.parse_log("table", directory, max_daily_clicks="all")
    return Cascades.from_log(log, Traffic.of(log))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cascades") / "raw"
    simulate_cascades(directory, [("topic", "title")])
    return directory


@pytest.fixture(scope="module", params=["follows", "parents"])
def cascades(request, directory):
    files = [
        path for path in directory.iterdir() if path.stem != "follows" or request.param == "follows"
    ]
    log = raw.parse_log("table", *files)
    return Cascades.from_log(log, Traffic.of(log))


def sample_queries(cascades):
    """Adoptions at their own moments, and other users and articles of about those times."""
    users, articles, times, _ = (column[::97] for column in cascades.adoptions)
    others = cascades.adoptions.articles[3::97][: len(users)]
    return np.concatenate([users, users]), np.concatenate([articles, others]), np.tile(times, 2)


def list_earlier_adoptions(cascades, time):
    return [row for row in zip(*cascades.adoptions, strict=True) if row[2] < time]


def find_neighbours(cascades, user, time):
    if len(cascades.follows):
        return {followed for follower, followed in cascades.follows if follower == user}
    return {
        parent
        for adopter, _, _, parent in list_earlier_adoptions(cascades, time)
        if adopter == user
    }


def test_ties_count_what_came_strictly_before(cascades):
    expected = []
    for user, article, time in zip(*sample_queries(cascades), strict=True):
        events, author = list_earlier_adoptions(cascades, time), cascades.authors[article]
        reads = [a for u, a, _, _ in events if u == user]
        adopters = {u: t for u, a, t, _ in events if a == article}
        shared = Counter(
            read
            for adopter, then in adopters.items()
            for read in [a for u, a, t, _ in events if u == adopter and t < then][-20:]
        )
        audiences, near = Counter(a for _, a, _, _ in events), find_neighbours(cascades, user, time)
        expected.append(
            [
                len(reads),
                sum(cascades.authors[reads] == author),
                author in near,
                len(adopters),
                len(near & adopters.keys()),
                sum(shared[read] for read in reads[-20:]),
                sum(1000 * shared[read] / (audiences[read] + 10) for read in reads[-20:]),
            ]
        )
    assert np.expm1(cascades.compute_ties(*sample_queries(cascades))) == pytest.approx(
        np.array(expected), 1e-5
    )
    assert np.count_nonzero(expected, axis=0)[[0, 1, 3, 5, 6]].min() > 20


def test_a_view_has_the_initiator_then_influencers_neighbours_and_the_most_alike(cascades):
    everyone = np.random.default_rng(0).permutation(len(cascades.user_ids))
    reposters, initiators = everyone[:200], everyone[::12]
    vectors = torch.randint(-4, 5, (2 + len(reposters) + len(initiators), 3)).float()
    reposter_rows, own = get_embedding_rows(reposters, initiators, len(everyone))
    assert (own[initiators] > reposter_rows.max()).all() and (
        reposter_rows[everyone[200:]] == UNKNOWN
    ).all()

    views = CascadeSampler(cascades, reposters, initiators, 6).sample_nodes(
        *sample_queries(cascades), vectors
    )
    for view, user, article, time in zip(views, *sample_queries(cascades), strict=True):
        adopters = [u for u, a, _, _ in list_earlier_adoptions(cascades, time) if a == article]
        preferred = find_neighbours(cascades, user, time) | set(initiators)
        ranked = sorted(
            (
                adopter in preferred,
                float(vectors[reposter_rows[user]] @ vectors[reposter_rows[adopter]]),
                index,
            )
            for index, adopter in enumerate(adopters)
        )
        chosen = [adopters[index] for index in sorted(rank[2] for rank in ranked[-5:])]
        assert view[view != 0].tolist() == own[[cascades.authors[article], *chosen]].tolist()
    assert 10 < np.count_nonzero(views[:, -1]) < len(views)


def test_both_series_count_what_came_strictly_before(cascades):
    _, articles, times = sample_queries(cascades)
    traffic, times = cascades.traffic, times + np.arange(len(times)) % 2 * 6 * DAY
    hourly, recent = (
        series(traffic, articles, times)
        for series in (compute_hourly_series, compute_recent_series)
    )
    for row, (article, time) in enumerate(zip(articles, times, strict=True)):
        clicks = np.array(
            [t for _, a, t, _ in list_earlier_adoptions(cascades, time) if a == article]
        )
        hours = ((clicks - traffic.published[article]) // 3600).astype(int)
        counts = np.bincount(hours, minlength=HOURS)
        assert hourly[row] == pytest.approx(np.log1p(np.log1p(counts)))
        windows = [(clicks >= time - window).sum() for window in WINDOWS]
        age = max(time - traffic.published[article], 0) / 60
        assert recent[row] == pytest.approx(np.log1p([*windows, age]))


def test_reposters_are_sampled_by_their_delay_and_only_before_the_evaluation_start():
    posts = range(500)
    delays = {"quick": 0, "second": 1, "slow": 3, "late": 10, "later": 10, "too late": 100}
    articles = [
        {"article_id": n, "title": "t", "published_at": START, "author_id": "author"} for n in posts
    ]
    events = [
        {"user_id": user, "article_id": n, "time": START + delay}
        for n in posts
        for user, delay in delays.items()
    ]
    cascades = read_cascades(raw.write_table(Path("raw"), articles=articles, events=events))
    initiators, reposters = sample_pairs(cascades, START + 100, np.random.default_rng(0))
    assert cascades.user_ids[initiators].tolist() == ["author"] * 6 * len(posts)
    weights = {user: 1 / (delay + 1) for user, delay in delays.items() if delay < 100}
    shares = {user: n / len(reposters) for user, n in Counter(cascades.user_ids[reposters]).items()}
    total = sum(weights.values())
    assert shares == pytest.approx({user: w / total for user, w in weights.items()}, abs=0.025)


def test_influence_embeddings_find_whose_posts_a_user_passes_on(directory):
    cascades = read_cascades(directory)
    influence = Influence.fit(cascades, CUT, size=8, epochs=3, seed=0)
    reposter_rows, own = get_embedding_rows(
        influence.reposters, influence.initiators, len(cascades.user_ids)
    )
    logits = (
        influence.vectors[reposter_rows[influence.reposters]]
        @ influence.vectors[own[influence.initiators]].T
    )
    circles = np.array([int(name[1:]) % CIRCLES for name in cascades.user_ids])
    favourites = influence.initiators[logits.argmax(dim=1)]
    assert len(influence.initiators) == AUTHORS
    assert np.mean(circles[favourites] == circles[influence.reposters]) > 0.7


def test_a_sparse_table_moves_only_the_rows_in_use():
    table = SparseTable(torch.zeros(4, 2), learning_rate=0.5)
    for _ in range(2):
        table(torch.tensor([[1, 3, 3]])).sum().backward()
        table.step()
    assert table.weight[:, 0].tolist() == pytest.approx([0, -0.5 - 0.5**1.5] * 2)
    assert table.weight.grad is None


@pytest.mark.parametrize("hours", [3, 24])
def test_recent_negatives_and_their_clicks_are_posts_of_the_window(directory, hours):
    given = {"negative_window_hours": hours, "sampled_negatives": 1000}
    settings, whole = load_settings(["demo_cascades"], given), raw.parse_log("table", directory)
    log = split_target(whole, settings, get_evaluation_start(whole, settings))
    published = whole.articles.set_index("id")["published_at"] - raw.START
    events = raw.to_records(log)
    for event in events[::7]:
        ages = event["seconds"] - published
        recent = published.index[(ages > 0) & (ages <= hours * 3600)]
        assert sorted(event["shown"]) == sorted(set(recent) - set(event["history"]))
    assert min(len(event["history"]) for event in events) == 2
    dropped = log.statistics.to_json()["events"]["dropped"]
    assert ("article outside negative_pool" in dropped) == (hours == 3)


def test_a_users_own_post_is_never_their_negative():
    articles = [
        {"article_id": author, "title": "t", "published_at": START, "author_id": author}
        for author in "abc"
    ]
    events = [
        {"user_id": user, "article_id": post, "time": START + n}
        for n, (user, post) in enumerate(["ab", "bc", "ca"], start=1)
    ]
    whole = raw.parse_log("table", raw.write_table(Path("raw"), articles=articles, events=events))
    log = split_target(whole, load_settings(["demo_cascades"], {"min_history": 0}), START + 2)
    assert ["".join(event["shown"]) for event in raw.to_records(log)] == ["bc", "ca", "ab"]
