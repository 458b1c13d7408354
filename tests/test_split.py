from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from recbole_xling import UserError
from recbole_xling.registry.loading import load_settings
from recbole_xling.split.protocol import get_evaluation_start, split_source, split_target
from tests.raw import (
    DAY,
    HOUR,
    START,
    build_click,
    parse_log,
    to_datetime,
    to_records,
    write_adressa,
    write_mind,
    write_table,
)

CUT = 5 * DAY
PUBLISHED_LATE = "a7"


def simulate_week(seed=0):
    """Articles appear through the week, and are clicked for about a day and a half."""
    random = np.random.default_rng(seed)
    events = []
    for hour in np.sort(random.integers(7 * 24, size=900)).tolist():
        article = f"a{max(0, hour // 2 - random.integers(18))}"
        late = (
            {"publishtime": f"{to_datetime(9 * DAY).isoformat()}Z"}
            if article == PUBLISHED_LATE
            else {}
        )
        events.append(build_click(f"u{random.integers(60)}", article, hour * HOUR, **late))
    return events


def split_log(directory, format_name="adressa", **overrides):
    settings = load_settings([], {"target_users": 10} | overrides)
    log = parse_log(format_name, directory)
    return split_target(log, settings, get_evaluation_start(log, settings))


def get_users(log, split):
    return {event["user"] for event in to_records(log) if event["split"] == split}


@pytest.fixture
def week():
    return write_adressa(Path("week"), simulate_week())


def test_periods_and_users_do_not_overlap(week):
    log = split_log(week, evaluate_from=to_datetime(CUT))
    evaluated = {e["user"] for e in to_records(parse_log("adressa", week)) if e["seconds"] >= CUT}
    assert all((e["seconds"] < CUT) == (e["split"] == "train") for e in to_records(log))
    train, valid, test = (get_users(log, split) for split in ("train", "valid", "test"))
    assert len(train) == 10
    assert not (train & valid or train & test or valid & test)
    assert len(valid) == round(0.4 * len(evaluated - train))


def test_by_default_the_last_fifteen_percent_evaluate():
    log = parse_log(
        "adressa", write_adressa(Path("log"), [build_click(f"u{n}", "a", n) for n in range(100)])
    )
    assert get_evaluation_start(log, load_settings([], {})) == START + 85


def test_split_seed_alone_fixes_each_users_role(week):
    def get_roles(**settings):
        log = split_log(week, negative_window_hours=48, **settings)
        return [get_users(log, split) for split in ("train", "valid", "test")]

    assert to_records(split_log(week, shots=0)) == to_records(split_log(week, shots=4))
    assert to_records(split_log(week, seed=1)) != to_records(split_log(week, seed=2))
    assert get_roles(seed=1) == get_roles(seed=2) == get_roles(seed=3)
    _, valid, test = get_roles()
    _, other_valid, other_test = get_roles(negative_pool="recent")
    assert not (valid & other_test or test & other_valid)
    for one, other in zip(get_roles(split_seed=1), get_roles(split_seed=2), strict=True):
        assert one != other


def test_with_all_shots_everyone_trains_and_is_evaluated(week):
    log = split_log(week, shots="all", target_users=None)
    assert len(get_users(log, "train")) == 60
    assert get_users(log, "test") < get_users(log, "train")


def test_users_with_four_clicks_come_first_and_then_the_most_active():
    def build_impression(user, seconds):
        return user, seconds, [], ["N1", "N2"], ["N1"]

    clicks = {"nine": 9, "five": 5, "four": 4, "three": 3, "two": 2, "one": 1}
    train = [build_impression(user, n) for user, count in clicks.items() for n in range(count)]
    dev = [build_impression(user, DAY) for user in ("x", "y", "z")]
    directory = write_mind(Path("mind"), {"N1": "One", "N2": "Two"}, train, dev)
    drawn = [
        get_users(split_log(directory, "mind", target_users=1, split_seed=s), "train")
        for s in range(12)
    ]
    assert set.union(*drawn) == {"nine", "five", "four"}
    assert get_users(split_log(directory, "mind", target_users=4), "train") == {*list(clicks)[:4]}


