"""The plugin as RecBole's own functions and classes see it."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataset import Dataset
from recbole.trainer import Trainer
from recbole.utils import get_model, get_trainer, init_seed

from tests.raw import DAY, write_mind
from tests.runs import convert, read_atomic_table, run, split_config

TITLES = [
    '"Quoted" first',
    'An open " quote',
    '"All quoted"',
    "NA",
    "null",
    "007",
    "Blå, 'a'\\b; 北",
]


@pytest.fixture(autouse=True)
def shielded_from_recbole(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["pytest"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.mark.parametrize(
    "imports", ["recbole_xling, recbole.utils", "recbole.trainer, recbole.data, recbole_xling"]
)
@pytest.mark.slow
def test_recbole_finds_the_model_and_trainer_whichever_is_imported_first(imports):
    code = f"""
import {imports}
from recbole.utils import get_model, get_trainer
for name in ("XLingNRMS", "SASRec"):
    print(get_model(name).__module__, get_trainer(get_model(name).type, name).__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines() == [
        "recbole_xling.recbole.adapter ImpressionTrainer",
        "recbole.model.sequential_recommender.sasrec Trainer",
    ]


@pytest.mark.parametrize("name", ["XLingNRMS", "NRMS", "TDAR", "SentenceCosine"])
def test_recboles_own_recipe_trains_the_model(config, name):
    expected = run(config, model=name)
    config = Config(name, expected["config"]["dataset"], *split_config(config | {"gpu_id": ""}))
    dataset = create_dataset(config)
    train, valid, test = data_preparation(config, dataset)
    init_seed(config["seed"], True)
    model = get_model(name)(config, train._dataset)
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, model)
    assert isinstance(dataset, Dataset)
    assert isinstance(trainer, Trainer)
    assert "The number of items" in str(dataset)
    assert trainer.fit(train, valid)[1] == expected["valid"]
    assert trainer.evaluate(test, model_file=trainer.saved_model_file) == expected["test"]


def test_recboles_sine_does_not_leave_pytorch_in_debugging_mode():
    import_module("recbole.model.sequential_recommender.sine")
    assert not torch.is_anomaly_enabled()


def test_the_files_load_in_recboles_own_dataset_with_titles_intact(config):
    titles = dict(zip(["NA", *(f"N{n}" for n in range(6))], TITLES, strict=True))
    train, dev = ([(u, day * DAY, [], list(titles), ["NA"]) for u in "abcd"] for day in (0, 1))
    site = write_mind(Path("site"), titles, train, dev)
    directory = convert(config, target_path=site, target_users=1, similarity_threshold=-1)
    options = {
        "data_path": str(directory.parent),
        "load_col": None,
        "alias_of_item_id": ["neighbour_list"],
    }
    dataset = Dataset(Config("BPR", directory.name, None, options))
    dataset.build()

    def get_tokens(field):
        return dataset.id2token(field, dataset.item_feat[field][1:]).tolist()

    by_id = dict(zip(get_tokens("raw_item_id"), get_tokens("title"), strict=True))
    assert {id_: by_id[id_] for id_ in titles} == titles
    items = read_atomic_table(directory, "item")
    written = dict(zip(items["item_id"], items["neighbour_list"].replace("", "[PAD]"), strict=True))
    assert (
        dict(
            zip(
                get_tokens("item_id"), (row[0] for row in get_tokens("neighbour_list")), strict=True
            )
        )
        == written
    )
    assert dataset.inter_num == len(read_atomic_table(directory, "inter"))
