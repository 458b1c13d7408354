"""Samples each training click's negatives from its own impression."""

import numpy as np
import torch
from recbole.sampler.sampler import AbstractSampler
from torch import Tensor

from recbole_xling.atomic.converted_data import ConvertedData


class ImpressionSampler(AbstractSampler):
    """Its keys are impression ids, so negatives never cross between sites or periods."""

    def __init__(self, data: ConvertedData, device: torch.device | str = "cpu") -> None:
        super().__init__(distribution="uniform", alpha=1.0)
        negatives = data.candidates.where(~data.candidates["clicked"])
        self._offsets, self._lengths, self._items = (
            torch.from_numpy(array).to(device)
            for array in (negatives.offsets, negatives.lengths, negatives["item"])
        )
        self.random = np.random.default_rng(data.protocol.seed)

    def get_used_ids(self) -> None:
        """An impression's labels already say what was clicked."""

    def sample_by_key_ids(self, key_ids: Tensor | np.ndarray, num: int) -> Tensor:
        """`num` negatives in a row for each impression. They repeat only if it has fewer."""
        impressions = torch.as_tensor(key_ids, device=self._items.device)
        available = self._lengths[impressions]
        upper_bounds = (
            available.clamp(min=num) - num + torch.arange(num, device=available.device)[:, None]
        )
        samples = self._sample_up_to(upper_bounds)
        for step in range(1, num):  # Floyd's algorithm for a uniform subset
            taken = (samples[:step] == samples[step]).any(dim=0)
            samples[step] = torch.where(taken, upper_bounds[step], samples[step])
        return self._items[self._offsets[impressions] + samples % available].T.long().contiguous()

    def _sample_up_to(self, upper_bounds: Tensor) -> Tensor:
        """Sample an integer from 0 to each bound.

        A GPU uses its own generator, to avoid a transfer.
        """
        if upper_bounds.is_cpu:
            return torch.from_numpy(self.random.integers(upper_bounds.numpy() + 1))
        return torch.randint_like(upper_bounds, 2**62) % (upper_bounds + 1)
