"""RecBole's `predict` and `full_sort_predict`, in terms of the function that scores impressions."""

from collections.abc import Callable

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

type BatchScorer = Callable[[Interaction], Tensor]
"""Takes a batch like an ImpressionLoader's, and returns each candidate's score."""

QUERY_FIELDS = ("user_id", "timestamp", "item_id_list", "timestamp_list")
PAIRS_PER_BATCH = 1 << 16


def score_pairs(score: BatchScorer, pairs: Interaction) -> Tensor:
    """Return the score of each row's `item_id` for the query in the same row."""
    items = pairs["item_id"]
    return score(
        _build_batch(pairs, slice(None), items, torch.arange(len(items), device=items.device))
    )


def score_all_items(
    score: BatchScorer, queries: Interaction, items: Tensor, item_count: int
) -> Tensor:
    """Return a row of `item_count` scores for each query. Those not in `items` are -inf."""
    query_count = len(next(queries[name] for name in QUERY_FIELDS if name in queries))
    parts = []
    for rows in torch.arange(query_count).split(max(PAIRS_PER_BATCH // len(items), 1)):
        query_indices = torch.arange(len(rows) * len(items), device=items.device) // len(items)
        batch = _build_batch(queries, rows, items.repeat(len(rows)), query_indices)
        parts.append(score(batch).view(len(rows), -1))
    scores = parts[0].new_full((query_count, item_count), -torch.inf)
    scores[:, items.to(scores.device)] = torch.cat(parts)
    return scores


def _build_batch(
    queries: Interaction, rows: slice | Tensor, items: Tensor, query_indices: Tensor
) -> Interaction:
    columns = {name: queries[name][rows] for name in QUERY_FIELDS if name in queries}
    return Interaction(columns | {"item_id": items, "query_index": query_indices})
