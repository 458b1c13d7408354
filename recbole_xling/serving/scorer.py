"""Scores a catalogue's items by building the same QueryBatch that evaluation builds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from recbole_xling.models.base import NewsModel, RetrievalScorer
from recbole_xling.models.components.shapes import deduplicate_items
from recbole_xling.models.inputs import find_rows, index_ids
from recbole_xling.models.queries import EncodedItems, QueryBatch
from recbole_xling.serving.site import Site
from recbole_xling.utils.ragged import Ragged


@dataclass(frozen=True)
class UserHistories:
    """The users of one request, with their whole histories."""

    user_ids: np.ndarray
    histories: Ragged
    """The `item` and `time` of each user's clicks, oldest first."""
    now: float

    def __len__(self) -> int:
        return len(self.user_ids)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.user_ids[rows], self.histories.take(rows), self.now)


class CatalogueScorer:
    """Its methods take `candidates` as a row of `item` for each user."""

    def __init__(self, model: NewsModel, history_limit: int) -> None:
        """Call `update_site` before scoring."""
        self.model, self.history_limit = model, history_limit
        self._user_rows = index_ids(model.dimensions.ids.get("users", []))

    def update_site(self, item_vectors: Tensor, site: Site) -> None:
        """`item_vectors` is the output of `encode_items`, indexed by item."""
        self.item_vectors, self.site = item_vectors, site

    @property
    def uses_traffic(self) -> bool:
        return self.model.dimensions.live_signals

    @torch.no_grad()
    def score_candidates(self, users: UserHistories, candidates: Ragged) -> np.ndarray:
        queries = self._build_queries(users, candidates)
        return self.model.score_candidates(queries, self._select_items(queries)).numpy(force=True)

    @torch.no_grad()
    def explain_scores(self, users: UserHistories, candidates: Ragged) -> np.ndarray:
        """Return, for each candidate, the history item that contributes most to it, or 0."""
        model, queries = self.model, self._build_queries(users, candidates)
        owner = type(model) if model.matches_scoring("explain_scores") else NewsModel
        indices = owner.explain_scores(model, queries, self._select_items(queries))
        if indices is None:
            return np.zeros_like(candidates["item"])
        return queries.histories[queries.query_indices, indices].numpy(force=True)

    @torch.no_grad()
    def build_retrieval_scorer(
        self, users: UserHistories, pool: np.ndarray
    ) -> RetrievalScorer | None:
        """Return the model's fast scorer, which ignores what each user was already shown."""
        if not self.model.matches_scoring("build_retrieval_scorer"):
            return None
        queries = self._build_queries(users, Ragged([0] * len(users), item=pool[:0]))
        return self.model.build_retrieval_scorer(queries, self.item_vectors, self._to_device(pool))

    def _build_queries(self, users: UserHistories, candidates: Ragged) -> QueryBatch:
        histories, rows = users.histories, np.arange(len(users))

        def get_recent_entries(column: str) -> Tensor:
            return self._to_device(
                histories.get_last_entries(column, rows, histories.lengths, self.history_limit)
            )

        needs_timestamps = self.model.spec.needs_history_timestamps
        # Looking a user up indexes all events, which a model without traffic doesn't need.
        ids = self.site.find_users(users.user_ids) if self.uses_traffic else np.zeros_like(rows)
        return QueryBatch(
            histories=get_recent_entries("item"),
            history_timestamps=get_recent_entries("time") if needs_timestamps else None,
            users=self._to_device(ids),
            user_rows=self._to_device(find_rows(self._user_rows, users.user_ids)),
            timestamps=self._to_device(np.full(len(users), users.now)),
            candidates=self._to_device(candidates["item"]),
            query_indices=self._to_device(candidates.get_row_indices()),
            live=self.site.live if self.uses_traffic else None,
        )

    def _select_items(self, queries: QueryBatch) -> EncodedItems:
        """Copy only the vectors in use, so that the time is independent of the catalogue's size."""
        items, (histories, candidates) = deduplicate_items(queries.histories, queries.candidates)
        return EncodedItems(self.item_vectors.index_select(0, items), histories, candidates)

    def _to_device(self, array: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(array, device=self.item_vectors.device)