def test_negatives_are_exactly_the_unread_articles_as_live_as_the_click(week):
    clicks, sizes = to_records(parse_log("adressa", week)), Counter()
    for event in to_records(split_log(week, sampled_negatives=1000, negative_window_hours=6)):
        now = event["seconds"]
        live = {c["clicked"][0] for c in clicks if now - 6 * HOUR <= c["seconds"] < now}
        dormant = {c["clicked"][0] for c in clicks if c["seconds"] < now} - live
        own = {
            c["clicked"][0] for c in clicks if c["user"] == event["user"] and c["seconds"] <= now
        }
        stratum = (live if event["shown"][0] in live else dormant) - {PUBLISHED_LATE}
        assert event["shown"][0] in stratum
        assert sorted(event["shown"][1:]) == sorted(stratum - own)
        sizes[event["shown"][0] in live] += 1
    assert min(sizes[True], sizes[False]) > 20


def test_a_sparse_log_keeps_first_clicks_on_published_articles():
    rows = np.arange(100)
    articles = {"article_id": range(200), "title": "Title", "published_at": START - 1}
    events = {"user_id": rows % 20, "article_id": rows, "time": START + rows * 2 * DAY}
    site = write_table(Path("site"), articles=articles, events=events)
    impressions = to_records(split_log(site, "table", shots="all", target_users=None))
    assert len(impressions) == 100
    for event in impressions:
        assert len(event["shown"]) == 21
        assert min(map(int, event["shown"][1:])) > int(event["shown"][0])


def test_negatives_are_sampled_evenly_not_by_popularity():
    events = [build_click(f"early{n}", f"a{n % 10 if n < 10 else 0}", n) for n in range(100)]
    events += [build_click("first", "new", 100)] + [
        build_click(f"u{n}", "new", HOUR) for n in range(2000)
    ]
    log = split_log(write_adressa(Path("log"), events), sampled_negatives=3, target_users=0)
    counts = Counter(article for event in to_records(log) for article in event["shown"][1:])
    assert list(counts.values()) == pytest.approx([600] * 10, abs=70)


def test_later_events_change_no_earlier_impression(week):
    middle = CUT + DAY + 5 * HOUR
    events = [e for e in simulate_week() if e["time"] < START + middle]
    events += [e for e in simulate_week(seed=1) if e["time"] >= START + middle]
    before, after = (
        [
            (event["user"], event["history"], event["shown"])
            for event in to_records(
                split_log(log, evaluate_from=to_datetime(CUT), sampled_negatives=4)
            )
            if event["seconds"] < middle
        ]
        for log in (week, write_adressa(Path("changed"), events))
    )
    assert before == after
    assert len(before) > 100


def test_catalogue_negatives_are_exactly_the_unread_articles_so_far(week):
    clicks = to_records(parse_log("adressa", week))
    log = split_log(
        week, evaluate_from=to_datetime(CUT), negative_pool="catalogue", sampled_negatives=1000
    )
    early = {event["clicked"][0] for event in clicks if event["seconds"] < CUT}
    assert set(log.articles["id"][log.articles["known"]]) == early
    for event in to_records(log):
        now = event["seconds"]
        available = {c["clicked"][0] for c in clicks if c["seconds"] < now}
        own = {
            c["clicked"][0] for c in clicks if c["user"] == event["user"] and c["seconds"] <= now
        }
        assert sorted(event["shown"][1:]) == sorted(available - own)
        assert event["shown"][0] in available


def test_the_source_keeps_its_sample_and_period_with_earlier_clicks_as_history(week):
    period = {
        "source_from": to_datetime(4 * DAY),
        "source_until": to_datetime(CUT),
        "source_users": 7,
    }
    log = split_source(parse_log("adressa", week), load_settings([], period))
    events = to_records(log)
    assert len(get_users(log, "source")) == 7
    assert all(4 * DAY <= event["seconds"] < CUT for event in events)
    assert min(len(event["history"]) for event in events) > 0
    assert log.statistics.to_json()["events"]["kept"] == len(events)


def test_reused_event_ids_are_told_apart(week):
    ids = [event["id"] for event in to_records(split_log(week)) if event["split"] == "test"]
    assert len(ids) == len(set(ids)) > len({id_.partition("#")[0] for id_ in ids})


def test_impossible_splits_name_the_cause(week):
    with pytest.raises(UserError, match=r"Set shots=all.*lower target_users to 30"):
        split_log(week, target_users=200)
    with pytest.raises(UserError, match="log runs from 2020-09-13"):
        split_log(week, evaluate_from="2030-01-01")
    late, early = (("U", seconds, [], ["N1"], ["N1"]) for seconds in (9, 1))
    with pytest.raises(UserError, match="Training has to end first"):
        split_log(write_mind(Path("mind"), {"N1": "One"}, [late], [early]), "mind")
