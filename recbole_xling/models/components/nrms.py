"""NRMS's news encoder and attention user encoder (equations 1 and 2)."""

from typing import override

from torch import Tensor, nn

from recbole_xling.models.components.embeddings import TokenEmbedding
from recbole_xling.models.components.layers import AdditiveAttention, ByteDropout
from recbole_xling.models.components.self_attention import (
    apply_fused_attention,
    apply_packed_attention,
    compute_table_weights,
)
from recbole_xling.models.components.shapes import (
    deduplicate,
    is_packing_device,
    pad_to_bucket_size,
)
from recbole_xling.models.inputs import Dimensions
from recbole_xling.utils.hardware import linear


class NewsEncoder(nn.Module):
    """Self-attention over a title's subword vectors, pooled by additive attention."""

    def __init__(
        self, dimensions: Dimensions, head_count: int, attention_size: int, dropout_prob: float
    ) -> None:
        super().__init__()
        size = dimensions.embedding_size
        self.heads, self.head_size = head_count, size // head_count
        self.tokens = TokenEmbedding(dimensions, padding_idx=None)
        self.query_key_value = nn.Linear(size, 3 * size, bias=False)
        for weight in self.query_key_value.weight.chunk(3):
            nn.init.xavier_uniform_(weight)
        self.dropout = ByteDropout(dropout_prob)
        self.pool = AdditiveAttention(size, attention_size)

    @override
    def forward(self, titles: Tensor) -> Tensor:
        """Return a vector for each row of tokens. Zeros on the right are padding."""
        if not is_packing_device(titles):
            context = apply_fused_attention(*self._project(titles), titles != 0, self.head_size)
            return self.pool.pool_padded(self.dropout(context), titles != 0)
        lengths, order = titles.count_nonzero(dim=1).sort(stable=True)
        titles = titles[order]
        mask = titles != 0
        group_lengths, group_sizes = lengths.unique_consecutive(return_counts=True)
        groups = list(zip(group_sizes.tolist(), group_lengths.tolist(), strict=True))
        context = apply_packed_attention(*self._project(titles[mask]), groups, self.head_size)
        return self.pool.pool_packed(self.dropout(context), mask).index_select(0, order.argsort())

    def _project(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return a table of queries, keys and values, and each token's row of it."""
        # NRMS has no position vectors, so all uses of a subword share a row.
        subwords, rows = deduplicate(tokens, self.tokens.num_embeddings)
        vectors = self.dropout(self.tokens(pad_to_bucket_size(subwords)))
        weights = compute_table_weights(self.query_key_value.weight, self.heads)
        return linear(vectors, weights.flatten(0, 2)).unflatten(1, weights.shape[:3]), rows


class UserEncoder(nn.Module):
    """Additive attention over a user's history. An empty history gives zeros."""

    def __init__(self, size: int, attention_size: int) -> None:
        super().__init__()
        self.pool = AdditiveAttention(size, attention_size)

    @override
    def forward(self, item_vectors: Tensor, histories: Tensor) -> Tensor:
        """`histories` holds rows of `item_vectors`, with 0 for padding."""
        if not self.training:  # Then `item_vectors` may be a whole catalogue.
            items, histories = deduplicate(histories)
            return self.pool(item_vectors[items], histories, items[histories] != 0)
        return self.pool(item_vectors, histories, histories != 0)
