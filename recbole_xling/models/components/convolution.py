"""The title CNN of IGNiteR, NAML and LSTUR, and the category that the last two add to it."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_xling.models.components.embeddings import TokenEmbedding
from recbole_xling.models.components.layers import AdditiveAttention, ByteDropout
from recbole_xling.models.components.shapes import deduplicate, pad_to_bucket_size, select_rows
from recbole_xling.models.inputs import Dimensions

WIDTH = 3
CATEGORY_SIZE = 100


class ConvEncoder(nn.Module):
    """A convolution of width 3 over a title's subword vectors, pooled by additive attention."""

    def __init__(
        self, dimensions: Dimensions, size: int, attention_size: int, dropout_prob: float
    ) -> None:
        super().__init__()
        self.tokens = TokenEmbedding(dimensions)
        self.taps = nn.Linear(dimensions.embedding_size, WIDTH * size, bias=False)
        self.bias = nn.Parameter(torch.zeros(size))
        self.dropout = ByteDropout(dropout_prob)
        self.pool = AdditiveAttention(size, attention_size)

    @override
    def forward(self, titles: Tensor) -> Tensor:
        """Return a vector for each row of tokens. Zeros on the right are padding."""
        mask = titles != 0
        windows = select_rows(functional.pad(titles, (1, 1)).unfold(1, WIDTH, 1), mask)
        # Each distinct subword is multiplied once, and a window adds up three of the products.
        subwords, rows = deduplicate(pad_to_bucket_size(windows), self.tokens.num_embeddings)
        vectors = self.dropout(self.tokens(pad_to_bucket_size(subwords)))
        products = self.taps(vectors).view(-1, len(self.bias)).float()
        taps = WIDTH * rows + torch.arange(WIDTH, device=rows.device)
        context = functional.embedding_bag(taps, products, mode="sum") + self.bias
        return self.pool.pool_packed(self.dropout(context.relu()), mask)


class CategoryEncoder(ConvEncoder):
    """NAML weighs a title's vector against its category's by attention. LSTUR joins the two."""

    def __init__(
        self,
        dimensions: Dimensions,
        category_count: int,
        concatenates: bool,
        attention_size: int,
        dropout_prob: float,
    ) -> None:
        size = dimensions.embedding_size
        super().__init__(
            dimensions, size - concatenates * (size // 4), attention_size, dropout_prob
        )
        self.fusion = None if concatenates else AdditiveAttention(size, attention_size)
        table = nn.Embedding(
            category_count + 1, size // 4 if concatenates else CATEGORY_SIZE, padding_idx=0
        )
        nn.init.normal_(table.weight[1:], std=0.1)
        dense = [] if concatenates else [nn.Linear(CATEGORY_SIZE, size), nn.ReLU()]
        self.category = nn.Sequential(table, *dense)

    @override
    def forward(self, documents: Tensor) -> Tensor:
        """The last column is the category, or 0 for none. The others are the title's tokens."""
        title = super().forward(documents[:, :-1])
        categories = documents[:, -1]
        category = self.category(categories).to(title.dtype)
        if self.fusion is None:
            return torch.cat([title, category], dim=1)
        mask = torch.stack([documents[:, 0] != 0, categories != 0], dim=1)
        return self.fusion.pool_padded(torch.stack([title, category], dim=1), mask)
