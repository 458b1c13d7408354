"""Lines and tab-separated fields of text files."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

from recbole_xling.formats import limits
from recbole_xling.utils.errors import build_line_error

QUOTED = re.compile(r'"(?:[^"]|"")*"')


def iterate_lines(
    stream: IO[bytes], label: object, encoding: str = "UTF-8", advice: str = ""
) -> Iterator[tuple[int, str]]:
    """Yield each non-blank line with its number."""
    # Undecodable bytes are let through as surrogates, to be reported with their line.
    with io.TextIOWrapper(stream, encoding, errors="surrogateescape") as text:
        number = 1
        try:
            for line in iter(partial(text.readline, limits.MAX_LINE_LENGTH + 1), ""):
                line.encode()
                line = line.removesuffix("\n")
                if len(line) > limits.MAX_LINE_LENGTH:
                    raise build_line_error(label, number, limits.LINE_LENGTH_ERROR)
                if (line := line.removeprefix("\ufeff")) and not line.isspace():
                    yield number, line
                number += 1
        except UnicodeError as error:
            problem = f"this is not {encoding}. Save it as {encoding}{advice}."
            raise build_line_error(label, number, problem) from error


def iterate_csv_rows(
    lines: Iterable[tuple[int, str]], label: object, delimiter: str = ",", advice: str = ""
) -> Iterator[tuple[int, list[str]]]:
    """Yield the CSV records in `lines`, each with the number of its first line."""
    first = 0

    def iterate_texts() -> Iterator[str]:
        nonlocal first
        for number, line in lines:
            first = first or number
            yield f"{line}\n"

    # The module's own limit is less than a long article's body.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_LENGTH))
    try:
        for record in csv.reader(
            iterate_texts(), delimiter=delimiter, skipinitialspace=True, strict=True
        ):
            yield first, record
            first = 0
    except csv.Error as error:
        problem = f"a quote is out of place ({error}).{advice}"
        raise build_line_error(label, first, problem) from error


def split_tab_fields(line: str) -> list[str]:
    """Split a line of a format without quoting, where a title's quotes are part of the title.

    A spreadsheet adds quoting when it saves such a file. That shows in a quoted id, or in a field
    whose own quotes were doubled, and is undone.
    """
    fields = line.split("\t")
    if '"' in line:
        id_is_quoted = line.startswith('"')
        for index, field in enumerate(fields):
            if (id_is_quoted or '""' in field) and QUOTED.fullmatch(field):
                fields[index] = field[1:-1].replace('""', '"')
    return [field.strip() for field in fields]
