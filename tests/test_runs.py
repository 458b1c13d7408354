"""What a run leaves behind, and how it stops and resumes."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from sklearn.metrics import roc_auc_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import recbole_xling
from recbole_xling import Recommender, UserError
from recbole_xling.evaluation.scoring import ScoredImpressions
from recbole_xling.training.trainer import ImpressionTrainer
from tests import planted
from tests.raw import parse_log, to_records
from tests.runs import get_output_path, read_scores, run, split_config


@pytest.fixture(scope="module")
def result(config, tmp_path_factory):
    return run(config, output_dir=tmp_path_factory.mktemp("run"), eval_batch_size=50)


@pytest.fixture(scope="module")
def target(sites):
    log = parse_log("mind", sites / "target")
    dev = [
        event for event, late in zip(to_records(log), log.events["held_out"], strict=True) if late
    ]
    return {event["id"]: event for event in dev}, log.articles.set_index("id")["title"]


def patch_validation(monkeypatch, values):
    values, metrics = iter(values), ScoredImpressions.compute_metrics
    monkeypatch.setattr(
        ScoredImpressions, "compute_metrics", lambda self: metrics(self) | {"auc": next(values)}
    )


def test_result_json_describes_the_run(result):
    for split in ("valid", "test"):
        assert set(result[split]) == {"auc", "mrr", "ndcg@5", "ndcg@10", "impressions"}
    assert (result["valid"]["impressions"], result["test"]["impressions"]) == (144, 216)
    assert [epoch["source_clicks"] for epoch in result["epochs"]] == [1200, 1200]
    assert all(epoch["seconds"] > 0 for epoch in result["epochs"])
    assert result["config"]["source_language"] == "en"
    assert result["versions"]["recbole"].startswith("1.2")
    assert {"source_path", "target_path", "translator"} <= result["fingerprints"]["inputs"].keys()


def test_scores_tsv_has_the_raw_ids_and_gives_the_metrics_back(result, target):
    table = read_scores(result)
    assert list(table) == ["impression_id", "user_id", "item_id", "label", "score"]
    aucs = []
    for impression, rows in table.groupby("impression_id"):
        event = target[0][impression]
        assert set(rows["user_id"]) == {event["user"]}
        assert rows["item_id"].tolist() == event["shown"]
        assert rows["item_id"][rows["label"] == 1].tolist() == event["clicked"]
        aucs.append(roc_auc_score(rows["label"], rows["score"]))
    assert np.mean(aucs) == pytest.approx(result["test"]["auc"], abs=1e-12)


def test_the_model_directory_reproduces_the_scores(result, target):
    shutil.copytree(get_output_path(result, "model"), "copied")
    assert {path.suffix for path in Path("copied").iterdir()} == {".json", ".safetensors"}
    recommender, (events, titles) = Recommender.load("copied"), target
    for impression, rows in read_scores(result).head(80).groupby("impression_id"):
        history, shown = (titles[events[impression][key]].tolist() for key in ("history", "shown"))
        assert recommender.rank(history, shown) == pytest.approx(rows["score"].tolist(), abs=1e-4)
    assert np.isfinite(recommender.rank([], ["t0x0", "t1x1"])).all()
    assert recommender.rank(["t0x0"], []).tolist() == []


def test_an_unseen_word_ranks_as_if_the_conversion_had_met_it(config, result, tmp_path):
    planted.write_sites(tmp_path, evaluation_seed=1)
    met = run(config, target_path=tmp_path / "target")
    assert met["best_epoch"] == result["best_epoch"]
    candidates = [f"t1x1 {planted.LATE_WORD}", f"t1x1 {planted.UNSEEN_WORD}", "t1x1"]
    with_word, without = (
        Recommender.load(get_output_path(trained, "model")).rank(["t0x0"], candidates)
        for trained in (met, result)
    )
    assert without == pytest.approx(with_word, abs=1e-3)
    assert len(set(without.round(2))) == 3


def test_tensorboard_gets_losses_and_validation(result):
    events = EventAccumulator(str(get_output_path(result, "tensorboard"))).Reload()
    logged = [event.value for event in events.Scalars("valid/auc")]
    epochs = [result["untrained_valid"], *(epoch["valid"] for epoch in result["epochs"])]
    assert logged == pytest.approx([epoch["auc"] for epoch in epochs])
    assert len(events.Scalars("loss/alignment")) == 2


@pytest.mark.parametrize(("values", "best"), [([0.5, 0.7, 0.6, 0.6], 1), ([0.7, 0.6, 0.6], 0)])
def test_training_stops_early_and_tests_the_best_state(config, monkeypatch, values, best):
    patch_validation(monkeypatch, [*values, 0, *values[: best + 1], 0])
    stopped, short = run(config, epochs=20, stopping_step=1), run(config, epochs=best)
    assert (stopped["best_epoch"], len(stopped["epochs"])) == (best, len(values) - 1)
    assert read_scores(stopped).equals(read_scores(short))


@pytest.mark.parametrize("where", [{}, {"output_dir": "out", "checkpoint_dir": "checkpoints"}])
def test_a_resumed_run_ends_as_an_uninterrupted_one(config, monkeypatch, where):
    expected = run(config, epochs=4, output_dir="whole")
    train_epoch, trained = ImpressionTrainer._train_epoch, []

    def interrupted_once(trainer, data, epoch, **options):
        trained.append(epoch)
        if trained == [0, 1, 2]:
            raise KeyboardInterrupt
        return train_epoch(trainer, data, epoch, **options)

    monkeypatch.setattr(ImpressionTrainer, "_train_epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(config | where, epochs=4)
    resumed = run(config | where, epochs=4, resume=True)
    assert trained == [0, 1, 2, 2, 3]
    assert [e["loss"] for e in resumed["epochs"]] == [e["loss"] for e in expected["epochs"]]
    assert read_scores(resumed).equals(read_scores(expected))


def test_a_new_run_ignores_the_checkpoint_of_a_deleted_one(config):
    where = {"output_dir": "out", "checkpoint_dir": "checkpoints", "resume": True}
    run(config | where)
    shutil.rmtree("out")
    assert [epoch["target_clicks"] for epoch in run(config | where, shots=0)["epochs"]] == [0, 0]


def test_a_run_never_overwrites_another(config):
    assert (
        run(config, epochs=0)["config"]["output_dir"]
        != run(config, epochs=0)["config"]["output_dir"]
    )
    first = run(config, epochs=0, output_dir="out")
    with pytest.raises(UserError, match="already holds a run"):
        run(config, output_dir="out")
    with pytest.raises(UserError, match="shots was 4 and is now 2"):
        run(config, output_dir="out", resume=True, shots=2)
    with FileLock("out/.lock"), pytest.raises(UserError, match="Another run is using"):
        run(config, output_dir="out", resume=True)
    assert json.loads(Path("out/result.json").read_bytes()) == first


def test_run_is_shaped_like_run_recbole_and_leaves_the_process_alone(config, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["program", "--epochs=9"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    code = "__import__('os').mkdir('made')"
    returned = recbole_xling.run(
        "XLingNRMS", None, *split_config(config | {"output_dir": code}), saved=False
    )
    written = json.loads(Path(code, "result.json").read_bytes())
    assert returned["test_result"] == written["test"]
    assert returned["best_valid_score"] == returned["best_valid_result"]["auc"]
    assert len(written["epochs"]) == 2
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"
    assert [path.name for path in Path().iterdir()] == [code]
    assert not list(Path(code).rglob("*.safetensors"))


@pytest.mark.parametrize(
    "options",
    [
        {
            "learner": "sgd",
            "learning_rate": 0.5,
            "clip_grad_norm": {"max_norm": 1},
            "enable_amp": True,
        },
        {"learner": "rmsprop", "weight_decay": 0.01, "enable_amp": False},
        {"learner": "adagrad", "shuffle": False, "valid_metric": "NDCG@5"},
    ],
)
def test_recboles_training_keys_work(config, options):
    first, second = (sum(epoch["loss"].values()) for epoch in run(config | options)["epochs"])
    assert second < first


def test_divergence_is_explained(config):
    with pytest.raises(UserError, match="Lower learning_rate"):
        run(config, learning_rate=1e30)
