"""A run's `model/` directory: JSON and safetensors files that rebuild the model without data."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from safetensors.torch import load_file
from torch import Tensor

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.config.spec import ModelSpec
from recbole_xling.models.base import NewsModel
from recbole_xling.models.inputs import Dimensions
from recbole_xling.persistence.migration import migrate_model
from recbole_xling.persistence.tensors import serialize_tensors
from recbole_xling.registry.specs import get_spec, get_stored_spec
from recbole_xling.text.vocabulary import Vocabulary
from recbole_xling.utils.errors import UserError, get_first_line
from recbole_xling.utils.files import parse_versioned_json, write_atomically, write_json

FORMAT_VERSION = 2
CONFIG_FILE, WEIGHTS_FILE, IDS_FILE = "config.json", "model.safetensors", "ids.json"
EXPORT_KEYS = ("columns", "date_order")


@dataclass(frozen=True)
class SavedModel:
    name: str
    """The value of `--model`."""
    model: NewsModel
    target_history: int
    vocabulary: Vocabulary | None
    """Present if the model has a TokenEmbedding."""
    sentence_encoder: dict[str, str]
    """The `name` and `weights_sha256` of the model that embeds unseen subwords and titles."""
    export: dict[str, Any]
    """The `columns`, `date_order` and `max_daily_clicks` that the target was parsed with."""

    @classmethod
    def from_training(cls, name: str, model: NewsModel, data: ConvertedData) -> Self:
        vocabulary = Vocabulary.load(data.directory) if model.token_embeddings else None
        conversion = data.manifest["settings"]
        export = {key: conversion[f"target_{key}"] for key in EXPORT_KEYS}
        export["max_daily_clicks"] = conversion["max_daily_clicks"]
        encoder = data.manifest["sentence_encoder"]
        return cls(name, model, data.protocol.target_history, vocabulary, encoder, export)

    def write(self, directory: Path) -> None:
        dimensions, weights = self.model.export_weights()
        config = {
            "model": self.name,
            "settings": self.model.settings.model_dump(mode="json"),
            "dimensions": {key: value for key, value in vars(dimensions).items() if key != "ids"},
            "target_history": self.target_history,
            "sentence_encoder": self.sentence_encoder,
            "export": self.export,
        }

        def save_files(partial: Path) -> None:
            self.model.save_files(partial)
            if self.vocabulary:
                self.vocabulary.save(partial)

        write_model_directory(directory, config, weights, dimensions.ids, save_files)

    @classmethod
    def read(cls, directory: Path, model_name: str | None = None) -> Self:
        """`model_name` names an external model's class, which allows importing it."""
        path = directory / CONFIG_FILE
        if not path.is_file():
            raise UserError(
                f"{directory} has no {CONFIG_FILE}. Give the model/ directory of a run."
            )
        config = parse_versioned_json(path.read_bytes(), path, FORMAT_VERSION)
        named_spec = _get_named_spec(model_name, str(config.get("model"))) if model_name else None
        try:
            return cls._rebuild_model(
                config, named_spec or get_stored_spec(config["model"], path), directory
            )
        except UserError:
            raise
        except Exception as error:  # Each file's library raises its own exception types.
            raise UserError(
                f"{directory} is damaged or incomplete ({get_first_line(error)}). Copy it again."
            ) from error

    @classmethod
    def _rebuild_model(cls, config: dict[str, Any], spec: ModelSpec, directory: Path) -> Self:
        if not spec.is_servable:
            raise UserError(
                f"{directory} holds {spec.name}, which identifies users and articles by id and "
                "can't rank plain titles. Train XLingNRMS for that."
            )
        weights = load_file(directory / WEIGHTS_FILE)
        ids = json.loads((directory / IDS_FILE).read_bytes())
        if config["format_version"] == 1:
            config, weights, ids = migrate_model(config, weights, ids, spec)
        model_class: type[NewsModel] = resolve_name(spec.class_path)
        settings = spec.settings_class.model_validate(config["settings"])
        model = model_class.from_directory(
            settings, Dimensions(**config["dimensions"], ids=ids), directory
        )
        model.eval().load_state_dict(weights)
        vocabulary = Vocabulary.load(directory) if model.token_embeddings else None
        return cls(
            spec.name,
            model,
            config["target_history"],
            vocabulary,
            config["sentence_encoder"],
            config["export"],
        )


def write_model_directory(
    directory: Path,
    config: dict[str, Any],
    weights: Mapping[str, Tensor],
    ids: Mapping[str, Any],
    save_files: Callable[[Path], None] | None = None,
) -> None:
    with write_atomically(directory) as partial:
        partial.mkdir()
        write_json(partial / CONFIG_FILE, {"format_version": FORMAT_VERSION, **config})
        (partial / WEIGHTS_FILE).write_bytes(serialize_tensors(weights))
        write_json(partial / IDS_FILE, dict(ids))
        if save_files:
            save_files(partial)


def _get_named_spec(model_name: str, stored_name: str) -> ModelSpec:
    """The class may have moved to another module since training, but not changed its name."""
    try:
        spec = get_spec(model_name)
    except UserError as error:
        raise UserError(f"model can't be {model_name!r}. {error}.") from None
    if model_name != stored_name and spec.name != stored_name.rpartition(":")[2]:
        raise UserError(f"The saved model is {stored_name}, not {model_name}.")
    return spec
