"""Rebuilds a run's model and data from its checkpoint, for RecBole's `load_data_and_model`."""

from pathlib import Path
from typing import Any

from recbole_xling.persistence.checkpoint import Checkpoint
from recbole_xling.registry.loading import restore_settings
from recbole_xling.training.assembly import assemble_run
from recbole_xling.training.results import read_result
from recbole_xling.training.run_directory import CHECKPOINT_FILE, RESULT_FILE
from recbole_xling.utils.errors import UserError


def restore_run(path: Path) -> tuple[Any, ...]:
    """Return the config, the model with its best weights, the dataset and the three loaders."""
    path = path / CHECKPOINT_FILE if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"There is no checkpoint {path}.")
    values, result_path = Checkpoint.read(path).settings, path.with_name(RESULT_FILE)
    if values is None and not result_path.exists():
        raise UserError(
            f"{path} was written by release 0.1.0, and has no settings. Copy it into the directory "
            f"of its run's {RESULT_FILE}, or load it with the trainer's resume_checkpoint."
        )
    run = assemble_run(restore_settings(values or read_result(result_path)["config"]))
    if not run.trainer.is_resumable:  # Its state is not in its weights, and training repeats it.
        run.trainer.fit(run.train_data, run.valid_data, verbose=False, saved=False)
    run.trainer.load_best(path if run.trainer.is_resumable else None)
    return (
        run.trainer.config,
        run.trainer.adapter.eval(),
        run.dataset,
        run.train_data,
        run.valid_data,
        run.test_data,
    )
