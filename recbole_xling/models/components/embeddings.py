"""Layers for pretrained embeddings. `NewsModel.initialize` fills them from the converted data."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_xling.models.inputs import Dimensions


class TokenEmbedding(nn.Embedding):
    """The pretrained multilingual vector of each subword. Row 0 is padding.

    Serving appends rows for subwords that the training data lacked.
    """

    def __init__(
        self, dimensions: Dimensions, padding_idx: int | None = 0, freeze: bool = False
    ) -> None:
        shape = dimensions.token_count, dimensions.embedding_size
        super().__init__(*shape, padding_idx, _weight=torch.zeros(shape), _freeze=freeze)

    def append_rows(self, vectors: Tensor) -> None:
        self.weight = nn.Parameter(torch.cat([self.weight, vectors]), requires_grad=False)
        self.num_embeddings = len(self.weight)


class Centring(nn.Module):
    """Subtracts the target's mean sentence embedding, which mostly encodes its language."""

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(dimensions.sentence_size), requires_grad=False)

    @override
    def forward(self, sentence_embeddings: Tensor) -> Tensor:
        return functional.normalize(sentence_embeddings.float() - self.mean)


def compute_mean_direction(item_vectors: Tensor, histories: Tensor) -> Tensor:
    """Return the normalised sum of each history's vectors. An empty history gives zeros."""
    return functional.normalize(
        functional.embedding_bag(histories, item_vectors, mode="sum", padding_idx=0)
    )
