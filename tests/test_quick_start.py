"""RecBole's `run_recbole`, `load_data_and_model` and `full_sort_topk`, after our import."""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from recbole.utils.case_study import full_sort_topk

from recbole_xling import UserError
from tests.raw import write_lines
from tests.runs import convert, get_output_path, read_atomic_table, run, split_config

# Imported by name, so that sorting the imports can't put it before recbole_xling.
quick_start = import_module("recbole.quick_start")
pytestmark = pytest.mark.filterwarnings("ignore:::recbole")


@pytest.fixture(autouse=True)
def isolated_process_state(monkeypatch):
    """RecBole reads sys.argv, sets CUDA_VISIBLE_DEVICES and configures the root logger."""
    monkeypatch.setattr(sys, "argv", ["pytest"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("logging.root.handlers", [])
    monkeypatch.setattr("logging.root.level", 30)
    monkeypatch.setattr("psutil.cpu_percent", lambda interval: 0.0)


def assert_top_k_is_unread_and_in_the_target(model, dataset, test_data):
    users = test_data.dataset.inter_feat["user_id"].unique().numpy()[:3]
    scores, items = full_sort_topk(users, model, test_data, k=5)
    assert scores.shape == (3, 5) and scores.isfinite().all()
    tokens = dataset.id2token("item_id", items)
    directory = Path(dataset.config["data_path"])
    articles = read_atomic_table(directory, "item").set_index("item_id")
    assert set(articles["item_domain"][tokens.ravel()]) == {"target"}
    histories = dataset.data.get_histories(dataset.find_last_impressions(users))
    assert not any(np.intersect1d(*pair).size for pair in zip(histories, items, strict=True))


@pytest.mark.parametrize("name", ["XLingNRMS", "IGNiteR", "RecentClicks"])
def test_our_models_train_from_raw_files_load_and_rank(config, name):
    files, flags = split_config(config)
    values = {key: str(value) if isinstance(value, Path) else value for key, value in flags.items()}
    Path("site.yaml").write_text(
        yaml.safe_dump(values | {"when target_format=mind": {"epochs": 1}})
    )
    result = quick_start.run_recbole(name, config_file_list=[*files, "site.yaml"])
    expected = run(config, model=name, epochs=1)
    assert (result["best_valid_result"], result["test_result"]) == (
        expected["valid"],
        expected["test"],
    )

    [checkpoint] = Path("saved").iterdir()
    _, model, dataset, _, _, test_data = quick_start.load_data_and_model(str(checkpoint))
    assert type(model).__name__ == name
    assert_top_k_is_unread_and_in_the_target(model, dataset, test_data)


def test_run_recbole_takes_a_converted_directory(config):
    directory = convert(config)
    settings = {"data_path": directory.parent, "show_progress": False, "use_gpu": False}
    result = quick_start.run_recbole("SentenceCosine", directory.name, config_dict=settings)
    assert result["test_result"] == run(config, model="SentenceCosine")["test"]


@pytest.mark.parametrize("name", ["NRMS", "BPR"])
def test_a_run_of_our_command_loads_without_unpickling(config, name, monkeypatch):
    result = run(config, model=name, epochs=1)
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("torch.load was called"))
    for path in ("", "checkpoint.safetensors"):
        _, model, dataset, _, _, test_data = quick_start.load_data_and_model(
            get_output_path(result, path)
        )
        assert_top_k_is_unread_and_in_the_target(model, dataset, test_data)
    with pytest.raises(UserError, match="There is no checkpoint"):
        quick_start.load_data_and_model(get_output_path(result, "model"))


@pytest.mark.parametrize("name", ["BPR", "ItemKNN", "LightGCN", "SASRec", "FM"])
def test_recboles_models_train_on_recboles_own_files_load_and_rank(name):
    rows = [f"u{u}\ti{(u + n) % 30}\t{1 + 4 * (n % 2)}\t{n}" for u in range(30) for n in range(10)]
    header = "user_id:token\titem_id:token\trating:float\ttimestamp:float"
    write_lines(Path("dataset/small/small.inter"), [header, *rows])
    settings = {"epochs": 1, "show_progress": False, "MAX_ITEM_LIST_LENGTH": 5, "load_col": None}
    if name == "SASRec":
        settings["train_neg_sample_args"] = None
    if name == "FM":
        settings["threshold"] = {"rating": 3}
    result = quick_start.run_recbole(name, "small", config_dict=settings)
    assert result["test_result"] and np.isfinite(list(result["test_result"].values())).all()

    [checkpoint] = Path("saved").iterdir()
    _, model, dataset, _, _, test_data = quick_start.load_data_and_model(checkpoint)
    if name != "FM":  # RecBole evaluates it on labelled pairs, which can't be fully sorted.
        users = dataset.token2id("user_id", ["u1", "u2"])
        assert full_sort_topk(users, model, test_data, k=3)[1].shape == (2, 3)
    with pytest.raises(Exception, match="Weights only load failed"):  # Elsewhere it stays safe.
        torch.load(checkpoint)
    assert "ray" not in sys.modules or hasattr(sys.modules["ray"], "__file__")
