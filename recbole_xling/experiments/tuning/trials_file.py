"""trials.json: a search's identity and its finished trials."""

from pathlib import Path
from typing import Any

from recbole_xling.config.resolved import Settings
from recbole_xling.config.validation import parse_field
from recbole_xling.experiments.tuning.search import Search
from recbole_xling.registry.loading import SETTINGS_CLASS_BY_KEY, select_applicable
from recbole_xling.training.run_identity import find_changes, get_result_identity
from recbole_xling.utils.files import compute_short_digest, parse_versioned_json, write_json

FORMAT_VERSION = 2
TRIALS_FILE = "trials.json"
VERSION_1_SHARED_KEYS = """model shots trained_users target_history MAX_ITEM_LIST_LENGTH
    train_negatives model_settings epochs train_batch_size eval_batch_size learner learning_rate
    weight_decay clip_grad_norm shuffle eval_step stopping_step valid_metric weight_averaging
    enable_amp"""
VERSION_1_MODEL_DEFAULTS = {
    **dict.fromkeys(["sentence_vectors", "correction", "appeal", "masking"], True),
    **dict.fromkeys(["ties", "recent_adoption"], True),
    **dict.fromkeys(["source_titles", "target_titles"], "original"),
    "ignored_signals": [],
    "news_encoder": "nrms",
    "user_encoder": "attention",
    "n_heads": 20,
    "attention_size": 200,
    "dropout_prob": 0.2,
    "title_length": 30,
    "views": ["title", "diffusion", "adoption"],
    "view_size": 32,
    "influence_size": 16,
    "cascade_length": 30,
    "window_hours": 24.0,
    "alignment_weight": 1.0,
    "source_weight": 0.2,
    "pull_weight": 1.0,
    "transformer_learning_rate": 2e-5,
    "pretrain_epochs": 3,
    "history_examples": "all",
}


def write_trials(directory: Path, search: Search, converted: Settings, trials: list[Any]) -> None:
    record = {
        "space": search.dump_space(),
        "settings": get_result_identity(converted),
        "trials": trials,
    }
    write_json(directory / TRIALS_FILE, {"format_version": FORMAT_VERSION, **record})


def read_matching_trials(directory: Path, search: Search, converted: Settings) -> list[Any] | None:
    """Return the trials in `directory`, or None if it holds another search or none."""
    path = directory / TRIALS_FILE
    if not path.exists():
        return None
    record = parse_versioned_json(path.read_bytes(), path, FORMAT_VERSION)
    if record["format_version"] == 1:
        is_match = record["settings"] == _compute_version_1_digest(search, converted)
    else:
        is_match = not find_changes(record["settings"], get_result_identity(converted), converted)
    return record["trials"] if is_match and record["space"] == search.dump_space() else None


def _compute_version_1_digest(search: Search, converted: Settings) -> str:
    """Version 1 stored a digest of every model's settings, including those that were unused."""
    entries = select_applicable(search.base, search.base, converted.spec)
    unused = {
        key: parse_field(entries[key], SETTINGS_CLASS_BY_KEY[key])
        for key in entries.keys() & VERSION_1_MODEL_DEFAULTS
    }
    values = VERSION_1_MODEL_DEFAULTS | unused | converted.dump_values()
    keys = [*VERSION_1_SHARED_KEYS.split(), *VERSION_1_MODEL_DEFAULTS]
    return compute_short_digest([converted.dataset, {key: values[key] for key in keys}])
