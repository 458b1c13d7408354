"""Fixes that RecBole needs on current libraries, each with its reason. Its files are not edited."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

from recbole_xling.utils.import_hooks import patch_on_import, wrap_import


def install_patches() -> None:
    """Patch each of RecBole's modules as soon as it is imported."""
    wrap_import("recbole.quick_start.quick_start", _substitute_missing_ray)
    patch_on_import(
        {
            "recbole.config.configurator": _patch_numpy_aliases,
            "recbole.data.dataset.dataset": _patch_dataset,
            "recbole.model.abstract_recommender": _patch_graph_models,
            "recbole.model.sequential_recommender.sine": _stop_anomaly_detection,
            "recbole.trainer.trainer": _patch_checkpoint_loading,
        }
    )


@contextmanager
def _substitute_missing_ray() -> Iterator[None]:
    # quick_start imports ray, which has no build for Python 3.15, only to report tuning results.
    if find_spec("ray"):
        yield
        return
    sys.modules["ray"] = ray = ModuleType("ray")
    vars(ray)["tune"] = SimpleNamespace(report=lambda **_: None)
    try:
        yield
    finally:
        del sys.modules["ray"]


@contextmanager
def allow_pickled_checkpoints() -> Iterator[None]:
    """RecBole's own checkpoints are pickles, which `torch.load` rejects by default since 2.6."""
    import torch

    original = torch.load
    torch.load = partial(original, weights_only=False)
    try:
        yield
    finally:
        torch.load = original


def _patch_checkpoint_loading(trainer: ModuleType) -> None:
    for name in ("evaluate", "resume_checkpoint"):
        setattr(trainer.Trainer, name, allow_pickled_checkpoints()(getattr(trainer.Trainer, name)))


def _patch_numpy_aliases(configurator: ModuleType) -> None:
    # The original reads np.float_, which numpy 2 removed. Datasets and metrics need what it sets.
    def compatibility_settings(_: Any) -> None:
        import numpy as np

        vars(np).update(int=np.int_, float=np.float64)

    configurator.Config.compatibility_settings = compatibility_settings


def _patch_graph_models(_: ModuleType) -> None:
    # LightGCN and similar models fill their graphs by a private method that scipy has removed.
    from scipy.sparse import dok_matrix

    def update(matrix: Any, entries: dict[tuple[int, int], float]) -> None:
        rows, columns = map(list, zip(*entries, strict=True))
        matrix[rows, columns] = list(entries.values())

    if not hasattr(dok_matrix, "_update"):
        dok_matrix._update = update
    # They also use a constructor that PyTorch has deprecated, which users can do nothing about.
    warnings.filterwarnings("ignore", message="torch.sparse.SparseTensor", module="recbole")


def _stop_anomaly_detection(sine: ModuleType) -> None:
    # Importing any sequential model imports this one, which turns PyTorch's debugging mode on for
    # the whole process. It then checks every gradient, which slows each training step.
    sine.torch.autograd.set_detect_anomaly(False)


def _patch_dataset(module: ModuleType) -> None:
    """Let RecBole's own Dataset read titles and sequences on pandas 3."""
    import numpy as np
    import pandas as pd

    class TextPreservingPandas:
        def __getattr__(self, name: str) -> Any:
            return getattr(pd, name)

        # With the default NA words, a title or id such as `NA` or `null` is lost. An empty
        # sequence has to stay "", since RecBole's fillna(inplace=True) no longer restores it.
        def read_csv(self, path: str, *, dtype: dict[str, Any], **options: Any) -> pd.DataFrame:
            missing = {
                column: [""] if kind is str else ["", "nan", "NaN", "NA", "N/A", "null", "NULL"]
                for column, kind in dtype.items()
                if not column.endswith("_seq")
            }
            frame = pd.read_csv(
                path, dtype=dtype, keep_default_na=False, na_values=missing, **options
            )
            return frame.fillna({column: "" for column in dtype if column not in missing})

    def remap_fields(dataset: Any, fields: list[tuple[pd.DataFrame, str, Any]]) -> None:
        # The original measures sequences with Series.agg(len), which now counts the rows.
        flat = [
            (pd.DataFrame({field: np.concatenate(list(frame[field]))}), field, token)
            if kind is not token
            else (frame, field, token)
            for frame, field, kind in fields
        ]
        original_remap(dataset, flat)
        for (frame, field, kind), (remapped, _, _) in zip(fields, flat, strict=True):
            if kind is not token:
                ends = np.cumsum(frame[field].map(len).to_numpy())
                frame[field] = np.split(remapped[field].to_numpy(copy=True), ends[:-1])

    def fill_nan(dataset: Any) -> None:
        # The original's fillna(inplace=True) does nothing, which leaves NaN in the padding row.
        for name in dataset.feat_name_list:
            frame = getattr(dataset, name)
            for field in frame:
                if dataset.field2type[field] is token and frame[field].dtype.kind == "f":
                    frame[field] = frame[field].fillna(0).astype(np.int64)
                elif dataset.field2type[field] is module.FeatureType.FLOAT:
                    frame[field] = frame[field].fillna(frame[field].mean())
        original_fill_nan(dataset)

    token = module.FeatureType.TOKEN
    original_remap, original_fill_nan = module.Dataset._remap, module.Dataset._fill_nan
    module.Dataset._remap, module.Dataset._fill_nan = remap_fields, fill_nan
    vars(module).update(pd=TextPreservingPandas())
    # pandas warns about the calls that are patched above.
    warnings.filterwarnings("ignore", module=module.__name__, message="(?s).*inplace")
