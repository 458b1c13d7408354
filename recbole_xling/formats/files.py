"""Finds a parser's files in directories and archives. Archives are streamed, never unpacked."""

import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from recbole_xling.config.parsing import ParserOptions
from recbole_xling.formats.text import iterate_lines
from recbole_xling.utils.errors import UserError, get_first_line

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tar\.gz|tgz|tar\.xz)$", re.IGNORECASE)
SPLIT_PATTERN = re.compile(r"(?<![a-z])(train|training|dev|val|valid|validation|test)(?![a-z])")
CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
)
BUFFER_BYTES = 1 << 20
DEFAULT_PARSER_OPTIONS = ParserOptions()


class FileKind(NamedTuple):
    name: str
    held_out: bool = False
    """Whether the provider put the file in its evaluation split."""


@dataclass(frozen=True)
class InputFile:
    kind: FileKind
    label: str
    """The file's name in messages."""
    stream: IO[bytes]
    parser_options: ParserOptions

    def iterate_lines(self, default_encoding: str = "UTF-8") -> Iterator[tuple[int, str]]:
        advice = (
            f", or set {self.parser_options.domain}_encoding to what it is: cp1252 for a CSV from "
            "Excel in Western Europe or America, utf-16 for Windows' 'Unicode' text"
        )
        return iterate_lines(
            self.stream, self.label, self.parser_options.encoding or default_encoding, advice
        )


@contextmanager
def open_input_file(
    path: Path, kind: FileKind, parser_options: ParserOptions
) -> Iterator[InputFile]:
    with path.open("rb", buffering=BUFFER_BYTES) as stream:
        yield InputFile(kind, str(path), stream, parser_options)


def get_kind_in_split(name: str, path: str) -> FileKind | None:
    """Take the split from the nearest directory or archive that names one.

    Skip unlabelled test sets.
    """
    for part in reversed(PurePosixPath(path).parent.parts):
        if words := SPLIT_PATTERN.findall(part.lower()):
            return (
                None if words[-1] == "test" else FileKind(name, not words[-1].startswith("train"))
            )
    return FileKind(name)


