"""manifest.json: the inputs and settings of a converted directory, and its files' digests."""

from pathlib import Path
from typing import Any

from recbole_xling.utils.files import compute_file_digest, parse_versioned_json, write_json

FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"
SETTINGS_SINCE_VERSION_2 = ("split_seed", "max_daily_clicks")


def is_converted(directory: Path) -> bool:
    return (directory / MANIFEST_FILE).is_file()


def read_manifest(directory: Path) -> dict[str, Any]:
    """Return the manifest with all current settings. `format_version` stays the stored one."""
    path = directory / MANIFEST_FILE
    manifest = parse_versioned_json(path.read_bytes(), path, FORMAT_VERSION)
    if manifest["format_version"] == 1:
        settings = manifest["settings"]
        settings |= {"split_seed": settings["seed"], "max_daily_clicks": "all"}
    return manifest


def has_target_clicks(manifest: dict[str, Any]) -> bool:
    return manifest["evaluation_start"] is not None


def write_manifest(directory: Path, content: dict[str, Any]) -> None:
    """Call this last: it records the digest of every file that is in the directory."""
    files = {path.name: compute_file_digest(path) for path in sorted(directory.iterdir())}
    write_json(
        directory / MANIFEST_FILE, {"format_version": FORMAT_VERSION, **content, "files": files}
    )


def find_changed_files(directory: Path) -> list[str]:
    return [
        name
        for name, digest in read_manifest(directory)["files"].items()
        if not (directory / name).is_file() or compute_file_digest(directory / name) != digest
    ]
