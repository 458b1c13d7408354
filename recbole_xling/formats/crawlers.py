"""Detects users whose click rate is implausible for a person."""

import numpy as np
import pandas as pd

WINDOW_SHARES = {86_400: 1.0, 3600: 0.5}
"""For each window in seconds, the share of `max_daily_clicks` that it may contain."""


def find_crawlers(
    users: np.ndarray, articles: np.ndarray, times: np.ndarray, max_daily_clicks: int
) -> np.ndarray:
    """Return the users who exceed the limit in any window. The clicks are in time order.

    Only a user's first click on an article counts, so reloading a page never makes a crawler.
    """
    is_active = np.bincount(users)[users] > max_daily_clicks * min(WINDOW_SHARES.values())
    users, articles, times = users[is_active], articles[is_active], times[is_active]
    rows = np.flatnonzero(~pd.Index(users.astype(np.int64) << 32 | articles).duplicated())
    rows = rows[np.argsort(users[rows], kind="stable")]
    users, times = users[rows], times[rows]
    crawlers = []
    for window, share in WINDOW_SHARES.items():
        limit = max(1, int(max_daily_clicks * share))
        is_same_user = users[limit:] == users[:-limit]
        crawlers.append(users[limit:][is_same_user & (times[limit:] - times[:-limit] < window)])
    return np.unique(np.concatenate(crawlers))
