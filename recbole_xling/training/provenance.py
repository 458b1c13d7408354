"""Identifies the code that produced a result."""

import platform
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from recbole_xling.utils.files import compute_file_digest, compute_short_digest

PACKAGES = ("recbole-xling", "recbole", "torch", "numpy", "pandas", "sentence-transformers")
SOURCE_DIRECTORY = Path(__file__).parent
REPORTING_PACKAGES = ("experiments", "serving", "testing")
"""No run imports these, so a change to them leaves finished runs valid."""


def get_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            versions[package] = "not installed"
    return versions


@cache
def compute_code_digest() -> str:
    """Return a digest of our source files and of the versions of the main libraries."""
    paths = (path.relative_to(SOURCE_DIRECTORY) for path in SOURCE_DIRECTORY.rglob("*.py"))
    digests = {
        path.as_posix(): compute_file_digest(SOURCE_DIRECTORY / path)
        for path in paths
        if path.parts[0] not in REPORTING_PACKAGES
    }
    return compute_short_digest([digests, get_versions()])
