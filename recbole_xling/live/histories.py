"""Extends histories, because MIND's and EB-NeRD's end where their impressions start."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recbole_xling.formats.builder import count_earlier_entries, group_clicks_by_user
from recbole_xling.formats.log import ClickLog
from recbole_xling.utils.ragged import Ragged


def extend_histories(log: ClickLog) -> ClickLog:
    """Return the log, with each history followed by what its user clicked after its last entry."""
    if not log.has_impressions:
        return log
    row_of_event, pairs = pd.MultiIndex.from_frame(log.events[["user", "history"]]).factorize()
    users, rows = (pairs.get_level_values(level).to_numpy() for level in (0, 1))
    provided = log.histories.take(rows)
    ends = np.full(len(provided), -np.inf)
    np.maximum.at(ends, provided.get_row_indices(), provided["time"])

    clicks = log.candidates.where(log.candidates["clicked"])
    events = log.events.iloc[clicks.get_row_indices()]
    later = group_clicks_by_user(events, clicks, len(log.user_ids)).take(users)
    later = later.where(later["time"] > ends[later.get_row_indices()])

    histories = Ragged.concatenate_rows([provided, later])
    events = log.events.assign(history=row_of_event)
    events["history_length"] = count_earlier_entries(histories, events)
    return replace(log, events=events, histories=histories)
