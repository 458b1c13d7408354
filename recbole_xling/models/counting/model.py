"""The counting rules."""

from typing import override

import numpy as np
import torch
from torch import Tensor

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.atomic.live_data import LiveData
from recbole_xling.live.traffic import HOUR
from recbole_xling.models.base import NewsModel, RetrievalScorer
from recbole_xling.models.counting import (
    NEWEST,
    RECENT_CLICKS,
    RECENT_CTR,
    SEEN_AUTHOR,
    WindowSettings,
)
from recbole_xling.models.inputs import Articles, ItemFeatures, TrainingOptions
from recbole_xling.models.queries import EncodedItems, QueryBatch
from recbole_xling.utils.errors import UserError

type Array = np.ndarray


class CountingRule(NewsModel):
    """Scores the target's articles by their traffic. Other items get negative infinity."""

    is_personalised = False

    def compute_scores(self, live: LiveData, users: Array, articles: Array, times: Array) -> Array:
        """`users` and `articles` are indices into the target's traffic."""
        raise NotImplementedError

    @override
    def build_item_features(self, articles: Articles) -> ItemFeatures:
        return {"empty": torch.empty(len(articles.table), 0)}

    @override
    def encode_items(self, features: ItemFeatures) -> Tensor:
        return features["empty"]

    @override
    def score_candidates(self, queries: QueryBatch, items: EncodedItems) -> Tensor:
        return self._score_traffic(queries)

    @override
    def build_retrieval_scorer(
        self, queries: QueryBatch, item_vectors: Tensor, pool: Tensor
    ) -> RetrievalScorer | None:
        if self.is_personalised:
            return None
        scores = item_vectors.new_zeros(len(item_vectors))
        scores[pool] = self._score_traffic(queries.build_anonymous_query(pool)).float()
        return lambda items: scores[items].repeat(len(queries), 1)

    @override
    def explain_scores(self, queries: QueryBatch, items: EncodedItems) -> None:
        return None

    def _score_traffic(self, queries: QueryBatch) -> Tensor:
        live = queries.live
        assert live
        users, items, times = queries.get_candidate_triples()
        is_target, articles = live.find_target_articles(items)
        scores = np.full(len(items), -np.inf)
        scores[is_target] = self.compute_scores(
            live, live.get_user_indices(users[is_target]), articles, times[is_target]
        )
        return torch.from_numpy(scores).to(queries.candidates.device)


class RecentClicks(CountingRule):
    spec = RECENT_CLICKS
    settings: WindowSettings

    @override
    def compute_scores(self, live: LiveData, users: Array, articles: Array, times: Array) -> Array:
        return live.target.counts(articles, times, self.settings.window_hours * HOUR).clicks


class RecentCTR(CountingRule):
    """Smoothed towards the site's rate, by one click and the exposures that one click takes."""

    spec = RECENT_CTR
    settings: WindowSettings

    @override
    def compute_scores(self, live: LiveData, users: Array, articles: Array, times: Array) -> Array:
        counts = live.target.counts(articles, times, self.settings.window_hours * HOUR)
        return (counts.clicks + 1) / (counts.showings + 1 / live.target.click_rate(times))


class Newest(CountingRule):
    spec = NEWEST

    @override
    def compute_scores(self, live: LiveData, users: Array, articles: Array, times: Array) -> Array:
        return 0 - live.target.age(articles, times)  # Negation would write -0.0 to scores.tsv.


class SeenAuthor(CountingRule):
    spec = SEEN_AUTHOR
    is_personalised = True

    @override
    def initialize(self, data: ConvertedData, options: TrainingOptions) -> None:
        if not data.list_labels("author", data.get_domain_mask("target")):
            raise UserError("SeenAuthor needs the articles' authors, and this log has none.")
        super().initialize(data, options)

    @override
    def compute_scores(self, live: LiveData, users: Array, articles: Array, times: Array) -> Array:
        assert live.cascades
        return live.cascades.count_author_clicks(users, articles, times)
