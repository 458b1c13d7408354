"""Counts and signals from a site's traffic, against plain loops over its events."""

from pathlib import Path

import numpy as np
import pytest

from recbole_xling.live.adoption import Adoption
from recbole_xling.live.histories import extend_histories
from recbole_xling.live.signals import SIGNALS
from recbole_xling.live.traffic import Traffic
from tests import simulated_traffic
from tests.raw import (
    DAY,
    HOUR,
    START,
    build_click,
    parse_log,
    to_records,
    write_adressa,
    write_ebnerd,
)


def simulate_log(format_name, directory="site", **options):
    simulated_traffic.write_site(
        Path(directory), format_name, *simulated_traffic.simulate_traffic("t", **options)
    )
    return parse_log(format_name, Path(directory))


def sample_queries(log, count=150):
    """Half at the very time of an event, and some before and after the whole log."""
    random, times = np.random.default_rng(0), log.events["time"].to_numpy()
    timestamps = random.choice(times, count) + random.choice([0, 0, 0, 17, -DAY, 2 * DAY], count)
    articles = random.integers(len(log.articles), size=count)
    articles[::2] = log.candidates["article"][
        log.candidates.offsets[np.maximum(np.searchsorted(times, timestamps[::2]) - 2, 0)]
    ]
    return random.integers(len(log.user_ids), size=count), articles, timestamps


def compute_exposure_signals(log):
    events = log.events.iloc[log.candidates.get_row_indices()]
    query = events["user"].to_numpy(), log.candidates["article"], events["time"].to_numpy()
    return dict(zip(SIGNALS, Adoption(Traffic.of(log)).signals(*query).T, strict=True))


@pytest.mark.parametrize("window", [HOUR, DAY])
def test_counts_are_those_of_strictly_earlier_impressions(window):
    log = simulate_log("mind", impressions=600)
    traffic, events, (users, articles, times) = (
        Traffic.of(log),
        to_records(log),
        sample_queries(log),
    )
    expected = []
    for user, article, now in zip(users, log.articles["id"][articles], times - START, strict=True):
        earlier = [e for e in events if e["seconds"] < now and article in e["shown"]]
        recent = [e for e in earlier if e["seconds"] >= now - window]
        own = [e for e in recent if e["user"] == log.user_ids[user]]
        clicks = [sum(article in e["clicked"] for e in some) for some in (recent, own)]
        age = now - earlier[0]["seconds"] if earlier else 0
        expected.append(
            [
                clicks[0],
                len(recent),
                len(recent) / simulated_traffic.SHOWN,
                len(own),
                clicks[1],
                age,
            ]
        )
    counted = [
        *traffic.counts(articles, times, window),
        *traffic.counts_for_reader(users, articles, times, window),
        traffic.age(articles, times),
    ]
    assert np.column_stack(counted) == pytest.approx(np.array(expected), abs=1e-4)
    assert np.count_nonzero(counted[0]) > 3


def test_without_impressions_every_click_shows_every_live_article():
    log = simulate_log("adressa", impressions=600)
    events, (_, articles, times) = to_records(log), sample_queries(log)
    expected = []
    for article, now in zip(log.articles["id"][articles], times - START, strict=True):
        earlier = [(e["seconds"], e["clicked"][0]) for e in events if e["seconds"] < now]
        ids = [id_ for _, id_ in earlier]
        since = earlier[ids.index(article) :] if article in ids else []
        recent = [id_ for seconds, id_ in since if seconds >= now - 6 * HOUR]
        live = len({id_ for seconds, id_ in earlier if seconds >= now - DAY})
        expected.append([recent.count(article), len(recent), len(recent) / max(live, 1)])
    counts = Traffic.of(log).counts(articles, times, 6 * HOUR)
    assert np.column_stack(counts) == pytest.approx(np.array(expected))


def test_age_starts_at_publication_unless_the_article_was_met_before():
    published = {"early": "2020-09-13T10:26:40Z", "edited": "2020-09-20T00:00:00Z", "none": None}
    clicks = [build_click("u", id_, 0, publishtime=time) for id_, time in published.items()]
    traffic = Traffic.of(parse_log("adressa", write_adressa(Path("site"), clicks)))
    ages = traffic.age(np.arange(3), np.full(3, START + HOUR))
    assert (ages / HOUR).tolist() == [3, 1, 1]


@pytest.mark.parametrize("format_name", ["mind", "adressa"])
def test_before_any_traffic_every_signal_is_zero(format_name):
    log = simulate_log(format_name, impressions=100)
    assert not Adoption(Traffic.of(log, until=0)).signals(*sample_queries(log)).any()


@pytest.mark.parametrize("format_name", ["mind", "adressa"])
def test_signals_are_exactly_those_of_a_log_that_ends_just_before(format_name):
    log = simulate_log(format_name, impressions=600)
    whole = Adoption(Traffic.of(log))
    for query in zip(*(column[:, None] for column in sample_queries(log, 16)), strict=True):
        cut_short = Adoption(Traffic.of(log, until=query[2][0]))
        assert np.array_equal(whole.signals(*query), cut_short.signals(*query))


def test_lifts_mean_the_same_on_a_site_of_ten_times_the_size():
    def compute_article_lifts(impressions):
        log = simulate_log("mind", str(impressions), impressions=impressions, users=100, tiring=1)
        signals = compute_exposure_signals(log)
        lifts = sum(signals[name] for name in ("day_lift", "four_hour_lift", "hour_lift"))
        articles = log.candidates["article"]
        return (np.bincount(articles, lifts) / np.maximum(np.bincount(articles), 1))[:80]

    small, large = compute_article_lifts(3000), compute_article_lifts(30_000)
    assert np.corrcoef(small, large)[0, 1] > 0.9
    assert small.max() == pytest.approx(large.max(), abs=0.3)  # Counts would differ by ln 10.


@pytest.mark.parametrize(("tiring", "sign"), [(0.2, -1), (5, 1)])
def test_the_repeat_lift_follows_what_this_sites_users_do(tiring, sign):
    signals = compute_exposure_signals(simulate_log("mind", tiring=tiring))
    repeats = signals["times_shown"] > 0
    lifts = signals["repeat_lift"]
    assert sign * (lifts[repeats].mean() - lifts[~repeats].mean()) > 0.3


def test_a_history_goes_on_with_the_users_own_earlier_clicks():
    titles = {id_: f"Title {id_}" for id_ in range(1, 7)}
    train = [(1, 7, 10, [2, 3], [2]), (2, 8, 15, [4, 5], [4]), (3, 7, 20, [3, 4], [3])]
    train.append((4, 7, 20, [5, 6], [5]))
    later = [(5, 7, 50, [4, 6], [6]), (6, 7, 60, [1, 4], [4]), (7, 9, 70, [1, 4], [4])]
    # As in EB-NeRD, the second split's history already holds the first split's clicks.
    histories = {7: [(1, 0)]}, {7: [(1, 0), (2, 10), (3, 20), (5, 20)]}
    directory = write_ebnerd(Path("site"), titles, (train, histories[0]), (later, histories[1]))
    events = to_records(extend_histories(parse_log("ebnerd", directory)))
    seen = {event["id"]: "".join(event["history"]) for event in events}
    assert seen == {"1": "1", "2": "", "3": "12", "4": "12", "5": "1235", "6": "12356", "7": ""}
