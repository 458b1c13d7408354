"""What release 0.1.0 stored still opens and resumes. `fixtures/` has the script that wrote it."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import recbole_xling
from recbole_xling import Recommender
from recbole_xling.evaluation.scoring import score_impressions
from recbole_xling.registry.loading import load_settings
from recbole_xling.training.restoring import restore_run
from recbole_xling.training.results import BIASED_NEGATIVES

ARCHIVE = Path(__file__).parent / "fixtures" / "release-0.1.0.tar.xz"
RUNS = ["XLingNRMS", "live", "transformer", "NRMS", "NAML", "LSTUR", "SentenceCosine", "IGNiteR"]
RUNS += ["RecentCTR", "TDAR", "BPR"]
ATTENTION = {"n_heads": 2, "attention_size": 4}
TABLES = [f"data/cascades/{name}.csv" for name in ("articles", "events", "follows")]


@pytest.fixture(autouse=True)
def expected(temporary_working_directory):
    with tarfile.open(ARCHIVE) as tar:
        tar.extractall(filter="data")
    return json.loads(Path("expected.json").read_bytes())


def read_json(*parts):
    return json.loads(Path(*parts).read_bytes())


def run_site(**settings):
    returned = recbole_xling.run(config_file_list=["site.yaml"], config_dict=settings)
    return read_json(returned["output_dir"], "result.json")


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_to_the_releases_result(expected, name):
    result = run_site(
        **expected[name]["settings"], output_dir=f"runs/{name}", resume=True, epochs=2
    )
    assert result["test"] == pytest.approx(expected[name]["test"], abs=0.005)
    for epoch, expected_epoch in zip(result["epochs"], expected[name]["epochs"], strict=True):
        assert epoch["target_clicks"] == expected_epoch["target_clicks"]
        assert epoch["loss"] == pytest.approx(expected_epoch["loss"], rel=1e-3, abs=1e-5)
    assert result["config"]["split_seed"] == 7


@pytest.mark.parametrize("name", [name for name in RUNS if name != "BPR"])
def test_a_model_serves_the_releases_scores(expected, name):
    recommender = Recommender.load(f"runs/{name}/model", sentence_encoder="sentences")
    scores = recommender.index(*TABLES).rank(None, ["p20", "p25", "p30"], "u30")
    assert scores == pytest.approx(expected[name]["served"], rel=0.03, abs=0.03)  # for bfloat16


def test_a_run_in_a_default_directory_is_found():
    [directory] = Path("runs").glob("XLingNRMS-*")
    assert run_site(**ATTENTION, resume=True)["config"]["output_dir"] == str(directory)


def test_a_new_run_converts_again_and_split_seed_repeats_the_earlier_split():
    earlier_users = set(pd.read_csv("runs/XLingNRMS/scores.tsv", sep="\t")["user_id"])
    result = run_site(**ATTENTION, split_seed=7, output_dir="new")
    assert not result["biased_negatives"]
    users = set(pd.read_csv("new/scores.tsv", sep="\t")["user_id"])
    assert users <= earlier_users
    assert len(users) > 0.7 * len(earlier_users)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_conversion_trains_without_its_raw_files_and_its_bias_is_reported(command, is_named):
    earlier = read_json("runs/XLingNRMS/result.json")
    shutil.rmtree("data")
    flags = ATTENTION | ({"dataset": earlier["config"]["dataset"]} if is_named else {})
    status, printed = command("train", config_files="site.yaml", **flags, output_dir="new")
    assert status == 0
    assert BIASED_NEGATIVES in printed
    assert read_json("new/result.json")["test"] == pytest.approx(earlier["test"], abs=0.005)


@pytest.mark.slow
def test_a_search_continues_on_its_own_validation_impressions(command):
    earlier = read_json("tuned/trials.json")["trials"]
    flags = {"model": "BPR", "search": "search.yaml", "output_dir": "tuned"}
    assert command("tune", config_files="site.yaml", **flags)[0] == 0
    trials = read_json("tuned/trials.json")["trials"]
    assert (len(trials), trials[:2]) == (3, earlier)
    assert trials[2]["valid"]["impressions"] == earlier[0]["valid"]["impressions"]
    best = load_settings(["tuned/best.yaml"], {})
    assert (best.split_seed, best.dataset) == (7, None)


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_loads_with_its_runs_scores(name):
    _, model, *_, test_data = restore_run(Path("runs", name))
    expected_scores = pd.read_csv(f"runs/{name}/scores.tsv", sep="\t")["score"].to_numpy()
    assert score_impressions(model, test_data).scores == pytest.approx(expected_scores, abs=1e-4)


def test_a_search_in_a_default_directory_is_found_and_keeps_its_trials(command):
    directory = Path("tuned").rename("runs/tune-BPR-mind2table-123456")
    earlier = read_json(directory, "trials.json")["trials"]
    flags = {"model": "BPR", "search": "search.yaml", "trials": 2}
    for _ in ("version 1", "version 2"):
        assert command("tune", config_files="site.yaml", **flags)[0] == 0
        assert list(Path("runs").glob("tune-*")) == [directory]
        assert read_json(directory, "trials.json")["trials"] == earlier
