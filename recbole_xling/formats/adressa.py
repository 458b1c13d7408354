"""Adressa (one_week and active1000): a file of JSON events for each day, without impressions."""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import PurePosixPath
from typing import Annotated

import msgspec
import pandas as pd

from recbole_xling.formats import limits
from recbole_xling.formats.builder import CHUNK_ROWS, LogBuilder
from recbole_xling.formats.files import FileKind, InputFile, RawFiles
from recbole_xling.formats.times import to_unix_time
from recbole_xling.utils.errors import build_line_error

DAY_FILE = re.compile(r"(\d{8})(\.jsonl?)?")
YEAR_3000 = 32_503_680_000


class Event(msgspec.Struct, gc=False):
    """The fields that we use. The decoder skips the others, such as the bulky `profile`."""

    time: Annotated[float, msgspec.Meta(gt=0, lt=YEAR_3000)]
    userId: str | None = None
    eventId: int | str | None = None
    title: str | None = None
    publishtime: str | None = None
    id: str | None = None
    category1: str | None = None
    # The names of the last two fields in active1000.
    documentId: str | None = None
    category: str | None = None


def get_file_kind(path: str) -> FileKind | None:
    day = DAY_FILE.fullmatch(PurePosixPath(path).name)
    return FileKind(f"day {day[1]}") if day else None


def parse_files(files: RawFiles, builder: LogBuilder) -> None:
    # Editors rewrite titles. Only the earliest version can't leak later information.
    earliest: dict[str, Event] = {}

    def parse_file(input_file: InputFile) -> None:
        for chunk in batched(_iterate_events(input_file), CHUNK_ROWS):
            builder.statistics.count_read("events", len(chunk))
            _add_clicks(chunk, builder, earliest)

    files.visit_files(parse_file)
    first = earliest.values()
    published = pd.to_datetime(
        [event.publishtime for event in first], format="ISO8601", utc=True, errors="coerce"
    )
    articles = {
        "id": list(earliest),
        "title": [event.title for event in first],
        "category": [event.category1 or event.category for event in first],
        "published_at": to_unix_time(published),
    }
    builder.add_articles(pd.DataFrame(articles))
    builder.lists_only_clicked_articles = True


def _iterate_events(input_file: InputFile) -> Iterator[Event]:
    decode = msgspec.json.Decoder(Event, strict=False).decode
    lines = iter(partial(input_file.stream.readline, limits.MAX_LINE_LENGTH + 1), b"")
    for number, line in enumerate(lines, start=1):
        if len(line) > limits.MAX_LINE_LENGTH:
            raise build_line_error(input_file.label, number, limits.LINE_LENGTH_ERROR)
        try:
            if not line.isspace():
                event = decode(line.removeprefix(codecs.BOM_UTF8))
                limits.validate_title(event.title or "", input_file.label, number)
                yield event
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            problem = f"this is not an Adressa event in UTF-8 JSON ({error})."
            raise build_line_error(input_file.label, number, problem) from error


def _add_clicks(chunk: Sequence[Event], builder: LogBuilder, earliest: dict[str, Event]) -> None:
    clicks = []
    for event in chunk:
        article = event.id or event.documentId
        if not (article and event.title and event.title.strip()):
            builder.statistics.count_dropped("events", "not on an article with a title", 1)
        elif not event.userId:
            builder.statistics.count_dropped("events", "no user", 1)
        else:
            known = earliest.setdefault(article, event)
            if (event.time, event.title) < (known.time, known.title):
                earliest[article] = event
            event_id = f"{event.time:.0f}" if event.eventId is None else str(event.eventId)
            clicks.append((event_id, event.userId, event.time, article))
    if clicks:
        builder.add_clicks(pd.DataFrame(clicks, columns=["id", "user_id", "time", "article_id"]))
