"""IGNiteR through whole runs, on simulated cascades."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from recbole_xling import UserError
from recbole_xling.config.settings import TrainerSettings
from recbole_xling.demo.cascades import DAY, START, simulate_cascades
from recbole_xling.experiments.benchmark.studies import build_plan
from recbole_xling.models.igniter import VIEWS
from recbole_xling.models.igniter.features import ViewFeatureBuilder
from recbole_xling.models.igniter.model import NO_CASCADES
from recbole_xling.registry.loading import load_settings
from recbole_xling.training.trainer import ImpressionTrainer
from tests import simulated_traffic
from tests.raw import write_lines, write_table
from tests.runs import build_untrained, compute_evaluation_scores, read_scores, run

TITLES_BY_TOPIC = [(f"topic {t}", f"t{t}x{w} t{t}x{2 - w} ny") for t in range(6) for w in range(3)]
CUT = START + 10 * DAY
SIZES = ["n_heads: 4", "view_size: 16", "influence_size: 8", "cascade_length: 8"]
PAPER = {"ties": False, "recent_adoption": False}


@pytest.fixture(scope="module")
def planted(config, tmp_path_factory):
    """Settings, by the signal that the data has."""
    directory = tmp_path_factory.mktemp("planted")
    shared = ("sentence_encoder", "data_path", "embedding_size", "use_gpu")
    settings = {key: config[key] for key in (*shared, "show_progress")} | {
        "model": "IGNiteR",
        "target_format": "table",
        "shots": "all",
        "min_history": 2,
        "negative_pool": "recent",
        "sampled_negatives": 6,
        "evaluate_from": CUT,
        "target_history": 10,
        "config_files": write_lines(directory / "sizes.yaml", SIZES),
        "train_batch_size": 64,
        "learning_rate": 0.01,
        "epochs": 1,
    }
    signals = {view: [view] for view in VIEWS} | {"all": VIEWS, "none": []}
    for name, views in signals.items():
        simulate_cascades(directory / name, TITLES_BY_TOPIC, views)
    return {name: settings | {"target_path": directory / name} for name in signals}


@pytest.mark.parametrize(
    ("view", "design"),
    [*((view, {}) for view in VIEWS), ("diffusion", PAPER), ("adoption", PAPER)],
)
@pytest.mark.slow
def test_each_view_learns_the_signal_that_is_planted_in_it_alone(planted, view, design):
    result = run(planted[view] | design, views=view, epochs=4)
    assert result["test"]["auc"] > 0.7
    assert result["view_attention"] == {view: 1}


@pytest.mark.parametrize(
    ("signal", "views"),
    [
        ("none", VIEWS),
        ("title", "adoption"),
        ("diffusion", "title adoption"),
        ("adoption", "title"),
    ],
)
@pytest.mark.slow
def test_without_its_view_a_signal_is_not_found(planted, signal, views):
    assert run(planted[signal], views=views, epochs=2)["test"]["auc"] < 0.56


@pytest.mark.slow
def test_all_views_together_beat_the_rules_on_the_same_impressions(planted):
    settings = planted["all"]
    ours = run(settings, epochs=3)
    assert sum(ours["view_attention"].values()) == pytest.approx(1)
    for name in ("RecentClicks", "SeenAuthor", "Newest", "NAML", "FM"):
        other = run(settings, model=name)
        assert (
            read_scores(other).drop(columns="score").equals(read_scores(ours).drop(columns="score"))
        )
        assert ours["test"]["auc"] > other["test"]["auc"] + 0.03


@pytest.mark.slow
def test_authors_reach_the_rule_and_the_context_models(planted):
    settings = planted["diffusion"]
    articles, events = (
        pd.read_csv(settings["target_path"] / f"{name}.csv") for name in ("articles", "events")
    )
    author = articles.set_index("article_id")["author_id"]
    events["author"] = events["article_id"].map(author)
    times = events.set_index(events["user_id"] + ":" + events["article_id"])["time"]
    for row in read_scores(run(settings, model="SeenAuthor")).head(100).itertuples():
        read = events[
            (events["user_id"] == row.user_id) & (events["time"] < times[row.impression_id])
        ]
        assert row.score == (read["author"] == author[row.item_id]).sum()
    assert run(settings, model="FM", epochs=8, embedding_size=32)["test"]["auc"] > 0.7


def alter_tables(directory, timestamp):
    """Other reposts, parents, posts and users from `timestamp` on."""
    articles, events = (pd.read_csv(directory / f"{name}.csv") for name in ("articles", "events"))
    random, later = np.random.default_rng(1), events["time"] > timestamp
    for column in ("user_id", "parent_user_id"):
        events.loc[later, column] = random.choice([*events[column], "new"], later.sum())
    events.loc[events["time"] == timestamp, "parent_user_id"] = "u0"
    unpublished = articles["published_at"] >= timestamp
    articles.loc[unpublished, ["title", "author_id"]] = ["t0x0 ny", "u30"]
    extra = pd.DataFrame({"user_id": ["a", "b"], "article_id": "p0", "time": timestamp})
    return {"articles": articles, "events": pd.concat([extra, events[::-1]])}


@pytest.mark.parametrize(
    ("changes", "with_follows"),
    [({}, True), ({}, False), (PAPER, False), ({"model": "SeenAuthor"}, False)],
)
@pytest.mark.slow
def test_no_score_depends_on_any_cascade_from_its_timestamp_on(planted, changes, with_follows):
    directory = planted["all"]["target_path"]
    follows = [directory / "follows.csv"] * with_follows

    def compute_scores(source):
        torch.manual_seed(0)
        paths = [source / "articles.csv", source / "events.csv", *follows]
        model, train, valid, test = build_untrained(planted["all"] | changes, target_path=paths)
        ImpressionTrainer(train.dataset.config, model).fit(train, saved=False)
        return compute_evaluation_scores(model, valid, test)

    before = compute_scores(directory)
    times = before.index.get_level_values("time")
    timestamp = times[times > CUT + DAY][0]
    after = compute_scores(write_table(Path("altered"), **alter_tables(directory, timestamp)))
    kept = before[times <= timestamp]
    assert len(kept) > 1000
    assert after[kept.index].to_numpy() == pytest.approx(kept.to_numpy(), abs=1e-5)
    assert not before.loc[timestamp + 1 :].equals(after.loc[timestamp + 1 :])


def test_a_historys_articles_are_seen_as_of_when_they_were_read(planted, monkeypatch):
    model, _, _, test = build_untrained(planted["all"])
    events = pd.read_csv(planted["all"]["target_path"] / "events.csv")
    adopted = set(zip(events["user_id"], events["article_id"], events["time"], strict=True))
    seen, original = set(), ViewFeatureBuilder.build_features

    def spy(builder, triples, *arguments):
        users, items, times, _ = triples
        raw = (
            test.dataset.data.users["raw_user_id"][users],
            test.dataset.data.items["raw_item_id"][items],
        )
        seen.update(zip(*raw, times, strict=True))
        return original(builder, triples, *arguments)

    monkeypatch.setattr(ViewFeatureBuilder, "build_features", spy)
    candidates = compute_evaluation_scores(model, test).index
    reads = seen - {(user, item, time) for time, user, item in candidates}
    assert len(reads) > 500
    assert reads <= adopted


@pytest.mark.parametrize("format_name", ["mind", "adressa"])
@pytest.mark.slow
def test_on_a_log_without_cascades_it_uses_the_other_views_and_says_so(
    planted, command, format_name
):
    settings = planted["all"] | {"negative_pool": "live", "evaluate_from": None, "epochs": 4}
    settings |= simulated_traffic.write_site(
        Path("busy"), format_name, *simulated_traffic.simulate_traffic("t")
    )
    status, printed = command("train", **settings, output_dir="run")
    result = json.loads(Path("run/result.json").read_bytes())
    assert status == 0 and NO_CASCADES in printed
    assert list(result["view_attention"]) == ["title", "adoption"]
    assert result["missing_views"] == ["diffusion"]
    assert result["test"]["auc"] > 0.65
    for changes, message in (
        ({"views": "diffusion"}, "Add another"),
        ({"model": "SeenAuthor"}, "authors"),
    ):
        with pytest.raises(UserError, match=message):
            run(settings | changes)


def test_a_follower_graph_without_authors_is_enough_for_the_diffusion_view(planted):
    directory = planted["diffusion"]["target_path"]
    tables = {path.stem: pd.read_csv(path) for path in directory.iterdir()}
    del tables["articles"]["author_id"], tables["events"]["parent_user_id"]
    site = write_table(Path("site"), **tables)
    assert run(planted["diffusion"], target_path=site, views="diffusion")["test"]["auc"] > 0.7


@pytest.mark.slow
def test_the_report_shows_the_ablation_and_the_attention(planted, command):
    variants = "variants: {All: {}, No title: {views: diffusion adoption}}"
    write_lines(Path("study.yaml"), ["title: Few", "about: IGNiteR", "shots: [all]", variants])
    settings = {key: value for key, value in planted["all"].items() if key != "model"}
    status, _ = command("benchmark", **settings, studies="study.yaml", seeds=1, output_dir="out")
    table = pd.read_csv("out/tables/study.csv").set_index("row")
    weights = table[[f"{view}_attention" for view in VIEWS]]
    assert status == 0
    assert weights.sum(axis=1).tolist() == pytest.approx([1, 1])
    assert weights["title_attention"].isna().tolist() == [False, True]
    page = Path("out/report.html").read_text("utf-8")
    assert "attention to diffusion" in page and f"{weights.iloc[0, 0]:.1%}" in page
    assert "UMAP" not in page


def test_the_twitter_preset_plans_igniters_studies_and_takes_the_paper_overlay():
    plan = build_plan(["twitter"], {}, [], [], [1])
    rows = {
        name: {c.row: c.settings for c in plan.cells if c.study == name} for name in plan.studies
    }
    assert list(rows) == ["cascades", "views"]
    assert {"NRMS", "NAML", "LSTUR", "FM", "DeepFM", "WideDeep", "DCN"} <= rows["cascades"].keys()
    assert {"IGNiteR", "Newest", "SeenAuthor"} <= rows["cascades"].keys()
    assert all(view not in rows["views"][f"No {view}"].hyperparameters.views for view in VIEWS)

    paper, design = load_settings(["twitter", "paper"], {}), rows["cascades"]["Paper's design"]
    assert paper.hyperparameters == design.hyperparameters
    assert paper.dump_section(TrainerSettings) == design.dump_section(TrainerSettings)
    assert (paper.negative_window_hours, design.negative_window_hours) == (90 * 24, 24)
    assert (
        paper.training_users,
        paper.sampled_negatives,
        paper.hyperparameters.cascade_length,
    ) == ("all", 10, 30)
