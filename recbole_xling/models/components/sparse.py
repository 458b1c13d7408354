"""A table of vectors that is too large to update whole at every step."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_xling.utils import processes


class SparseTable(nn.Module):
    """Call `step` after each backward pass, to apply Adagrad to the rows that were used.

    Exclude it from other optimisers. Its state is one number for each row.
    """

    squares: Tensor

    def __init__(self, vectors: Tensor, learning_rate: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(vectors)
        self.learning_rate = learning_rate
        self.register_buffer("squares", torch.zeros(len(vectors)))

    @override
    def forward(self, rows: Tensor) -> Tensor:
        distinct, indices = rows.unique(return_inverse=True)
        return functional.embedding(
            indices, functional.embedding(distinct, self.weight, sparse=True)
        )

    @torch.no_grad()
    def step(self, all_reduce: bool = True) -> None:
        """`all_reduce` averages gradients over processes. NCCL can't average sparse ones."""
        weight = self.weight
        assert weight.grad is not None
        gradient, weight.grad = weight.grad.coalesce(), None
        if all_reduce and processes.get_world_size() > 1:
            parts = torch.stack(processes.all_gather(gradient.cpu()))
            gradient = (torch.sparse.sum(parts, 0) / len(parts)).coalesce().to(weight.device)
        [rows], values = gradient.indices(), gradient.values()
        self.squares[rows] += values.square().mean(dim=1)
        weight[rows] -= self.learning_rate * values / (self.squares[rows, None].sqrt() + 1e-10)
