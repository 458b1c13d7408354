"""An article's clicks over time, as of any timestamp: the input of IGNiteR's adoption view."""

import numpy as np

from recbole_xling.live.signals import SIGNALS
from recbole_xling.live.traffic import HOUR, Traffic

HOURS = 120
WINDOWS = np.append(60 * 2.0 ** np.arange(14), np.inf)
"""Window lengths in seconds, from a minute to six days, and then unbounded."""
RECENT_SIZE = len(WINDOWS) + 1 + len(SIGNALS)


def compute_hourly_series(traffic: Traffic, articles: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the paper's series: log1p twice of the clicks in each hour since publication.

    Future hours are 0.
    """
    ages = traffic.age(articles, times)
    hours = int(min(ages.max(initial=0) // HOUR + 1, HOURS))
    ends = np.minimum((times - ages)[:, None] + HOUR * np.arange(1, hours + 1), times[:, None])
    counts = np.diff(traffic.clicks_before(articles[:, None], ends), prepend=0)
    return np.pad(np.log1p(np.log1p(counts)), ((0, 0), (0, HOURS - hours))).astype(np.float32)


def compute_recent_series(traffic: Traffic, articles: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the logarithms of the clicks in each of WINDOWS, and of the age in minutes."""
    totals = traffic.clicks_before(articles[:, None], times[:, None] - np.append(0, WINDOWS))
    columns = [totals[:, :1] - totals[:, 1:], traffic.age(articles, times) / 60]
    return np.log1p(np.column_stack(columns)).astype(np.float32)
