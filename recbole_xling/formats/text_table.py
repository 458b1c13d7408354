"""A table of strings, and the parsing of its cells as ids, times and booleans."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from recbole_xling.config.parsing import COLUMNS, ParserOptions, normalize_column_name
from recbole_xling.formats.builder import normalize_text
from recbole_xling.formats.times import YEAR_FIRST, YEAR_LAST, parse_timestamps
from recbole_xling.utils.errors import UserError

BOOLEAN_VALUES = dict.fromkeys(["1", "1.0", "true", "t", "yes"], True)
BOOLEAN_VALUES |= dict.fromkeys(["0", "0.0", "false", "f", "no"], False)
ROUNDED_ID_PATTERN = r"\d([.,]\d+)?[Ee]\+\d\d"
QUOTED_LENGTH = 60


@dataclass(frozen=True)
class ColumnResolver:
    """Finds a table's columns among the names that a file has."""

    table: str
    label: str
    parser_options: ParserOptions

    def find_columns(self, names: Sequence[Any]) -> dict[str, list[int]]:
        """Return the indices in `names` of each of our columns that is present."""
        normalized = list(map(normalize_column_name, names))
        found: dict[str, list[int]] = {}
        for group in COLUMNS[self.table]:
            for column in group:
                for name in map(
                    normalize_column_name,
                    self.parser_options.get_column_aliases(self.table, column),
                ):
                    if name in normalized and column not in found:
                        found[column] = [
                            index for index, candidate in enumerate(normalized) if candidate == name
                        ]
        return found

    def find_missing_columns(self, names: Sequence[Any]) -> list[str]:
        required, optional = COLUMNS[self.table]
        mapped = [
            column for column in optional if self.parser_options.has_mapping(self.table, column)
        ]
        found = self.find_columns(names)
        return [column for column in (*required, *mapped) if column not in found]

    def resolve_columns(self, names: Sequence[Any]) -> dict[str, int]:
        listed = ", ".join(f"'{str(name)[:QUOTED_LENGTH]}'" for name in names[:50])
        column_summary = f"Its columns are {listed}." if listed else "It is empty."
        for column in self.find_missing_columns(names):
            expected = self.parser_options.get_column_aliases(self.table, column)[0]
            raise UserError(
                f"{self.label} needs a column named {expected}. {column_summary} To use your own "
                f"name for it, set {self.parser_options.domain}_columns, as in "
                f"{{{column}: YOUR NAME}}."
            )
        found = self.find_columns(names)
        for column, indices in found.items():
            if len(indices) > 1:
                raise UserError(
                    f"{self.label} has {len(indices)} columns for {column}. {column_summary}"
                )
        # A name that was meant for the articles, such as `id`, may be another thing in the events.
        standard_indices = [
            index for index, name in enumerate(names) if normalize_column_name(name) == "articleid"
        ]
        mapped_indices = found.get("article_id", standard_indices)
        if (
            standard_indices
            and standard_indices != mapped_indices
            and not self.parser_options.has_table_mapping(self.table, "article_id")
        ):
            raise UserError(
                f"{self.label} has both '{names[mapped_indices[0]]}' and "
                f"'{names[standard_indices[0]]}'. Say which is the article's id: "
                f"put {self.table}.article_id in {self.parser_options.domain}_columns."
            )
        return {column: indices[0] for column, indices in found.items()}


@dataclass(frozen=True)
class TextTable:
    cells: pd.DataFrame
    """Text under our names, with "" where there is none. The index has each row's `unit`."""
    resolver: ColumnResolver
    unit: str

    @classmethod
    def from_frame(cls, values: pd.DataFrame, resolver: ColumnResolver, unit: str = "row") -> Self:
        """`values` has the file's column names.

        Blank rows and blank optional columns are dropped.
        """
        indices = resolver.resolve_columns(list(values))
        cells = pd.DataFrame(
            {name: _to_text(values.iloc[:, index]) for name, index in indices.items()}
        )
        filled, required = cells != "", COLUMNS[resolver.table][0]
        used = [name for name in cells if name in required or filled[name].any()]
        return cls(cells.loc[filled.any(axis=1), used], resolver, unit)

    def parse_ids(self, column: str) -> pd.Series:
        text = self.cells[column]
        expected = "the whole id, which a spreadsheet has rounded. Export it again, as text"
        self.validate_cells(column, ~text.str.fullmatch(ROUNDED_ID_PATTERN), expected)
        # pandas writes 12 as 12.0 in a column that has gaps.
        if (text == "").any() and text.str.fullmatch(r"(-?\d+\.0)?").all():
            return text.str.removesuffix(".0")
        return text

    def parse_times(self, column: str) -> np.ndarray:
        """Return seconds since 1970, NaN where the cell is empty."""
        text, parser_options = self.cells[column], self.resolver.parser_options
        orders = [parser_options.date_order or "day_first"]
        if not parser_options.date_order and text.str.match(YEAR_LAST).any():
            orders = list(YEAR_FIRST)
        times, *others = sorted(
            (parse_timestamps(text, order) for order in orders), key=lambda t: np.isnan(t).sum()
        )
        expected = "a time like 2024-05-31T14:05:00Z or 31/05/2024 14:05, or Unix time"
        if parser_options.date_order:
            expected += f". {parser_options.domain}_date_order is {parser_options.date_order}"
        self.validate_cells(column, ~np.isnan(times) | (text == ""), expected)
        for other in others:
            if np.array_equal(np.isnan(other), np.isnan(times)):
                self.reject_rows(
                    (other != times) & (text != ""),
                    f"{column} is '{{}}', which may have the day or the month first. Set "
                    f"{parser_options.domain}_date_order to day_first or month_first.",
                    column,
                )
        return times

    def parse_booleans(self, column: str) -> np.ndarray:
        values = self.cells[column].str.lower().map(BOOLEAN_VALUES)
        self.validate_cells(column, values.notna(), "1 or 0, or true or false")
        return np.asarray(values, dtype=bool)

    def validate_cells(self, column: str, is_valid: np.ndarray | pd.Series, expected: str) -> None:
        self.reject_rows(
            ~np.asarray(is_valid), f"{column} is '{{}}'. It has to be {expected}.", column
        )

    def reject_rows(self, is_invalid: np.ndarray | pd.Series, problem: str, column: str) -> None:
        """Raise for the first invalid row.

        A {} in `problem` is replaced by its cell of `column`.
        """
        if np.any(is_invalid):
            row = int(np.argmax(is_invalid))
            problem = problem.format(self.cells[column].iloc[row][:QUOTED_LENGTH])
            raise UserError(
                f"{self.resolver.label}, {self.unit} {self.cells.index[row]}: {problem}"
            )


def _to_text(values: pd.Series) -> pd.Series:
    text = normalize_text(values)
    # macOS may store an accent as a separate combining character.
    accented = text.str.contains(r"[^\x00-\x7f]")
    return text.mask(accented, text[accented].map(lambda cell: unicodedata.normalize("NFC", cell)))
