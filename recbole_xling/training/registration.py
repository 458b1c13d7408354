"""Makes RecBole's own functions find our models, with their dataset, loaders and trainer.

This module runs on `import recbole_xling`, so it imports everything else on first use.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from recbole_xling.recbole.patches import allow_pickled_checkpoints
from recbole_xling.utils.import_hooks import Patch, add_virtual_modules, patch_on_import

MODEL_PACKAGE = "recbole.model.sequential_recommender"


def register_models() -> None:
    # RecBole looks up <Model>, <Model>Dataset and <Model>Trainer by name in its own packages.
    add_virtual_modules(_find_model_module)
    patch_on_import(
        {
            "recbole.data.dataset": _provide_class("Dataset", "recbole.dataset:CrossDomainDataset"),
            "recbole.trainer": _provide_class("Trainer", "training.trainer:ImpressionTrainer"),
            "recbole.config.configurator": _patch_config,
            "recbole.data.utils": _patch_data_preparation,
            "recbole.quick_start.quick_start": _patch_quick_start,
        }
    )


def _import_member(path: str) -> Any:
    return resolve_name(f"recbole_xling.{path}")


def _find_news_model(name: str) -> str | None:
    return _import_member("registry.specs:find_news_model")(name)


def _is_ours(config: Any) -> bool:
    return hasattr(config.model_class, "wraps_news_model")


def _find_model_module(module_name: str) -> Patch | None:
    package, _, lower_case_name = module_name.rpartition(".")
    if package != MODEL_PACKAGE or not (name := _find_news_model(lower_case_name)):
        return None
    return lambda module: setattr(
        module, name, _import_member("recbole.adapter:get_adapter_class")(name)
    )


def _provide_class(suffix: str, path: str) -> Patch:
    def get_attribute(name: str) -> Any:
        if not (name.endswith(suffix) and _find_news_model(name.removesuffix(suffix))):
            raise AttributeError(name)
        return _import_member(path)

    return lambda module: vars(module).update(__getattr__=get_attribute)


def _patch_config(configurator: ModuleType) -> None:
    """Accept our presets as config files, and our models without a dataset name."""
    config_class = configurator.Config
    load_files, get_model_and_dataset = (
        config_class._load_config_files,
        config_class._get_model_and_dataset,
    )

    def load_files_and_presets(config: Any, files: Sequence[str | Path] | None) -> Any:
        config.config_files = list(map(_import_member("config.entries:find_config"), files or ()))
        return load_files(config, config.config_files)

    def get_model_and_optional_dataset(config: Any, model: Any, dataset: str | None) -> Any:
        values = config.external_config_dict
        name = str(getattr(model, "__name__", model or values.get("model")))
        if not (dataset or values.get("dataset")) and _find_news_model(name):
            dataset = ""  # The conversion then names the directory.
        return get_model_and_dataset(config, model, dataset)

    config_class._load_config_files = load_files_and_presets
    config_class._get_model_and_dataset = get_model_and_optional_dataset


def _override_for_ours(module: ModuleType, name: str, replacement: Callable[..., Any]) -> None:
    """Replace a function, whose first argument is a Config, for our models only."""
    original = getattr(module, name)
    setattr(
        module,
        name,
        lambda config, *rest, **options: (replacement if _is_ours(config) else original)(
            config, *rest, **options
        ),
    )


def _patch_data_preparation(utils: ModuleType) -> None:
    def create_samplers(config: Any, dataset: Any, splits: list[Any]) -> Any:
        sampler_class = _import_member("recbole.sampler:ImpressionSampler")
        return sampler_class(splits[0].data, config["device"]), None, None

    def get_dataloader(config: Any, phase: str) -> Any:
        if phase != "train":
            return _import_member("recbole.loaders:ImpressionLoader")
        groups_by_user = _import_member("recbole.config:get_settings")(
            config
        ).spec.groups_clicks_by_user
        return _import_member(
            f"recbole.loaders:{'UserGroupLoader' if groups_by_user else 'ClickLoader'}"
        )

    _override_for_ours(utils, "create_samplers", create_samplers)
    _override_for_ours(utils, "get_dataloader", get_dataloader)
    # The original would unpickle any loaders that it finds in checkpoint_dir.
    _override_for_ours(utils, "load_split_dataloaders", lambda _: None)


def _patch_quick_start(quick_start: ModuleType) -> None:
    load_pickled, get_flops = quick_start.load_data_and_model, quick_start.get_flops

    def load_data_and_model(model_file: str | Path) -> Any:
        """As RecBole's. It also loads our checkpoints, given as a file or a run's directory."""
        path = Path(model_file)
        if path.suffix == ".safetensors" or path.is_dir():
            return _import_member("training.restoring:restore_run")(path)
        with allow_pickled_checkpoints():
            return load_pickled(model_file)

    def count_flops(model: Any, *arguments: Any) -> Any:
        # RecBole counts with module hooks, which would miss most of our models' operations.
        return "not counted" if hasattr(model, "wraps_news_model") else get_flops(model, *arguments)

    vars(quick_start).update(load_data_and_model=load_data_and_model, get_flops=count_flops)
