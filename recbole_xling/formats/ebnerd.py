"""EB-NeRD: articles.parquet, and behaviors.parquet and history.parquet for each split.

Only the columns named here are read. Lifetime totals such as total_pageviews include the future.
"""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_xling.formats import limits
from recbole_xling.formats.builder import CHUNK_ROWS, LogBuilder
from recbole_xling.formats.files import FileKind, InputFile, RawFiles, get_kind_in_split
from recbole_xling.formats.parquet import open_parquet
from recbole_xling.formats.times import to_unix_time
from recbole_xling.utils.errors import UserError, get_first_line
from recbole_xling.utils.ragged import Ragged

ARTICLES, BEHAVIORS, HISTORY = "articles.parquet", "behaviors.parquet", "history.parquet"
CANDIDATES_COLUMN, CLICKS_COLUMN = "article_ids_inview", "article_ids_clicked"
HISTORY_COLUMN, HISTORY_TIME_COLUMN = "article_id_fixed", "impression_time_fixed"


def get_file_kind(path: str) -> FileKind | None:
    name = PurePosixPath(path).name.lower()
    if name == ARTICLES:
        return FileKind(ARTICLES)
    return get_kind_in_split(name, path) if name in (BEHAVIORS, HISTORY) else None


def parse_files(files: RawFiles, builder: LogBuilder) -> None:
    impressions: list[tuple[bool, pd.DataFrame, Ragged]] = []
    history_rows: dict[bool, dict[str, int]] = {False: {}, True: {}}

    def parse_file(input_file: InputFile) -> None:
        held_out = input_file.kind.held_out
        try:
            if input_file.kind.name == ARTICLES:
                _add_articles(input_file, builder)
            elif input_file.kind.name == HISTORY:
                history_rows[held_out].update(_add_histories(input_file, builder))
            else:
                impressions.extend(
                    (held_out, *part) for part in _iterate_impressions(input_file, builder)
                )
        except pa.ArrowException as error:
            problem = f"can't be read as EB-NeRD's Parquet file ({get_first_line(error)})"
            raise UserError(f"{input_file.label} {problem}.") from error

    splits = [
        FileKind(kind, held_out) for held_out in (False, True) for kind in (BEHAVIORS, HISTORY)
    ]
    files.visit_files(parse_file, [FileKind(ARTICLES), *splits])

    [empty] = builder.add_histories(Ragged([0], article=np.empty(0, np.int32), time=np.empty(0)))
    for held_out, events, candidates in impressions:
        rows = [history_rows[held_out].get(user, empty) for user in events["user_id"]]
        builder.add_events(events.assign(held_out=held_out, history=rows), candidates)


def _add_articles(input_file: InputFile, builder: LogBuilder) -> None:
    optional = ["category_str", "published_time"]
    for batch in _iterate_batches(input_file, ["article_id"], ["title"], optional):
        frame = batch.to_pandas().reindex(columns=["title", *optional])
        articles = {
            "id": _to_text(batch["article_id"]),
            "title": frame["title"],
            "category": frame["category_str"],
            "published_at": to_unix_time(frame["published_time"]),
        }
        for id_, title in zip(articles["id"], frame["title"], strict=True):
            limits.validate_title(str(title), f"{input_file.label}, article {id_}")
        builder.add_articles(pd.DataFrame(articles))


def _add_histories(input_file: InputFile, builder: LogBuilder) -> Iterator[tuple[str, int]]:
    for batch in _iterate_batches(input_file, ["user_id"], [HISTORY_COLUMN, HISTORY_TIME_COLUMN]):
        batch = batch.filter(builder.sample.may_contain(_to_text(batch["user_id"])))
        histories, times = (
            _parse_article_lists(batch[HISTORY_COLUMN], input_file, builder),
            batch[HISTORY_TIME_COLUMN],
        )
        if times.flatten().null_count or not np.array_equal(
            histories.lengths, _get_list_lengths(times)
        ):
            raise UserError(
                f"{input_file.label}: "
                f"{HISTORY_TIME_COLUMN} needs one time for each of {HISTORY_COLUMN}."
            )
        rows = builder.add_histories(histories.replace(time=_to_unix_time(times.flatten())))
        yield from zip(_to_text(batch["user_id"]), rows, strict=True)


def _iterate_impressions(
    input_file: InputFile, builder: LogBuilder
) -> Iterator[tuple[pd.DataFrame, Ragged]]:
    required = ["impression_id", "user_id", "impression_time"]
    for batch in _iterate_batches(input_file, required, [CANDIDATES_COLUMN, CLICKS_COLUMN]):
        batch = batch.filter(builder.sample_events(_to_text(batch["user_id"])))
        if not len(batch):
            continue
        candidates, clicks = (
            _parse_article_lists(batch[name], input_file, builder)
            for name in (CANDIDATES_COLUMN, CLICKS_COLUMN)
        )
        if candidates.lengths.max() > limits.MAX_CANDIDATE_COUNT:
            longest = batch["impression_id"][candidates.lengths.argmax()]
            raise UserError(
                f"{input_file.label}, impression {longest}: {limits.CANDIDATE_COUNT_ERROR}"
            )
        candidate_keys, click_keys = (
            candidates.get_entry_keys("article"),
            clicks.get_entry_keys("article"),
        )
        clicked = np.isin(candidate_keys, click_keys)
        builder.statistics.apply_mask(
            "clicks", np.isin(click_keys, candidate_keys[clicked]), "article not shown"
        )
        events = {
            "id": _to_text(batch["impression_id"]),
            "user_id": _to_text(batch["user_id"]),
            "time": _to_unix_time(batch["impression_time"]),
        }
        yield pd.DataFrame(events), candidates.replace(clicked=clicked)


def _iterate_batches(
    input_file: InputFile,
    required: Sequence[str],
    nullable: Sequence[str],
    optional: Sequence[str] = (),
) -> Iterator[pa.RecordBatch]:
    with open_parquet(input_file) as file:
        column_names = file.schema_arrow.names
        if missing := [name for name in (*required, *nullable) if name not in column_names]:
            raise UserError(f"{input_file.label} has no column {', '.join(missing)}.")
        columns = [name for name in (*required, *nullable, *optional) if name in column_names]
        first_row = 1
        for batch in file.iter_batches(CHUNK_ROWS, columns=columns):
            for name in required:
                if batch[name].null_count:
                    row = first_row + batch[name].is_null().index(True).as_py()
                    raise UserError(f"{input_file.label}, row {row}: {name} is empty.")
            first_row += len(batch)
            yield batch


def _parse_article_lists(lists: pa.Array, input_file: InputFile, builder: LogBuilder) -> Ragged:
    if not hasattr(lists, "value_lengths") or lists.flatten().null_count:
        raise UserError(f"{input_file.label}: columns of article ids must hold lists without gaps.")
    return Ragged(_get_list_lengths(lists), article=builder.article_id_map(lists.flatten()))


def _get_list_lengths(lists: pa.Array) -> np.ndarray:
    return np.asarray(lists.value_lengths().fill_null(0))


def _to_text(ids: pa.Array) -> np.ndarray:
    return np.asarray(ids.cast(pa.string()).to_numpy(zero_copy_only=False))


def _to_unix_time(times: pa.Array) -> np.ndarray:
    return to_unix_time(times.cast(pa.timestamp("ns")).to_pandas())
