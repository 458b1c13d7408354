"""The users who had reposted an article before any timestamp, and a user's ties with them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from recbole_xling.formats.log import UNKNOWN_USER_INDEX, ClickLog
from recbole_xling.live.prefix_sums import PrefixSumIndex
from recbole_xling.live.traffic import Traffic
from recbole_xling.utils.ragged import Ragged

TIES = (
    "clicks",
    "clicks on the author",
    "author is a neighbour",
    "adopters",
    "neighbours among them",
    "co-clicks",
    "co-clicks, rare ones weighing more",
)
MAX_COCLICK_HISTORY_LENGTH = 20
RARITY_PSEUDOCOUNT, RARITY_SCALE = 10, 1000


class Adoptions(NamedTuple):
    """Each user's first click on each article by another author, in time order."""

    users: np.ndarray
    articles: np.ndarray
    times: np.ndarray
    parents: np.ndarray


@dataclass(frozen=True)
class Cascades:
    """A query has a user, an article and a time in each row, and counts only earlier events."""

    traffic: Traffic
    user_ids: np.ndarray
    authors: np.ndarray
    """The user index of each article's author."""
    follows: np.ndarray

    @classmethod
    def from_log(cls, log: ClickLog, traffic: Traffic) -> Self:
        return cls(traffic, log.user_ids, log.articles["author"].to_numpy(), log.follows)

    @cached_property
    def adoptions(self) -> Adoptions:
        clicks = self.traffic.shown.where(self.traffic.shown["clicked"])
        events, articles = clicks.get_row_indices(), clicks["article"].astype(np.int64)
        users = self.traffic.users[events]
        parents = clicks.columns.get("parent", np.full(len(users), UNKNOWN_USER_INDEX))
        first = ~pd.Index(self._get_pair_keys(users, articles)).duplicated()
        kept = first & (users != self.authors[articles])
        return Adoptions(
            users[kept], articles[kept], self.traffic.times[events[kept]], parents[kept]
        )

    @cached_property
    def adopters(self) -> Ragged:
        """For each article, the `user` and `time` of its adoptions in time order."""
        users, articles, times, _ = self.adoptions
        return Ragged.group_by_row(articles, len(self.authors), user=users, time=times)

    def count_adopters(self, articles: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the number of each article's `adopters` before the time."""
        return self._by_article.sum_before(articles, self._get_event_indices(times))[0]

    def find_adopting_neighbours(
        self, users: np.ndarray, articles: np.ndarray, times: np.ndarray
    ) -> Ragged:
        """Return, for each row, the `index` in `adopters` of the user's neighbours who had adopted
        it.
        """
        return self._filter_adopters(self._get_neighbours(users, times), articles, times)

    def _filter_adopters(
        self, neighbours: Ragged, articles: np.ndarray, times: np.ndarray
    ) -> Ragged:
        rows = neighbours.get_row_indices()
        found = self._adopter_index.get_indexer(
            self._get_pair_keys(neighbours["user"], articles[rows])
        )
        earlier = found >= 0
        earlier[earlier] = self.adopters["time"][found[earlier]] < times[rows[earlier]]
        indices = found - self.adopters.offsets[articles[rows]]
        return Ragged(neighbours.lengths, index=indices).where(earlier)

    def count_author_clicks(
        self, users: np.ndarray, articles: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """Return the number of articles by the same author that the user had adopted."""
        authors = self.authors[articles]
        counts = self._by_author.sum_before(
            self._get_author_keys(users, authors), self._get_event_indices(times)
        )[0]
        return np.asarray(counts * (authors != UNKNOWN_USER_INDEX))

    def compute_ties(
        self, users: np.ndarray, articles: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """Return the logarithms of TIES for each row."""
        indices = self._get_event_indices(times)
        click_counts = self._by_user.sum_before(users, indices)[0]
        latest_clicks = self._get_latest_clicks(users, click_counts)
        rows, history_items = latest_clicks.get_row_indices(), latest_clicks["article"]
        shared = self._by_pair.sum_before(
            self._get_pair_keys(history_items, articles[rows]), indices[rows]
        )[0]
        adopter_counts = self._by_article.sum_before(history_items, indices[rows])[0]
        neighbours = self._get_neighbours(users, times)
        counts = [
            click_counts,
            self.count_author_clicks(users, articles, times),
            neighbours.count(
                neighbours["user"] == self.authors[articles][neighbours.get_row_indices()]
            ),
            self._by_article.sum_before(articles, indices)[0],
            self._filter_adopters(neighbours, articles, times).lengths,
            np.bincount(rows, shared, len(users)),
            np.bincount(
                rows, RARITY_SCALE * shared / (adopter_counts + RARITY_PSEUDOCOUNT), len(users)
            ),
        ]
        return np.log1p(np.column_stack(counts)).astype(np.float32)

    def _get_event_indices(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.adoptions.times, times)

    def _get_pair_keys(self, others: np.ndarray, articles: np.ndarray) -> np.ndarray:
        return others.astype(np.int64) * len(self.authors) + articles

    def _get_author_keys(self, users: np.ndarray, authors: np.ndarray) -> np.ndarray:
        return users * (len(self.user_ids) + 1) + authors + 1

    def _group_by_user(self, users: np.ndarray, **columns: np.ndarray) -> Ragged:
        """An empty last row serves UNKNOWN_USER_INDEX."""
        return Ragged.group_by_row(users, len(self.user_ids) + 1, **columns)

    def _get_neighbours(self, users: np.ndarray, times: np.ndarray) -> Ragged:
        neighbours = self._neighbours.take(users)
        if len(self.follows):
            return neighbours
        return neighbours.where(neighbours["since"] < times[neighbours.get_row_indices()])

    def _get_latest_clicks(self, users: np.ndarray, counts: np.ndarray) -> Ragged:
        """Return the last MAX_COCLICK_HISTORY_LENGTH of each user's first `counts` clicks."""
        lengths = np.minimum(counts, MAX_COCLICK_HISTORY_LENGTH)
        return self._clicks.take(users, lengths, start=counts - lengths)

    def _build_index(self, keys: np.ndarray) -> PrefixSumIndex:
        return PrefixSumIndex(keys, np.arange(len(keys)))

    @cached_property
    def _neighbours(self) -> Ragged:
        """Whom each user follows or, without a follower graph, has reposted from and since when."""
        if len(self.follows):
            return self._group_by_user(self.follows[:, 0], user=self.follows[:, 1])
        users, _, times, parents = self.adoptions
        first = ~pd.Index(self._get_author_keys(users, parents)).duplicated()
        edges = first & (parents != UNKNOWN_USER_INDEX) & (parents != users)
        return self._group_by_user(users[edges], user=parents[edges], since=times[edges])

    @cached_property
    def _adopter_index(self) -> pd.Index:
        return pd.Index(self._get_pair_keys(self.adopters["user"], self.adopters.get_row_indices()))

    @cached_property
    def _clicks(self) -> Ragged:
        return self._group_by_user(self.adoptions.users, article=self.adoptions.articles)

    @cached_property
    def _by_article(self) -> PrefixSumIndex:
        return self._build_index(self.adoptions.articles)

    @cached_property
    def _by_user(self) -> PrefixSumIndex:
        return self._build_index(self.adoptions.users)

    @cached_property
    def _by_author(self) -> PrefixSumIndex:
        users, articles, _, _ = self.adoptions
        return self._build_index(self._get_author_keys(users, self.authors[articles]))

    @cached_property
    def _by_pair(self) -> PrefixSumIndex:
        """An entry for each pair of an adoption and one of its user's latest earlier clicks."""
        users, articles, times, _ = self.adoptions
        earlier = self._get_latest_clicks(
            users, self._by_user.sum_before(users, self._get_event_indices(times))[0]
        )
        indices = earlier.get_row_indices()
        return PrefixSumIndex(self._get_pair_keys(earlier["article"], articles[indices]), indices)
