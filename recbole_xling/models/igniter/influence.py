"""IGNiteR's influence embeddings, which predict whose posts each user reposts, and how soon."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from recbole_xling.formats.log import UNKNOWN_USER_INDEX
from recbole_xling.live.cascades import Cascades
from recbole_xling.models.components.sparse import SparseTable

SAMPLES_PER_REPOSTER = 1.2
PAIRS_PER_STEP, MIN_STEPS, SAMPLED_USERS = 4096, 50, 512
LEARNING_RATE, INITIAL_STD = 0.1, 0.1
UNKNOWN = 1
"""The row that all users without one of their own share. Row 0 is padding."""


@dataclass(frozen=True)
class Influence:
    vectors: Tensor
    """Padding, UNKNOWN, the paper's T with a row for each of `reposters`, then its O."""
    reposters: np.ndarray
    initiators: np.ndarray

    @classmethod
    def fit(
        cls, cascades: Cascades, evaluation_start: float, size: int, epochs: int, seed: int
    ) -> Self:
        """Fit a softmax over users of `O[initiator] . T[reposter] + b`, on cascades before
        `evaluation_start`.
        """
        pairs = sample_pairs(cascades, evaluation_start, np.random.default_rng(seed))
        # Numbered as they appear, so that neither later events nor the files' order matter.
        (inputs, initiators), (labels, reposters) = (pd.factorize(users) for users in pairs)
        generator = torch.Generator().manual_seed(seed)
        initial = INITIAL_STD * torch.randn(len(initiators), size, generator=generator)
        sources = SparseTable(initial, LEARNING_RATE)
        targets = SparseTable(torch.zeros(len(reposters), size + 1), LEARNING_RATE)  # T and b

        steps = min(max(len(labels) // PAIRS_PER_STEP, MIN_STEPS), len(labels))
        for _ in range(epochs if steps else 0):
            for batch in torch.randperm(len(labels), generator=generator).tensor_split(steps):
                sampled = torch.randint(len(reposters), (SAMPLED_USERS,), generator=generator)
                posters, adopters = (torch.from_numpy(rows)[batch] for rows in (inputs, labels))
                with torch.enable_grad():
                    _compute_sampled_softmax_loss(
                        sources, targets, posters, adopters, sampled
                    ).backward()
                for table in (sources, targets):
                    table.step(all_reduce=False)  # Every process fits the same.
        tables = [torch.zeros(UNKNOWN + 1, size), targets.weight[:, :size], sources.weight]
        return cls(torch.cat(tables).detach(), reposters, initiators)


def get_embedding_rows(
    reposters: np.ndarray, initiators: np.ndarray, user_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each user's row of T, and their node's row, which is of O if they ever initiated.

    The arguments are user indices. An extra last entry serves UNKNOWN_USER_INDEX.
    """
    reposter_rows = np.full(user_count + 1, UNKNOWN)
    reposter_rows[reposters] = UNKNOWN + 1 + np.arange(len(reposters))
    node_rows = reposter_rows.copy()
    node_rows[initiators] = UNKNOWN + 1 + len(reposters) + np.arange(len(initiators))
    return reposter_rows, node_rows


def sample_pairs(
    cascades: Cascades, evaluation_start: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sample initiators and reposters: 1.2 n from a cascade of n, each with weight 1 / (delay + 1
    s).
    """
    adopters = cascades.adopters
    authors = cascades.authors[adopters.get_row_indices()]
    adopters = adopters.where(
        (adopters["time"] < evaluation_start) & (authors != UNKNOWN_USER_INDEX)
    )
    delays = cascades.traffic.age(adopters.get_row_indices(), adopters["time"])
    totals = np.concatenate([[0], np.cumsum(1 / (delays + 1))])
    draws = np.ceil(SAMPLES_PER_REPOSTER * adopters.lengths).astype(np.int64)
    articles = np.repeat(np.arange(len(adopters)), draws)
    first, stop = adopters.offsets[articles], adopters.offsets[articles + 1]
    entries = np.searchsorted(totals, random.uniform(totals[first], totals[stop]), "right") - 1
    return cascades.authors[articles], adopters["user"][entries.clip(first, stop - 1)]


def _compute_sampled_softmax_loss(
    sources: SparseTable,
    targets: SparseTable,
    initiators: Tensor,
    reposters: Tensor,
    sampled: Tensor,
) -> Tensor:
    """Contrast each reposter with the same uniformly sampled users."""
    queries = functional.pad(sources(initiators), (0, 1), value=1)
    positives, others = targets(torch.cat([reposters, sampled])).split(
        [len(reposters), len(sampled)]
    )
    logits = torch.linalg.vecdot(queries, positives)
    negative_logits = (
        (queries @ others.T).masked_fill(reposters[:, None] == sampled, -1e9).logsumexp(dim=1)
    )
    return (torch.logaddexp(logits, negative_logits) - logits).mean()
