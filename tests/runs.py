"""Runs the pipeline, or stops part of the way, and opens what it leaves."""

import json
from pathlib import Path

import pandas as pd
from recbole.data import data_preparation

import recbole_xling
from recbole_xling.atomic.store import ensure_converted
from recbole_xling.evaluation.scoring import score_impressions
from recbole_xling.recbole.adapter import build_config
from recbole_xling.recbole.dataset import CrossDomainDataset
from recbole_xling.registry.loading import load_settings

PAPER = {"sentence_vectors": False, "weight_averaging": False}
"""The paper's network and training."""


def split_config(config):
    """Return the config files and the flags."""
    flags = {key: value for key, value in config.items() if key != "config_files"}
    return [config["config_files"]] if "config_files" in config else [], flags


def run(config, **changes):
    """The run's result.json."""
    returned = recbole_xling.run(None, None, *split_config(config | changes))
    return json.loads(Path(returned["output_dir"], "result.json").read_bytes())


def convert(config, **changes):
    return recbole_xling.convert(*split_config(config | changes))


def build_untrained(config, **changes):
    """An untrained model in its RecBole adapter, and the training, validation and test loaders."""
    recbole_config = build_config(ensure_converted(load_settings(*split_config(config | changes))))
    loaders = data_preparation(recbole_config, CrossDomainDataset(recbole_config))
    return recbole_config.model_class(recbole_config, loaders[0].dataset), *loaders


def compute_evaluation_scores(model, *loaders):
    """By user, time and article."""
    parts = []
    for loader in loaders:
        dataset, candidates = loader.dataset, loader.candidates
        impressions = loader.impressions[candidates.get_row_indices()]
        columns = {
            "time": dataset.data.get_impression_times(impressions),
            "user": dataset.data.users["raw_user_id"].to_numpy()[
                dataset.data.get_impression_users(impressions)
            ],
            "item": dataset.data.items["raw_item_id"].to_numpy()[candidates["item"]],
        }
        parts.append(pd.DataFrame(columns | {"score": score_impressions(model, loader).scores}))
    return pd.concat(parts).groupby(["time", "user", "item"])["score"].first()


def get_output_path(result, name):
    return Path(result["config"]["output_dir"], name)


def read_scores(result):
    ids = dict.fromkeys(["impression_id", "user_id", "item_id"], str)
    return pd.read_csv(
        get_output_path(result, "scores.tsv"), sep="\t", dtype=ids, keep_default_na=False
    )


def read_atomic_table(directory, suffix):
    path = directory / f"{directory.name}.{suffix}"
    frame = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
    return frame.rename(columns=lambda name: name.partition(":")[0])


def read_manifest(directory):
    return json.loads((directory / "manifest.json").read_bytes())
