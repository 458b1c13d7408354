"""Parses the usual time formats into seconds since 1970."""

from typing import Any

import numpy as np
import pandas as pd

FIRST_SECOND, LAST_SECOND = 5e8, 1e10
"""Unix times from 1985 to 2286. Smaller numbers are some kind of date, larger a finer unit."""
EPOCH = pd.Timestamp(0, tz="UTC").as_unit("s")  # In nanoseconds, the year 9999 would overflow.
YEAR_LAST = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4})\b,?"
YEAR_FIRST = {"day_first": r"\3-\2-\1", "month_first": r"\3-\1-\2"}
FORMATS = (
    "ISO8601",
    *("%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M %p"),
    *("%Y-%m-%d %H.%M.%S", "%Y-%m-%d %H.%M"),  # Danish and Finnish spreadsheets
    *("%d %b %Y %H:%M:%S", "%d %b %Y %H:%M", "%d %b %Y", "%d %b %Y %H:%M:%S %z"),  # RSS too
)
DATE_PATTERN = r"\d{4}[./-]\d\d?[./-]\d|\d{8}T|\d\d? \w{3} \d{4}"
"""Required, because pandas would also parse `now` or a month without a day."""


def to_unix_time(timestamps: Any) -> np.ndarray:
    """Return times as seconds since 1970, NaN where missing.

    Those without a zone are taken as UTC.
    """
    utc = pd.to_datetime(pd.Series(timestamps), utc=True)
    return ((utc - EPOCH) / pd.Timedelta(seconds=1)).to_numpy(dtype=float)


def parse_timestamps(text: pd.Series, date_order: str) -> np.ndarray:
    """Return seconds since 1970, or NaN. Rounding to milliseconds makes all formats agree."""
    numeric = text.str.fullmatch(r"[0-9]+(\.[0-9]+)?|[0-9.]+e\+[0-9]+").to_numpy(dtype=bool)
    times = np.full(len(text), np.nan)
    times[numeric] = _normalize_unix_time(
        pd.to_numeric(text[numeric], errors="coerce").to_numpy(float)
    )

    dates = text.str.replace(YEAR_LAST, YEAR_FIRST[date_order], regex=True)
    dates = dates.str.replace(r"^[A-Z][a-z]{2}, | (UTC|GMT)$", "", regex=True)
    dated = dates.str.match(DATE_PATTERN).to_numpy(dtype=bool)
    for pattern in FORMATS:
        if (rest := dated & np.isnan(times)).any():
            parsed = pd.to_datetime(dates[rest], format=pattern, utc=True, errors="coerce")
            times[rest] = to_unix_time(parsed)
    return times.round(3)


def _normalize_unix_time(numbers: np.ndarray) -> np.ndarray:
    for _ in ("milli", "micro", "nano"):
        numbers = np.where(numbers < LAST_SECOND, numbers, numbers / 1000)
    return np.where((numbers >= FIRST_SECOND) & (numbers < LAST_SECOND), numbers, np.nan)
