"""The IGNiteR model."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, Self, override

import numpy as np
import torch
from torch import Tensor

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.models.base import NewsModel, compute_dot_products
from recbole_xling.models.components.shapes import round_up_to_bucket
from recbole_xling.models.igniter import SPEC, IGNiteRSettings
from recbole_xling.models.igniter.encoders import (
    HistoryEncoder,
    ViewEncoder,
    ViewFeatures,
    build_views,
)
from recbole_xling.models.igniter.features import Triples, ViewFeatureBuilder, deduplicate_triples
from recbole_xling.models.igniter.influence import Influence
from recbole_xling.models.inputs import Articles, Dimensions, ItemFeatures, TrainingOptions
from recbole_xling.models.queries import EncodedItems, QueryBatch
from recbole_xling.utils.errors import UserError

logger = logging.getLogger(__name__)

TRIPLE_BATCH_SIZE = 4096
NODES, TOKENS = "news.views.diffusion.nodes.weight", "news.views.title.tokens.weight"
NO_CASCADES = (
    "This log has no cascades (no authors, parents or follows), so IGNiteR has no diffusion view."
)


class IGNiteR(NewsModel):
    """Encodes a candidate as of the query's time, and a history item as of its click.

    An article's vector depends on the user and the time, so `encode_items` only keeps its tokens.
    """

    spec = SPEC
    settings: IGNiteRSettings

    def __init__(self, settings: IGNiteRSettings, dimensions: Dimensions) -> None:
        super().__init__(settings, dimensions)
        self.news = ViewEncoder(build_views(settings, dimensions), settings)
        self.user = HistoryEncoder(settings)
        self._feature_builder: ViewFeatureBuilder | None = None

    @classmethod
    @override
    def from_data(
        cls, settings: IGNiteRSettings, data: ConvertedData, options: TrainingOptions
    ) -> Self:
        assert data.live
        cascades, influence, ids = data.live.cascades, None, {}
        if "diffusion" in settings.views and cascades:
            influence = Influence.fit(
                cascades,
                data.evaluation_start,
                settings.influence_size,
                settings.pretrain_epochs,
                options.seed,
            )
            ids["reposters"] = cascades.user_ids[influence.reposters].tolist()
            ids["initiators"] = cascades.user_ids[influence.initiators].tolist()
        elif settings.views == ["diffusion"]:
            raise UserError(f"{NO_CASCADES} Add another to views.")
        elif "diffusion" in settings.views:
            logger.info(NO_CASCADES)
        model = cls(settings, Dimensions.from_data(data, ids))
        model.initialize(data, options)
        if influence:
            model.get_parameter(NODES).data.copy_(influence.vectors)
        return model

    @override
    def get_trained_users(self) -> list[str]:
        return [str(id_) for ids in self.dimensions.ids.values() for id_ in ids]

    @override
    def build_item_features(self, articles: Articles) -> ItemFeatures:
        if "title" not in self.settings.views:
            return {"tokens": torch.empty(len(articles.table), 0)}
        return {"tokens": articles.get_tokens(self.settings.title_length)}

    @override
    def encode_items(self, features: ItemFeatures) -> Tensor:
        return features["tokens"]

    @override
    def score_candidates(self, queries: QueryBatch, items: EncodedItems) -> Tensor:
        triples, histories, candidates = deduplicate_triples(queries, items)
        parts = list(map(self.news, self._iterate_view_features(queries, triples, items.vectors)))
        vectors = torch.cat([torch.zeros_like(parts[0][:1]), *parts])  # Row 0 is padding.
        with torch.autocast(vectors.device.type, enabled=False):
            users = self.user(vectors, histories)
            return compute_dot_products(users, vectors, queries.query_indices, candidates)

    @override
    def get_parameter_groups(self) -> list[dict[str, Any]]:
        """The influence embeddings are left out, because SparseTable updates them itself."""
        parameters = dict(self.named_parameters())
        parameters.pop(NODES, None)
        tokens = parameters.pop(TOKENS, None)
        without_decay = [] if tokens is None else [{"params": [tokens], "weight_decay": 0.0}]
        return [{"params": list(parameters.values())}, *without_decay]

    @override
    def summarise_test(self, batches: Iterable[tuple[QueryBatch, EncodedItems]]) -> dict[str, Any]:
        weights = []
        for queries, items in batches:
            triples = Triples(*queries.get_candidate_triples(), items.candidates.numpy(force=True))
            features = self._iterate_view_features(queries, triples, items.vectors)
            weights += list(map(self.news.compute_attention, features))
        means = dict(zip(self.news.views, torch.cat(weights).mean(dim=0).tolist(), strict=True))
        shares = ", ".join(f"{view} {share:.0%}" for view, share in means.items())
        missing_views = [view for view in self.settings.views if view not in means]
        return {
            "view_attention": means,
            "missing_views": missing_views,
            "notes": [f"Mean attention to the views of a test candidate: {shares}."],
            "warnings": [NO_CASCADES] if missing_views else [],
        }

    def _iterate_view_features(
        self, queries: QueryBatch, triples: Triples, tokens: Tensor
    ) -> Iterator[ViewFeatures]:
        """Training uses one batch, padded to a bucket size. Evaluation uses bounded batches."""
        assert queries.live
        if not self._feature_builder or self._feature_builder.live is not queries.live:
            self._feature_builder = ViewFeatureBuilder(
                self.settings, self.dimensions.ids, queries.live
            )
        node_vectors = self.get_parameter(NODES) if "diffusion" in self.news.views else None
        rows = np.arange(len(triples.items))
        if self.training:
            batches = [np.resize(rows, round_up_to_bucket(len(rows)))]
        else:
            batches = np.array_split(rows, len(rows) // TRIPLE_BATCH_SIZE + 1)
        for batch in batches:
            yield self._feature_builder.build_features(triples.take(batch), tokens, node_vectors)
