"""The live signals: how fast an article is being clicked, in units that hold on any site.

Most signals are lifts: the log of the clicks over the clicks expected by chance. A lift means the
same on a large site and a small one, and is near 0 where there is too little traffic.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from recbole_xling.live.prefix_sums import PrefixSumIndex
from recbole_xling.live.signals import SIGNALS
from recbole_xling.live.traffic import CLICK, DAY, HOUR, Traffic

WINDOWS = {"day_lift": DAY, "four_hour_lift": 4 * HOUR, "hour_lift": HOUR}
GROUPS = ("age_lift", "exposure_lift", "repeat_lift")
QUARTER_HOUR, WEEK = HOUR // 4, 7 * DAY
ARTICLE_PSEUDOCOUNT, GROUP_PSEUDOCOUNT = 5, 30
"""Clicks added to the numerator and the denominator of a lift."""
CLICK_ONLY_PSEUDOCOUNT = 1
"""Smaller, because articles differ far more in their clicks than in their click rates."""
BUCKET_COUNT = 64
BLOCK_ENTRIES = 1_000_000


class ExposureContext(NamedTuple):
    """What is known about some exposures at their own timestamps."""

    times_shown: np.ndarray
    groups: list[np.ndarray]
    """For each of GROUPS, keys that are equal for exposures that are similar in that respect."""


class Adoption:
    def __init__(self, traffic: Traffic) -> None:
        self.traffic = traffic

    def signals(self, users: np.ndarray, articles: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return a row of SIGNALS for each triple of a user, an article and a time."""
        traffic = self.traffic
        windows = [traffic.counts(articles, times, span) for span in WINDOWS.values()]
        pseudocount = ARTICLE_PSEUDOCOUNT if traffic.has_impressions else CLICK_ONLY_PSEUDOCOUNT
        signals = {"age": np.log1p(traffic.age(articles, times) / HOUR)}
        explained = np.zeros(len(times))
        for name, counts in zip(WINDOWS, windows, strict=True):
            # Each lift is the residual of the longer windows, so a busy site uses shorter ones.
            signals[name] = _compute_lift(
                counts.clicks, counts.expected * np.exp(explained), pseudocount
            )
            explained += signals[name]

        if traffic.has_impressions:
            now = self._get_exposure_context(users, articles, times)
            week = _get_hour_index(times - WEEK), _get_hour_index(times)  # up to the last full hour
            for name, prefix_sums, keys in zip(GROUPS, self._by_group, now.groups, strict=True):
                _, clicks, expected = prefix_sums.sum_range(keys, *week)
                signals[name] = _compute_lift(clicks, expected / CLICK, GROUP_PSEUDOCOUNT)
            hour = windows[-1]
            expected_exposure_count = hour.expected / traffic.click_rate(times)
            signals["placement"] = _compute_lift(
                expected_exposure_count, hour.showings, pseudocount=1
            )
            signals["times_shown"] = np.log1p(now.times_shown)
        unknown = np.zeros(len(times))
        return np.column_stack([signals.get(name, unknown) for name in SIGNALS]).astype(np.float32)

    def _get_exposure_context(
        self, users: np.ndarray, articles: np.ndarray, times: np.ndarray
    ) -> ExposureContext:
        traffic = self.traffic
        day, recent = (traffic.counts(articles, times, span) for span in (DAY, QUARTER_HOUR))
        age = traffic.age(articles, times)
        shown, clicked = traffic.counts_for_reader(users, articles, times, WEEK)
        groups = [
            _compute_log2_bucket(age / QUARTER_HOUR),
            _compute_log2_bucket(4 * recent.expected) * BUCKET_COUNT
            + _compute_log2_bucket(2 * day.expected),
            _compute_log2_bucket(shown) * 2 + (clicked > 0),
        ]
        return ExposureContext(shown, groups)

    @cached_property
    def _by_group(self) -> list[PrefixSumIndex]:
        """Clicks and expected clicks, with an entry for each key and hour."""
        traffic, parts = self.traffic, []
        blocks = traffic.shown.offsets[-1] // BLOCK_ENTRIES + 1
        for block in np.array_split(np.arange(len(traffic.times)), blocks):
            shown = traffic.shown.take(block)
            # Searches for one article after another stay in the processor's cache.
            order = np.argsort(shown["article"], kind="stable")
            events = block[shown.get_row_indices()[order]]
            times = traffic.times[events]
            now = self._get_exposure_context(traffic.users[events], shown["article"][order], times)
            amounts = {"clicks": shown["clicked"][order], "expected": traffic.chance[events]}
            frame = pd.DataFrame(amounts)
            parts.append(
                [frame.groupby([keys, _get_hour_index(times)]).sum() for keys in now.groups]
            )
        tables = (
            pd.concat(sums).reset_index(allow_duplicates=True) for sums in zip(*parts, strict=True)
        )
        return [PrefixSumIndex(*table.to_numpy(dtype=np.int64).T) for table in tables]


def _get_hour_index(times: np.ndarray) -> np.ndarray:
    return (times // HOUR).astype(np.int64)


def _compute_lift(observed: np.ndarray, expected: np.ndarray, pseudocount: float) -> np.ndarray:
    return np.log((observed + pseudocount) / (expected + pseudocount))


def _compute_log2_bucket(amounts: np.ndarray) -> np.ndarray:
    """Return floor(log2(1 + amounts))."""
    return np.frexp(amounts + 1.0)[1].astype(np.int16) - 1
