"""A run records the settings that it used, and ignores none that it was given."""

import json
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from recbole.config import Config
from recbole.data import create_dataset
from safetensors.torch import load_file

import recbole_xling
from recbole_xling import UserError
from recbole_xling.cli import parse_flags
from recbole_xling.config.resolved import format_config
from recbole_xling.registry.loading import load_settings
from recbole_xling.registry.specs import list_models
from tests.raw import build_click, write_adressa, write_lines
from tests.runs import convert, get_output_path, read_scores, run


def test_a_recbole_model_is_recorded_with_its_own_size_and_repeats(config):
    settings = {key: value for key, value in config.items() if key != "embedding_size"}
    first = run(settings, model="BPR", dataset=convert(config).name)
    weights = load_file(get_output_path(first, "model/model.safetensors"))
    assert weights["item_embedding.weight"].shape[1] == first["config"]["embedding_size"] == 64
    assert first["config"]["model_settings"] == {"embedding_size": 64}
    second = run(first["config"], output_dir="second")
    assert read_scores(second).equals(read_scores(first))


@pytest.mark.parametrize("model", ["XLingNRMS", "SASRec", "Pop", "RecentCTR"])
@pytest.mark.slow
def test_config_yaml_repeats_and_resumes_the_run_from_any_directory(config, model, monkeypatch):
    first = run(config, model=model, seed=3, output_dir=Path("first").absolute())
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    files = [get_output_path(first, "config.yaml")]
    recbole_xling.run(None, None, files, {"output_dir": "second"})
    assert (
        Path("second/scores.tsv").read_bytes() == get_output_path(first, "scores.tsv").read_bytes()
    )
    resumed = recbole_xling.run(None, None, files, {"output_dir": "../first", "resume": True})
    assert resumed["test_result"] == first["test"]


@pytest.mark.parametrize("model", list_models())
def test_every_models_resolved_settings_load_unchanged(model):
    settings = load_settings(["mind2adressa"], {"model": model})
    values = settings.dump_resolved_values()
    path = write_lines(Path("config.yaml"), [format_config(values, settings.spec)])
    assert load_settings([path], {}).dump_resolved_values() == values
    other = "XLingNRMS" if model == "BPR" else "BPR"
    keys = ["train_batch_size", "epochs", "live_signals", "embedding_size", "target_path"]
    actual, expected = (load_settings([file], {"model": other}) for file in (path, "mind2adressa"))
    assert actual.model_dump(include=keys) == expected.model_dump(include=keys)


def test_a_users_own_config_yaml_is_not_overwritten(config):
    path = write_lines(Path("site/config.yaml"), ["epochs: 1"])
    with pytest.raises(UserError, match=r"would replace site/config\.yaml"):
        run(config, output_dir="site")
    assert path.read_text() == "epochs: 1\n"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metrics": ["Recall"]}, "'metrics' has no effect"),
        ({"topk": [20]}, "'topk' has no effect"),
        ({"eval_args": {"mode": "uni100"}}, "'eval_args' has no effect"),
        ({"lerning_rate": 1}, "Did you mean 'learning_rate'"),
        ({"split_seed": 1}, "converted with split_seed=2020, not 1"),
        ({"shots": "all"}, "doesn't suit shots=all"),
    ],
)
def test_recboles_config_refuses_what_would_be_ignored(config, settings, message, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["program", "--programs_own_flag=1"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    directory = convert(config)
    location = {"data_path": directory.parent}
    assert create_dataset(Config("XLingNRMS", directory.name, None, location)).inter_num
    with pytest.raises(UserError, match=message):
        create_dataset(Config("XLingNRMS", directory.name, None, location | settings))


@pytest.mark.parametrize("domain", ["source", "target"])
@pytest.mark.parametrize("path", ["week", "week/20170101", "week.zip", "week.tar"])
def test_a_second_path_in_another_format_is_an_error(config, domain, path):
    convert(config)  # An existing conversion of the first path alone must not be reused.
    write_adressa(Path("week"), [build_click("u", "a", 0)])
    with zipfile.ZipFile("week.zip", "w") as archive, tarfile.open("week.tar", "w") as tar:
        archive.write("week/20170101")
        tar.add("week")
    key = f"{domain}_path"
    with pytest.raises(UserError, match=f"{key} includes {path}, which has no file"):
        convert(config | {key: [config[key], path]})


def test_a_path_to_a_split_that_is_not_read_is_no_error(config):
    source = config["source_path"]
    shutil.copytree(source / "dev", "test")
    paths = [source / "train", source / "dev", "test"]
    assert convert(config, source_path=paths) == convert(config)


def test_a_named_conversion_refuses_other_files_and_accepts_moved_ones(config):
    directory = convert(config)
    moved = shutil.copytree(config["target_path"], "moved")
    assert convert(config, dataset=directory.name, target_path=moved) == directory
    with pytest.raises(UserError, match="was converted with target_path="):
        convert(config, dataset=directory.name, target_path=config["source_path"])


@pytest.mark.parametrize("model", ["NRMS", "BPR"])
def test_the_last_epoch_is_validated_whatever_eval_step_is(config, model):
    result = run(config, model=model, epochs=3, eval_step=2)
    assert ["valid" in epoch for epoch in result["epochs"]] == [False, True, True]
    candidates = [result["untrained_valid"], *(epoch["valid"] for epoch in result["epochs"][1:])]
    assert result["valid"]["auc"] == max(metrics["auc"] for metrics in candidates)


@pytest.mark.parametrize("model", ["NRMS", "Pop"])
def test_resuming_without_a_checkpoint_leaves_a_finished_run_unchanged(config, model):
    result = run(config, model=model, output_dir="out")
    Path("out/checkpoint.safetensors").unlink()
    paths = [Path("out", name) for name in ("result.json", "scores.tsv", "model", "config.yaml")]
    modification_times = [path.stat().st_mtime_ns for path in paths]
    assert run(config, model=model, output_dir="out", resume=True) == result
    with pytest.raises(UserError, match=r"can't continue with stopping_step=9, because out/check"):
        run(config, model=model, output_dir="out", resume=True, stopping_step=9)
    assert [path.stat().st_mtime_ns for path in paths] == modification_times
    assert json.loads(paths[0].read_bytes()) == result


def test_a_repeated_list_flag_drops_no_value():
    arguments = ["--source_path=a b", "--epochs=1", "--source_path", "c", "--epochs=2"]
    assert parse_flags(arguments) == {"source_path": ["a", "b", "c"], "epochs": "2"}
