"""Weights with a Gaussian prior, which stay near a useful initial value unless clicks move them."""

from typing import override

import torch
from torch import Tensor, nn

from recbole_xling.utils.hardware import linear

SHARED_PRIOR_SCALE = 0.5
"""The prior standard deviation of the shared part, relative to that of a domain's part."""


class GaussianPriorModule(nn.Module):
    """Its parameters are offsets from the prior mean, in units of the prior standard deviation."""

    spread: Tensor
    """The prior's standard deviation."""

    def __init__(self, prior_std: Tensor, learning_rate_multiplier: float) -> None:
        """`prior_std=0` freezes a weight.

        `learning_rate_multiplier` scales `learning_rate` for this module.
        """
        super().__init__()
        self.register_buffer("spread", prior_std)
        self.learning_rate_multiplier = learning_rate_multiplier

    def compute_prior_penalty(self) -> Tensor:
        """Return the negative log-density of a standard normal prior, up to a constant."""
        return torch.stack([steps.square().sum() for steps in self.parameters()]).sum() / 2


class Correction(GaussianPriorModule):
    """A linear map that starts at zero."""

    def __init__(
        self, inputs: int, outputs: int, prior_std: float, learning_rate_multiplier: float
    ) -> None:
        super().__init__(torch.tensor(prior_std), learning_rate_multiplier)
        self.steps = nn.Parameter(torch.zeros(inputs, outputs))

    @override
    def forward(self, features: Tensor) -> Tensor:
        return self.spread * linear(features, self.steps.T)


class DomainWeights(GaussianPriorModule):
    """A weighted sum. Each weight has a part that both domains share, and a part for each domain.

    So what is specific to the source is not transferred, and the source's many clicks don't
    dominate the target's few.
    """

    start: Tensor
    """The prior's mean."""

    def __init__(
        self, prior_mean: Tensor, prior_std: Tensor, learning_rate_multiplier: float
    ) -> None:
        super().__init__(prior_std, learning_rate_multiplier)
        self.register_buffer("start", prior_mean)
        self.shared = nn.Parameter(torch.zeros_like(prior_mean))
        self.own = nn.Parameter(prior_mean.new_zeros(2, len(prior_mean)))

    @override
    def forward(self, features: Tensor) -> Tensor:
        """Return each row's sum for the target, and for the source."""
        return (
            features @ (self.start + self.spread * (SHARED_PRIOR_SCALE * self.shared + self.own)).T
        )


def select_domain(sums: Tensor, from_source: Tensor | None = None) -> Tensor:
    """Select each row's own domain from the output of DomainWeights. The default is the target."""
    target, source = sums.unbind(dim=1)
    return target if from_source is None else torch.where(from_source, source, target)
