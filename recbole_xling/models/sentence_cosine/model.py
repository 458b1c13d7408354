"""The SentenceCosine model."""

from typing import override

from torch import Tensor

from recbole_xling.config.spec import ModelSettings
from recbole_xling.models.base import DualEncoderModel
from recbole_xling.models.components.embeddings import Centring, compute_mean_direction
from recbole_xling.models.inputs import Articles, Dimensions, ItemFeatures
from recbole_xling.models.queries import QueryBatch
from recbole_xling.models.sentence_cosine import SPEC


class SentenceCosine(DualEncoderModel):
    """Scores the cosine between a candidate's centred embedding and the history's mean."""

    spec = SPEC

    def __init__(self, settings: ModelSettings, dimensions: Dimensions) -> None:
        super().__init__(settings, dimensions)
        self.news = Centring(dimensions)

    @override
    def build_item_features(self, articles: Articles) -> ItemFeatures:
        return {"sentence_embeddings": articles.get_sentence_embeddings()}

    @override
    def encode_items(self, features: ItemFeatures) -> Tensor:
        return self.news(features["sentence_embeddings"])

    @override
    def encode_users(self, queries: QueryBatch, item_vectors: Tensor, histories: Tensor) -> Tensor:
        return compute_mean_direction(item_vectors, histories)
