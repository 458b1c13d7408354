"""Migrates `model/` and checkpoints from format version 1.

Version 1 did not record a model's dimensions, so this module infers them from tensor names.
"""

import re
from typing import Any

import torch
from torch import Tensor

from recbole_xling.config.parsing import DEFAULT_MAX_DAILY_CLICKS
from recbole_xling.config.spec import ModelSpec

type Weights = dict[str, Tensor]

SENTENCE_MEANS = ("news.mean", "news.centring.mean")
TDAR_FACTOR_COUNT = 128


def migrate_checkpoint_weights(weights: Weights) -> Weights:
    """Version 1 nested the weights under `network`, and gave counting rules a dummy parameter."""
    return {
        _rename_tensor(name.removeprefix("network.")): tensor
        for name, tensor in weights.items()
        if name != "unused"
    }


def migrate_model(
    config: dict[str, Any], weights: Weights, ids: dict[str, Any], spec: ModelSpec
) -> tuple[dict[str, Any], Weights, dict[str, Any]]:
    """Return the config, the weights and the ids of one of our models as version 2 has them."""
    architecture = config["architecture"]
    weights = {_rename_tensor(name): tensor for name, tensor in weights.items()}
    token_count = embedding_size = 0
    for name, tensor in weights.items():
        if re.fullmatch(r"news\.(words\.|views\.title\.)?tokens\.weight", name):
            token_count, embedding_size = tensor.shape
        elif re.fullmatch(r"news\.(words\.)?projection\.weight", name):
            embedding_size = len(tensor)
    if "user.log_scale" in weights:  # TDAR was saved without its id factors.
        ids = {"users": [], "items": []}
        weights |= {
            f"{kind}_factors.weight": torch.zeros(1, TDAR_FACTOR_COUNT) for kind in ("user", "item")
        }
    migrated = {
        "settings": {key: architecture[key] for key in spec.setting_names if key in architecture},
        "dimensions": {
            "token_count": token_count,
            "embedding_size": embedding_size,
            "sentence_size": sum(len(weights[name]) for name in SENTENCE_MEANS if name in weights),
            "live_signals": "adoption.start" in weights or "live_signals" in spec.fixed_settings,
        },
        "target_history": architecture["target_history"],
        "export": {"max_daily_clicks": DEFAULT_MAX_DAILY_CLICKS} | config["export"],
    }
    return config | migrated, weights, ids


def _rename_tensor(name: str) -> str:
    return (
        f"matching.{name}"
        if re.fullmatch(r"(match|appeal)\.(spread|start|shared|own)", name)
        else name
    )
