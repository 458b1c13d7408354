"""Builds the input of IGNiteR's views for (user, item, timestamp) triples."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_xling.atomic.live_data import LiveData
from recbole_xling.live.series import compute_hourly_series, compute_recent_series
from recbole_xling.models.igniter import IGNiteRSettings
from recbole_xling.models.igniter.cascade_view import CascadeSampler
from recbole_xling.models.igniter.encoders import ViewFeatures
from recbole_xling.models.inputs import RawIds
from recbole_xling.models.queries import EncodedItems, QueryBatch
from recbole_xling.utils.errors import UserError

TRIPLE_DTYPE = np.dtype([("item", np.int64), ("user", np.int64), ("time", np.float64)])


class Triples(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    item_rows: np.ndarray
    """Each item's row of `EncodedItems.vectors`."""

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))


def deduplicate_triples(queries: QueryBatch, items: EncodedItems) -> tuple[Triples, Tensor, Tensor]:
    """Return the batch's distinct triples, then its histories and candidates as rows of those.

    A candidate has the time of its query, and a history item the time of its click. Rows count
    from 1, so that 0 stays padding.
    """
    assert queries.history_timestamps is not None
    mask = queries.histories != 0
    query_indices = torch.cat([queries.query_indices, mask.nonzero()[:, 0]])
    history_times = torch.minimum(queries.history_timestamps, queries.timestamps[:, None])
    columns = (
        queries.users[query_indices],
        torch.cat([queries.candidates, queries.histories[mask]]),
        torch.cat([queries.timestamps[queries.query_indices], history_times[mask]]),
        torch.cat([items.candidates, items.histories[mask]]),
    )
    triples = Triples(*(column.numpy(force=True) for column in columns))
    keys = np.empty(len(query_indices), dtype=TRIPLE_DTYPE)
    keys["item"], keys["user"], keys["time"] = triples.items, triples.users, triples.times
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    rows, histories = (
        torch.from_numpy(inverse + 1).to(mask.device),
        torch.zeros_like(queries.histories),
    )
    candidates, histories[mask] = rows.tensor_split([len(queries.candidates)])
    return triples.take(first), histories, candidates


class ViewFeatureBuilder:
    """The one code path for clicked candidates, other candidates and history items."""

    def __init__(self, settings: IGNiteRSettings, ids: dict[str, RawIds], live: LiveData) -> None:
        self.settings, self.live = settings, live
        self.sampler = None
        if "reposters" in ids:
            if not live.cascades:
                raise UserError(
                    "This IGNiteR was trained on cascades. Give it the articles' author_id, the "
                    "events' parent_user_id or follows, as in training."
                )
            users = pd.Index(live.cascades.user_ids, dtype=object)
            reposters, initiators = (
                users.get_indexer(ids[name]) for name in ("reposters", "initiators")
            )
            self.sampler = CascadeSampler(
                live.cascades, reposters, initiators, settings.cascade_length
            )

    def build_features(
        self, triples: Triples, tokens: Tensor, node_vectors: Tensor | None
    ) -> ViewFeatures:
        """`tokens` is `EncodedItems.vectors`. The diffusion view needs `node_vectors`."""
        settings, traffic = self.settings, self.live.target
        users, items, times, item_rows = triples
        is_target, articles = self.live.find_target_articles(items)
        if not is_target.all():
            raise UserError("IGNiteR scores the target's articles only.")
        inputs: dict[str, list[np.ndarray | Tensor]] = {}
        if "title" in settings.views:
            distinct, rows = np.unique(item_rows, return_inverse=True)
            inputs["title"] = [tokens[distinct], rows]
        if self.sampler and node_vectors is not None:
            query = (self.live.get_user_indices(users), articles, times)
            inputs["diffusion"] = [self.sampler.sample_nodes(*query, node_vectors)]
            if settings.ties:
                inputs["diffusion"].append(self.sampler.cascades.compute_ties(*query))
        if "adoption" in settings.views and settings.recent_adoption:
            series = compute_recent_series(traffic, articles, times)
            signals = self.live.compute_signals(users, items, times)
            inputs["adoption"] = [np.column_stack([series, signals])]
        elif "adoption" in settings.views:
            inputs["adoption"] = [compute_hourly_series(traffic, articles, times)]
        return {
            view: tuple(torch.as_tensor(array, device=tokens.device) for array in arrays)
            for view, arrays in inputs.items()
        }
