"""Training steps, in one process or several. RecBole's own loop reads each loss on the host."""

from collections.abc import Callable, Iterable
from typing import override

import torch
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from recbole_xling.config.settings import GradientClipping
from recbole_xling.evaluation.scoring import DIVERGED
from recbole_xling.models.base import NewsModel
from recbole_xling.models.components.sparse import SparseTable
from recbole_xling.utils import processes
from recbole_xling.utils.errors import UserError

STEPS_PER_CHECK = 200

LossFunction = Callable[[Interaction], tuple[Tensor, ...]]


class StepRunner:
    def __init__(
        self,
        model: NewsModel,
        optimizer: torch.optim.Optimizer,
        clipping: GradientClipping | None,
        device: torch.device,
    ) -> None:
        self.device = device
        self.model, self.optimizer, self.clipping = model, optimizer, clipping
        self.tables = [part for part in model.modules() if isinstance(part, SparseTable)]
        self.terms: nn.Module = _LossModule(optimizer)
        if processes.get_world_size() > 1:
            self.terms = DistributedDataParallel(
                self.terms, find_unused_parameters=model.has_unused_parameters
            )

    def run_steps(self, batches: Iterable[Interaction], loss: LossFunction) -> tuple[float, ...]:
        """Take one optimiser step for each batch. Return the total of each loss term."""
        totals = torch.zeros(1, dtype=torch.float64, device=self.device)
        for step, batch in enumerate(batches, start=1):
            self.optimizer.zero_grad()
            terms = self.terms(loss, batch)
            terms.sum().backward()
            for table in self.tables:
                table.step()
            if self.clipping:
                nn.utils.clip_grad_norm_(self.model.parameters(), **self.clipping.model_dump())
            self.optimizer.step()
            totals = totals + terms.detach()
            if step % STEPS_PER_CHECK == 0:
                _compute_finite_mean(totals)
        return _compute_finite_mean(totals)


class _LossModule(nn.Module):
    """The module that DistributedDataParallel wraps.

    It has the optimiser's parameters and no buffers.
    """

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        super().__init__()
        groups = optimizer.param_groups
        self.weights = nn.ParameterList(weight for group in groups for weight in group["params"])

    @override
    def forward(self, loss: LossFunction, batch: Interaction) -> Tensor:
        return torch.stack(loss(batch))


def _compute_finite_mean(totals: Tensor) -> tuple[float, ...]:
    mean = torch.stack(processes.all_gather(totals.cpu())).mean(dim=0)
    if not mean.isfinite().all():
        raise UserError(DIVERGED)
    return tuple(mean.tolist())
