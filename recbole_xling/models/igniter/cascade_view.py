"""Samples, for one user, the earlier adopters of a cascade who are most relevant to that user."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recbole_xling.live.cascades import Cascades
from recbole_xling.models.igniter.influence import get_embedding_rows

ADOPTER_BATCH_SIZE = 1 << 16
SIMILARITY_QUANTIZATION_SCALE, INDEX_BITS, PREFERRED = 1024, 28, 1 << 61
"""A rank is one integer: a bit for preferred users, then the similarity, then the cascade index."""


class CascadeSampler:
    def __init__(
        self, cascades: Cascades, reposters: np.ndarray, initiators: np.ndarray, length: int
    ) -> None:
        self.cascades, self.length = cascades, length
        self._reposter_rows, self._node_rows = get_embedding_rows(
            reposters, initiators, len(cascades.user_ids)
        )
        adopters = np.append(cascades.adopters["user"], [0])  # never empty
        self._adopter_reposter_rows, self._adopters = (
            self._reposter_rows[adopters],
            self._node_rows[adopters],
        )

    def sample_nodes(
        self, users: np.ndarray, articles: np.ndarray, times: np.ndarray, vectors: Tensor
    ) -> np.ndarray:
        """Return rows of `vectors`: the initiator's, then adopters' in time order, then 0 for
        padding.
        """
        sizes, capacity = self.cascades.count_adopters(articles, times), self.length - 1
        indices = np.tile(np.arange(capacity), (len(users), 1))
        mask = indices < sizes[:, None]
        # Cascades of about one size go together, so that little is padding.
        oversized = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes <= capacity) :]
        blocks = np.flatnonzero(np.diff(sizes[oversized].cumsum() // ADOPTER_BATCH_SIZE)) + 1
        for rows in np.split(oversized, blocks) if capacity and len(oversized) else []:
            indices[rows] = self._select_adopters(
                users[rows], articles[rows], times[rows], sizes[rows], vectors
            )
        entries = (self.cascades.adopters.offsets[articles, None] + indices) * mask
        initiators = self._node_rows[self.cascades.authors[articles]]
        return np.column_stack([initiators, self._adopters[entries] * mask])

    @torch.no_grad()
    def _select_adopters(
        self,
        users: np.ndarray,
        articles: np.ndarray,
        times: np.ndarray,
        sizes: np.ndarray,
        vectors: Tensor,
    ) -> np.ndarray:
        """Order by influencers and neighbours, then `T[user] . T[adopter]`, then recency."""
        indices = np.arange(sizes.max())
        mask = indices < sizes[:, None]
        entries = (self.cascades.adopters.offsets[articles, None] + indices) * mask
        reposter_rows = self._adopter_reposter_rows[entries]
        preferred = self._adopters[entries] != reposter_rows
        neighbours = self.cascades.find_adopting_neighbours(users, articles, times)
        preferred[neighbours.get_row_indices(), neighbours["index"]] = True

        user_vectors, adopters = (
            functional.embedding(torch.from_numpy(rows).to(vectors.device), vectors)
            for rows in (self._reposter_rows[users, None], reposter_rows)
        )
        with torch.autocast(vectors.device.type, enabled=False):
            similarities = (
                (user_vectors @ adopters.mT)[:, 0]
                .mul_(SIMILARITY_QUANTIZATION_SCALE)
                .round_()
                .long()
                .cpu()
            )
        ranks = (similarities.numpy() << INDEX_BITS) + indices + PREFERRED * preferred
        ranks[~mask] = -PREFERRED
        capacity = self.length - 1
        return np.sort(np.argpartition(-ranks, capacity, axis=1)[:, :capacity], axis=1)
