"""AMiner's Weibo files: total.txt, root_content.txt and, if it is there, weibo_network.txt."""

import re
from collections.abc import Iterator
from itertools import batched
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_xling.formats.builder import CHUNK_ROWS, LogBuilder
from recbole_xling.formats.files import FileKind, InputFile, RawFiles
from recbole_xling.formats.limits import validate_title
from recbole_xling.formats.times import to_unix_time
from recbole_xling.utils.errors import build_line_error

CASCADES, TEXTS, NETWORK = "total.txt", "root_content.txt", "weibo_network.txt"
ENCODING, TIME_FORMAT, UTC_OFFSET = "GB18030", "%Y-%m-%d-%H:%M:%S", 8 * 3600
POST = re.compile(r"([0-9]+)\s+(\S+)\s+([0-9]+)\s+[0-9]+")
NUMBERS = re.compile(r"[0-9]{1,18}(\s+[0-9]{1,18})*+")
LINE_BATCH_SIZE = CHUNK_ROWS // 10

Row = tuple[str, str, str, int]
"""A post, a user, a time as written, and the line's number."""


def get_file_kind(path: str) -> FileKind | None:
    name = PurePosixPath(path).name  # Case matters: Root_Content.txt has numbers for words.
    return FileKind(name) if name in (CASCADES, TEXTS, NETWORK) else None


def parse_files(files: RawFiles, builder: LogBuilder) -> None:
    texts: dict[str, str] = {}
    posts: list[pd.DataFrame] = []

    def parse_file(input_file: InputFile) -> None:
        lines = ((n, line.strip()) for n, line in input_file.iterate_lines(ENCODING))
        if input_file.kind.name == TEXTS:
            texts.update(_parse_texts(lines, input_file))
        elif input_file.kind.name == CASCADES:
            posts.append(_add_cascades(lines, input_file, builder))
        else:
            _add_network(lines, input_file, builder)

    files.visit_files(parse_file, [FileKind(CASCADES), FileKind(TEXTS)])
    names = {"article_id": "id", "user_id": "author_id", "time": "published_at"}
    articles = posts[0].rename(columns=names)
    builder.add_articles(articles.assign(title=articles["id"].map(texts)))


def _parse_texts(
    lines: Iterator[tuple[int, str]], input_file: InputFile
) -> Iterator[tuple[str, str]]:
    post, post_line = "", 0
    for number, line in lines:
        # A text may be a number, or be blank.
        if post and (number == post_line + 1 or not line.isdigit()):
            yield post, validate_title(line, input_file.label, number)
            post = ""
        elif line.isdigit():
            post, post_line = line, number
        else:
            raise build_line_error(
                input_file.label, number, "expected a post's id, with its text below."
            )


def _add_cascades(
    lines: Iterator[tuple[int, str]], input_file: InputFile, builder: LogBuilder
) -> pd.DataFrame:
    """Adds the reposts, and returns the posts."""
    posts: list[Row] = []
    post = ""
    for chunk in batched(lines, LINE_BATCH_SIZE):
        reposts: list[Row] = []
        for number, line in chunk:
            if header := POST.fullmatch(line):
                post = header[1]
                posts.append((post, header[3], header[2], number))
            elif post and len(fields := line.split()) % 2 == 0:
                pairs = zip(fields[::2], fields[1::2], strict=True)
                reposts += [(post, user, time, number) for user, time in pairs]
                post = ""
            else:
                problem = "expected `post time author count`, then a line of `user time` pairs."
                raise build_line_error(input_file.label, number, problem)
        if reposts:
            # A chunk may start with the reposts of the last chunk's last post.
            clicks, latest = (
                _parse_times(reposts, input_file),
                _parse_times(posts[-len(chunk) - 1 :], input_file),
            )
            posted = clicks["article_id"].map(latest.groupby("article_id")["time"].min())
            builder.statistics.count_read("events", len(clicks))
            possible = builder.statistics.apply_mask(
                "events", clicks["time"] >= posted, "before its post"
            )
            builder.add_clicks(clicks[possible])
    return _parse_times(posts, input_file)


def _parse_times(rows: list[Row], input_file: InputFile) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=["article_id", "user_id", "time", "line"])
    times = to_unix_time(pd.to_datetime(frame["time"], format=TIME_FORMAT, errors="coerce"))
    if np.isnan(times).any():
        _, _, time, number = rows[np.isnan(times).argmax()]
        raise build_line_error(
            input_file.label, number, f"'{time}' is not a time like 2012-08-05-21:49:03."
        )
    return frame.assign(time=times - UTC_OFFSET)


def _add_network(
    lines: Iterator[tuple[int, str]], input_file: InputFile, builder: LogBuilder
) -> None:
    next(lines, None)  # the numbers of users and edges
    for chunk in batched(lines, LINE_BATCH_SIZE):
        rows = []
        for number, line in chunk:
            row = np.array(line.split() if NUMBERS.fullmatch(line) else [], dtype=np.int64)
            if len(row) < 2 or len(row) != 2 + 2 * row[1]:
                problem = "expected a user, a count k, and k pairs of a followed user and a flag."
                raise build_line_error(input_file.label, number, problem)
            rows.append(row)
        users = np.repeat([row[0] for row in rows], [row[1] for row in rows])
        followed = np.concatenate([row[2::2] for row in rows])
        builder.add_follows(pa.array(users), pa.array(followed))
