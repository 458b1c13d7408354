"""The whole job: convert, train, evaluate, write the results."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from recbole_xling.atomic.manifest import has_target_clicks, read_manifest
from recbole_xling.atomic.store import ensure_converted, find_earlier_conversions, require_clicks
from recbole_xling.config.fields import split_paths
from recbole_xling.config.resolved import Settings
from recbole_xling.evaluation.scoring import ScoredImpressions
from recbole_xling.recbole.loaders import ImpressionLoader
from recbole_xling.registry.loading import load_settings
from recbole_xling.training.assembly import assemble_run, limit_epochs, wrap_model_errors
from recbole_xling.training.results import build_result, format_conversion, read_result
from recbole_xling.training.run_directory import (
    MODEL_DIRECTORY,
    RESULT_FILE,
    SCORES_FILE,
    claim_output_dir,
    get_checkpoint_path,
    has_started,
    validate_output_dir,
    write_config,
)
from recbole_xling.training.trainer import ImpressionTrainer
from recbole_xling.utils import processes
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.files import write_json
from recbole_xling.utils.launch import require_single_process

logger = logging.getLogger("recbole_xling")

PROCESS_LOCAL_KEYS = ("data_path", "gpu_id")

ConfigFiles = Sequence[str | Path] | str | Path | None


def run(
    model: str | None = None,
    dataset: str | None = None,
    config_file_list: ConfigFiles = None,
    config_dict: Mapping[str, Any] | None = None,
    saved: bool = True,
) -> dict[str, Any]:
    """Convert if necessary, train and evaluate.

    The arguments and result are those of `run_recbole`.

    The result also has `output_dir`. `saved=False` writes no checkpoint and no `model/`. For a
    target without clicks, the score and the results are None.
    """
    named = {key: value for key, value in (("model", model), ("dataset", dataset)) if value}
    result = train(_load_settings(config_file_list, {**(config_dict or {}), **named}), saved)
    return {
        "best_valid_score": result["valid"] and result["valid"][result["config"]["valid_metric"]],
        "valid_score_bigger": True,
        "best_valid_result": result["valid"],
        "test_result": result["test"],
        "output_dir": result["config"]["output_dir"],
    }


def convert(
    config_file_list: ConfigFiles = None, config_dict: Mapping[str, Any] | None = None
) -> Path:
    """Convert without training, for example for an offline GPU node.

    Return the converted directory.
    """
    settings = _load_settings(config_file_list, config_dict or {})
    with configure_logging(settings.state):
        return _convert_and_log(settings).converted_directory


def train(settings: Settings, saved: bool = True) -> dict[str, Any]:
    """Execute a run, and return the content of its result.json."""
    if not settings.spec.supports_torchrun:
        require_single_process(settings.model)
    processes.init_process_group(settings.use_gpu, settings.gpu_id)
    local_values = {key: getattr(settings, key) for key in PROCESS_LOCAL_KEYS}
    if not processes.is_main_process():
        local_values |= {"show_progress": False, "state": "error"}
    with configure_logging(local_values.get("state", settings.state)), ExitStack() as claim:
        claimed = processes.run_on_main_process(
            lambda: claim.enter_context(claim_output_dir(_prepare_settings(settings)))
        )
        if result := processes.run_on_main_process(lambda: _read_finished_result(claimed)):
            return result
        processes.run_on_main_process(lambda: write_config(claimed))
        return _train_and_test(claimed.model_copy(update=local_values), saved)


def train_and_validate(settings: Settings) -> dict[str, float]:
    """Train as `train` does, and return the best validation metrics. Test is never scored."""
    with configure_logging(settings.state), claim_output_dir(_convert_and_log(settings)) as claimed:
        return _fit_model(claimed, saved=True)[0].best_valid_result


def _prepare_settings(settings: Settings) -> Settings:
    """Return `settings` with their data converted, and with `epochs` adapted to that data."""
    validate_output_dir(settings)  # before a conversion that may take long
    if settings.resume:
        for earlier in map(_adapt_to_data, find_earlier_conversions(settings)):
            if has_started(earlier):
                return _convert_and_log(earlier)
    return _adapt_to_data(_convert_and_log(settings))


def _adapt_to_data(settings: Settings) -> Settings:
    if not has_target_clicks(read_manifest(settings.converted_directory)):
        if not settings.spec.supports_clickless_target:
            require_clicks(settings, settings.model)
        epochs = settings.hyperparameters.unvalidated_epochs
        if epochs and "epochs" not in settings.model_fields_set:
            return settings.model_copy(update={"epochs": epochs})
    return settings


def _read_finished_result(settings: Settings) -> dict[str, Any] | None:
    """Return the result of a finished run without a checkpoint. Training would overwrite it."""
    assert settings.output_dir
    path, checkpoint = settings.output_dir / RESULT_FILE, get_checkpoint_path(settings)
    if not path.exists() or checkpoint.exists():
        return None
    result = read_result(path)
    requested = limit_epochs(settings)
    for key in ("epochs", "stopping_step"):
        if result["config"][key] != getattr(requested, key):
            raise UserError(
                f"The run in {settings.output_dir} finished with {key}={result['config'][key]}, "
                f"and can't continue with {key}={getattr(requested, key)}, because {checkpoint} "
                "does not exist. Choose another output_dir."
            )
    logger.info("The run in %s has already finished", settings.output_dir)
    result["config"]["output_dir"] = str(settings.output_dir)  # It may have been moved.
    return result


def _fit_model(settings: Settings, saved: bool) -> tuple[ImpressionTrainer, ImpressionLoader]:
    """Return the trainer with its best weights loaded, and the test loader."""
    with wrap_model_errors(settings.model, settings.model_settings):
        trainer, train_data, valid_data, test_data, _ = assemble_run(settings)
        if not settings.resume:
            # A deleted run with this output_dir may have left one in checkpoint_dir.
            processes.run_on_main_process(lambda: trainer.saved_model_file.unlink(missing_ok=True))
        elif processes.run_on_main_process(trainer.saved_model_file.exists):
            trainer.resume_checkpoint(trainer.saved_model_file)
        trainer.fit(train_data, valid_data, saved=saved, show_progress=settings.show_progress)
    trainer.load_best()
    return trainer, test_data


def _train_and_test(settings: Settings, saved: bool) -> dict[str, Any]:
    trainer, test_data = _fit_model(settings, saved)
    test = trainer.score_impressions(test_data, settings.show_progress)
    return processes.run_on_main_process(lambda: _write_results(trainer, test, saved))


def _write_results(
    trainer: ImpressionTrainer, test: ScoredImpressions, saved: bool
) -> dict[str, Any]:
    settings, result = trainer.settings, build_result(trainer, test)
    assert settings.output_dir
    # result.json marks a finished run, so it must never stand beside a mix of old and new files.
    (settings.output_dir / RESULT_FILE).unlink(missing_ok=True)
    test.write(settings.output_dir / SCORES_FILE)
    if saved:
        trainer.write_model(settings.output_dir / MODEL_DIRECTORY)
    write_json(settings.output_dir / RESULT_FILE, result)
    return result


def _load_settings(files: ConfigFiles, overrides: Mapping[str, Any]) -> Settings:
    return load_settings(split_paths(files or []), overrides)


def _convert_and_log(settings: Settings) -> Settings:
    settings = ensure_converted(settings)
    logger.info(format_conversion(read_manifest(settings.converted_directory)))
    return settings


@contextmanager
def configure_logging(level_name: str) -> Iterator[None]:
    """Log to standard error, unless the calling program has set logging up itself."""
    handler = logging.NullHandler() if logger.hasHandlers() else logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(level_name.upper())
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
