"""Confidence intervals for the difference between two models on the same impressions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import t

LEVEL = 0.95


class Interval(NamedTuple):
    difference: float
    low: float
    high: float
    """The interval over the sample of users, for these trained models."""
    low_with_seeds: float
    high_with_seeds: float
    """The interval that also includes the variance between seeds. NaN with one seed."""


def compute_paired_interval(
    differences: Sequence[np.ndarray], users: Sequence[np.ndarray]
) -> Interval:
    """Take, for each seed, the difference on each impression and that impression's user.

    The estimate is the mean of the seeds' means. Users are the sampling units, even where one
    appears under several seeds. The variance of the seeds' means is the noise of training.
    """
    seeds = len(differences)
    means = np.array([values.mean() for values in differences])
    estimate = float(means.mean())
    # The jackknife: the shift in a seed's mean when each user is left out.
    shifts = []
    for values, seed_users in zip(differences, users, strict=True):
        groups = pd.Series(values - values.mean()).groupby(seed_users)
        if groups.ngroups < 2:
            return Interval(estimate, np.nan, np.nan, np.nan, np.nan)
        shifts.append(groups.sum() / (len(values) - groups.size()))
    by_user = pd.concat(shifts, axis=1).fillna(0).to_numpy()

    width = _get_t_quantile(len(by_user)) * float(np.linalg.norm(by_user.mean(axis=1)))
    wider = np.nan
    if seeds > 1:
        # Training moves each user's difference, so the seeds' means vary by at least this much.
        # With few seeds their observed variance can be far below it by chance.
        min_variance = by_user.var(axis=1, ddof=1).sum()
        seed_variance = max(means.var(ddof=1), min_variance)
        # Each part gets its own t quantile (Banerjee). `width` already includes `min_variance`.
        excess = (
            _get_t_quantile(seeds) ** 2 * seed_variance
            - _get_t_quantile(len(by_user)) ** 2 * min_variance
        )
        wider = float(np.sqrt(width**2 + max(0, excess) / seeds))
    return Interval(
        estimate, estimate - width, estimate + width, estimate - wider, estimate + wider
    )


def _get_t_quantile(units: int) -> float:
    return float(t.ppf((1 + LEVEL) / 2, units - 1))
