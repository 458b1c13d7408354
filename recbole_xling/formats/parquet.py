"""Opens a Parquet file, which may be inside an archive."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

import pyarrow as pa
import pyarrow.parquet as pq

from recbole_xling.formats.files import InputFile
from recbole_xling.utils.errors import UserError, get_first_line


@contextmanager
def open_parquet(input_file: InputFile) -> Iterator[pq.ParquetFile]:
    """An Arrow error inside the block becomes a UserError that names the file."""
    # Parquet is read by seeking, which a compressed archive can't do cheaply.
    with TemporaryFile() as copy:
        shutil.copyfileobj(input_file.stream, copy)
        try:
            yield pq.ParquetFile(copy)
        except (pa.ArrowException, OSError) as error:
            raise UserError(
                f"{input_file.label} can't be read ({get_first_line(error)})."
            ) from error
