"""The training examples of a RecBole model: few-shot clicks and the target users' histories."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.split.protocol import Split


@dataclass(frozen=True)
class Examples:
    """Example `i` is the item `item_lists[rows[i], indices[i]]`.

    Ids are those of the converted directory.
    """

    item_lists: np.ndarray
    """Each row has the items that one user clicked, oldest first, padded with zeros."""
    rows: np.ndarray
    indices: np.ndarray
    users: np.ndarray
    impressions: np.ndarray
    """The impression of a few-shot click, or 0 for a history item."""

    @classmethod
    def from_data(cls, data: ConvertedData, evaluated: np.ndarray) -> Self:
        """`evaluated` has the validation and test impressions. Only their histories are used."""
        clicks = {
            name: column[data.get_click_indices(Split.TRAIN)]
            for name, column in data.clicks.items()
        }
        shots = clicks["impression_id"].numpy()
        # One history per user: as of the evaluation start, or else as of their last shot.
        preferred = np.concatenate([np.sort(evaluated), np.sort(shots)[::-1]])
        row_impressions = np.concatenate([shots, data.select_first_impression_per_user(preferred)])
        item_lists = np.pad(
            data.get_histories(row_impressions, before_evaluation_start=True), ((0, 0), (0, 1))
        )

        shot_rows = np.arange(len(shots))
        shot_indices = np.count_nonzero(item_lists[shot_rows], axis=1)
        item_lists[shot_rows, shot_indices] = clicks["item_id"].numpy()
        history_rows, history_indices = item_lists[len(shots) :].nonzero()
        rows = np.concatenate([shot_rows, history_rows + len(shots)])
        indices = np.concatenate([shot_indices, history_indices])
        users = data.get_impression_users(row_impressions)[rows]
        is_shot = rows < len(shots)
        repeated = pd.DataFrame({"user": users, "item": item_lists[rows, indices]}).duplicated()
        kept = is_shot | ~repeated.to_numpy()
        return cls(
            item_lists,
            rows[kept],
            indices[kept],
            users[kept],
            (row_impressions[rows] * is_shot)[kept],
        )

    @property
    def items(self) -> np.ndarray:
        return self.item_lists[self.rows, self.indices]

    def get_histories(self, examples: np.ndarray, include_target: bool = False) -> np.ndarray:
        """Return the items that precede each of `examples`."""
        stop = self.indices[examples] + include_target
        return self.item_lists[self.rows[examples]] * (
            np.arange(self.item_lists.shape[1]) < stop[:, None]
        )
