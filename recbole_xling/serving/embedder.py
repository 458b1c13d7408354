"""Encodes new articles with a saved model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_xling.models.inputs import FeatureTable
from recbole_xling.persistence.model_directory import SavedModel
from recbole_xling.text.sentence_encoder import SentenceEncoder
from recbole_xling.text.vocabulary import Vocabulary
from recbole_xling.utils.cache import TextCache
from recbole_xling.utils.errors import UserError

ARTICLE_COLUMNS = ["article_id", "title", "category", "author_id"]


class Embedder:
    def __init__(
        self, saved: SavedModel, device: torch.device, cache: TextCache | None, show_progress: bool
    ) -> None:
        self._saved, self._cache, self._show_progress = saved, cache, show_progress
        self._vocabulary, self.device = saved.vocabulary, device

    @torch.no_grad()
    def encode_articles(self, table: pd.DataFrame) -> Tensor:
        """Return the model's `encode_items` for each row. Only the column `title` is required."""
        model = self._saved.model
        articles = NewArticles(table.reindex(columns=ARTICLE_COLUMNS, fill_value=""), self)
        features = FeatureTable(model.build_item_features(articles)).to(self.device)
        return model.encode_in_batches(
            torch.arange(len(table), device=self.device), features.select_rows
        )

    def tokenize_titles(self, titles: list[str], length: int) -> Tensor:
        if not self._vocabulary:
            raise UserError(f"{self._saved.name} reads tokens, so it needs a TokenEmbedding layer.")
        pieces = self._vocabulary.encode(titles)
        if len(unseen := np.unique(pieces["subword"][pieces["token"] == 0])):
            self._vocabulary = self._add_subwords(self._vocabulary, unseen)
            pieces = self._vocabulary.add_token_rows(pieces)
        return torch.from_numpy(pieces.to_padded("token", length))

    def _add_subwords(self, vocabulary: Vocabulary, subwords: np.ndarray) -> Vocabulary:
        """Give them the vectors that they would have had at the start of training."""
        vectors = vocabulary.project(self.sentence_encoder.embed_subwords(subwords.tolist()))
        for embedding in self._saved.model.token_embeddings:
            embedding.append_rows(torch.as_tensor(vectors, device=self.device))
        return replace(vocabulary, subwords=np.concatenate([vocabulary.subwords, subwords]))

    @cached_property
    def sentence_encoder(self) -> SentenceEncoder:
        expected = self._saved.sentence_encoder
        encoder = SentenceEncoder(expected["name"], self.device, self._cache, self._show_progress)
        if encoder.digest != expected["weights_sha256"]:
            raise UserError(
                f"'{encoder.name}' is not the sentence encoder that this model was trained with, "
                "or has changed since. Set sentence_encoder to the directory of that one."
            )
        return encoder


@dataclass(frozen=True)
class NewArticles:
    """Implements `models.inputs.Articles`. Only the features that a model asks for are computed."""

    table: pd.DataFrame
    embedder: Embedder

    def get_tokens(self, length: int, column: str = "title") -> Tensor:
        return self.embedder.tokenize_titles(self.table[column].tolist(), length)

    def get_sentence_embeddings(self) -> Tensor:
        titles = self.table["title"].tolist()
        return torch.from_numpy(self.embedder.sentence_encoder.embed_titles(titles))
