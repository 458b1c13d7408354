"""The articles and events that a catalogue was given, as the click log that training also reads."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from recbole_xling.atomic.live_data import LiveData
from recbole_xling.atomic.traffic_file import DomainTraffic
from recbole_xling.config.parsing import ARTICLES, EVENTS
from recbole_xling.formats.builder import LogBuilder
from recbole_xling.formats.log import ClickLog
from recbole_xling.formats.table import add_rows
from recbole_xling.live.cascades import Cascades
from recbole_xling.live.traffic import Traffic
from recbole_xling.utils.ragged import Ragged

TIME_RESOLUTION = 0.001


class Site:
    """Immutable.

    An item is a row of `articles` plus 1, and a user is an index in the log plus 1.
    """

    def __init__(
        self,
        articles: pd.DataFrame,
        tables: Mapping[str, Sequence[pd.DataFrame]],
        trained_users: list[str],
        max_daily_clicks: int | Literal["all"],
    ) -> None:
        """`trained_users` get an id even if no event names them."""
        self.articles, self.tables, self._trained_users = articles, tables, trained_users
        self._max_daily_clicks = max_daily_clicks

    @cached_property
    def log(self) -> ClickLog:
        builder = LogBuilder(max_daily_clicks=self._max_daily_clicks)
        builder.get_user_indices(self._trained_users)
        add_rows(ARTICLES, self.articles, builder)
        for kind, parts in self.tables.items():
            add_rows(kind, pd.concat(parts, ignore_index=True).fillna(""), builder)
        # Events may refer to old articles that the catalogue no longer lists.
        return builder.build_log("the events", min_titled_share=0)

    @cached_property
    def live(self) -> LiveData:
        log, traffic = self.log, Traffic.of(self.log)
        rows = np.argsort(self._item_of_article), np.arange(len(log.user_ids))
        return LiveData({"target": DomainTraffic(traffic, *rows, Cascades.from_log(log, traffic))})

    @cached_property
    def current_time(self) -> float:
        """Just after the last event or, if there is none, the last publication."""
        times = [part["time"] for part in self._exclude_crawlers() if len(part)]
        return (
            float(pd.concat(times or [self.articles["published_at"].fillna(0)]).max())
            + TIME_RESOLUTION
        )

    def list_users(self) -> list[str]:
        """Return every user except crawlers, even if none of their articles is known."""
        parts = self._exclude_crawlers()
        return sorted({user for part in parts for user in part["user_id"].unique()} - {""})

    def _exclude_crawlers(self) -> list[pd.DataFrame]:
        """Return the events tables without the rows of crawlers."""
        return [
            part[~part["user_id"].isin(list(self.log.statistics.crawlers))]
            for part in self.tables.get(EVENTS, ())
        ]

    def find_users(self, user_ids: Any) -> np.ndarray:
        """Return each user's internal id, or 0 for an unknown user."""
        return self._user_index.get_indexer(user_ids) + 1

    def get_histories(self, users: np.ndarray, now: float) -> Ragged:
        """Return the `item` and `time` of each user's clicks before `now`, oldest first."""
        rows = self._history_rows[users]
        histories = self._histories.take(rows)
        return histories.where(histories["time"] < now)

    def get_authored_items(self, users: np.ndarray) -> Ragged:
        """Return each user's own posts."""
        return self._authored_items.take(users)

    def get_exposures(self, users: np.ndarray) -> Ragged:
        """Return every item that each user was shown."""
        return self._exposures.take(users)

    def _group_by_user(self, users: np.ndarray, items: np.ndarray) -> Ragged:
        return Ragged.group_by_row(users, len(self.log.user_ids) + 1, item=items)

    @cached_property
    def _authored_items(self) -> Ragged:
        authors = self.log.articles["author"].to_numpy() + 1
        return self._group_by_user(authors[authors != 0], self._item_of_article[authors != 0])

    @cached_property
    def _exposures(self) -> Ragged:
        shown = self.log.candidates
        users = self.log.events["user"].to_numpy()[shown.get_row_indices()] + 1
        return self._group_by_user(users, self._item_of_article[shown["article"]])

    @cached_property
    def _item_of_article(self) -> np.ndarray:
        return pd.Index(self.articles["article_id"]).get_indexer(self.log.articles["id"]) + 1

    @cached_property
    def _user_index(self) -> pd.Index:
        return pd.Index(self.log.user_ids, dtype=object)

    @cached_property
    def _histories(self) -> Ragged:
        """Row 0 is an empty history."""
        histories = self.log.histories
        items = self._item_of_article[histories["article"]]
        return Ragged(np.append(0, histories.lengths), item=items, time=histories["time"])

    @cached_property
    def _history_rows(self) -> np.ndarray:
        rows, events = np.zeros(len(self.log.user_ids) + 1, dtype=np.int64), self.log.events
        rows[events["user"] + 1] = events["history"] + 1
        return rows
