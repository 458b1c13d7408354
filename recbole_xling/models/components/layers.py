"""Layers that the encoders share."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from recbole_xling.models.components.shapes import is_packing_device
from recbole_xling.utils.hardware import linear


class ByteDropout(nn.Module):
    """Dropout from one random byte per entry.

    Sampling a float for each is slower than the layer.
    """

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.dropped = round(probability * 256)

    @override
    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.dropped):
            return values
        words = torch.empty(values.numel() // 8 + 1, dtype=torch.int64, device=values.device)
        noise = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()]
        kept = noise.ge_(self.dropped).view_as(values).to(values.dtype)
        return values * kept.mul_(256 / (256 - self.dropped))


class AdditiveAttention(nn.Module):
    """Weighs each vector by `query . tanh(W vector + b)`."""

    def __init__(self, size: int, attention_size: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(size, attention_size)
        self.query = nn.Linear(attention_size, 1, bias=False)

    @override
    def forward(self, vectors: Tensor, members: Tensor, mask: Tensor) -> Tensor:
        """Return each row's weighted mean of `vectors[members]` where `mask` is true, or else
        zeros.

        With packing, a vector's logit is computed once, however many rows it is a member of.
        """
        if not is_packing_device(vectors):
            return self.pool_padded(functional.embedding(members, vectors), mask)
        weights = _apply_masked_softmax(
            functional.embedding(members, self._compute_logits(vectors)), mask
        )
        sizes = mask.sum(dim=1)
        return functional.embedding_bag(
            members[mask],
            vectors,
            sizes.cumsum(0) - sizes,
            mode="sum",
            per_sample_weights=weights[mask].to(vectors.dtype),
        ).to(weights.dtype)

    def pool_packed(self, vectors: Tensor, mask: Tensor) -> Tensor:
        """Pool `vectors`, which starts with the rows that `select_rows` returns for `mask`."""
        if not is_packing_device(vectors):
            return self.pool_padded(vectors[: mask.numel()].unflatten(0, mask.shape), mask)
        if not len(vectors):
            return self.query.weight.new_zeros(len(mask), vectors.shape[1])
        indices = (mask.flatten().cumsum(0) - 1).clamp_(min=0).view_as(mask)
        return self(vectors, indices, mask)

    def pool_padded(self, sequences: Tensor, mask: Tensor) -> Tensor:
        """Pool a padded batch of sequences."""
        weights = self.compute_weights(sequences, mask).to(sequences.dtype)
        return (weights[:, :, None] * sequences).sum(dim=1).to(self.query.weight.dtype)

    def compute_weights(self, sequences: Tensor, mask: Tensor) -> Tensor:
        return _apply_masked_softmax(self._compute_logits(sequences), mask) * mask

    def _compute_logits(self, vectors: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return self.query(self.hidden(vectors).tanh_()).to(self.query.weight.dtype)
        # tanh(x) is 2 sigmoid(2x) - 1, which a CPU computes faster. The softmax ignores the - 1.
        hidden = linear(vectors, 2 * self.hidden.weight, 2 * self.hidden.bias)
        return 2 * self.query(hidden.sigmoid_()).to(self.query.weight.dtype)


def _apply_masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    return logits.squeeze(-1).masked_fill(~mask, torch.finfo(logits.dtype).min).softmax(dim=-1)


def pack_histories(news: Tensor, histories: Tensor) -> PackedSequence:
    """Pack histories for a recurrent layer. An empty history becomes one step of padding."""
    lengths = histories.count_nonzero(dim=1).clamp(min=1).cpu()
    rows = pack_padded_sequence(histories, lengths, batch_first=True, enforce_sorted=False)
    return rows._replace(data=functional.embedding(rows.data, news))
