"""A site's articles, encoded once and ranked by id."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from recbole_xling.config.parsing import ARTICLES, EVENTS, FOLLOWS, ParserOptions
from recbole_xling.formats.builder import deduplicate_articles
from recbole_xling.formats.log import RowStatistics
from recbole_xling.persistence.model_directory import SavedModel
from recbole_xling.serving import selection
from recbole_xling.serving.embedder import Embedder
from recbole_xling.serving.inputs import Table, Time, parse_list, parse_table, parse_timestamp
from recbole_xling.serving.scorer import CatalogueScorer, UserHistories
from recbole_xling.serving.site import Site
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.ragged import Ragged

ARTICLE_DEFAULTS = {
    "article_id": "",
    "title": "",
    "category": "",
    "published_at": np.nan,
    "author_id": "",
}
"""The columns, and the value of each for an article that lacks it."""
Ids = Iterable[Any]


class Catalogue:
    """Created by `Recommender.index`. Ids are strings, and a number is converted to its digits."""

    def __init__(
        self, saved: SavedModel, embedder: Embedder, parser_options: ParserOptions
    ) -> None:
        self._saved, self._embedder, self._parser_options = saved, embedder, parser_options
        self._items: dict[str, int] = {}
        self._item_vectors = embedder.encode_articles(
            pd.DataFrame([ARTICLE_DEFAULTS])
        )  # Item 0 is padding.
        self._statistics = RowStatistics()
        self._trained_users = saved.model.get_trained_users()
        self._scorer = CatalogueScorer(saved.model, saved.target_history)
        self._replace_site(pd.DataFrame([ARTICLE_DEFAULTS])[:0], {})

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, article_id: object) -> bool:
        return str(article_id) in self._items

    def add(self, articles: Table) -> None:
        """Encode more articles. An article whose id is already indexed replaces the earlier one."""
        rows = deduplicate_articles(
            parse_table(ARTICLES, articles, self._parser_options), "article_id", self._statistics
        )
        if rows.empty:
            return
        rows = rows.assign(**{name: v for name, v in ARTICLE_DEFAULTS.items() if name not in rows})
        encoded = self._embedder.encode_articles(rows)

        items = [self._items.setdefault(id_, len(self._items) + 1) for id_ in rows["article_id"]]
        if len(self._item_vectors) <= len(self):  # Extra capacity amortises the copying.
            resized = self._item_vectors.new_zeros(len(self) * 9 // 8 + 1, encoded.shape[1])
            resized[: len(self._item_vectors)] = self._item_vectors
            self._item_vectors = resized
        self._item_vectors[items] = encoded
        table = pd.concat([self._site.articles, rows.set_axis(items)])
        self._replace_site(
            table[~table.index.duplicated(keep="last")].sort_index(), self._site.tables
        )

    def add_events(
        self, events: Table, follows: Table | None = None, replace: bool = False
    ) -> None:
        """Add exposures and clicks, which give the users' histories and the traffic for live
        models.

        `replace` discards the earlier events, and the earlier follows if new ones are given.
        """
        tables = dict(self._site.tables)
        for kind, table in ((EVENTS, events), (FOLLOWS, follows)):
            if table is not None:
                earlier = () if replace else tables.get(kind, ())
                tables[kind] = [*earlier, parse_table(kind, table, self._parser_options)]
        self._replace_site(self._site.articles, tables)

    def rank(
        self, history: Ids | None, candidates: Ids, user_id: Any = "", now: Time | None = None
    ) -> np.ndarray:
        """Return one score per candidate, in the order given. `history` runs from oldest to newest.

        With `history=None`, the history is the clicks of `user_id` in the events before `now`.
        """
        histories = None if history is None else [history]
        return self.rank_many(histories, [candidates], [user_id], now)[0]

    def rank_many(
        self,
        histories: Iterable[Ids] | None,
        candidates: Iterable[Ids],
        user_ids: Ids | None = None,
        now: Time | None = None,
    ) -> list[np.ndarray]:
        """`rank` for several users, each with their own candidates."""
        candidate_lists = self._validate_known(self._parse_id_lists("candidates", candidates))
        user_ids = [""] * len(candidate_lists) if user_ids is None else user_ids
        uses_events = histories is None or self._scorer.uses_traffic
        users = self._build_user_histories(user_ids, histories, now, uses_events)
        if not len(users) == len(users.histories) == len(candidate_lists):
            raise UserError("Give as many histories and user_ids as lists of candidates.")
        if not candidate_lists.lengths.any():
            return [np.zeros(0, dtype=np.float32)] * len(candidate_lists)
        blocks = selection.iterate_blocks(
            len(candidate_lists), selection.PAIR_BATCH_SIZE // candidate_lists.lengths.mean()
        )
        parts = ((users.take(rows), candidate_lists.take(rows)) for rows in blocks)
        scores = [self._scorer.score_candidates(*part) for part in parts if part[1].lengths.any()]
        return np.split(np.concatenate(scores), candidate_lists.offsets[1:-1])

    def top_k(
        self,
        readers: Mapping[Any, Ids] | Ids | None = None,
        k: int = 10,
        among: Ids | None = None,
        published_from: Time | None = None,
        now: Time | None = None,
        explain: bool = True,
    ) -> pd.DataFrame:
        """Return the best unread articles for each user.

        Of equal scores, the newer article is first.

        `readers` maps user ids to histories, or lists ids whose histories are in the events. By
        default it is every user in the events. The columns are user_id, rank, article_id, score and
        title. `explain` adds because_id and because_title: the history item that contributes most.
        """
        if not isinstance(k, int | np.integer) or k < 1:
            raise UserError(f"k has to be a whole number from 1, not {k!r}.")
        histories = readers.values() if isinstance(readers, Mapping) else None
        if readers is None:
            self._require_events("Without readers, top_k")
            readers = self._site.list_users()
        users = self._build_user_histories(readers, histories, now, uses_events=True)
        pool = self._select_pool(among, published_from, now)
        top_items = selection.select_top_k(
            self._scorer, users, pool, self._get_excluded_items(users), min(k, len(pool))
        )

        articles = self._site.articles[["article_id", "title"]]
        ids, titles = articles.loc[top_items["item"]].to_numpy().T
        columns = {
            "user_id": users.user_ids[top_items.get_row_indices()],
            "rank": top_items.get_indices_within_rows() + 1,
            "article_id": ids,
            "score": top_items["score"],
            "title": titles,
        }
        if explain:
            history_items = articles.reindex(
                selection.explain_items(self._scorer, users, top_items), fill_value=""
            )
            columns["because_id"], columns["because_title"] = history_items.to_numpy().T
        return pd.DataFrame(columns)

    def counts(self) -> dict[str, Any]:
        """Return the counts of read, kept and dropped articles and events, with reasons."""
        return self._site.log.statistics.to_json() | self._statistics.to_json()

    def _replace_site(self, articles: pd.DataFrame, tables: Mapping[str, Any]) -> None:
        self._site = Site(
            articles, tables, self._trained_users, self._parser_options.max_daily_clicks
        )
        self._scorer.update_site(self._item_vectors[: len(self) + 1], self._site)

    def _build_user_histories(
        self, user_ids: Ids, histories: Iterable[Ids] | None, now: Time | None, uses_events: bool
    ) -> UserHistories:
        if self._scorer.uses_traffic:
            self._require_events(f"{self._saved.name} ranks by the site's traffic, so it")
        names = np.array([str(id_) for id_ in parse_list("readers", user_ids)], dtype=object)
        if now is not None:
            timestamp = parse_timestamp("now", now)
        else:  # `current_time` indexes all events, to exclude crawlers.
            timestamp = self._site.current_time if uses_events else 0.0
        if histories is None:
            self._require_events("Without a history, ranking")
            return UserHistories(
                names, self._site.get_histories(self._site.find_users(names), timestamp), timestamp
            )
        history_items = self._parse_id_lists("history", histories)
        history_items = Ragged(
            history_items.lengths,
            item=history_items["item"],
            time=np.full(len(history_items["item"]), timestamp),
        )
        return UserHistories(names, history_items.where(history_items["item"] != 0), timestamp)

    def _get_excluded_items(self, users: UserHistories) -> Ragged:
        """Return the items that each user has clicked or written."""
        lists, site = [Ragged(users.histories.lengths, item=users.histories["item"])], self._site
        if EVENTS in site.tables:
            ids = site.find_users(users.user_ids)
            lists += [site.get_histories(ids, users.now), site.get_authored_items(ids)]
        return Ragged.concatenate_rows(lists)

    def _select_pool(
        self, among: Ids | None, published_from: Time | None, now: Time | None
    ) -> np.ndarray:
        """Return the items that may be recommended, newest first."""
        articles = self._site.articles
        if among is not None:
            articles = articles.loc[
                np.unique(self._validate_known(self._parse_id_lists("among", [among]))["item"])
            ]
        if now is not None:
            articles = articles[~(articles["published_at"] > parse_timestamp("now", now))]
        if published_from is not None:
            if len(self) and self._site.articles["published_at"].isna().all():
                raise UserError("published_from needs the articles' published_at.")
            since = parse_timestamp("published_from", published_from)
            articles = articles[articles["published_at"] >= since]
        order = articles.sort_values(["published_at", "article_id"], ascending=[False, True])
        return order.index.to_numpy(dtype=np.int64, copy=True)

    def _parse_id_lists(self, name: str, lists: Iterable[Ids]) -> Ragged:
        """Return each `id` with its `item`, which is 0 if it is not indexed."""
        rows = [parse_list(name, ids) for ids in lists]
        ids = np.array(list(map(str, chain.from_iterable(rows))), dtype=object)
        items = np.array([self._items.get(id_, 0) for id_ in ids], dtype=np.int64)
        return Ragged(list(map(len, rows)), id=ids, item=items)

    def _validate_known(self, lists: Ragged) -> Ragged:
        for id_ in lists["id"][lists["item"] == 0]:
            raise UserError(f"The article '{id_}' is not in the catalogue. Add it, with a title.")
        return lists

    def _require_events(self, subject: str) -> None:
        if EVENTS not in self._site.tables:
            raise UserError(f"{subject} needs recent events. Give them to index or add_events.")
