"""RecBole's own models, on the few-shot data and the protocol's impressions."""

import json
from collections import Counter
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import pytest
import torch

from recbole_xling import Recommender, UserError
from recbole_xling.atomic.store import ensure_converted
from recbole_xling.demo.simulation import simulate
from recbole_xling.recbole.baselines.dataset import UNSEEN
from recbole_xling.registry import recbole_specs
from recbole_xling.registry.loading import load_settings
from recbole_xling.registry.recbole_specs import RECBOLE_FAMILIES, UNSUPPORTED_MODELS
from recbole_xling.training import assembly
from tests import planted
from tests.raw import DAY, write_mind
from tests.runs import get_output_path, read_atomic_table, read_scores, run, split_config

IDS = ["impression_id", "user_id", "item_id", "label"]


@pytest.fixture(scope="module")
def familiar(config, tmp_path_factory):
    site = planted.write_familiar_site(tmp_path_factory.mktemp("familiar"))
    ours = ("config_files", "source_path", "translator")
    return {key: value for key, value in config.items() if key not in ours} | {
        "source_format": "none",
        "target_path": site,
        "MAX_ITEM_LIST_LENGTH": 8,
        "train_batch_size": 128,
        "learning_rate": 0.01,
    }


@pytest.fixture(scope="module")
def impressions(familiar, tmp_path_factory):
    directory = tmp_path_factory.mktemp("reference")
    return read_scores(run(familiar, model="SentenceCosine", output_dir=directory))[IDS]


def assemble_baseline(settings, **changes):
    changes = {"output_dir": "assembled"} | changes
    return assembly.assemble_run(
        ensure_converted(load_settings(*split_config(settings | changes)))
    )[:4]


@pytest.mark.parametrize("model", ["ItemKNN", "LightGCN", "SASRec", "DeepFM"])
@pytest.mark.slow
def test_a_recbole_model_learns_from_histories_alone(familiar, impressions, model):
    result = run(familiar, model=model, shots=0, epochs=25, stopping_step=8)
    assert result["training"]["target"]["clicks"] == 0
    assert result["test"]["auc"] > 0.85
    assert read_scores(result)[IDS].equals(impressions)
    assert result["unseen"] == {"candidates": 0.2, "clicks": 0, "readers": 0}


def test_every_model_that_recbole_ships_is_listed_or_refused():
    kinds = ("general", "sequential", "context_aware", "knowledge_aware", "exlib")
    directory = Path(import_module("recbole.model").__file__).parent
    shipped = {m.name for kind in kinds for m in iter_modules([directory / f"{kind}_recommender"])}
    assert shipped == {name.lower() for name in (*RECBOLE_FAMILIES, *UNSUPPORTED_MODELS)}


def test_random_is_at_chance_and_repeats(config):
    first, again = run(config, model="Random"), run(config, model="Random")
    assert first["test"]["auc"] == pytest.approx(0.5, abs=0.07)
    assert read_scores(first)["score"].nunique() > 0.99 * len(read_scores(first))
    assert first["test"] == again["test"]


def test_pop_counts_every_read_and_no_negative(familiar):
    result = run(familiar, model="Pop", shots=0, history_examples=1, eval_step=5)
    lines = (familiar["target_path"] / "dev/behaviors.tsv").read_text().splitlines()
    histories = {fields[1]: fields[3].split() for fields in (line.split("\t") for line in lines)}
    evaluated = read_atomic_table(
        Path(familiar["data_path"], result["config"]["dataset"]), "impression"
    )
    users = read_atomic_table(Path(familiar["data_path"], result["config"]["dataset"]), "user")
    ids = evaluated["impression_user_id"][evaluated["impression_split"] != "train"]
    evaluated_users = users["raw_user_id"][users["user_id"].isin(ids)]
    counts = Counter(item for user in evaluated_users for item in histories[user])
    expected = read_scores(result)["item_id"].map(counts) / max(counts.values())
    assert read_scores(result)["score"].to_numpy() == pytest.approx(expected.to_numpy())


@pytest.mark.parametrize("model", ["BPR", "NeuMF", "SASRec"])
def test_articles_that_an_id_model_never_saw_tie_and_training_stops(config, model):
    result = run(config, model=model, epochs=50, stopping_step=1, MAX_ITEM_LIST_LENGTH=6)
    assert result["unseen"]["candidates"] == 1
    assert (result["test"]["auc"], len(result["epochs"])) == (0.5, 2)


