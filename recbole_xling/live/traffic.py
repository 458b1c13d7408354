"""All events of one site, and their counts before any timestamp."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from recbole_xling.formats.log import ClickLog
from recbole_xling.live.prefix_sums import PrefixSumIndex
from recbole_xling.utils.ragged import Ragged

HOUR, DAY = 3600, 86_400
CLICK = 1 << 20
"""The fixed-point scale of expected clicks."""


class Counts(NamedTuple):
    clicks: np.ndarray
    showings: np.ndarray
    """The number of exposures."""
    expected: np.ndarray
    """The clicks that these exposures would get if users chose at random."""


@dataclass(frozen=True)
class Traffic:
    """Queries give a time for each article, and count only events strictly before it.

    In a log without impressions, each click counts as a exposure of every live article.
    """

    times: np.ndarray
    """The time of each event, in ascending order."""
    users: np.ndarray
    shown: Ragged
    """For each event: article, clicked and perhaps parent."""
    published: np.ndarray
    """The publication time of each article, or NaN if it is unknown."""
    has_impressions: bool

    @classmethod
    def of(cls, log: ClickLog, until: float = np.inf) -> Self:
        events = np.flatnonzero(log.events["time"] < until)
        return cls(
            log.events["time"].to_numpy(dtype=float)[events],
            log.events["user"].to_numpy(dtype=np.int64)[events],
            log.candidates.take(events),
            log.articles["published_at"].to_numpy(dtype=float),
            log.has_impressions,
        )

    def counts(self, articles: np.ndarray, times: np.ndarray, window: float) -> Counts:
        """Return each article's counts in the `window` seconds before its time."""
        start, stop = self._get_event_indices(times, window)
        exposures, clicks, expected = self._by_article.sum_range(articles, start, stop)
        if self.has_impressions:
            return Counts(clicks, exposures, expected / CLICK)
        since = np.maximum(start, self._first_event_index[articles])
        exposures = np.maximum(stop - since, 0)
        return Counts(clicks, exposures, exposures * self.click_rate(times))

    def clicks_before(self, articles: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return all of each article's clicks so far. The arrays broadcast together."""
        return self._by_article.sum_before(articles, np.searchsorted(self.times, times))[1]

    def click_rate(self, times: np.ndarray) -> np.ndarray:
        """Return the whole site's clicks per exposure in the last day."""
        start, stop = self._get_event_indices(times, DAY)
        if not self.has_impressions:
            return 1 / np.maximum(stop - np.searchsorted(self._superseded, times), 1)
        clicks, exposures = self._clicks_before, self.shown.offsets
        return (clicks[stop] - clicks[start] + 1) / (exposures[stop] - exposures[start] + 1)

    def age(self, articles: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the seconds since each article became available."""
        return np.maximum(times - self.born[articles], 0)

    def counts_for_reader(
        self, users: np.ndarray, articles: np.ndarray, times: np.ndarray, window: float
    ) -> list[np.ndarray]:
        """Return each user's exposure and click counts for the article in the window."""
        return self._by_user.sum_range(
            self._get_pair_keys(users, articles), *self._get_event_indices(times, window)
        )

    def _get_event_indices(self, times: np.ndarray, window: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the index range of the events in the `window` seconds before each time."""
        return np.searchsorted(self.times, times - window), np.searchsorted(self.times, times)

    @cached_property
    def chance(self) -> np.ndarray:
        """For each event, the clicks that a candidate would get at random, in units of CLICK."""
        return np.diff(self._clicks_before) * CLICK // np.maximum(self.shown.lengths, 1)

    def _get_pair_keys(self, users: np.ndarray, articles: np.ndarray) -> np.ndarray:
        return users * len(self.published) + articles

    @cached_property
    def _by_article(self) -> PrefixSumIndex:
        events = self.shown.get_row_indices()
        return PrefixSumIndex(
            self.shown["article"], events, self.shown["clicked"], self.chance[events]
        )

    @cached_property
    def _by_user(self) -> PrefixSumIndex:
        events = self.shown.get_row_indices()
        pairs = self._get_pair_keys(self.users[events], self.shown["article"])
        return PrefixSumIndex(pairs, events, self.shown["clicked"])

    @cached_property
    def _clicks_before(self) -> np.ndarray:
        return np.concatenate([[0], self.shown.count(self.shown["clicked"]).cumsum()])

    @cached_property
    def _first_event_index(self) -> np.ndarray:
        first = np.full(len(self.published), len(self.times))
        np.minimum.at(first, self.shown["article"], self.shown.get_row_indices())
        return first

    @cached_property
    def born(self) -> np.ndarray:
        """Each article's availability time: its publication or its first event, whichever is
        earlier.
        """
        # An edit can move a publication time into the future.
        return np.fmin(self.published, np.append(self.times, np.inf)[self._first_event_index])

    @cached_property
    def _superseded(self) -> np.ndarray:
        """When each click stops keeping its article live: at the next one, or after a day."""
        order = np.argsort(self.shown["article"], kind="stable")
        articles, times = self.shown["article"][order], self.times[order]
        following = np.where(np.diff(articles, append=-1) == 0, np.roll(times, -1), np.inf)
        return np.sort(np.minimum(following, times + DAY))
