"""Parses the tables, timestamps and lists that a program passes to the serving API."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from recbole_xling.config.fields import Timestamp
from recbole_xling.config.parsing import ARTICLES, COLUMNS, ParserOptions
from recbole_xling.formats.files import FileKind, open_input_file
from recbole_xling.formats.table import validate_rows
from recbole_xling.formats.table_files import read_text_table
from recbole_xling.formats.text_table import ColumnResolver, TextTable
from recbole_xling.utils.errors import UserError

type Table = str | PathLike[str] | pd.DataFrame | Iterable[Mapping[str, Any]] | Mapping[Any, str]
"""A file, a DataFrame, a dict for each row or, for articles, a dict from id to title."""
Time = datetime | str | float
TIMESTAMP_ADAPTER: TypeAdapter[datetime] = TypeAdapter(Timestamp)


def parse_table(kind: str, table: Table, parser_options: ParserOptions) -> pd.DataFrame:
    if isinstance(table, str | PathLike):
        path = Path(table).expanduser()
        if not path.is_file():
            raise UserError(f"There is no {kind} file {path}.")
        with open_input_file(path, FileKind(kind), parser_options) as input_file:
            return validate_rows(read_text_table(input_file))
    required = COLUMNS[kind][0]
    if isinstance(table, Mapping) and kind == ARTICLES:
        if not all(isinstance(title, str) for title in table.values()):
            raise UserError("A dict of articles goes from each id to its title.")
        values, parser_options = (
            pd.DataFrame(table.items(), columns=required, dtype=object),
            ParserOptions(),
        )
    elif isinstance(table, pd.DataFrame):
        values = table
    elif not (records := list(table)):
        values, parser_options = pd.DataFrame(columns=required), ParserOptions()
    elif all(isinstance(record, Mapping) for record in records):
        values = pd.DataFrame(records, dtype=object)
    else:
        raise UserError(f"Give {kind} as a file, a DataFrame, or dicts with the keys {required}.")
    numbered = values.set_axis(pd.RangeIndex(1, len(values) + 1))
    return validate_rows(
        TextTable.from_frame(numbered, ColumnResolver(kind, f"The {kind} table", parser_options))
    )


def parse_timestamp(name: str, time: Time) -> float:
    try:
        return TIMESTAMP_ADAPTER.validate_python(time).timestamp()
    except ValidationError:
        raise UserError(f"{name} can't be {time!r}. Give a time like 2024-05-31T14:05Z.") from None


def parse_list(name: str, values: Iterable[Any]) -> list[Any]:
    """Reject a string, which would otherwise be treated as a list of characters."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise UserError(f"{name} has to be a list, not the single value {values!r}.")
    return list(values)
