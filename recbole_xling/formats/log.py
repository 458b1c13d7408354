"""The common click log that every parser produces."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recbole_xling.utils.ragged import Ragged

UNKNOWN_TIME = 0.0
"""The time of a history entry that is only known to precede the log."""
UNKNOWN_USER_INDEX = -1
"""The user index of an unknown author or parent."""
CRAWLERS, PRINTED_CRAWLER_COUNT = "crawlers", 5


class RowStatistics:
    """Counts the rows that were read, and the rows that were dropped for each reason."""

    def __init__(self) -> None:
        self._read: Counter[str] = Counter()
        self._dropped: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._malformed: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.crawlers: dict[str, int] = {}
        """The number of events of each excluded user, by id."""

    def count_read(self, kind: str, count: int) -> None:
        self._read[kind] += count

    def count_dropped(self, kind: str, reason: str, count: int | np.integer) -> None:
        if count:
            self._dropped[kind][reason] += int(count)

    def count_malformed(self, kind: str, reason: str) -> None:
        """Count a malformed row whose valid part is kept."""
        self._malformed[kind][reason] += 1

    def apply_mask(self, kind: str, mask: Any, drop_reason: str) -> np.ndarray:
        """Count the rows that `mask` leaves out, and return it as an array."""
        mask = np.asarray(mask, dtype=bool)
        self.count_dropped(kind, drop_reason, len(mask) - mask.sum())
        return mask

    def to_json(self) -> dict[str, Any]:
        report: dict[str, Any] = {
            kind: {"read": count, "kept": count - self._dropped[kind].total()}
            for kind, count in self._read.items()
        }
        for category, kinds in (("dropped", self._dropped), ("malformed", self._malformed)):
            for kind, reasons in kinds.items():
                report.setdefault(kind, {})[category] = dict(reasons)
        return report | ({CRAWLERS: self.crawlers} if self.crawlers else {})


def format_row_statistics(report: dict[str, Any]) -> list[str]:
    """Return a line for each kind of row in `RowStatistics.to_json`."""
    lines = []
    for kind, counts in report.items():
        if kind == CRAWLERS:
            lines.append(format_crawlers(counts))
            continue
        parts = ["kept {kept:,} of {read:,}".format(**counts)] if "read" in counts else []
        parts += [f"dropped {n:,} ({reason})" for reason, n in counts.get("dropped", {}).items()]
        parts += [
            f"{n:,} malformed ({reason})" for reason, n in counts.get("malformed", {}).items()
        ]
        lines.append(f"{kind}: {', '.join(parts)}")
    return lines


def format_crawlers(event_counts: dict[str, int]) -> str:
    """Return a line that counts the excluded users, and names the most active of them."""
    most_active = Counter(event_counts).most_common(PRINTED_CRAWLER_COUNT)
    names = ", ".join(f"{user_id!r} ({count:,} events)" for user_id, count in most_active)
    others = len(event_counts) - len(most_active)
    return (
        f"{CRAWLERS}: excluded {len(event_counts):,} above max_daily_clicks: "
        f"{names}{f' and {others:,} more' if others else ''}"
    )


@dataclass(frozen=True)
class ClickLog:
    """One site's log. Articles and users are referred to by row; times are seconds since 1970."""

    articles: pd.DataFrame
    """id, title, category, published_at (NaN if unknown), author_id, author; ordered by id."""
    user_ids: np.ndarray
    events: pd.DataFrame
    """id, user, time, held_out, history (a row of `histories`), history_length (how many of its
    entries came strictly before the event) and provided_history_length (the same, before the
    live track adds to histories); ordered by time."""
    candidates: Ragged
    """For each event: article, clicked and, if the log has it, the parent that it came through."""
    histories: Ragged
    """article, time; oldest first."""
    has_impressions: bool
    """If not, each event is one click, and its only candidate is the clicked article."""
    follows: np.ndarray
    """Each row has a follower and the user whom they follow."""
    statistics: RowStatistics
    lists_only_clicked_articles: bool = False
    """Whether `articles` was collected from the clicks, and so lacks those that nobody clicked."""

    @property
    def has_cascades(self) -> bool:
        """Whether the log has authors, repost parents or a follower graph."""
        has_authors = (self.articles["author"] != UNKNOWN_USER_INDEX).any()
        return bool(has_authors or "parent" in self.candidates.columns or len(self.follows))

    def filter_events(self, mask: Any, drop_reason: str) -> "ClickLog":
        """Return the log with only the events in `mask`. The others are counted as dropped."""
        rows = np.flatnonzero(self.statistics.apply_mask("events", mask, drop_reason))
        if len(rows) == len(self.events):
            return self
        events = self.events.iloc[rows].reset_index(drop=True)
        return replace(self, events=events, candidates=self.candidates.take(rows))

    def count_clicks_per_event(self) -> np.ndarray:
        return self.candidates.count(self.candidates["clicked"])

    def get_histories_for(self, events: pd.DataFrame) -> tuple[np.ndarray, Ragged]:
        """Return each event's row, and the histories that the events use, truncated to the part in
        use.
        """
        row_of_event, rows = pd.factorize(events["history"].to_numpy())
        lengths = np.zeros(len(rows), dtype=np.int64)
        np.maximum.at(lengths, row_of_event, events["history_length"].to_numpy())
        return row_of_event, self.histories.take(rows, lengths)

    def get_articles_before(self, timestamp: float = np.inf) -> np.ndarray:
        """Return a mask of the articles in the candidates and histories of the events before a
        time.
        """
        events = self.events["time"].searchsorted(timestamp)
        found = np.zeros(len(self.articles), dtype=bool)
        found[self.candidates["article"][: self.candidates.offsets[events]]] = True
        found[self.get_histories_for(self.events.iloc[:events])[1]["article"]] = True
        return found
