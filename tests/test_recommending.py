"""A model directory's catalogue: its scores are the run's, and its top k are the best of them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_xling import Recommender, UserError
from recbole_xling.demo.cascades import simulate_cascades
from recbole_xling.models.xlingnrms import matching
from recbole_xling.serving import selection
from tests import simulated_traffic
from tests.raw import START, write_table
from tests.runs import PAPER, get_output_path, read_scores, run

TITLES_BY_TOPIC = [(f"topic {t}", f"t{t}x{w} t{t}x{2 - w} ny") for t in range(6) for w in range(3)]
MODELS = {
    "default": ("shown", {}),
    "paper": ("shown", PAPER),
    "live": ("shown", {"live_signals": True}),
    "live on clicks": ("reposts", {"live_signals": True}),
    "SentenceCosine": ("shown", {"model": "SentenceCosine"}),
    "RecentCTR": ("shown", {"model": "RecentCTR", "window_hours": 3}),
    "SeenAuthor": ("reposts", {"model": "SeenAuthor"}),
    "IGNiteR": ("reposts", {"model": "IGNiteR", "cascade_length": 6, "target_history": 8}),
}


@pytest.fixture(scope="module")
def trained(config, tmp_path_factory):
    """By a name in MODELS: its result, and the directory of its simulated tables."""
    directory, results = tmp_path_factory.mktemp("exports"), {}
    titles, impressions = simulated_traffic.simulate_traffic("t", impressions=900, users=40)
    articles = [
        {"article_id": id_, "title": title, "category": title[:2], "published_at": START + row}
        for row, (id_, title) in enumerate(titles.items())
    ]
    events = [
        {"user_id": user, "article_id": id_, "time": START + seconds, "impression_id": number}
        | {"clicked": id_ in clicked}
        for number, (user, seconds, _, shown, clicked) in enumerate(impressions)
        for id_ in shown
    ]
    write_table(directory / "shown", articles=articles, events=events)
    simulate_cascades(directory / "reposts", TITLES_BY_TOPIC)

    def get(name):
        site, changes = MODELS[name]
        if name not in results:
            settings = {"source_format": "none", "target_format": "table", "shots": "all"}
            settings |= {
                "target_path": directory / site,
                "target_history": 12,
                "sampled_negatives": 4,
            }
            results[name] = run(config | settings | changes, epochs=1, output_dir=directory / name)
        return results[name], directory / site

    return get


def build_catalogue(result, site):
    tables = (site / f"{name}.csv" for name in ("articles", "events", "follows"))
    return Recommender.load(get_output_path(result, "model")).index(*filter(Path.exists, tables))


@pytest.mark.parametrize("name", ["live on clicks", "SeenAuthor", "IGNiteR"])
def test_a_catalogue_reproduces_scores_tsv_from_a_log_without_impressions(trained, name):
    result, site = trained(name)
    catalogue, events = build_catalogue(result, site), pd.read_csv(site / "events.csv", dtype=str)
    ids = events.get("impression_id", events["user_id"] + ":" + events["article_id"])
    times = dict(zip(ids, events["time"].astype(int), strict=True))
    for (id_, user), rows in list(read_scores(result).groupby(["impression_id", "user_id"]))[::4][
        :40
    ]:
        ranked = catalogue.rank(None, rows["item_id"], user, now=times[id_])
        assert ranked == pytest.approx(rows["score"].to_numpy(), abs=1e-4)


@pytest.mark.parametrize("name", ["default", "live", "RecentCTR", "IGNiteR"])
def test_top_k_is_exact_with_small_retrieval_blocks(trained, name, monkeypatch):
    sizes = {
        "RETRIEVAL_MARGIN": 3,
        "RETRIEVAL_QUERY_COUNT": 4,
        "ITEMS_PER_PRODUCT": 7,
        "ITEMS_PER_MERGE": 20,
    }
    for constant, size in (sizes | {"PAIR_BATCH_SIZE": 30}).items():
        monkeypatch.setattr(selection, constant, size)
    result, site = trained(name)
    catalogue, events = build_catalogue(result, site), pd.read_csv(site / "events.csv")
    articles = pd.read_csv(site / "articles.csv").set_index("article_id")
    users = [*events["user_id"].unique()[:9], "a stranger"]
    top = catalogue.top_k(users, k=5)
    assert top["user_id"].tolist() == np.repeat(users, 5).tolist()
    assert top["rank"].tolist() == [1, 2, 3, 4, 5] * len(users)
    assert top["title"].tolist() == articles["title"][top["article_id"]].tolist()
    clicks = events[events["clicked"]] if "clicked" in events else events
    for user, rows in top.groupby("user_id"):
        read = set(clicks["article_id"][clicks["user_id"] == user])
        unread = articles.index.difference(list(read))
        exact = pd.Series(catalogue.rank(None, unread, user), unread)
        assert rows["score"].tolist() == pytest.approx(exact.nlargest(5).tolist(), abs=1e-4)
        assert rows["score"].tolist() == pytest.approx(exact[rows["article_id"]].tolist(), abs=1e-4)
        assert rows["article_id"].is_unique
        has_reason = read and name != "RecentCTR"
        assert set(rows["because_id"]) <= (read if has_reason else {""})


def test_a_rough_retrieval_pass_still_gives_exact_scores(trained, monkeypatch):
    catalogue = build_catalogue(*trained("default"))
    exact = catalogue.top_k(k=3)
    monkeypatch.setattr(matching, "MAX_EXACT_PAIRS", 0)
    monkeypatch.setattr(matching, "AXES", 24)
    assert catalogue.top_k(k=3)["score"].tolist() == pytest.approx(
        exact["score"].tolist(), abs=1e-5
    )


@pytest.mark.parametrize("name", ["default", "paper"])
def test_articles_can_be_added_and_changed_and_score_as_their_titles_do(trained, name):
    recommender = Recommender.load(get_output_path(trained(name)[0], "model"))
    titles = {7: "t1x0 t1x1", "007": "t2x0\nunseen", "NA": "late t1x2", "c": "t3x0"}
    catalogue = recommender.index({7: "t5x0", "007": titles["007"], "blank": " "})
    catalogue.add(pd.DataFrame({"Article ID": list(titles), "title": list(titles.values())}))
    assert (len(catalogue), 7 in catalogue, "blank" in catalogue) == (4, True, False)
    for history in ([], ["NA", "007"]):
        expected = recommender.rank([titles[id_] for id_ in history], titles.values())
        assert catalogue.rank(["gone", *history], titles) == pytest.approx(expected, abs=1e-4)
    assert catalogue.rank([], []).tolist() == []
    assert set(catalogue.top_k({"u": [7, "c"]}, k=10)["article_id"]) == {"007", "NA"}
    assert catalogue.top_k({"u": list(titles)}).empty and catalogue.top_k({}).empty
    assert recommender.index().top_k({"u": []}).empty


def test_the_pool_can_be_narrowed_and_ties_go_to_the_newest(trained):
    recommender = Recommender.load(get_output_path(trained("SentenceCosine")[0], "model"))
    rows = [{"article_id": n, "title": "t0x0", "published_at": START + n} for n in range(200)]
    catalogue = recommender.index(rows)

    def get_top_ids(**options):
        return catalogue.top_k({"new user": []}, k=3, **options)["article_id"].tolist()

    assert get_top_ids() == ["199", "198", "197"]
    assert get_top_ids(among=[5, 9]) == ["9", "5"]
    assert get_top_ids(published_from=START + 99, now=START + 100) == ["100", "99"]


@pytest.mark.parametrize("name", ["live", "RecentCTR", "IGNiteR"])
def test_events_can_come_in_batches_and_be_replaced(trained, name):
    result, site = trained(name)
    recommender, events = (
        Recommender.load(get_output_path(result, "model")),
        pd.read_csv(site / "events.csv"),
    )
    catalogue, user = recommender.index(site / "articles.csv"), events["user_id"][0]
    with pytest.raises(UserError, match="needs recent events"):
        catalogue.top_k({user: []})
    catalogue.add_events([])
    quiet = catalogue.top_k([user])
    assert np.isfinite(quiet["score"]).all() and len(quiet) == 10
    catalogue.add_events(events[1000:])
    catalogue.add_events(events[:1100].to_dict("records"))
    expected = recommender.index(site / "articles.csv", events).top_k([user])
    assert catalogue.top_k([user]).equals(expected) and not expected.equals(quiet)
    catalogue.add_events([], replace=True)
    assert catalogue.top_k([user]).equals(quiet)


def test_errors_in_a_call_are_named(trained):
    recommender = Recommender.load(get_output_path(trained("default")[0], "model"))
    catalogue = recommender.index({"a": "t0x0"})
    for call, message in (
        (lambda: recommender.rank("t0x0", ["t0x0"]), "history has to be a list"),
        (lambda: recommender.rank([], [None]), "has to hold titles"),
        (lambda: recommender.rank([], ["x" * 10_001]), "more than 10,000 characters"),
        (lambda: recommender.index(["t0x0"]), "dicts with the keys"),
        (lambda: recommender.index("nowhere.csv"), "no articles file nowhere.csv"),
        (lambda: recommender.index(target_column={}), "Did you mean 'target_columns'"),
        (lambda: catalogue.rank([], ["b"]), "'b' is not in the catalogue"),
        (lambda: catalogue.rank(None, ["a"], "u"), "needs recent events"),
        (lambda: catalogue.top_k({"u": "a"}), "history has to be a list"),
        (lambda: catalogue.top_k({"u": []}, k=0), "whole number"),
        (lambda: catalogue.top_k({"u": []}, now="noon"), "now can't be 'noon'"),
        (lambda: catalogue.top_k({"u": []}, published_from=START), "needs the articles' publi"),
    ):
        with pytest.raises(UserError, match=message):
            call()


def test_a_newer_or_damaged_model_directory_is_refused(trained):
    directory = Path(shutil.copytree(get_output_path(trained("default")[0], "model"), "model"))
    for path in sorted(directory.iterdir()):
        whole = path.read_bytes()
        path.write_bytes(whole[:-9] if len(whole) > 9 else b"")
        with pytest.raises(UserError, match="damaged"):
            Recommender.load(directory)
        path.write_bytes(whole)
    config = json.loads((directory / "config.json").read_bytes())
    (directory / "config.json").write_text(json.dumps(config | {"format_version": 3}))
    with pytest.raises(UserError, match=r"format version 3.*Upgrade"):
        Recommender.load(directory)


def test_the_sentence_encoder_may_move_but_not_change(trained, tiny_encoder):
    directory = get_output_path(trained("default")[0], "model")
    moved = Path(shutil.copytree(tiny_encoder, "moved"))
    expected = Recommender.load(directory).rank(["t0x0"], ["t0x1"])
    assert Recommender.load(directory, sentence_encoder=moved).rank(["t0x0"], ["t0x1"]) == expected
    weights = moved / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\1")
    with pytest.raises(UserError, match="not the sentence encoder that this model"):
        Recommender.load(directory, sentence_encoder=moved).rank(["t0x0"], ["t0x1"])
