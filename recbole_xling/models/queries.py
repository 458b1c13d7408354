"""The input of `score_candidates`, which training, evaluation and serving all build."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from recbole_xling.atomic.live_data import LiveData

PER_QUERY_FIELDS = (
    "histories",
    "users",
    "user_rows",
    "timestamps",
    "history_timestamps",
    "from_source",
)


@dataclass(frozen=True, kw_only=True)
class QueryBatch:
    """Queries and their candidates. A query is one user with a history at one time.

    Users and items are internal ids. User 0 is unknown, and item 0 is padding.
    """

    histories: Tensor
    """A row of items for each query, oldest first, padded on the right."""
    users: Tensor
    """The ids by which `live` knows the users."""
    user_rows: Tensor
    """Each user's row in the model's own table of users, or 0 if it has none for them."""
    timestamps: Tensor
    candidates: Tensor
    """The items to score, in one flat tensor."""
    query_indices: Tensor
    """The query of each candidate, in ascending order."""
    candidates_per_query: int | None = None
    """Set in training, where each query has its clicked item first and then its negatives."""
    history_timestamps: Tensor | None = None
    """The time of each history item, if the model's spec asks for it."""
    from_source: Tensor | None = None
    """Whether each query is from the source domain. None means that all are from the target."""
    live: LiveData | None = None
    """The traffic to count from, if `live_signals` is on."""

    def __len__(self) -> int:
        return len(self.histories)

    @property
    def candidate_matrix(self) -> Tensor:
        """In training: a row of candidates for each query."""
        assert self.candidates_per_query
        return self.candidates.view(len(self), self.candidates_per_query)

    @property
    def candidate_from_source(self) -> Tensor | None:
        return None if self.from_source is None else self.from_source[self.query_indices]

    def select_queries(self, rows: slice | Tensor, **changes: Any) -> Self:
        """Return the given queries. For an evaluation batch, `changes` has their candidates."""
        if "candidates" not in changes:
            changes |= flatten_candidates(self.candidate_matrix[rows])
        columns = {name: getattr(self, name) for name in PER_QUERY_FIELDS}
        selected = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, **selected | changes)

    def get_candidate_triples(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each candidate's user, item and timestamp, for counting traffic on the CPU."""
        users, timestamps = self.users[self.query_indices], self.timestamps[self.query_indices]
        return (
            users.numpy(force=True),
            self.candidates.numpy(force=True),
            timestamps.numpy(force=True),
        )

    def build_anonymous_query(self, items: Tensor) -> Self:
        """Return one query for `items` at the first query's time, from a user without traffic."""
        return self.select_queries(
            slice(1), users=self.users.new_zeros(1), **flatten_candidates(items[None])
        )


def flatten_candidates(matrix: Tensor) -> dict[str, Any]:
    """Return the candidate fields of a QueryBatch, from a row of candidates for each query."""
    width = matrix.shape[1]
    return {
        "candidates": matrix.flatten(),
        "query_indices": torch.arange(matrix.numel(), device=matrix.device) // width,
        "candidates_per_query": width,
    }


@dataclass(frozen=True)
class EncodedItems:
    """The output of `encode_items` for a QueryBatch. Row 0 of `vectors` is padding."""

    vectors: Tensor
    histories: Tensor
    """The batch's `histories`, as rows of `vectors`."""
    candidates: Tensor
    """The batch's `candidates`, as rows of `vectors`."""
    cache: dict[str, Any] = field(default_factory=dict)
    """Shared by all batches that have the same `vectors`."""

    def get_or_compute[Value](self, key: str, compute: Callable[[Tensor], Value]) -> Value:
        """Return `compute(vectors)`, which is computed once for all such batches."""
        if key not in self.cache:
            self.cache[key] = compute(self.vectors)
        return self.cache[key]
