"""Rows of different lengths, such as histories and candidate lists, kept in flat arrays."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Self

import numpy as np

BLOCK_ENTRIES = 1 << 20
"""Entries per block. An index array takes more memory than the entries do."""


class Ragged:
    """Row `i` is `column[offsets[i]:offsets[i + 1]]`, for each of some named columns."""

    def __init__(self, lengths: Sequence[int] | np.ndarray, **columns: np.ndarray) -> None:
        self.lengths = np.asarray(lengths, dtype=np.int64)
        self.offsets = np.concatenate([[0], np.cumsum(self.lengths)])
        self.columns = columns

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> Self:
        columns = {
            name: np.concatenate([part[name] for part in parts]) for name in parts[0].columns
        }
        return cls(np.concatenate([part.lengths for part in parts]), **columns)

    @classmethod
    def concatenate_rows(cls, parts: Sequence["Ragged"]) -> Self:
        """Concatenate the parts within each row. The result has the first part's columns."""
        rows = np.concatenate([part.get_row_indices() for part in parts])
        return cls.group_by_row(rows, len(parts[0]), **cls.concatenate(parts).columns)

    @classmethod
    def group_by_row(cls, rows: np.ndarray, count: int, **columns: np.ndarray) -> Self:
        """Build `count` rows from each entry's row index.

        Within a row, entries keep their order.
        """
        order = np.argsort(rows, kind="stable")
        ordered = {name: column[order] for name, column in columns.items()}
        return cls(np.bincount(rows, minlength=count), **ordered)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.columns[column]

    def get_row_indices(self) -> np.ndarray:
        """Return the row of each entry."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def get_indices_within_rows(self) -> np.ndarray:
        """Return the index of each entry in its row."""
        return np.arange(self.offsets[-1]) - np.repeat(self.offsets[:-1], self.lengths)

    def get_entry_keys(self, column: str) -> np.ndarray:
        """Return one integer for each entry's row and its value, which has to fit in 32 bits."""
        return self.get_row_indices() << 32 | self[column]

    def count(self, mask: np.ndarray) -> np.ndarray:
        """For each row, how many of its entries `mask` selects."""
        counts = np.empty(len(self), dtype=np.int64)
        for rows, entries in self.iterate_blocks():
            bounds = self.offsets[rows.start : rows.stop + 1] - entries.start
            counts[rows] = np.diff(np.searchsorted(np.flatnonzero(mask[entries]), bounds))
        return counts

    def where(self, mask: np.ndarray) -> "Ragged":
        """Return the same rows with only the entries that `mask` selects."""
        if mask.all():
            return self
        return Ragged(self.count(mask), **{name: self[name][mask] for name in self.columns})

    def take(
        self, rows: np.ndarray, lengths: np.ndarray | None = None, start: np.ndarray | int = 0
    ) -> "Ragged":
        """Return the given rows, or `lengths` entries of each from `start` on."""
        lengths = self.lengths[rows] if lengths is None else lengths
        size = int(np.sum(lengths))
        taken = Ragged(lengths, **{name: np.empty(size, self[name].dtype) for name in self.columns})
        shifts = self.offsets[rows] + start - taken.offsets[:-1]
        for block, entries in taken.iterate_blocks():
            indices = np.repeat(shifts[block], taken.lengths[block])
            indices += np.arange(entries.start, entries.stop)
            for name, column in self.columns.items():
                taken[name][entries] = column[indices]
        return taken

    def iterate_blocks(self) -> Iterator[tuple[slice, slice]]:
        """Yield slices of rows and of their entries, with about BLOCK_ENTRIES entries each."""
        boundaries = self.offsets.searchsorted(
            np.arange(BLOCK_ENTRIES, self.offsets[-1], BLOCK_ENTRIES)
        )
        for first, stop in pairwise([0, *boundaries, len(self)]):
            yield slice(first, stop), slice(self.offsets[first], self.offsets[stop])

    def replace(self, **columns: np.ndarray) -> "Ragged":
        return Ragged(self.lengths, **{**self.columns, **columns})

    def get_window(
        self, column: str, rows: np.ndarray, start: np.ndarray | int, stop: np.ndarray, width: int
    ) -> np.ndarray:
        """Return entries `start:stop` of each row as a matrix, padded on the right with zeros."""
        filled = np.arange(width) < (stop - start)[:, None]
        entries = (self.offsets[rows] + start)[:, None] + np.arange(width)
        matrix = np.zeros(filled.shape, dtype=np.result_type(self[column], np.int64))
        matrix[filled] = self[column][entries[filled]]
        return matrix

    def get_last_entries(
        self, column: str, rows: np.ndarray, stop: np.ndarray, limit: np.ndarray | int
    ) -> np.ndarray:
        """Return up to `limit` entries before `stop` in each row, as a matrix of minimal width."""
        start = np.maximum(stop - limit, 0)
        return self.get_window(column, rows, start, stop, int((stop - start).max(initial=1)))

    def to_padded(self, column: str, width: int) -> np.ndarray:
        """Return the first `width` entries of every row as a matrix, padded on the right with
        zeros.
        """
        return self.get_window(column, np.arange(len(self)), 0, self.lengths, width)
