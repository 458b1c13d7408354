"""Reads a CSV, TSV, JSON Lines or Parquet file as a TextTable."""

import csv
import re
from collections.abc import Iterator
from itertools import batched, chain, islice
from pathlib import PurePosixPath

import msgspec
import pandas as pd
import pyarrow as pa

from recbole_xling.formats.builder import CHUNK_ROWS
from recbole_xling.formats.files import InputFile
from recbole_xling.formats.parquet import open_parquet
from recbole_xling.formats.text import iterate_csv_rows, iterate_lines
from recbole_xling.formats.text_table import ColumnResolver, TextTable
from recbole_xling.utils.errors import UserError, build_line_error

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
QUOTING = " Put a cell that holds a separator or a quote in quotes, as CSV does."
SEPARATORS = "\t;,|"
HEADER_LINES, SNIFFED_LENGTH = 20, 10_000

Lines = list[tuple[int, str]]


def read_text_table(input_file: InputFile) -> TextTable:
    resolver = ColumnResolver(input_file.kind.name, input_file.label, input_file.parser_options)
    suffix = PurePosixPath(input_file.label).suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"{input_file.label} has to end in one of {', '.join(SUFFIXES)}.")
    if suffix == ".parquet":
        return TextTable.from_frame(_read_parquet(input_file, resolver), resolver)
    values = (
        _read_json_lines(input_file)
        if suffix == ".jsonl"
        else _read_delimited(input_file, resolver)
    )
    return TextTable.from_frame(values, resolver, "line")


def _read_delimited(input_file: InputFile, resolver: ColumnResolver) -> pd.DataFrame:
    lines = input_file.iterate_lines()
    top = list(islice(lines, HEADER_LINES))
    if not top:
        return pd.DataFrame()
    # The header is the first line that names the columns, or else the one that comes closest.
    headers = [(start, *_parse_header(top[start:])) for start in range(len(top))]
    start, separator, header = min(headers, key=lambda row: _score_header(row[2], resolver))
    indices = sorted(set(resolver.resolve_columns(header).values()))
    records = iterate_csv_rows(chain(top[start:], lines), input_file.label, separator, QUOTING)
    next(records)

    def iterate_rows() -> Iterator[list[int | str]]:
        for number, record in records:
            if len(record) != len(header):
                if any(cell.strip() for cell in record[len(header) :]):
                    problem = f"{len(record)} cells under {len(header)} column names.{QUOTING}"
                    raise build_line_error(input_file.label, number, problem)
                record += [""] * (len(header) - len(record))
            yield [number, *(record[index] for index in indices)]

    names, remaining = ["", *(header[index] for index in indices)], iterate_rows()
    chunks = batched(remaining, CHUNK_ROWS)
    frames = [pd.DataFrame(chunk, columns=names) for chunk in chunks]
    return pd.concat(frames or [pd.DataFrame(columns=names)]).set_index("")


def _parse_header(lines: Lines) -> tuple[str, list[str]]:
    """Return the separator and the first record. Column names rarely contain other separators."""
    texts = [f"{line}\n" for _, line in lines]
    # The sniffer takes minutes over a line with many empty quoted cells.
    sample = re.sub("[\"']", "", texts[0][:SNIFFED_LENGTH])
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        separator = sniffer.sniff(sample, SEPARATORS).delimiter
        return separator, next(csv.reader(texts, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return ",", [sample.strip()]


def _score_header(names: list[str], resolver: ColumnResolver) -> tuple[int, bool]:
    """Return a sort key that is lowest for the header line. A title line has only one cell."""
    return len(resolver.find_missing_columns(names)), sum(map(bool, names)) < 2


def _read_json_lines(input_file: InputFile) -> pd.DataFrame:
    decode, rows = msgspec.json.Decoder(dict).decode, {}
    for number, line in iterate_lines(input_file.stream, input_file.label):
        try:
            rows[number] = decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise build_line_error(
                input_file.label, number, f"this is no JSON object ({error})."
            ) from error
    # As objects, long numbers beside a gap are not rounded to floats.
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)


def _read_parquet(input_file: InputFile, resolver: ColumnResolver) -> pd.DataFrame:
    with open_parquet(input_file) as file:
        column_names = file.schema_arrow.names
        table = file.read(
            [column_names[index] for index in set(resolver.resolve_columns(column_names).values())]
        )
        columns = {name: table[name].cast(pa.string()).to_pandas() for name in table.column_names}
    return pd.DataFrame(columns).set_axis(pd.RangeIndex(1, len(table) + 1))
