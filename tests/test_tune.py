"""The tune command."""

import json
from itertools import product
from pathlib import Path

import pytest

from recbole_xling import UserError
from recbole_xling.experiments.tuning.sampling import propose_trial
from recbole_xling.experiments.tuning.search import load_search
from recbole_xling.registry.loading import load_settings
from recbole_xling.training import pipeline
from recbole_xling.training.trainer import ImpressionTrainer
from tests.raw import write_lines
from tests.runs import split_config


def write_search(*lines):
    return write_lines(Path("search.yaml"), lines)


def read_trials(directory):
    return json.loads(Path(directory, "trials.json").read_bytes())["trials"]


def test_the_papers_grid_is_visited_once_each_even_where_trials_fail():
    search, trials = load_search("alpha_beta", ["demo"], {}), []
    for number in range(search.grid_size):
        trials.append(
            {"values": propose_trial(search, trials), "score": 0.5 if number % 5 else None}
        )
    visited = sorted(
        (t["values"]["alignment_weight"], t["values"]["source_weight"]) for t in trials
    )
    assert visited == list(product([0, 0.2, 0.4, 0.6, 0.8, 1], repeat=2))


def test_a_range_starts_at_the_given_settings_and_closes_in_on_the_best():
    path = write_search("dropout_prob: {low: 0, high: 0.9}", "train_negatives: {low: 1, high: 9}")
    search, trials = load_search(path, ["demo"], {}), []
    for _ in range(30):
        values = propose_trial(search, trials)
        trials.append({"values": values, "score": -abs(values["dropout_prob"] - 0.7)})
    assert trials[0]["values"] == {"dropout_prob": 0.2, "train_negatives": 4}
    assert all(type(trial["values"]["train_negatives"]) is int for trial in trials)
    assert sorted(trial["score"] for trial in trials[-10:])[5] > -0.1


def test_flags_and_the_model_narrow_the_default_search():
    def get_searched_keys(**flags):
        return set(load_search("default", ["demo"], flags).space)

    assert get_searched_keys(model="NRMS", dropout_prob="0.1") == {"learning_rate"}
    assert get_searched_keys(model="EASE") == {"reg_weight"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seed: [1, 2]", "seed can't be searched"),
        ("split_seed: [1, 2]", "split_seed can't be searched"),
        ("learning_rate: [0.1, fast]", "learning_rate can't be 'fast'"),
        ("learning_rate: {low: 1, high: 0.1}", "low has to be below high"),
        ("learning_rate: 0.1", "give learning_rate a list"),
        ("lerning_rate: [0.1]", "Did you mean 'learning_rate'"),
    ],
)
def test_a_error_in_a_search_names_its_line(line, message):
    with pytest.raises(UserError, match=f"search.yaml, line 1: .*{message}"):
        load_search(write_search(line), ["demo"], {})


def test_a_search_resumes_and_writes_a_config_that_trains_to_its_score(config, command):
    settings = {key: value for key, value in config.items() if key != "learning_rate"}
    settings |= {"search": write_search("learning_rate: [1e-6, 0.01, 1e30]"), "model": "NRMS"}
    assert command("tune", **settings, trials=2, output_dir="out")[0] == 0
    first = read_trials("out")
    status, printed = command("tune", **settings, output_dir="out")
    trials = read_trials("out")
    assert (status, len(first), len(trials), trials[:2]) == (0, 2, 3, first)
    by_rate = {trial["values"]["learning_rate"]: trial for trial in trials}
    assert "diverged" in by_rate[1e30]["error"]
    assert "train --config_files=out/best.yaml" in printed
    assert load_settings(["out/best.yaml"], {}).learning_rate == 0.01
    assert command("train", config_files="out/best.yaml", output_dir="run")[0] == 0
    assert json.loads(Path("run/result.json").read_bytes())["valid"] == by_rate[0.01]["valid"]

    status, printed = command("tune", **settings, shots=2, output_dir="out")
    assert status == 2
    assert "holds a search with other settings" in printed


def test_a_recbole_models_own_keys_can_be_searched(config, command):
    path = write_search("mlp_hidden_size: [[4], [8, 4]]")
    assert command("tune", **config, model="NeuMF", search=path, output_dir="out")[0] == 0
    best = load_settings(["out/best.yaml"], {})
    assert best.model_settings["mlp_hidden_size"] in ([4], [8, 4])
    other = load_settings(["out/best.yaml"], {"model": "XLingNRMS"})
    assert (best.learning_rate, best.train_batch_size) == (config["learning_rate"], 2048)
    assert (other.learning_rate, other.train_batch_size, other.model_settings) == (1e-3, 80, {})
    assert other.target_path == best.target_path


def test_a_trial_never_scores_the_test_impressions(config, monkeypatch):
    scored, score = [], ImpressionTrainer.score_impressions

    def spy(trainer, loader, *rest):
        scored.append(len(loader.impressions))
        return score(trainer, loader, *rest)

    monkeypatch.setattr(ImpressionTrainer, "score_impressions", spy)
    valid = pipeline.train_and_validate(load_settings(*split_config(config | {"model": "NRMS"})))
    assert set(scored) == {valid["impressions"]}
