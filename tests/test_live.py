"""The live track through whole runs, on simulated sites."""

from pathlib import Path

import pandas as pd
import pytest
import torch

from recbole_xling import Recommender, UserError
from recbole_xling.training.trainer import ImpressionTrainer
from tests import simulated_traffic
from tests.raw import DAY, HOUR
from tests.runs import (
    build_untrained,
    compute_evaluation_scores,
    convert,
    get_output_path,
    read_scores,
    run,
)

RULES = ["RecentClicks", "RecentCTR", "Newest"]
FORMATS = ["mind", "adressa"]


@pytest.fixture(scope="module")
def live(config, tmp_path_factory):
    """Settings for the live track, by the target's format. The source is twice its size."""
    directory = tmp_path_factory.mktemp("busy")
    simulated_traffic.write_site(
        directory / "source", "mind", *simulated_traffic.simulate_traffic("s", 3200, seed=5)
    )
    common = config | {
        "live_signals": True,
        "source_path": directory / "source",
        "source_users": 30,
    }
    return {
        name: common
        | simulated_traffic.write_site(
            directory / name, name, *simulated_traffic.simulate_traffic("t")
        )
        for name in FORMATS
    }


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.slow
def test_traffic_ranks_without_a_target_click_where_titles_cannot(live, format_name):
    settings = live[format_name] | {"shots": 0}
    ours = run(settings, source_users="all", epochs=3)["test"]["auc"]
    assert ours > 0.7 > 0.6 > run(settings, live_signals=False)["test"]["auc"]
    assert all(ours > run(settings, model=rule)["test"]["auc"] for rule in RULES)


def test_the_source_teaches_the_weight_of_a_signal(live):
    model, train, _, _ = build_untrained(live["mind"], shots=0)
    ImpressionTrainer(train.dataset.config, model).fit(train, saved=False)
    adoption = model.model.adoption
    assert not adoption.own[0].any()
    assert adoption(torch.eye(len(adoption.start)))[-1, 0] < -0.02  # of times_shown, for the target


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("name", ["XLingNRMS", "IGNiteR", *RULES])
def test_no_score_depends_on_its_own_labels_or_anything_later(live, format_name, name):
    def compute_scores(changes):
        torch.manual_seed(0)
        model, train, valid, test = build_untrained(
            live[format_name] | changes, model=name, epochs=1
        )
        ImpressionTrainer(train.dataset.config, model).fit(train, saved=False)
        return compute_evaluation_scores(model, valid, test)

    before = compute_scores({})
    times = before.index.get_level_values("time")
    timestamp = times[times > simulated_traffic.START + simulated_traffic.CUT + DAY / 2][0]
    titles, rows = simulated_traffic.simulate_traffic("t")
    altered = simulated_traffic.alter_from_time(rows, timestamp - simulated_traffic.START)
    after = compute_scores(
        simulated_traffic.write_site(Path("altered"), format_name, titles, altered)
    )

    # Without impressions, another click is also another list of candidates.
    kept = before[times <= timestamp] if format_name == "mind" else before[times < timestamp]
    assert len(kept) > 500
    assert after[kept.index].to_numpy() == pytest.approx(kept.to_numpy(), abs=1e-5)
    both = pd.concat([before, after], axis=1, join="inner")
    assert len(both.loc[timestamp]) > 4
    assert both.loc[timestamp].diff(axis=1).abs().max().max() < 1e-5
    assert not before.loc[timestamp + HOUR :].equals(after.loc[timestamp + HOUR :])


def test_the_rules_count_everyones_earlier_events(live):
    _, rows = simulated_traffic.simulate_traffic("t")
    late = [row for row in rows if row[1] >= simulated_traffic.CUT]
    results = {
        rule: run(live["mind"], model=rule, **({} if rule == "Newest" else {"window_hours": 6}))
        for rule in RULES
    }
    tables = {rule: read_scores(result).head(120) for rule, result in results.items()}
    for row, shown in tables["Newest"].iterrows():
        now, article = late[int(shown["impression_id"]) - 1][1], shown["item_id"]
        earlier = [r for r in rows if r[1] < now and article in r[3]]
        recent = [article in r[4] for r in earlier if r[1] >= now - 6 * HOUR]
        day = sum(now - DAY <= r[1] < now for r in rows)
        expected = [
            sum(recent),
            (sum(recent) + 1) / (len(recent) + (day * simulated_traffic.SHOWN + 1) / (day + 1)),
            earlier[0][1] - now if earlier else 0,
        ]
        assert [tables[rule]["score"][row] for rule in RULES] == pytest.approx(expected)
    assert all(result["epochs"] == [] for result in results.values())


@pytest.mark.parametrize("format_name", FORMATS)
def test_both_tracks_score_the_same_impressions(live, format_name):
    one, other = (
        read_scores(run(live[format_name], live_signals=on, shots=0, epochs=2))
        for on in (True, False)
    )
    assert one.drop(columns="score").equals(other.drop(columns="score"))


def test_min_history_counts_the_same_reads_on_both_tracks(live):
    settings = live["mind"] | {"live_signals": True, "source_format": "none"}
    assert convert(settings, min_history=3).exists()
    with pytest.raises(UserError, match="under min_history"):
        convert(settings, min_history=4)  # The provider's histories have three reads.


def test_what_needs_traffic_says_so(live, command):
    settings = live["mind"]
    for name in ("XLingNRMS", "Newest"):
        directory = get_output_path(run(settings, model=name, epochs=0), "model")
        with pytest.raises(UserError, match=r"titles alone.*index"):
            Recommender.load(directory).rank([], ["t0x0"])
    with pytest.raises(UserError, match="Newest needs live_signals"):
        run(settings, model="Newest", live_signals=False)
    with pytest.raises(UserError, match="converted with live_signals=False"):
        run(settings, dataset=convert(settings, live_signals=False).name)
    assert "more than the few-shot budget" in command("train", **settings | {"epochs": 0})[1]


@pytest.mark.parametrize("uses_named_dataset", [False, True])
@pytest.mark.slow
def test_a_benchmark_never_mixes_the_tracks_in_a_table(config, command, uses_named_dataset):
    settings = config | {"shots": 4, "seeds": 2020, "output_dir": "out", "epochs": 0}
    if uses_named_dataset:  # It turns live_signals on for every model.
        settings["dataset"] = convert(config, live_signals=True).name
    for model in ("Newest", "XLingNRMS"):
        assert command("benchmark", **settings, models=model)[0] == 0
    rows = {
        path.stem: pd.read_csv(path)["row"].tolist() for path in Path().glob("out/tables/main*.csv")
    }
    if uses_named_dataset:
        assert rows == {"main": ["Newest", "XLingNRMS"]}
        assert "live track" in Path("out/tables/main.md").read_text("utf-8")
    else:
        assert rows == {"main": ["XLingNRMS"], "main-live": ["Newest"]}
