"""Reads and writes one atomic file: tab-separated, with CSV quoting and a `name:type` header."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from recbole_xling.utils.ragged import Ragged

WRITE_ROWS = 50_000
READ_BYTES = 1 << 25


def get_atomic_path(directory: Path, suffix: str) -> Path:
    return directory / f"{directory.name}.{suffix}"


def to_list_array(rows: Ragged, values: np.ndarray) -> pa.Array:
    """Return `values` as a list column with the row lengths of `rows`."""
    return pa.LargeListArray.from_arrays(rows.offsets, values)


def append_table(path: Path, columns: dict[str, Any]) -> None:
    """Add rows to a file, after the header if it is new."""
    table = pa.table(columns)
    with path.open("a", encoding="utf-8", newline="") as stream:
        if not stream.tell():
            stream.write("\t".join(columns) + "\n")
        for batch in table.to_batches(WRITE_ROWS):
            lines = pc.binary_join_element_wise(*map(_format_cells, batch.columns), "\t")
            stream.writelines(f"{line}\n" for line in lines.to_pylist())


def _format_cells(column: pa.Array) -> pa.Array:
    """Format cells here, because Arrow's writer quotes every string and pandas' is five times
    slower.
    """
    if pa.types.is_large_list(column.type):
        # Casting a slice of a list array can cast the values of all other rows too.
        offsets, values = column.offsets.to_numpy(), column.flatten().cast(pa.string())
        return pc.binary_join(pa.LargeListArray.from_arrays(offsets - offsets[0], values), " ")
    text = column.cast(pa.string()).fill_null("")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, '["\t\r\n]'), quoted, text)


def read_table(path: Path, types: dict[str, type]) -> pd.DataFrame:
    """Return the columns in `types`, named without their RecBole type suffix."""
    with path.open(encoding="utf-8") as stream:
        names = [field.partition(":")[0] for field in stream.readline().rstrip().split("\t")]
    arrow_types = {str: pa.large_string(), int: pa.int64(), float: pa.float64()}
    table = csv.read_csv(
        path,
        csv.ReadOptions(column_names=names, skip_rows=1, block_size=READ_BYTES),
        csv.ParseOptions(delimiter="\t"),
        csv.ConvertOptions(
            column_types={name: arrow_types[kind] for name, kind in types.items()},
            include_columns=list(types),
        ),
    )
    return table.to_pandas()


def parse_lists(column: pd.Series, name: str, kind: type = int) -> Ragged:
    """Parse a column of space-separated numbers."""
    dtype = np.int32 if kind is int else np.float64
    lengths, values = [np.empty(0, np.int64)], [np.empty(0, dtype)]
    for start in range(0, len(column), WRITE_ROWS):
        text = pa.array(column.iloc[start : start + WRITE_ROWS])
        lists = pc.split_pattern(pc.if_else(pc.equal(text, ""), None, text), " ")
        lengths.append(pc.list_value_length(lists).fill_null(0).to_numpy())
        values.append(pc.list_flatten(lists).cast(pa.from_numpy_dtype(dtype)).to_numpy())
    return Ragged(np.concatenate(lengths), **{name: np.concatenate(values)})