class RawFiles:
    """The files under some paths that a parser uses."""

    def __init__(
        self,
        paths: Sequence[Path],
        get_file_kind: Callable[[str], FileKind | None],
        with_held_out: bool,
        parser_options: ParserOptions = DEFAULT_PARSER_OPTIONS,
    ) -> None:
        self.location = " and ".join(map(str, paths))
        self.with_held_out = with_held_out
        self._get_file_kind, self.parser_options = get_file_kind, parser_options
        files_by_root = {root: dict(_walk_files(root)) for root in paths}
        found = {path: name for files in files_by_root.values() for path, name in files.items()}
        self._unarchived = {
            path: kind for path, name in found.items() if (kind := self._classify_file(name))
        }
        self._archives = {
            path: name for path, name in found.items() if self._is_useful_archive(path, name)
        }
        self._files_by_root = files_by_root
        self.unused = sorted(found.keys() - self._unarchived.keys() - self._archives.keys())

    def get_used_files(self) -> dict[Path, str]:
        """Return each file that parsing depends on, with the name of its kind."""
        unarchived = {
            path: f"held-out {kind.name}" if kind.held_out else kind.name
            for path, kind in self._unarchived.items()
        }
        return unarchived | {path: path.name for path in self._archives}

    def visit_files(
        self, parse_file: Callable[[InputFile], None], required: Sequence[FileKind] = ()
    ) -> None:
        """Pass each file to `parse_file`, in the order that is cheapest to read."""
        seen: dict[FileKind, str] = {}
        foreign_archives: set[Path] = set()

        def visit_file(input_file: InputFile) -> None:
            if input_file.kind in seen:
                raise UserError(
                    f"{seen[input_file.kind]} and {input_file.label} are the same "
                    "part of the data set. Give the path of one edition only."
                )
            seen[input_file.kind] = input_file.label
            parse_file(input_file)

        for path, kind in self._unarchived.items():
            with open_input_file(path, kind, self.parser_options) as unarchived:
                visit_file(unarchived)
        for path, name in self._archives.items():
            foreign_archives.add(path)
            with _wrap_corruption_errors(path):
                for inner_name, input_file in _iterate_archive(path):
                    if self._is_in_format(f"{name}/{inner_name}"):
                        foreign_archives.discard(path)
                    if inner_kind := self._get_archived_kind(name, inner_name):
                        buffered = io.BufferedReader(input_file, BUFFER_BYTES)
                        visit_file(
                            InputFile(
                                inner_kind, f"{path}:{inner_name}", buffered, self.parser_options
                            )
                        )

        self.validate_paths(foreign_archives)
        for kind in required:
            if kind not in seen and (self.with_held_out or not kind.held_out):
                split = " of the dev or validation split" if kind.held_out else ""
                raise UserError(f"Found no {kind.name}{split} in {self.location}.")

    def validate_paths(self, foreign_archives: Collection[Path] = ()) -> None:
        """Raise if one of several paths has no file in this format, since it would be ignored.

        Listing a tar means decompressing it, so `visit_files` passes those that had no such file.
        """
        if len(self._files_by_root) == 1:
            return
        for root, files in self._files_by_root.items():
            paths = files.keys() - foreign_archives
            if not any(self._may_be_in_format(path, files[path]) for path in paths):
                domain = self.parser_options.domain
                raise UserError(
                    f"{domain}_path includes {root}, which has no file in the {domain}_format. All "
                    f"paths must be of one data set in one format. Remove it from {domain}_path."
                )

    def _may_be_in_format(self, path: Path, name: str) -> bool:
        if path.suffix.lower() == ".zip":
            with _wrap_corruption_errors(path), zipfile.ZipFile(path) as archive:
                return any(self._is_in_format(f"{name}/{inner}") for inner in archive.namelist())
        return bool(ARCHIVE_SUFFIX.search(path.name)) or self._is_in_format(name)

    def _is_in_format(self, name: str) -> bool:
        """Also true for the files of a split that is not read, such as a test set."""
        path = PurePosixPath(name.replace("\\", "/"))
        return bool(self._get_file_kind(str(path)) or self._get_file_kind(path.name))

    def _classify_file(self, name: str) -> FileKind | None:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.name.startswith(".") or "__MACOSX" in path.parts:
            return None
        kind = self._get_file_kind(str(path))
        return kind if kind and (self.with_held_out or not kind.held_out) else None

    def _get_archived_kind(self, archive: str, name: str) -> FileKind | None:
        kind = self._classify_file(f"{archive}/{name}")
        return None if kind in self._unarchived.values() else kind  # already unpacked

    def _is_useful_archive(self, path: Path, name: str) -> bool:
        if not ARCHIVE_SUFFIX.search(path.name):
            return False
        if path.suffix.lower() == ".zip":
            with _wrap_corruption_errors(path), zipfile.ZipFile(path) as archive:
                return any(self._get_archived_kind(name, inner) for inner in archive.namelist())
        # Listing a tar means decompressing it, so judge by the name.
        unpacked = path.with_name(ARCHIVE_SUFFIX.sub("", path.name))
        return not any(unarchived.is_relative_to(unpacked) for unarchived in self._unarchived)


def _walk_files(root: Path) -> Iterator[tuple[Path, str]]:
    """Yield each file with its path relative to the parent of `root`, which may name its split."""
    if root.is_file():
        yield root, f"{root.absolute().parent.name}/{root.name}"
    for directory, subdirectories, files in os.walk(root, followlinks=True):
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith((".", "__MACOSX"))
        )
        for path in (Path(directory, name) for name in sorted(files) if not name.startswith(".")):
            yield path, f"{root.absolute().name}/{path.relative_to(root).as_posix()}"


def _iterate_archive(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for info in zipped.infolist():
                try:
                    stream = zipped.open(info)
                except RuntimeError as error:  # a password, or a compression that Python lacks
                    problem = f"can't be read in place ({get_first_line(error)}). Unpack it first."
                    raise UserError(f"{path} {problem}") from error
                if not info.is_dir():
                    yield info.filename, stream
        return
    with tarfile.open(path) as tar:
        for input_file in tar:
            if input_file.isfile():
                yield input_file.name, tar.extractfile(input_file)
        while tar.fileobj.read(BUFFER_BYTES):
            pass  # The checksum is at the very end.
        # tarfile does not detect a file that is truncated between two members.
        if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:
            raise EOFError("it has no end marker")


@contextmanager
def _wrap_corruption_errors(archive: Path) -> Iterator[None]:
    try:
        yield
    except (*CORRUPTION_ERRORS, EOFError) as error:
        raise UserError(
            f"{archive} is damaged or incomplete ({get_first_line(error)}). Download it again."
        ) from error
