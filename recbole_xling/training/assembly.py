"""Builds a model with its loaders and its trainer, from settings that name converted data."""

from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from recbole.data import data_preparation
from recbole.utils import ModelType, get_trainer

from recbole_xling.config.resolved import Settings
from recbole_xling.config.settings import TrainerSettings
from recbole_xling.recbole.adapter import build_config
from recbole_xling.recbole.baselines.dataset import BaselineDataset
from recbole_xling.recbole.baselines.examples import Examples
from recbole_xling.recbole.baselines.loaders import CountingLoader, ExampleLoader
from recbole_xling.recbole.config import ValidatedConfig
from recbole_xling.recbole.dataset import CrossDomainDataset
from recbole_xling.recbole.loaders import ImpressionLoader, TrainingLoader
from recbole_xling.recbole.runtime import seed_everything
from recbole_xling.registry.recbole_specs import RecBoleSpec
from recbole_xling.training.baseline_trainer import BaselineTrainer
from recbole_xling.training.trainer import ImpressionTrainer
from recbole_xling.utils.errors import UserError, get_first_line

FORWARDED_KEYS = {"seed", "data_path", "use_gpu", "reproducibility", "MAX_ITEM_LIST_LENGTH"}
"""The settings that a RecBole model reads, besides its own and the trainer's."""


class AssembledRun(NamedTuple):
    trainer: ImpressionTrainer
    train_data: TrainingLoader
    valid_data: ImpressionLoader
    test_data: ImpressionLoader
    dataset: CrossDomainDataset


def assemble_run(settings: Settings) -> AssembledRun:
    if isinstance(settings.spec, RecBoleSpec):
        return _assemble_baseline(limit_epochs(settings), settings.spec)
    config = build_config(settings)
    dataset = CrossDomainDataset(config)
    train_data, valid_data, test_data = data_preparation(config, dataset)
    seed_everything(settings.seed, settings.reproducibility, config["device"].type)
    model = config.model_class(config, train_data.dataset).to(config["device"])
    return AssembledRun(
        ImpressionTrainer(config, model), train_data, valid_data, test_data, dataset
    )


def limit_epochs(settings: Settings) -> Settings:
    """Return the settings with one epoch for a model that is fitted in closed form."""
    limits = {"epochs": 1, "eval_step": 1} if _is_closed_form(settings) else {}
    return settings.model_copy(update=limits)


@contextmanager
def wrap_model_errors(model: str, model_settings: dict[str, Any]) -> Iterator[None]:
    """RecBole's models validate few of their settings, so name those in any later error."""
    try:
        yield
    except (ValueError, AssertionError, RuntimeError, IndexError, ZeroDivisionError) as error:
        if isinstance(error, UserError) or not model_settings:
            raise
        values = ", ".join(f"{key}={value}" for key, value in model_settings.items())
        raise UserError(f"{model} failed with {values}: {get_first_line(error)}") from error


def _assemble_baseline(settings: Settings, spec: RecBoleSpec) -> AssembledRun:
    model_class = resolve_name(spec.class_path)
    # RecBole selects defaults and loaders by class name, which a subclass would not match.
    renamed_class = type(spec.recbole_name, (model_class,), {})
    config = ValidatedConfig(settings, renamed_class, _get_recbole_values(settings, spec))
    full_dataset = CrossDomainDataset(config)
    training, *evaluated = full_dataset.build()
    valid, test = (ImpressionLoader(config, part) for part in evaluated)
    examples = Examples.from_data(
        training.data, np.concatenate([valid.impressions, test.impressions])
    )
    dataset = BaselineDataset(config, training.data, examples, spec, settings.hyperparameters)
    _validate_item_count(spec, len(dataset.seen_items))
    train = (CountingLoader if spec.counts_items_per_batch else ExampleLoader)(config, dataset)

    seed_everything(settings.seed, settings.reproducibility, config["device"].type)
    model = model_class(config, dataset).to(config["device"])
    base_trainer = get_trainer(config["MODEL_TYPE"], spec.recbole_name)
    trainer_class = type(base_trainer.__name__, (BaselineTrainer, base_trainer), {})
    return AssembledRun(trainer_class(config, model, dataset), train, valid, test, full_dataset)


def _is_closed_form(settings: Settings) -> bool:
    return getattr(resolve_name(settings.spec.class_path), "type", None) is ModelType.TRADITIONAL


def _get_recbole_values(settings: Settings, spec: RecBoleSpec) -> dict[str, Any]:
    uses_softmax = spec.reads_sequence and settings.recbole_settings.get("loss_type") == "CE"
    negatives = {"distribution": "uniform", "sample_num": settings.train_negatives}
    return {
        **spec.added_defaults,
        **settings.model_dump(mode="json", include=FORWARDED_KEYS),
        **settings.dump_section(TrainerSettings),
        **settings.model_settings,
        "train_neg_sample_args": None if uses_softmax or _is_closed_form(settings) else negatives,
        "selected_features": ["title", "category"],
    }


def _validate_item_count(spec: RecBoleSpec, item_count: int) -> None:
    if not item_count and spec.uses_training_data:
        raise UserError(
            f"{spec.name} has nothing to train on: no shots, and no user has a history."
        )
    if spec.max_item_count and item_count > spec.max_item_count:
        raise UserError(
            f"{spec.name} inverts a dense matrix of all articles, and accepts up to "
            f"{spec.max_item_count:,} of them. This data has {item_count:,}. Lower target_history, "
            "or use ItemKNN."
        )
