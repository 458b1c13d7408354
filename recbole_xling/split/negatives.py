"""Samples negatives for logs that record clicks but no impressions."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from recbole_xling.formats.log import ClickLog
from recbole_xling.live.traffic import Traffic
from recbole_xling.utils.hashing import hash_rows
from recbole_xling.utils.ragged import Ragged

BLOCK_ENTRIES = 1_000_000
MIN_PROBE_LIMIT, PROBES_PER_NEGATIVE = 1000, 10
"""Bound the articles examined for one click, so that the time is linear in the number of clicks
even where a user has read nearly the whole stratum."""


class Stratum(IntEnum):
    """A class of articles at one time. A click's negatives come from its own article's class."""

    OUTSIDE_POOL = 0
    IN_POOL = 1
    DORMANT = 2
    """With the `live` pool: clicked before the window, and not in it."""
    UNCLICKED = 3
    """With the `live` pool: published, and not clicked so far."""


class _SearchRange(NamedTuple):
    """For each of `events`, `articles[starts[i]:][:sizes[i]]` contains its whole stratum."""

    events: np.ndarray
    articles: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray


class NegativeSampler:
    """Samples unread articles uniformly from the clicked article's stratum.

    `classify_articles` is the only definition of a pool, for clicked articles and negatives alike:
    a condition that only negatives have to meet would reveal the label.
    """

    def __init__(self, log: ClickLog, pool: str, count: int, seed: int, window: float) -> None:
        """`log` has all users' clicks. `window` is in seconds."""
        self.pool, self.count, self.window = pool, count, window
        self.authors = log.articles["author"].to_numpy()
        self.times = log.events["time"].to_numpy()
        self.users = log.events["user"].to_numpy(dtype=np.int64)
        self.articles = log.candidates["article"].astype(np.int64)
        self.published_at = log.articles["published_at"].to_numpy(dtype=float)
        self.available_at = Traffic.of(log).born
        self.lists_only_clicked_articles = log.lists_only_clicked_articles
        user_hashes = hash_rows(seed, "readers", log.user_ids)
        self.hashes = hash_rows(seed, "negatives", user_hashes[self.users], self.times)
        self.user_article_keys = pd.Index(self.users * len(self.authors) + self.articles)
        # Each article's clicks by event index, as one sorted array.
        self.key_stride = len(self.times) + 1
        click_keys = np.sort(self.articles * self.key_stride + np.arange(len(self.times)))
        self.click_keys = np.concatenate([[-1], click_keys])
        self.click_strata = self.classify_articles(np.arange(len(self.times)), self.articles)

    def classify_articles(self, events: np.ndarray, articles: np.ndarray) -> np.ndarray:
        """Return each article's Stratum at the time of its event, from earlier events alone."""
        now, available_at = self.times[events], self.available_at[articles]
        last_click_at = self._find_last_click_times(articles, now)
        is_clicked = np.isfinite(last_click_at)
        # If only clicked articles are listed, an unclicked one is listed because of a later click.
        in_pool = is_clicked if self.lists_only_clicked_articles else available_at < now
        if self.pool == "recent":
            in_pool = in_pool & (available_at >= now - self.window)
        if self.pool != "live":
            return np.where(in_pool, Stratum.IN_POOL, Stratum.OUTSIDE_POOL)
        is_outside = ~in_pool | (self.published_at[articles] > now)
        return np.select(
            [is_outside, last_click_at >= now - self.window, is_clicked],
            [Stratum.OUTSIDE_POOL, Stratum.IN_POOL, Stratum.DORMANT],
            Stratum.UNCLICKED,
        )

    def sample_negatives(self, events: np.ndarray) -> Ragged:
        """Return up to `count` negatives for each of `events`, which are in ascending order."""
        is_live = (self.click_strata[events] == Stratum.IN_POOL) & (self.pool == "live")
        ranges = [self._find_available_range(events[~is_live])]
        if is_live.any():
            ranges += self._find_live_ranges(events[is_live])
        negatives = Ragged.concatenate(list(map(self._sample_range, ranges)))
        return negatives.take(np.argsort(np.concatenate([part.events for part in ranges])))

    def _find_available_range(self, events: np.ndarray) -> _SearchRange:
        now, articles = self.times[events], np.argsort(self.available_at, kind="stable")
        since = now - (self.window if self.pool == "recent" else np.inf)
        starts, stops = np.searchsorted(self.available_at[articles], [since, now])
        return _SearchRange(events, articles, starts, stops - starts)

    def _find_live_ranges(self, events: np.ndarray) -> Iterator[_SearchRange]:
        now = self.times[events]
        periods, boundaries = np.unique(now // self.window, return_index=True)
        for period, members in zip(periods, np.split(events, boundaries[1:]), strict=True):
            start, stop = self.times.searchsorted(np.array([period - 1, period + 1]) * self.window)
            first_clicks = np.unique(self.articles[start:stop], return_index=True)[1]
            first_clicks = start + np.sort(first_clicks)
            sizes = np.searchsorted(self.times[first_clicks], self.times[members])
            yield _SearchRange(members, self.articles[first_clicks], np.zeros_like(sizes), sizes)

    def _find_last_click_times(self, articles: np.ndarray, now: np.ndarray) -> np.ndarray:
        """Return the time of each article's last click strictly before `now`, or -inf."""
        keys = articles * self.key_stride + np.searchsorted(self.times, now)
        previous_keys = self.click_keys[np.searchsorted(self.click_keys, keys) - 1]
        events = previous_keys - articles * self.key_stride
        return np.where(events >= 0, self.times[events.clip(0)], -np.inf)

    def _is_unread(self, events: np.ndarray, articles: np.ndarray) -> np.ndarray:
        """A user's own post counts as read."""
        keys = self.users[events] * len(self.authors) + articles
        clicks = self.user_article_keys.get_indexer(keys.ravel()).reshape(keys.shape)
        is_unread = (clicks < 0) | (self.times[clicks] > self.times[events])
        return np.asarray(is_unread & (self.authors[articles] != self.users[events]))

    def _sample_range(self, search_range: _SearchRange) -> Ragged:
        """Probe each range from a random offset by a random stride until `count` are found.

        A stride coprime to the size visits each article once, so a small range is exhausted.
        """
        events, articles, starts, sizes = search_range
        modulus, hashes = np.maximum(sizes, 1), self.hashes[events]
        offset = (hashes >> 32).astype(np.int64) % modulus
        stride = (hashes & 0xFFFFFFFF).astype(np.int64) % modulus
        while (has_common_factor := np.gcd(stride, modulus) != 1).any():
            stride[has_common_factor] += 1

        limits = np.minimum(sizes, max(MIN_PROBE_LIMIT, PROBES_PER_NEGATIVE * self.count))
        negatives = np.zeros((len(events), self.count), dtype=np.int32)
        counts = np.zeros(len(events), dtype=np.int64)
        steps = np.arange(self.count)
        while len(pending := np.flatnonzero((counts < self.count) & (limits > steps[0]))):
            for rows in np.array_split(pending, len(pending) * self.count // BLOCK_ENTRIES + 1):
                indices = (offset[rows, None] + stride[rows, None] * steps) % modulus[rows, None]
                probes = articles[starts[rows, None] + indices]
                accepted = (steps < limits[rows, None]) & self._is_unread(
                    events[rows, None], probes
                )
                row, column = accepted.nonzero()
                clicks = events[rows[row]]
                strata = self.classify_articles(clicks, probes[row, column])
                accepted[row, column] = strata == self.click_strata[clicks]
                slots = counts[rows, None] + accepted.cumsum(axis=1) - 1
                accepted &= slots < self.count
                negatives[rows[accepted.nonzero()[0]], slots[accepted]] = probes[accepted]
                counts[rows] += accepted.sum(axis=1)
            steps = steps + self.count
        return Ragged(counts, article=negatives[np.arange(self.count) < counts[:, None]])


def build_candidates(clicked: np.ndarray, negatives: Ragged) -> Ragged:
    """Return candidate lists that have each click first, and then its negatives."""
    starts = negatives.offsets[:-1]
    return Ragged(
        negatives.lengths + 1,
        article=np.insert(negatives["article"], starts, clicked),
        clicked=np.insert(np.zeros(len(negatives["article"]), dtype=bool), starts, True),
    )
