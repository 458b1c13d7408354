"""A site's own export: tables of articles and, if it has them, events and follows."""

from pathlib import PurePosixPath

import pandas as pd

from recbole_xling.config.parsing import ARTICLES, COLUMNS, EVENTS, FOLLOWS
from recbole_xling.formats import limits
from recbole_xling.formats.builder import LogBuilder, group_clicks_by_user
from recbole_xling.formats.files import FileKind, InputFile, RawFiles
from recbole_xling.formats.table_files import SUFFIXES, read_text_table
from recbole_xling.formats.text_table import TextTable
from recbole_xling.formats.times import LAST_SECOND


def get_file_kind(path: str) -> FileKind | None:
    file = PurePosixPath(path.lower())
    return FileKind(file.stem) if file.stem in COLUMNS and file.suffix in SUFFIXES else None


def parse_files(files: RawFiles, builder: LogBuilder) -> None:
    def parse_file(input_file: InputFile) -> None:
        add_rows(input_file.kind.name, validate_rows(read_text_table(input_file)), builder)

    files.visit_files(parse_file, [FileKind(ARTICLES)])


def validate_rows(text_table: TextTable) -> pd.DataFrame:
    """Return the table's parsed values, in an order that doesn't depend on the file's."""
    rows = text_table.cells.assign(
        **{name: text_table.parse_ids(name) for name in text_table.cells if "_id" in name}
    )
    if text_table.resolver.table == ARTICLES:
        text_table.validate_cells(
            "article_id", (rows["article_id"] != "") | (rows["title"] == ""), "filled in"
        )
        text_table.reject_rows(
            rows["title"].str.len() > limits.MAX_TITLE_LENGTH, limits.TITLE_LENGTH_ERROR, "title"
        )
        if "published_at" in rows:
            rows["published_at"] = text_table.parse_times("published_at")
            # Of an article's versions, only the earliest can't leak later information.
            rows.insert(1, "published_at", rows.pop("published_at"))
    elif text_table.resolver.table == FOLLOWS:
        for name in rows:
            text_table.validate_cells(name, rows[name] != "", "filled in")
    else:
        rows = _validate_events(rows, text_table)
    return rows.sort_values(list(rows), ignore_index=True)


def add_rows(table: str, rows: pd.DataFrame, builder: LogBuilder) -> None:
    """`rows` is the whole output of `validate_rows` for one table."""
    if table == ARTICLES:
        builder.add_articles(rows.rename(columns={"article_id": "id"}))
    elif table == FOLLOWS:
        builder.add_follows(rows["user_id"].tolist(), rows["follows_id"].tolist())
    elif table == EVENTS:
        for column, reason in (("user_id", "no user"), ("article_id", "not on an article")):
            named = builder.statistics.apply_mask("events", rows[column] != "", reason)
            builder.statistics.count_read("events", int((~named).sum()))
            rows = rows[named]
        _add_events(rows.rename(columns={"impression_id": "id"}), builder)


def _validate_events(rows: pd.DataFrame, text_table: TextTable) -> pd.DataFrame:
    text_table.validate_cells("time", rows["time"] != "", "filled in")
    rows = rows.assign(time=text_table.parse_times("time"))
    # A single placeholder such as 9999-12-31 would otherwise become the current time.
    text_table.validate_cells("time", rows["time"].between(0, LAST_SECOND), "between 1970 and 2286")
    rows["clicked"] = text_table.parse_booleans("clicked") if "clicked" in rows else True
    if not rows["clicked"].all():
        named = (rows["user_id"] != "") & (rows["article_id"] != "")
        key = "impression_id" if "impression_id" in rows else "time"
        text_table.validate_cells(
            key, (text_table.cells[key] != "") | ~named, "filled in on all rows or none"
        )
        indices = rows.groupby(["user_id", key], sort=False).cumcount()
        text_table.reject_rows(
            named & (indices >= limits.MAX_CANDIDATE_COUNT), limits.CANDIDATE_COUNT_ERROR, key
        )
    return rows


def _add_events(rows: pd.DataFrame, builder: LogBuilder) -> None:
    if rows["clicked"].all():
        builder.statistics.count_read("events", len(rows))
        partly_named = "id" in rows and (rows["id"] == "").any()
        builder.add_clicks(rows.drop(columns="id") if partly_named else rows)
        return

    # What a user was shown at one time is one impression.
    rows = rows.reindex(columns=rows.columns.union(["id"], sort=False), fill_value="")
    if (unnamed := rows["id"] == "").any():
        rows["id"] = rows["id"].mask(unnamed, rows["user_id"] + ":" + rows["time"].astype(str))
    # An exposure and the click on it may be two rows.
    rows = rows.sort_values(["id", "user_id", "article_id", "clicked"], kind="stable")
    rows["start"] = rows.groupby(["id", "user_id"])["time"].transform("min")
    rows = rows.drop_duplicates(["id", "user_id", "article_id"], keep="last")
    impressions = rows.groupby(["id", "user_id"], sort=False)
    events = impressions.agg(time=("start", "min"), shown=("start", "size")).reset_index()
    candidates = builder.build_candidates(rows, events.pop("shown").to_numpy())

    clicks = candidates.where(candidates["clicked"])
    users, user_ids = pd.factorize(events["user_id"])
    by_click = rows[rows["clicked"]].assign(user=users[clicks.get_row_indices()])
    histories = builder.add_histories(group_clicks_by_user(by_click, clicks, len(user_ids)))
    builder.statistics.count_read("events", len(events))
    builder.add_events(events.assign(held_out=False, history=histories[users]), candidates)
