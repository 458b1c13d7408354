"""MIND: news.tsv and behaviors.tsv for each split. The format has tabs and no quoting."""

from collections.abc import Iterator
from itertools import batched, compress
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_xling.formats import limits
from recbole_xling.formats.builder import CHUNK_ROWS, MAJORITY_SHARE, LogBuilder
from recbole_xling.formats.files import FileKind, InputFile, RawFiles, get_kind_in_split
from recbole_xling.formats.log import UNKNOWN_TIME
from recbole_xling.formats.text import split_tab_fields
from recbole_xling.formats.times import to_unix_time
from recbole_xling.utils.errors import UserError, build_line_error
from recbole_xling.utils.ragged import Ragged

NEWS, BEHAVIORS = "news.tsv", "behaviors.tsv"
BEHAVIOR_COLUMNS = ["id", "user_id", "time", "history", "shown"]
TIME_FORMAT = "%m/%d/%Y %I:%M:%S %p"
UNLISTED_SHARE, UNLISTED_COUNT = 0.15, 50
"""Editions use overlapping id ranges, so most ids also occur in the wrong edition."""


def get_file_kind(path: str) -> FileKind | None:
    name = PurePosixPath(path).name.lower()
    return get_kind_in_split(name, path) if name in (NEWS, BEHAVIORS) else None


def parse_files(files: RawFiles, builder: LogBuilder) -> None:
    news: dict[bool, pd.DataFrame] = {}
    history_rows: dict[str, int] = {}
    used: dict[bool, tuple[str, set[int]]] = {}

    def parse_file(input_file: InputFile) -> None:
        if input_file.kind.name == NEWS:
            news[input_file.kind.held_out] = read_news(input_file)
            return
        rows, internal_ids = iterate_behaviors(input_file), set[int]()
        used[input_file.kind.held_out] = input_file.label, internal_ids
        for chunk in batched(rows, CHUNK_ROWS):
            if admitted := list(compress(chunk, builder.sample_events([row[2] for row in chunk]))):
                frame = pd.DataFrame(admitted, columns=["line", *BEHAVIOR_COLUMNS], dtype=object)
                internal_ids.update(_add_impressions(frame, input_file, builder, history_rows))

    files.visit_files(
        parse_file,
        [
            FileKind(kind, is_held_out)
            for is_held_out in (False, True)
            for kind in (BEHAVIORS, NEWS)
        ],
    )
    if len(news) == 2:
        both = news[False].merge(news[True], on="id")
        if (both["title_x"] != both["title_y"]).sum() > MAJORITY_SHARE * len(both):
            raise UserError(
                f"The train and dev files in {files.location} give the same ids different "
                "titles. Use both from one edition (demo, small or large)."
            )
    for held_out in sorted(news):
        builder.add_articles(news[held_out])
    ids = builder.article_id_map.get_ids()
    for held_out, (label, internal_ids) in used.items():
        listed = pd.concat(
            [frame["id"] for is_held_out, frame in news.items() if is_held_out <= held_out]
        )
        validate_edition(pd.Index(ids[sorted(internal_ids)]), listed, label)


def validate_edition(used: pd.Index, listed: pd.Series, label: str) -> None:
    """`used` are the distinct ids in a behaviors.tsv. Its own news.tsv lists every one."""
    unlisted = used[~used.isin(listed)]
    if len(unlisted) > min(
        max(UNLISTED_SHARE * len(used), UNLISTED_COUNT), MAJORITY_SHARE * len(used)
    ):
        raise UserError(
            f"{len(unlisted):,} of the {len(used):,} articles in {label}, such as {unlisted[0]}, "
            f"are not in its {NEWS}. Are they from different editions? The demo, small and large "
            "ones give the same ids to different articles."
        )


def read_news(input_file: InputFile) -> pd.DataFrame:
    rows = []
    for number, line in input_file.iterate_lines():
        fields = split_tab_fields(line)
        if len(fields) < 4:
            problem = "expected id, category, subcategory and title, separated by tabs."
            raise build_line_error(input_file.label, number, problem)
        title = limits.validate_title(fields[3], input_file.label, number)
        rows.append((fields[0], title, fields[1], np.nan))
    return pd.DataFrame(rows, columns=["id", "title", "category", "published_at"])


def iterate_behaviors(input_file: InputFile) -> Iterator[tuple[int | str, ...]]:
    """Yield each line's number and its BEHAVIOR_COLUMNS."""
    for number, line in input_file.iterate_lines():
        fields = split_tab_fields(line.rstrip())
        if len(fields) != len(BEHAVIOR_COLUMNS) or not (fields[0] and fields[1] and fields[4]):
            problem = "expected impression id, user, time, history and articles, separated by tabs."
            raise build_line_error(input_file.label, number, problem)
        if fields[4].count(" ") >= limits.MAX_CANDIDATE_COUNT:
            raise build_line_error(input_file.label, number, limits.CANDIDATE_COUNT_ERROR)
        yield (number, *fields)


def _add_impressions(
    rows: pd.DataFrame, input_file: InputFile, builder: LogBuilder, history_rows: dict[str, int]
) -> list[int]:
    """Return the internal ids of the articles that `rows` refers to."""
    times = to_unix_time(pd.to_datetime(rows["time"], format=TIME_FORMAT, errors="coerce"))
    if np.isnan(times).any():
        row = rows[np.isnan(times)].iloc[0]
        problem = f"'{row['time']}' is not a time like 11/9/2019 1:53:12 PM."
        raise build_line_error(input_file.label, row["line"], problem)

    lengths, labelled_ids = _split_words(rows["shown"].tolist())
    clicked = pc.ends_with(labelled_ids, "-1").to_numpy(zero_copy_only=False)
    labelled = clicked | pc.ends_with(labelled_ids, "-0").to_numpy(zero_copy_only=False)
    articles = builder.article_id_map(pc.utf8_slice_codeunits(labelled_ids, 0, -2))
    candidates = Ragged(lengths, article=articles, clicked=clicked)
    if not labelled.all():
        entry = int(np.argmin(labelled))
        problem = (
            f"'{labelled_ids[entry]}' ends in neither -0 nor -1. MIND's test set has no labels."
        )
        raise build_line_error(
            input_file.label, rows["line"].iloc[candidates.get_row_indices()[entry]], problem
        )

    # A user's impressions all repeat one history.
    new = [history for history in rows["history"].unique() if history not in history_rows]
    lengths, read = _split_words(new)
    histories = Ragged(
        lengths, article=builder.article_id_map(read), time=np.full(len(read), UNKNOWN_TIME)
    )
    history_rows.update(zip(new, builder.add_histories(histories), strict=True))

    events = rows[["id", "user_id"]].assign(
        time=times,
        held_out=input_file.kind.held_out,
        history=[history_rows[history] for history in rows["history"]],
    )
    builder.add_events(events, candidates)
    return pd.unique(np.append(articles, histories["article"])).tolist()


def _split_words(texts: list[str]) -> tuple[np.ndarray, pa.Array]:
    """Return each text's word count, and all words in one array."""
    lists = pc.ascii_split_whitespace(pa.array([text or None for text in texts], pa.large_string()))
    return lists.value_lengths().fill_null(0).to_numpy(), lists.flatten()
