"""Scores logged impressions, the same ones in the same way for every model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from recbole_xling.evaluation.metrics import compute_mean_metrics
from recbole_xling.recbole.loaders import ImpressionLoader
from recbole_xling.recbole.prediction import BatchScorer
from recbole_xling.utils import processes
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.files import write_atomically

DIVERGED = "Training diverged: the loss or the scores are not finite. Lower learning_rate."
WRITE_ROWS = 500_000


@dataclass(frozen=True)
class ScoredImpressions:
    loader: ImpressionLoader
    scores: np.ndarray

    def compute_metrics(self) -> dict[str, float]:
        candidates = self.loader.candidates
        return compute_mean_metrics(candidates.lengths, candidates["clicked"], self.scores)

    def write(self, path: Path) -> None:
        """Write one line per candidate, with the raw files' ids and scores that round-trip."""
        data, candidates = self.loader.data, self.loader.candidates
        impression_of = self.loader.impressions[candidates.get_row_indices()]
        with (
            write_atomically(path) as partial,
            partial.open("w", encoding="utf-8", newline="") as stream,
        ):
            for start in range(0, len(self.scores) or 1, WRITE_ROWS):
                rows = slice(start, start + WRITE_ROWS)
                impressions = data.impressions.iloc[impression_of[rows]]
                columns = {
                    "impression_id": impressions["raw_impression_id"].array,
                    "user_id": data.users["raw_user_id"].array[
                        impressions["impression_user_id"].to_numpy()
                    ],
                    "item_id": data.items["raw_item_id"].array[candidates["item"][rows]],
                    "label": candidates["clicked"][rows].astype(np.int8),
                    "score": self.scores[rows],
                }
                pd.DataFrame(columns).to_csv(
                    stream, sep="\t", index=False, header=not start, lineterminator="\n"
                )


class ModelAdapter(Protocol):
    def eval(self) -> object: ...

    def build_scorer(self, loader: ImpressionLoader) -> BatchScorer: ...


def score_impressions(
    model: ModelAdapter, loader: ImpressionLoader, show_progress: bool = False
) -> ScoredImpressions:
    """Each process scores one partition of the impressions, and all receive all scores."""
    scores = np.concatenate(
        processes.all_gather(_score_partition(model, loader.local_partition, show_progress))
    )
    if not np.isfinite(scores).all():
        raise UserError(DIVERGED)
    return ScoredImpressions(loader, scores)


@torch.no_grad()
def _score_partition(
    model: ModelAdapter, loader: ImpressionLoader, show_progress: bool
) -> np.ndarray:
    if not len(loader):
        return np.empty(0, dtype=np.float32)
    model.eval()
    score = model.build_scorer(loader)
    batches = tqdm(loader, desc="Evaluate", ncols=100, leave=False, disable=not show_progress)
    return torch.cat([score(batch) for batch in batches]).cpu().numpy()
