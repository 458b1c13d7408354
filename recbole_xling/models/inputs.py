"""What a model is built from, and the features that it encodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import pandas as pd
import torch
from torch import Tensor, nn

from recbole_xling.atomic.converted_data import ConvertedData

type ItemFeatures = dict[str, Tensor]
"""Each tensor has a row for each item."""
type RawIds = list[str | None]
"""The id in the raw files for rows 1, 2... of a table. A row of the source domain has None."""


class Articles(Protocol):
    """A set of articles: all items of the training data, or those added to a catalogue."""

    @property
    def table(self) -> pd.DataFrame:
        """The columns article_id, title, category and author_id, with "" for a missing value."""

    def get_tokens(self, length: int, column: str = "title") -> Tensor:
        """Return the first `length` tokens of each title, as zero-padded TokenEmbedding rows."""

    def get_sentence_embeddings(self) -> Tensor:
        """Return each title's unit vector from the sentence encoder."""


@dataclass(frozen=True)
class Dimensions:
    """The sizes that depend on the data. With its settings, they determine a model's structure."""

    token_count: int
    embedding_size: int
    sentence_size: int
    live_signals: bool
    ids: dict[str, RawIds] = field(default_factory=dict)
    """For each of the model's tables by id. `users` defines `QueryBatch.user_rows`."""

    @classmethod
    def from_data(cls, data: ConvertedData, ids: dict[str, Any] | None = None) -> Self:
        token_count, embedding_size = data.vectors["token_vectors"].shape
        sentence_size = data.vectors["title_vectors"].shape[1]
        return cls(token_count, embedding_size, sentence_size, data.live is not None, ids or {})


@dataclass(frozen=True)
class TrainingOptions:
    """The shared settings that a model may need for training."""

    seed: int
    train_batch_size: int
    learning_rate: float
    show_progress: bool


class FeatureTable(nn.Module):
    """Holds ItemFeatures on the model's device, outside its state dict."""

    def __init__(self, features: ItemFeatures) -> None:
        super().__init__()
        for name, column in features.items():
            self.register_buffer(name, column, persistent=False)

    def select_rows(self, rows: Tensor) -> ItemFeatures:
        return {name: column[rows] for name, column in self.named_buffers(remove_duplicate=False)}


def get_target_ids(raw_ids: pd.Series, domains: pd.Series) -> RawIds:
    """Return `raw_ids` with None for the source, whose ids may equal unrelated target ids."""
    return raw_ids.astype(object).where(domains == "target", None).tolist()


def index_ids(ids: Sequence[str | None]) -> dict[str | None, int]:
    """Return the row of each id. Of duplicates, the last is kept."""
    return {id_: row for row, id_ in enumerate(ids, start=1)}


def find_rows(rows: dict[str | None, int], ids: Any) -> Tensor:
    """Look `ids` up in the result of `index_ids`. An unknown id gets row 0."""
    return torch.tensor([rows.get(id_, 0) for id_ in ids], dtype=torch.long)
