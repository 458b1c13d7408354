"""Writes files atomically, and reads JSON files with a format version."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recbole_xling.utils.errors import UserError, format_os_error


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def write_atomically(destination: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which is renamed to `destination` on success.

    The caller must be the only writer of `destination`.
    """
    partial = destination.with_name(f".{destination.name}.partial")
    remove_path(partial)  # left by a killed process
    try:
        yield partial
        if partial.is_dir():
            remove_path(destination)
        partial.replace(destination)
    except OSError as error:
        raise UserError(f"{destination} could not be written: {format_os_error(error)}") from error
    finally:
        remove_path(partial)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as partial:
        partial.write_text(text, "utf-8")


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def parse_versioned_json(text: str | bytes, origin: Path, supported: int) -> dict[str, Any]:
    """Parse one of our JSON files. Raise if it is damaged or newer than the `supported` version."""
    try:
        content = json.loads(text)
        newer = content["format_version"] > supported
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{origin} is damaged or was not written by recbole-xling.") from error
    if newer:
        raise UserError(
            f"{origin} has format version {content['format_version']}, and this release reads up "
            f"to version {supported}. Upgrade recbole-xling."
        )
    return dict(content)


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def compute_short_digest(content: Any) -> str:
    """Return 12 hexadecimal digits that identify any JSON value."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
