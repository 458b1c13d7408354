"""Simulated logs with the skew of real ones. They measure time and memory, never accuracy."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from recbole_xling.utils.ragged import Ragged

START, DAY = 1_483_225_200, 86_400
SYLLABLES = ["".join(letters) for letters in product("bdfgklmn", "aeio")]
WORDS = np.array(["".join(parts) for parts in product(SYLLABLES, repeat=3)])


@dataclass(frozen=True)
class Shape:
    events: int
    users: int
    articles: int
    days: int = 7
    shown: float = 1
    """The median number of candidates. With 1, events are bare clicks."""
    history: float = 0
    """The median number of clicks before the log."""

    def scale_by(self, share: float) -> "Shape":
        counts = (max(round(share * n), 50) for n in (self.events, self.users, self.articles))
        return Shape(*counts, self.days, self.shown, self.history)


class SimulatedLog:
    """A few users make most events, and a few fresh articles get most of the attention."""

    def __init__(self, shape: Shape, seed: int = 0) -> None:
        self.shape = shape
        self.random = random = np.random.default_rng(seed)
        self.times = START + np.sort(random.integers(shape.days * DAY, size=shape.events))
        activity = random.lognormal(0, 1, shape.users)
        self.users = random.choice(shape.users, shape.events, p=activity / activity.sum())
        lengths = random.lognormal(2.6, 0.3, shape.articles).astype(int).clip(3)
        words = np.split(WORDS[self._sample_zipf(len(WORDS), lengths.sum())], lengths.cumsum()[:-1])
        self.titles = [" ".join(title) for title in words]
        self.shown = self._sample_candidates()
        history_lengths = (
            (shape.history * random.lognormal(0, 1.1, shape.users)).astype(int).clip(0, 800)
        )
        self.histories = Ragged(
            history_lengths, article=self._sample_zipf(shape.articles, history_lengths.sum())
        )

    def _sample_candidates(self) -> Ragged:
        shape, random = self.shape, self.random
        lengths = np.ones(shape.events, dtype=int)
        if shape.shown > 1:
            lengths = (shape.shown * random.lognormal(0, 1, shape.events)).astype(int).clip(2, 300)
        # Each six hours have their own most popular articles.
        periods = ((self.times - START) // (DAY // 4)).astype(np.int32)
        newest = np.repeat(periods * (shape.articles // (4 * shape.days)), lengths)
        articles = (newest - self._sample_zipf(shape.articles, len(newest))) % shape.articles
        shown = Ragged(lengths, article=articles)
        clicked = random.random(len(articles), np.float32) < 0.014
        clicked[shown.offsets[:-1] + random.integers(lengths)] = True
        return shown.replace(clicked=clicked)

    def _sample_zipf(self, count: int, size: int) -> np.ndarray:
        """Numbers below `count`, by Zipf's law."""
        return (count ** self.random.random(size, np.float32)).astype(np.int32) - 1
