"""Controls the side effects of RecBole's trainer: seeds, TensorBoard files and warnings."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from recbole.trainer import trainer
from recbole.utils import init_seed
from torch.utils.tensorboard import SummaryWriter


def seed_everything(seed: int, reproducible: bool, device_type: str) -> None:
    init_seed(seed, reproducible)
    if reproducible and device_type == "cuda":
        # init_seed covers cuDNN only, not matrix products or the atomic sums of index_add.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)


class _NullWriter:
    def __getattr__(self, _: str) -> Any:
        return lambda *_, **__: None


@contextmanager
def redirect_tensorboard(directory: Path | None, is_enabled: bool) -> Iterator[None]:
    """Trainer.__init__ would always write to ./log_tensorboard, in every process."""
    original = trainer.get_tensorboard
    if not is_enabled:
        trainer.get_tensorboard = lambda _: _NullWriter()
    elif directory:
        trainer.get_tensorboard = lambda _: SummaryWriter(str(directory))
    try:
        yield
    finally:
        trainer.get_tensorboard = original


@contextmanager
def suppress_scaler_warning() -> Iterator[None]:
    """Trainer._train_epoch builds a disabled GradScaler by a deprecated name in every epoch."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*GradScaler", category=FutureWarning)
        yield
