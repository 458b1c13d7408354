"""The traffic of each domain, queried by internal user and item ids, which count from 1."""

import numpy as np

from recbole_xling.atomic.traffic_file import DomainTraffic
from recbole_xling.formats.log import UNKNOWN_USER_INDEX
from recbole_xling.live.adoption import Adoption
from recbole_xling.live.signals import SIGNALS


class LiveData:
    def __init__(self, domains: dict[str, DomainTraffic]) -> None:
        """`domains` is keyed by domain, with the target last."""
        self.target, self.cascades = domains["target"].traffic, domains["target"].cascades
        self._views = [Adoption(domain.traffic) for domain in domains.values()]
        self._article_rows = np.concatenate(
            [[0], *(domain.article_rows for domain in domains.values())]
        )
        self._user_rows = np.concatenate(
            [[UNKNOWN_USER_INDEX], *(domain.user_rows for domain in domains.values())]
        )
        sizes = [len(domain.article_rows) for domain in domains.values()]
        self._domain_of_item = np.repeat(np.arange(-1, len(domains)), [1, *sizes])

    def find_target_articles(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of the target's items, and their indices in the target's traffic."""
        rows = self._domain_of_item[items] == len(self._views) - 1
        return rows, self._article_rows[items[rows]]

    def get_user_indices(self, users: np.ndarray) -> np.ndarray:
        """Return each user's index in their domain's traffic. User 0 is the unknown user."""
        return self._user_rows[users]

    def compute_signals(
        self, users: np.ndarray, items: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """Return a row of SIGNALS for each item, from its domain's traffic. User 0 is unknown."""
        signals = np.zeros((len(items), len(SIGNALS)), dtype=np.float32)
        for domain, view in enumerate(self._views):
            if (rows := self._domain_of_item[items] == domain).any():
                signals[rows] = view.signals(
                    self._user_rows[users[rows]], self._article_rows[items[rows]], times[rows]
                )
        return signals
