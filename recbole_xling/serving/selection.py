"""Finds each user's best k items in a pool, without scoring every pair exactly."""

from collections.abc import Iterator

import numpy as np
import torch

from recbole_xling.models.base import RetrievalScorer
from recbole_xling.serving.scorer import CatalogueScorer, UserHistories
from recbole_xling.utils.ragged import Ragged

RETRIEVAL_MARGIN = 40
"""How many more than k items retrieval keeps, since its scores may be approximate."""
RETRIEVAL_QUERY_COUNT, ITEMS_PER_PRODUCT, ITEMS_PER_MERGE = 16_384, 128, 2048
PAIR_BATCH_SIZE, EXPLANATION_QUERY_COUNT = 4096, 16


def select_top_k(
    scorer: CatalogueScorer, users: UserHistories, pool: np.ndarray, excluded: Ragged, k: int
) -> Ragged:
    """Return each user's `item` and `score`, best first. Ties go to the earlier item in `pool`."""
    pool_indices = np.full(len(scorer.item_vectors), -1)
    pool_indices[pool] = np.arange(len(pool))
    excluded, parts = _to_pool_indices(excluded, pool_indices), []
    for rows in iterate_blocks(len(users), RETRIEVAL_QUERY_COUNT):
        block_users, block_excluded = users.take(rows), excluded.take(rows)
        shortlist = _retrieve_candidates(scorer, block_users, pool, pool_indices, block_excluded, k)
        width = len(pool) if shortlist is None else shortlist.lengths.mean()
        for batch in iterate_blocks(len(block_users), PAIR_BATCH_SIZE // max(width, 1)):
            indices = (
                _build_ranges(np.full(len(batch), len(pool)))
                if shortlist is None
                else shortlist.take(batch)
            )
            excluded_keys = block_excluded.take(batch).get_entry_keys("index")
            indices = indices.where(~np.isin(indices.get_entry_keys("index"), excluded_keys))
            candidates = Ragged(indices.lengths, item=pool[indices["index"]])
            parts.append(_rank_candidates(scorer, block_users.take(batch), candidates, k))
    return Ragged.concatenate(parts)


def explain_items(scorer: CatalogueScorer, users: UserHistories, items: Ragged) -> np.ndarray:
    """Return, for each of `items`, the history item that contributes most to it, or 0."""
    parts = [np.zeros(0, dtype=np.int64)]
    for rows in iterate_blocks(len(users), EXPLANATION_QUERY_COUNT):
        if (candidates := items.take(rows)).lengths.any():
            parts.append(scorer.explain_scores(users.take(rows), candidates))
    return np.concatenate(parts)


def iterate_blocks(count: int, size: float) -> Iterator[np.ndarray]:
    step = max(int(size), 1)
    return (np.arange(start, min(start + step, count)) for start in range(0, count or 1, step))


def _rank_candidates(
    scorer: CatalogueScorer, users: UserHistories, candidates: Ragged, k: int
) -> Ragged:
    scores = (
        scorer.score_candidates(users, candidates)
        if candidates.lengths.any()
        else np.zeros(0, np.float32)
    )
    order = np.lexsort((-scores, candidates.get_row_indices()))
    ranked = Ragged(candidates.lengths, item=candidates["item"][order], score=scores[order])
    return ranked.take(np.arange(len(ranked)), np.minimum(ranked.lengths, k))


def _retrieve_candidates(
    scorer: CatalogueScorer,
    users: UserHistories,
    pool: np.ndarray,
    pool_indices: np.ndarray,
    excluded: Ragged,
    k: int,
) -> Ragged | None:
    """Return each user's indices into `pool` that need an exact score, or None for all."""
    count, site = k + RETRIEVAL_MARGIN, scorer.site
    if (
        len(pool) <= count
        or not len(users)
        or not (score := scorer.build_retrieval_scorer(users, pool))
    ):
        return None
    # The first items of the pool win if all scores tie, as they may without a history.
    lists, skipped = [_build_ranges(np.minimum(k + excluded.lengths, len(pool)))], [excluded]
    if scorer.uses_traffic and site.log.has_impressions:
        exposed = _to_pool_indices(
            site.get_exposures(site.find_users(users.user_ids)), pool_indices
        )
        lists, skipped = [*lists, exposed], [excluded, exposed]
    lists.append(
        _scan_pool(score, pool, Ragged.concatenate_rows(skipped), count, scorer.item_vectors.device)
    )
    rows, indices = np.divmod(
        np.unique(Ragged.concatenate_rows(lists).get_entry_keys("index")), 1 << 32
    )
    return Ragged.group_by_row(rows, len(users), index=indices)


@torch.no_grad()
def _scan_pool(
    score: RetrievalScorer, pool: np.ndarray, skipped: Ragged, count: int, device: torch.device
) -> Ragged:
    """Return each user's `count` best indices into `pool`, apart from the `skipped` ones."""
    skipped_by_index = Ragged.group_by_row(
        skipped["index"], len(pool), user=skipped.get_row_indices()
    )
    top = torch.empty(len(skipped), 0, device=device)
    indices = top.long()
    for block in iterate_blocks(len(pool), ITEMS_PER_MERGE):
        items = torch.as_tensor(pool[block], device=device)
        scores = torch.cat([top, *map(score, items.split(ITEMS_PER_PRODUCT))], dim=1)
        skips, kept = skipped_by_index.take(block), top.shape[1]
        scores[skips["user"], kept + skips.get_row_indices()] = -torch.inf
        top, columns = scores.topk(min(count, scores.shape[1]), sorted=False)
        earlier = indices.gather(1, columns.clamp(max=kept - 1)) if kept else columns
        indices = torch.where(columns < kept, earlier, columns - kept + int(block[0]))
    return Ragged(
        np.full(len(indices), indices.shape[1]), index=indices.flatten().numpy(force=True)
    )


def _to_pool_indices(lists: Ragged, pool_indices: np.ndarray) -> Ragged:
    indices = Ragged(lists.lengths, index=pool_indices[lists["item"]])
    return indices.where(indices["index"] >= 0)


def _build_ranges(counts: np.ndarray) -> Ragged:
    return Ragged(counts, index=Ragged(counts).get_indices_within_rows())
