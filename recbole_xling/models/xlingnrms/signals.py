"""The term that live signals add to XLingNRMS's score."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor

from recbole_xling.live.signals import SIGNALS
from recbole_xling.models.components.priors import DomainWeights, select_domain
from recbole_xling.models.queries import QueryBatch


class GaussianPrior(NamedTuple):
    mean: float
    std: float = 0.4


PRIORS = {
    "day_lift": GaussianPrior(1.0),
    "four_hour_lift": GaussianPrior(1.0),
    "hour_lift": GaussianPrior(1.0),
    "age_lift": GaussianPrior(0.7),  # Age and exposure are correlated, so neither counts in full.
    "exposure_lift": GaussianPrior(0.7),
    "repeat_lift": GaussianPrior(1.0),
    "placement": GaussianPrior(0.0, std=1.0),  # It varies little, and its sign depends on the site.
    "age": GaussianPrior(0.0),
    "times_shown": GaussianPrior(0.0),
}


class SignalWeights(DomainWeights):
    """A weighted sum of the live signals. The weights of `ignored_signals` stay at zero."""

    def __init__(self, ignored_signals: Collection[str]) -> None:
        priors = PRIORS | dict.fromkeys(ignored_signals, GaussianPrior(0.0, std=0.0))
        means, stds = map(torch.tensor, zip(*(priors[name] for name in SIGNALS), strict=True))
        super().__init__(means, stds, learning_rate_multiplier=50)

    def score_signals(self, queries: QueryBatch) -> Tensor:
        assert queries.live
        signals = torch.from_numpy(queries.live.compute_signals(*queries.get_candidate_triples()))
        return select_domain(
            self(signals.to(queries.candidates.device)), queries.candidate_from_source
        )