@pytest.mark.slow
def test_a_context_aware_model_learns_about_new_articles_from_their_titles(config):
    result = run(config, model="FM", target_users=80, history_examples=0, epochs=60)
    assert result["unseen"]["candidates"] == 1
    assert result["test"]["auc"] > 0.9


def test_a_shots_negatives_are_from_its_impression(familiar):
    _, train, _, _ = assemble_baseline(familiar, model="BPR", history_examples=0, train_negatives=2)
    dataset, examples = train.dataset, train.dataset.examples
    rows = [row for batch in train for row in zip(batch.example, batch.neg_item_id, strict=True)]
    assert len(rows) == 20 * 4 * 2
    for example, negative in rows:
        shown = dataset.data.candidates.take([examples.impressions[example]])
        assert int(negative) in dataset.item_ids[shown["item"][~shown["clicked"]]]


@pytest.mark.parametrize("model", ["LightGCN", "SASRec", "DeepFM"])
def test_what_is_shown_or_clicked_in_the_evaluation_period_is_never_fitted(familiar, model):
    other = planted.write_familiar_site(Path("other"), evaluation_seed=1)
    first, second = run(familiar, model=model), run(familiar, model=model, target_path=other)
    assert first["untrained_valid"] != second["untrained_valid"]
    assert [e["loss"] for e in first["epochs"]] == [e["loss"] for e in second["epochs"]]


def test_a_history_that_runs_into_the_evaluation_period_is_cut_for_training(familiar):
    simulate(Path("simulated"), user_count=100)
    adressa = {"target_format": "adressa", "target_path": "simulated/adressa", "target_history": 3}
    trainer, train, _, _ = assemble_baseline(familiar | adressa, model="SASRec", shots="all")
    training, examples = trainer.training_data, train.dataset.examples
    clicks = read_atomic_table(training.directory, "inter").astype({"user_id": int, "item_id": int})
    late = clicks[clicks["split"] != "train"]
    pairs = set(zip(examples.users, examples.items, strict=True))
    assert late["user_id"].duplicated().any()
    assert not pairs & set(zip(late["user_id"], late["item_id"], strict=True))
    assert np.bincount(examples.users[examples.impressions == 0]).max() <= 3
    assert training.items["known"][train.dataset.seen_items].all()


def test_a_sequence_holds_only_earlier_reads_that_have_ids(familiar):
    _, train, _, _ = assemble_baseline(familiar, model="SASRec")
    for batch in train:
        assert not (batch.item_id_list == batch.item_id[:, None]).any()
        assert torch.equal(batch.item_length, batch.item_id_list.count_nonzero(dim=1))
    dataset = train.dataset
    seen, fresh = dataset.seen_items[0], np.flatnonzero(dataset.item_ids == UNSEEN)[0]
    features = dataset.build_history_features(np.array([[fresh, seen], [fresh, 0], [0, 0]]))
    assert features.item_id_list[:, :2].tolist() == [[UNSEEN + 1, 0], [UNSEEN, 0], [UNSEEN, 0]]


def test_a_models_own_settings_reach_it_and_its_directory_says_what_it_is(familiar, command):
    status, printed = command("train", **familiar, model="SASRec", hidden_size=12, output_dir="run")
    assert status == 0
    assert "never seen 20% of the test candidates" in printed
    result = json.loads(Path("run/result.json").read_bytes())
    saved = json.loads(get_output_path(result, "model/config.json").read_bytes())
    assert saved["model_settings"]["hidden_size"] == 12
    with pytest.raises(UserError, match="can't rank plain titles"):
        Recommender.load("run/model")
    with pytest.raises(UserError, match=r"SASRec failed with hidden_size=13: .*attention heads"):
        run(familiar, model="SASRec", hidden_size=13)


def test_too_little_or_too_much_data_is_refused(familiar, monkeypatch):
    titles = {"a": "t0x0", "b": "t0x1"}
    train, dev = ([(u, day * DAY, [], ["a", "b"], ["a"]) for u in "abcd"] for day in (0, 1))
    site = write_mind(Path("site"), titles, train, dev)
    for model in ("Pop", "SASRec"):
        with pytest.raises(UserError, match="nothing to train on"):
            run(familiar, model=model, target_path=site, target_users=1, shots=0)
    monkeypatch.setitem(recbole_specs._SPEC_OVERRIDES, "EASE", {"max_item_count": 59})
    with pytest.raises(UserError, match="This data has 60"):
        run(familiar, model="EASE")
