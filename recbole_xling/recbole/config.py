"""Converts between our settings and RecBole's Config."""

from pathlib import Path
from typing import Any

from recbole.config import Config

from recbole_xling.atomic.manifest import is_converted
from recbole_xling.atomic.store import ensure_converted
from recbole_xling.atomic.stored_settings import validate_against_stored
from recbole_xling.config.resolved import Settings
from recbole_xling.registry.loading import KNOWN_KEYS, load_settings
from recbole_xling.registry.recbole_properties import get_general_keys
from recbole_xling.utils.processes import get_local_device


class ValidatedConfig(Config):
    """RecBole's Config for validated settings, whose `dataset` names a converted directory."""

    def __init__(self, settings: Settings, model_class: type, values: dict[str, Any]) -> None:
        self.validated_settings = settings
        super().__init__(model_class, settings.dataset, None, values)

    def _load_cmd_line(self) -> dict[str, Any]:
        return {}  # The original reads sys.argv, even inside a library call.

    def _convert_config_dict(self, values: dict[str, Any]) -> dict[str, Any]:
        return values  # The original passes strings to eval.

    def _init_device(self) -> None:
        # The original ignores use_gpu and overwrites CUDA_VISIBLE_DEVICES. Its multi-process
        # support requires NCCL, so RecBole is told that every process is a single one.
        settings = self.validated_settings
        device = get_local_device(settings.use_gpu, settings.gpu_id)
        self.final_config_dict.update(
            device=device, use_gpu=device.type == "cuda", single_spec=True, local_rank=0
        )


def get_settings(config: Config) -> Settings:
    """Return our settings for any Config of one of our models, converting the data if necessary.

    RecBole's defaults are ignored. A key without effect, such as `metrics`, is an error.
    """
    if not hasattr(config, "validated_settings"):
        config.validated_settings = _load_from_config(config)
    return config.validated_settings


def _load_from_config(config: Config) -> Settings:
    # RecBole collects every --key=value in sys.argv, which may belong to the calling program.
    known_keys = KNOWN_KEYS | get_general_keys()
    flags = {key: value for key, value in config.cmd_config_dict.items() if key in known_keys}
    overrides = config.variable_config_dict | flags | {"model": config["model"]}
    settings = load_settings(config.config_files, overrides)
    directory = Path(config["data_path"])
    if is_converted(directory):
        # These two also apply after the conversion.
        keys = settings.model_fields_set - {"seed", "live_signals"}
        validate_against_stored(settings, directory, keys)
        return settings.model_copy(
            update={"data_path": directory.parent, "dataset": directory.name}
        )
    settings = ensure_converted(settings.replace_values({"dataset": config["dataset"] or None}))
    config["dataset"], config["data_path"] = settings.dataset, str(settings.converted_directory)
    return settings
