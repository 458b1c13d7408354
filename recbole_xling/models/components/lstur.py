"""LSTUR's user encoder: An et al., "Neural News Recommendation with Long- and Short-term User
Representations" (ACL 2019)."""

from typing import override

import torch
from torch import Tensor, nn

from recbole_xling.models.components.layers import pack_histories

USER_MASKING_PROBABILITY = 0.5
"""The share of training clicks whose user is treated as unknown."""


class LSTURUserEncoder(nn.Module):
    """A GRU over the history, which starts from the user's own vector."""

    def __init__(self, size: int, user_count: int) -> None:
        super().__init__()
        vectors = torch.zeros(user_count + 1, size)
        self.long_term = nn.Embedding.from_pretrained(vectors, freeze=False, padding_idx=0)
        self.short_term = nn.GRU(size, size)

    @override
    def forward(self, item_vectors: Tensor, histories: Tensor, rows: Tensor) -> Tensor:
        """`rows` has each user's row of `long_term`, or 0 for an unknown user."""
        if self.training:
            rows = rows * (torch.rand(len(rows), device=rows.device) >= USER_MASKING_PROBABILITY)
        initial_state = self.long_term(rows)
        _, last = self.short_term(pack_histories(item_vectors, histories), initial_state[None])
        return torch.where(histories[:, :1] != 0, last[0], initial_state)
