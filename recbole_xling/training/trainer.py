"""RecBole's trainer, with per-impression validation and pickle-free checkpoints."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from math import inf, nextafter
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from tqdm import tqdm

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.config.settings import TrainerSettings
from recbole_xling.evaluation.metrics import METRICS
from recbole_xling.evaluation.scoring import ScoredImpressions, score_impressions
from recbole_xling.persistence.checkpoint import Checkpoint
from recbole_xling.persistence.model_directory import SavedModel
from recbole_xling.recbole.config import get_settings
from recbole_xling.recbole.loaders import ImpressionLoader, TrainingLoader
from recbole_xling.recbole.runtime import redirect_tensorboard, seed_everything
from recbole_xling.training.averaging import average_weights
from recbole_xling.training.run_directory import get_checkpoint_path
from recbole_xling.training.steps import LossFunction, StepRunner
from recbole_xling.utils import processes
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.hardware import has_bfloat16, reuse_freed_memory

logger = logging.getLogger(__name__)

PROGRESS = (
    "history",
    "untrained",
    "best_epoch",
    "best_valid_score",
    "best_valid_result",
    "cur_step",
)
"""The trainer's attributes that a checkpoint holds."""


class ImpressionTrainer(Trainer):
    """Trains on clicks, and keeps the epoch that validates best. The untrained state is epoch 0."""

    saved_model_file: Path
    start_epoch: int
    cur_step: int
    has_untrained_state = True
    is_resumable = True
    _saves_every_epoch = False
    _saved_epochs: int | None = None

    def __init__(self, config: Any, model: Any) -> None:
        reuse_freed_memory()
        self.settings = settings = get_settings(config)
        for key, value in settings.dump_section(TrainerSettings).items():
            config[key] = value
        output_dir, is_main_process = settings.output_dir, processes.is_main_process()
        directory = settings.checkpoint_dir or output_dir or "saved"
        config["checkpoint_dir"] = str(directory) if is_main_process else "."  # RecBole makes it.
        with redirect_tensorboard(output_dir and output_dir / "tensorboard", is_main_process):
            super().__init__(config, model)
        timestamped = Path(self.saved_model_file).with_suffix(".safetensors")
        self.saved_model_file = get_checkpoint_path(settings) if output_dir else timestamped
        self.bfloat16 = (
            has_bfloat16(self.device) if settings.enable_amp is None else settings.enable_amp
        )
        self.enable_amp = False  # RecBole's would mean float16 on a GPU. See _compute_loss.
        self.untrained: dict[str, float] | None = None
        self.history: list[dict[str, Any]] = []
        self.best_epoch = 0
        self._snapshot_best()

    def fit(
        self,
        train_data: TrainingLoader,
        valid_data: ImpressionLoader | None = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Callable[[int, float], None] | None = None,
    ) -> tuple[float, dict[str, float] | None]:
        """As RecBole's. With `saved=False`, the best weights are kept in memory only."""

        def record_validation(epoch_index: int, score: float) -> None:
            if saved:
                self._write_checkpoint()
            if verbose:
                seconds = self.history[-1]["seconds"]
                self._log_score(f"Epoch {epoch_index + 1} ({seconds:.1f} s)", score)
            if callback_fn:
                callback_fn(epoch_index, score)

        if valid_data and self.untrained is None and self.has_untrained_state:
            self.best_valid_score, self.untrained = self._valid_epoch(valid_data, show_progress)
            self.best_valid_result = self.untrained
            if verbose:
                self._log_score("Untrained", self.best_valid_score)
        self._saves_every_epoch = saved and not valid_data
        stopped = self.cur_step > self.stopping_step
        if len(train_data) and self.start_epoch < self.epochs and not stopped:
            super().fit(train_data, valid_data, False, True, show_progress, record_validation)
        if saved and self._saved_epochs != len(self.history):
            self._write_checkpoint()
        self.tensorboard.close()
        return self.best_valid_score, self.best_valid_result

    def evaluate(
        self,
        eval_data: ImpressionLoader,
        load_best_model: bool = True,
        model_file: str | Path | None = None,
        show_progress: bool = False,
    ) -> dict[str, float] | None:
        """As RecBole's. A target without clicks has no metrics."""
        if load_best_model:
            self.load_best(model_file)
        if not eval_data:
            return None
        return self.score_impressions(eval_data, show_progress).compute_metrics()

    def score_impressions(
        self, loader: ImpressionLoader, show_progress: bool = False
    ) -> ScoredImpressions:
        return score_impressions(self.adapter, loader, show_progress)

    def summarise_test(self, test_data: ImpressionLoader) -> dict[str, Any]:
        """Return the entries of result.json that are specific to this model."""
        return self.adapter.summarise_test(test_data)

    def write_model(self, directory: Path) -> None:
        SavedModel.from_training(self.settings.model, self.adapter.model, self.training_data).write(
            directory
        )

    @property
    def adapter(self) -> Any:
        """It scores batches of the converted data. Its `model` has the checkpoint's weights."""
        return self.model

    @property
    def training_data(self) -> ConvertedData:
        return self.adapter.data

    def load_best(self, model_file: str | Path | None = None) -> None:
        best = Checkpoint.read(Path(model_file)).best_weights if model_file else self._best_weights
        self.adapter.model.load_state_dict(best)

    def resume_checkpoint(self, resume_file: str | Path) -> None:
        checkpoint = processes.run_on_main_process(lambda: Checkpoint.read(Path(resume_file)))
        self.saved_model_file = Path(resume_file)
        self.adapter.model.load_state_dict(checkpoint.weights)
        self._best_weights = checkpoint.best_weights
        self.optimizer.load_state_dict(
            self.optimizer.state_dict() | {"state": checkpoint.optimizer}
        )
        for name in PROGRESS:
            setattr(self, name, checkpoint.progress[name])
        self.start_epoch = self._saved_epochs = len(self.history)
        if self.start_epoch > self.epochs:
            raise UserError(
                f"The run in {resume_file} has trained {self.start_epoch} epochs, so it can't end "
                f"with epochs={self.epochs}. Choose another output_dir."
            )
        logger.info("Resuming after epoch %d", self.start_epoch)

    def _get_parameter_groups(self) -> list[dict[str, Any]]:
        return self.adapter.model.get_parameter_groups()

    def _start_epoch(self, index: int) -> None:
        if not self.adapter.model.start_epoch(index):
            self.cur_step = -1  # RecBole adds 1 before it compares this with stopping_step.

    def _name_losses(self, totals: Any) -> dict[str, float]:
        return dict(zip(self.adapter.model.loss_names, totals, strict=True))

    def _build_optimizer(self, **options: Any) -> torch.optim.Optimizer:
        groups = options.get("params") or self._get_parameter_groups()
        fused = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(self.learner)
        if fused is None:
            return super()._build_optimizer(params=groups)
        return fused(groups, lr=self.learning_rate, weight_decay=self.weight_decay, fused=True)

    def _train_epoch(
        self,
        train_data: TrainingLoader,
        epoch_idx: int,
        loss_func: Any = None,
        show_progress: bool = False,
    ) -> Any:
        # Seeding each epoch afresh lets a resumed run repeat an uninterrupted one.
        train_data.set_epoch(epoch_idx)
        seed = np.random.SeedSequence([self.settings.seed, epoch_idx]).generate_state(1)[0]
        seed_everything(int(seed), self.settings.reproducibility, self.device.type)
        self._start_epoch(epoch_idx)
        # RecBole validates only multiples of eval_step, which would discard the last epochs.
        self.eval_step = 1 if epoch_idx + 1 == self.epochs else self.settings.eval_step
        start = perf_counter()
        averaging = (
            average_weights(self.optimizer) if self.settings.weight_averaging else nullcontext()
        )
        with averaging:
            losses = self._run_steps(
                train_data, epoch_idx, loss_func or self._compute_loss, show_progress
            )
        self.history.append(
            {
                "epoch": epoch_idx + 1,
                "seconds": perf_counter() - start,
                **train_data.count_clicks(),
                "loss": {
                    name: total / len(train_data)
                    for name, total in self._name_losses(losses).items()
                },
            }
        )
        return losses

    def _run_steps(
        self, train_data: TrainingLoader, epoch: int, loss: LossFunction, show_progress: bool
    ) -> Any:
        self.model.train()
        label = f"Train {epoch + 1:>5}"
        return self._step_runner.run_steps(
            tqdm(train_data, label, ncols=100, disable=not show_progress), loss
        )

    @cached_property
    def _step_runner(self) -> StepRunner:
        return StepRunner(
            self.adapter.model, self.optimizer, self.settings.clip_grad_norm, self.device
        )

    def _compute_loss(self, interaction: Interaction) -> Any:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            return self.model.calculate_loss(interaction)

    def _valid_epoch(
        self, valid_data: ImpressionLoader, show_progress: bool = False
    ) -> tuple[float, dict[str, float]]:
        score, result = super()._valid_epoch(valid_data, show_progress)
        for name in METRICS:
            self.tensorboard.add_scalar(f"valid/{name}", result[name], len(self.history))
        if self.history:
            self.history[-1]["valid"] = result
        if (
            score == self.best_valid_score
        ):  # RecBole counts a tie as an improvement, and would never stop.
            score = nextafter(score, -inf)
        return score, result

    def _add_train_loss_to_tensorboard(
        self, epoch_idx: int, losses: Any, tag: str = "loss"
    ) -> None:
        for name, loss in self.history[-1]["loss"].items():
            self.tensorboard.add_scalar(f"{tag}/{name}", loss, epoch_idx + 1)

    def _save_checkpoint(self, epoch: int, verbose: bool = True, **_: Any) -> None:
        """RecBole calls this for the best epoch so far or, without validation, for each."""
        self.best_epoch = epoch + 1
        self._snapshot_best()
        if self._saves_every_epoch:
            self._write_checkpoint()

    def _snapshot_best(self) -> None:
        weights = self.adapter.model.state_dict()
        self._best_weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}

    def _write_checkpoint(self) -> None:
        progress = {name: getattr(self, name) for name in PROGRESS}
        optimizer = self.optimizer.state_dict()["state"]
        settings = self.settings.dump_resolved_values()
        settings["data_path"] = str(self.settings.data_path.absolute())
        checkpoint = Checkpoint(
            self.adapter.model.state_dict(), self._best_weights, optimizer, progress, settings
        )
        processes.run_on_main_process(lambda: checkpoint.write(self.saved_model_file))
        self._saved_epochs = len(self.history)

    def _log_score(self, stage: str, score: float) -> None:
        digits = self.settings.metric_decimal_place
        logger.info("%s: validation %s %.*f", stage, self.valid_metric, digits, score)
