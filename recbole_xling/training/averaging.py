"""Weight averaging, which reduces the noise of single steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import torch


@contextmanager
def average_weights(optimizer: torch.optim.Optimizer) -> Iterator[None]:
    """Set each weight to the mean of its values after the optimiser steps inside the block."""
    weights = [weight.detach() for group in optimizer.param_groups for weight in group["params"]]
    means, steps = [weight.clone() for weight in weights], count(1)

    def update_means(*_: Any) -> None:
        share = 1 / next(steps)
        for mean, weight in zip(means, weights, strict=True):
            mean.lerp_(weight, share)

    with optimizer.register_step_post_hook(update_means):
        yield
    for weight, mean in zip(weights, means, strict=True):
        weight.copy_(mean)
