"""Finds d', the target articles that are most similar to each source article."""

import hnswlib
import numpy as np
import torch
from torch.nn import functional

from recbole_xling.utils.hardware import linear
from recbole_xling.utils.ragged import Ragged

MAX_EXACT_POOL_SIZE = 150_000
"""Up to this many articles, exact search is faster than an index."""
PAIR_BATCH_SIZE = 1 << 23
LINKS_PER_NODE, SEARCH_WIDTH = 32, 200


def find_nearest(queries: np.ndarray, pool: np.ndarray, top_k: int, threshold: float) -> Ragged:
    """Return, for each query, up to `top_k` of the pool by `row` and cosine `similarity`, best
    first.
    """
    top_k = min(top_k, len(pool))
    if not (top_k and len(queries)):
        return Ragged([0] * len(queries), row=np.empty(0, np.int64), similarity=np.empty(0))
    search = _search_exactly if len(pool) <= MAX_EXACT_POOL_SIZE else _search_index
    rows, similarities = search(queries, pool, top_k)
    close = similarities >= threshold
    return Ragged(close.sum(axis=1), row=rows[close].astype(int), similarity=similarities[close])


@torch.no_grad()
def _search_exactly(
    queries: np.ndarray, pool: np.ndarray, top_k: int
) -> tuple[np.ndarray, np.ndarray]:
    units = functional.normalize(torch.from_numpy(pool))
    found = [
        linear(units, functional.normalize(block)).T.topk(top_k)
        for block in torch.from_numpy(queries).split(PAIR_BATCH_SIZE // len(pool))
    ]
    similarities, rows = (torch.cat(parts).numpy() for parts in zip(*found, strict=True))
    return rows, similarities


def _search_index(
    queries: np.ndarray, pool: np.ndarray, top_k: int
) -> tuple[np.ndarray, np.ndarray]:
    index = hnswlib.Index(space="cosine", dim=pool.shape[1])
    index.init_index(len(pool), M=LINKS_PER_NODE, ef_construction=SEARCH_WIDTH, random_seed=0)
    index.add_items(pool, num_threads=1)  # Threads would make the graph differ between runs.
    index.set_ef(SEARCH_WIDTH)
    rows, distances = index.knn_query(queries, k=top_k)
    return rows, 1 - distances
