"""Scores impressions with a RecBole model's own `full_sort_predict` or `predict`."""

from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor, nn

from recbole_xling.recbole.baselines.dataset import UNSEEN, BaselineDataset
from recbole_xling.recbole.loaders import ImpressionLoader
from recbole_xling.recbole.prediction import BatchScorer, score_all_items, score_pairs

USER_BATCH_SIZE, PAIR_BATCH_SIZE = 128, 2048


class BaselineAdapter(nn.Module):
    """Wraps a RecBole model, whose ids cover only its training data, to take the converted ids."""

    def __init__(self, model: Any, dataset: BaselineDataset) -> None:
        super().__init__()
        self.model, self.dataset = model, dataset
        has_full_sort = type(model).full_sort_predict is not AbstractRecommender.full_sort_predict
        self._uses_full_sort = has_full_sort and not dataset.spec.scores_by_pair

    def build_scorer(self, loader: ImpressionLoader) -> BatchScorer:
        return self._score_batch

    def predict(self, interaction: Interaction) -> Tensor:
        return score_pairs(self._score_batch, interaction.cpu())

    @torch.no_grad()
    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        is_target = self.dataset.data.get_domain_mask("target")
        items = torch.from_numpy(np.flatnonzero(is_target))
        return score_all_items(self._score_batch, interaction.cpu(), items, len(is_target))

    def _score_batch(self, batch: Interaction) -> Tensor:
        dataset, items = self.dataset, batch["item_id"].numpy()
        users, user_rows = self._deduplicate_users(batch)
        if self._uses_full_sort:
            return self._score_by_user(users, user_rows, dataset.item_ids[items])
        if dataset.spec.ranks_unseen_items or not dataset.spec.uses_training_data:
            return self._score_by_pair(users, user_rows, items)
        # The other models give all of a user's unseen candidates one score.
        keys = user_rows * dataset.item_num + dataset.item_ids[items]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return self._score_by_pair(users, user_rows[first], items[first])[inverse]

    def _deduplicate_users(self, batch: Interaction) -> tuple[Interaction, np.ndarray]:
        """Return each distinct pair of a user and a history, and each candidate's row of those."""
        dataset = self.dataset
        keys = np.column_stack(
            [batch["user_id"], batch["item_id_list"] * dataset.spec.reads_history]
        )
        distinct, rows = np.unique(keys, axis=0, return_inverse=True)
        users = dataset.build_user_features(distinct[:, 0], distinct[:, 1:])
        if dataset.config["transform"] == "inverse_itemseq":
            users = construct_transform(dataset.config)(dataset, users)
        return users, rows.ravel()[batch["query_index"].numpy()]

    def _score_by_user(
        self, users: Interaction, user_rows: np.ndarray, items: np.ndarray
    ) -> Tensor:
        scores = torch.empty(len(items))
        for start in range(0, len(users), USER_BATCH_SIZE):
            batch = users[start : start + USER_BATCH_SIZE].to(self.model.device)
            all_scores = self.model.full_sort_predict(batch).reshape(len(batch), -1)
            rows = np.flatnonzero(user_rows // USER_BATCH_SIZE == start // USER_BATCH_SIZE)
            scores[rows] = all_scores[user_rows[rows] - start, items[rows]].cpu().float()
        return scores

    def _score_by_pair(
        self, users: Interaction, user_rows: np.ndarray, items: np.ndarray
    ) -> Tensor:
        parts = []
        for rows in np.array_split(np.arange(len(items)), len(items) // PAIR_BATCH_SIZE + 1):
            pairs = self.dataset.build_item_features(items[rows])
            pairs.update(Interaction({name: users[name][user_rows[rows]] for name in users}))
            scores = self.model.predict(pairs.to(self.model.device)).flatten().cpu()
            if self.dataset.spec.divides_by_history:
                scores = scores.masked_fill(scores.isnan() & (pairs["user_id"] == UNSEEN), 0)
            parts.append(scores)
        return torch.cat(parts).float()
