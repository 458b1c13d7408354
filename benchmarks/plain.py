"""A straightforward padded NRMS, which is the reference for the optimised implementation."""

import torch
from torch import Tensor
from torch.nn import functional

from recbole_xling.models.components.layers import AdditiveAttention
from recbole_xling.models.components.nrms import NewsEncoder
from recbole_xling.models.xlingnrms.model import XLingNRMS


def pool_padded(pool: AdditiveAttention, vectors: Tensor, mask: Tensor) -> Tensor:
    logits = pool.query(torch.tanh(pool.hidden(vectors))).squeeze(-1)
    weights = logits.masked_fill(~mask, -1e9).softmax(dim=-1) * mask
    return (weights.unsqueeze(-1) * vectors).sum(dim=-2)


def encode_padded(encoder: NewsEncoder, titles: Tensor, dropout: float = 0.0) -> Tensor:
    """The encoder's weights on padded titles, with a dropout mask for every position."""
    mask = titles != 0
    projected = encoder.query_key_value(functional.dropout(encoder.tokens(titles), dropout))
    query, key, value = projected.unflatten(-1, (3, encoder.heads, -1)).permute(2, 0, 3, 1, 4)
    logits = query @ key.mT / query.shape[-1] ** 0.5
    weights = logits.masked_fill(~mask[:, None, None, :], -1e9).softmax(dim=-1)
    context = (weights @ value).transpose(1, 2).flatten(2)
    return pool_padded(encoder.pool, functional.dropout(context, dropout), mask)


def encode_without_deduplication(
    model: XLingNRMS, *documents: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Replaces XLingNRMS._encode_documents, for the paper's network."""
    flat = torch.cat([part.flatten() for part in documents])
    titles = model.variants.documents[flat[flat != 0]]
    news = encode_padded(model.news, titles, model.settings.dropout_prob).float()
    rows = ((flat != 0).cumsum(0) * (flat != 0)).split([part.numel() for part in documents])
    parts = [part.view_as(like) for part, like in zip(rows, documents, strict=True)]
    return functional.pad(news, (0, 0, 1, 0)), parts
