"""Collects a parser's rows in chunks, and cleans them in the same way for every format."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_xling.formats.crawlers import find_crawlers
from recbole_xling.formats.log import UNKNOWN_USER_INDEX, ClickLog, RowStatistics
from recbole_xling.formats.sample import NOT_SAMPLED, UserSample
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.ragged import Ragged

CHUNK_ROWS = 50_000
MAJORITY_SHARE = 0.5
ARTICLE_COLUMNS = ["id", "title", "category", "published_at", "author_id"]


class IdMap:
    """Maps ids to integers in order of first appearance, so that each id is stored once."""

    def __init__(self) -> None:
        self._indices: dict[str, int] = {}

    def __call__(self, ids: Any) -> np.ndarray:
        array = ids if isinstance(ids, pa.Array) else pa.array(ids, pa.string())
        encoded = array.dictionary_encode()
        names = encoded.dictionary.cast(pa.string()).to_pylist()
        indices = [self._indices.setdefault(name, len(self._indices)) for name in names]
        return np.array(indices, dtype=np.int32)[encoded.indices.to_numpy()]

    def get_ids(self) -> np.ndarray:
        return np.array(list(self._indices), dtype=object)


class LogBuilder:
    """A parser adds articles, and either impressions with their histories or clicks alone."""

    def __init__(
        self, sample: UserSample | None = None, max_daily_clicks: int | Literal["all"] = "all"
    ) -> None:
        self.max_daily_clicks = max_daily_clicks
        self.lists_only_clicked_articles = False
        self.statistics = RowStatistics()
        self.article_id_map = IdMap()
        self.sample = sample or UserSample("all", seed=0)
        self._user_id_map = IdMap()
        self._articles: list[pd.DataFrame] = []
        self._events: list[pd.DataFrame] = []
        self._candidates: list[Ragged] = []
        self._histories: list[Ragged] = []
        self._follows = [np.empty((0, 2), dtype=np.int32)]

    def sample_events(self, user_ids: Any) -> np.ndarray:
        """Count a chunk of impressions as read, and return a mask of those whose user may be
        sampled.
        """
        self.statistics.count_read("events", len(user_ids))
        return self.statistics.apply_mask("events", self.sample.add_users(user_ids), NOT_SAMPLED)

    def add_articles(self, articles: pd.DataFrame) -> None:
        """`articles` has the columns id and title, and any of category, published_at and author_id.

        Of rows with the same id, the first is used.
        """
        self._articles.append(articles.reindex(columns=ARTICLE_COLUMNS))

    def get_user_indices(self, user_ids: Any) -> np.ndarray:
        """Return each user's index, or UNKNOWN_USER_INDEX for an empty id."""
        user_ids = np.asarray(user_ids, dtype=object)
        rows, named = np.full(len(user_ids), UNKNOWN_USER_INDEX, dtype=np.int32), user_ids != ""
        rows[named] = self._user_id_map(user_ids[named])
        return rows

    def add_follows(self, user_ids: Any, followed_ids: Any) -> None:
        self.statistics.count_read("follows", len(user_ids))
        self._follows.append(
            np.column_stack(list(map(self._user_id_map, (user_ids, followed_ids))))
        )

    def add_clicks(self, clicks: pd.DataFrame) -> None:
        """`clicks` has user_id, article_id and time, and optionally id and parent_user_id."""
        if "id" not in clicks:
            clicks = clicks.assign(id=clicks["user_id"] + ":" + clicks["article_id"])
        candidate_counts = np.ones(len(clicks), dtype=bool)
        events = clicks[["id", "user_id", "time"]].assign(held_out=False)
        self.add_events(
            events, self.build_candidates(clicks.assign(clicked=True), candidate_counts)
        )

    def build_candidates(self, rows: pd.DataFrame, lengths: np.ndarray) -> Ragged:
        """`rows` has the columns article_id and clicked, and optionally parent_user_id."""
        articles = self.article_id_map(rows["article_id"].tolist())
        parents = (
            {"parent": self.get_user_indices(rows["parent_user_id"])}
            if "parent_user_id" in rows
            else {}
        )
        return Ragged(lengths, article=articles, clicked=rows["clicked"].to_numpy(bool), **parents)

    def add_histories(self, histories: Ragged) -> np.ndarray:
        """Add histories with the columns article and time.

        Return their rows, for events to refer to.
        """
        first = sum(map(len, self._histories))
        self._histories.append(histories)
        return np.arange(first, first + len(histories))

    def add_events(self, events: pd.DataFrame, candidates: Ragged) -> None:
        """`events` has the columns id, user_id, time, held_out and, for impressions, history."""
        users = self._user_id_map(events["user_id"].tolist())
        self._events.append(events.drop(columns="user_id").assign(user=users).astype({"id": str}))
        self._candidates.append(candidates)

    @property
    def has_events(self) -> bool:
        return any(map(len, self._events))

    def build_log(self, location: str, min_titled_share: float = MAJORITY_SHARE) -> ClickLog:
        """Raise unless more than `min_titled_share` of the candidates are among the articles."""
        if not self._events:
            empty = pd.DataFrame(columns=["user_id", "article_id"], dtype=str)
            self.add_clicks(empty.assign(time=0.0))
        articles, row_by_internal_id = self._collect_titled_articles()
        user_ids = self._user_id_map.get_ids()
        events, candidates = self._exclude_crawlers(*self._sort_events(), user_ids)

        candidates = candidates.replace(article=row_by_internal_id[candidates["article"]])
        titled = self.statistics.apply_mask("candidates", candidates["article"] >= 0, "no title")
        if len(titled) and titled.mean() <= min_titled_share:
            unlisted = self.article_id_map.get_ids()[np.argmin(row_by_internal_id)]
            listed = "".join(f", which has ids like '{id_}'" for id_ in articles["id"][:1])
            raise UserError(
                f"Most candidates in {location}, such as '{unlisted}', have no title in its "
                f"list of articles{listed}. Are the files from different editions or periods, or "
                "their columns mixed up?"
            )
        candidates = candidates.where(titled)

        if has_impressions := "history" in events:
            histories, self._histories = Ragged.concatenate(self._histories), []
            histories = histories.replace(article=row_by_internal_id[histories["article"]])
            titled = self.statistics.apply_mask(
                "history entries", histories["article"] >= 0, "no title"
            )
            histories = _sort_histories(histories.where(titled))
        else:
            events, candidates = self._keep_first_clicks(events, candidates, articles)
            events["history"] = events["user"]
            histories = group_clicks_by_user(events, candidates, len(user_ids))
        events["history_length"] = events["provided_history_length"] = count_earlier_entries(
            histories, events
        )

        follows = self._deduplicate_follows()
        log = ClickLog(
            articles,
            user_ids,
            events,
            candidates,
            histories,
            has_impressions,
            follows,
            self.statistics,
            self.lists_only_clicked_articles,
        )
        return log.filter_events(self.sample.may_contain(user_ids)[events["user"]], NOT_SAMPLED)

    def _collect_titled_articles(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the articles, and the row of each internal id, which is -1 without a title."""
        articles = pd.concat(self._articles, ignore_index=True)
        for column in ("title", "category", "author_id"):
            articles[column] = normalize_text(articles[column])
        articles = deduplicate_articles(articles, "id", self.statistics).sort_values(
            "id", ignore_index=True
        )
        articles["author"] = self.get_user_indices(articles["author_id"])
        rows = pd.Index(articles["id"]).get_indexer(self.article_id_map.get_ids())
        return articles, rows.astype(np.int32)

    def _sort_events(self) -> tuple[pd.DataFrame, Ragged]:
        events = pd.concat(self._events, ignore_index=True)
        candidates = Ragged.concatenate(self._candidates)
        self._events, self._candidates = [], []
        # Ties are broken by ids, so that the order of files and rows never matters.
        user_rank = pd.factorize(self._user_id_map.get_ids(), sort=True)[0][events["user"]]
        order = np.lexsort((pd.factorize(events["id"], sort=True)[0], user_rank, events["time"]))
        return events.iloc[order].reset_index(drop=True), candidates.take(order)

    def _exclude_crawlers(
        self, events: pd.DataFrame, candidates: Ragged, user_ids: np.ndarray
    ) -> tuple[pd.DataFrame, Ragged]:
        if self.max_daily_clicks == "all":
            return events, candidates
        users, times = events["user"].to_numpy(), events["time"].to_numpy()
        clicks = candidates.where(candidates["clicked"])
        rows = clicks.get_row_indices()
        crawlers = find_crawlers(users[rows], clicks["article"], times[rows], self.max_daily_clicks)
        if not len(crawlers):
            return events, candidates
        event_counts = np.bincount(users)[crawlers].tolist()
        self.statistics.crawlers = dict(sorted(zip(user_ids[crawlers], event_counts, strict=True)))
        rows = np.flatnonzero(
            self.statistics.apply_mask("events", ~np.isin(users, crawlers), "by a crawler")
        )
        return events.iloc[rows].reset_index(drop=True), candidates.take(rows)

    def _deduplicate_follows(self) -> np.ndarray:
        follows = np.concatenate(self._follows)
        follows = follows[
            self.statistics.apply_mask("follows", follows[:, 0] != follows[:, 1], "of oneself")
        ]
        pairs = np.unique(follows.view(np.int64))
        self.statistics.count_dropped("follows", "listed before", len(follows) - len(pairs))
        return pairs.view(np.int32).reshape(-1, 2)

    def _keep_first_clicks(
        self, events: pd.DataFrame, clicks: Ragged, articles: pd.DataFrame
    ) -> tuple[pd.DataFrame, Ragged]:
        # Sampled negatives are never in the history, so a repeated click would reveal its label.
        rows = np.flatnonzero(self.statistics.apply_mask("events", clicks.lengths == 1, "no title"))
        pairs = pd.DataFrame({"user": events["user"].iloc[rows], "article": clicks["article"]})
        others = pairs["user"] != articles["author"].to_numpy()[pairs["article"]]
        rows, pairs = (
            rows[self.statistics.apply_mask("events", others, "by its author")],
            pairs[others],
        )
        rows = rows[
            self.statistics.apply_mask("events", ~pairs.duplicated(), "article read before")
        ]
        return events.iloc[rows].reset_index(drop=True), clicks.take(rows)


def deduplicate_articles(
    articles: pd.DataFrame, id_column: str, statistics: RowStatistics
) -> pd.DataFrame:
    """Return each id's first row that has a title. The others are counted as dropped."""
    statistics.count_read("articles", len(articles))
    articles = articles[statistics.apply_mask("articles", articles["title"] != "", "no title")]
    return articles[
        statistics.apply_mask("articles", ~articles[id_column].duplicated(), "listed before")
    ]


def normalize_text(values: pd.Series) -> pd.Series:
    """Return strings, with "" for missing values and spaces in place of control characters."""
    if not isinstance(values.dtype, pd.StringDtype):
        values = values.astype(object)
    text = values.mask(values.isna(), "").astype(str)
    return text.str.replace(r"[\x00-\x1f]+", " ", regex=True).str.strip()


def _sort_histories(histories: Ragged) -> Ragged:
    if not histories["time"].any():
        return histories
    order = np.lexsort((histories["time"], histories.get_row_indices()))
    return histories.replace(article=histories["article"][order], time=histories["time"][order])


def group_clicks_by_user(events: pd.DataFrame, clicks: Ragged, user_count: int) -> Ragged:
    """`events` has a row for each entry of `clicks`."""
    users, times = events["user"].to_numpy(), events["time"].to_numpy()
    return Ragged.group_by_row(users, user_count, article=clicks["article"], time=times)


def count_earlier_entries(histories: Ragged, events: pd.DataFrame) -> np.ndarray:
    """Return, for each event, the number of its history's entries that are strictly earlier."""
    times, rows = events["time"].to_numpy(), events["history"].to_numpy(dtype=np.int64)
    # Replacing a time by its index in the log makes (row, time) one sorted integer.
    span = len(times) + 1
    keys = np.repeat(span * np.arange(len(histories)), histories.lengths)
    for _, entries in histories.iterate_blocks():
        keys[entries] += np.searchsorted(times, histories["time"][entries], "right")
    ends = np.searchsorted(keys, rows * span + np.searchsorted(times, times), "right")
    return ends - histories.offsets[rows]
