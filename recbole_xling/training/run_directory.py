"""A run's output_dir. One run never writes over another's files."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recbole_xling.config.resolved import Settings, format_config
from recbole_xling.training.run_identity import find_changes, get_resume_identity
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.files import (
    compute_short_digest,
    parse_versioned_json,
    write_json,
    write_text,
)

FORMAT_VERSION = 1
RUN_FILE, RESULT_FILE, SCORES_FILE = "run.json", "result.json", "scores.tsv"
MODEL_DIRECTORY = "model"
CHECKPOINT_FILE, CONFIG_FILE = "checkpoint.safetensors", "config.yaml"
CONFIG_HEADER = "# Repeat this run with --config_files=THIS_FILE and a new --output_dir.\n"
DEFAULT_PARENT = Path("runs")


def validate_output_dir(settings: Settings) -> None:
    directory = settings.output_dir
    if directory is None or _is_resuming(settings, directory):
        return
    outputs = (RUN_FILE, RESULT_FILE, SCORES_FILE, MODEL_DIRECTORY, CHECKPOINT_FILE)
    if any((directory / name).exists() for name in outputs):
        raise UserError(
            f"{directory} already holds a run. Choose another output_dir, or continue that run "
            "with --resume=True."
        )
    if (directory / CONFIG_FILE).exists():
        raise UserError(
            f"A run writes its own {CONFIG_FILE}, which would replace {directory / CONFIG_FILE}. "
            "Rename that file, or choose another output_dir."
        )


@contextmanager
def claim_output_dir(settings: Settings) -> Iterator[Settings]:
    """Lock the run's directory until the block ends, and yield the settings with that `output_dir`.

    Their `resume` is true only if the directory holds an earlier start of this run.
    """
    identity = get_resume_identity(settings)
    directory = settings.output_dir or _select_default_directory(settings)
    with lock_directory(directory):
        resuming = _is_resuming(settings, directory)
        settings = settings.model_copy(update={"output_dir": directory, "resume": resuming})
        validate_output_dir(settings)
        if resuming:
            _validate_same_run(directory / RUN_FILE, settings)
        write_json(directory / RUN_FILE, {"format_version": FORMAT_VERSION, "settings": identity})
        yield settings


def has_started(settings: Settings) -> bool:
    """Whether the run's directory holds an earlier start on the same converted data."""
    directory = settings.output_dir or DEFAULT_PARENT / f"{_get_default_name(settings)}-1"
    path = directory / RUN_FILE
    return path.exists() and _read_identity(path)["dataset"] == settings.dataset


def get_checkpoint_path(settings: Settings) -> Path:
    assert settings.output_dir
    if settings.checkpoint_dir is None:
        return settings.output_dir / CHECKPOINT_FILE
    # Other runs may use the same checkpoint_dir.
    name = compute_short_digest(str(settings.output_dir.resolve()))
    return settings.checkpoint_dir / f"{name}.safetensors"


def write_config(settings: Settings) -> None:
    """Write the config file that repeats the run, from any working directory."""
    assert settings.output_dir
    values = settings.dump_resolved_values() | {"data_path": str(settings.data_path.absolute())}
    path = settings.output_dir / CONFIG_FILE
    # A resumed run of release 0.1.0 may have a file of the user's under this name.
    if not path.exists() or path.read_bytes().startswith(CONFIG_HEADER.encode()):
        write_text(path, CONFIG_HEADER + format_config(values, settings.spec))


def get_job_settings(settings: Settings, directory: Path) -> Settings:
    """Return the settings for one of many runs: quiet, resumable and in `directory`."""
    quiet = {"show_progress": False, "state": "warning"}
    location = {"output_dir": directory, "checkpoint_dir": None, "resume": True}
    return settings.model_copy(update=quiet | location)


def lock_directory(directory: Path) -> AbstractContextManager[Any]:
    """Create the directory if necessary, and lock it against other processes."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(directory / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise UserError(f"Another run is using {directory}. Choose another output_dir.") from error


def _is_resuming(settings: Settings, directory: Path) -> bool:
    return settings.resume and (directory / RUN_FILE).exists()


def _read_identity(path: Path) -> dict[str, Any]:
    return dict(parse_versioned_json(path.read_bytes(), path, FORMAT_VERSION)["settings"])


def _get_default_name(settings: Settings) -> str:
    """Return the name of the run's directories, without their number.

    An earlier start keeps its name, even if its release stored other keys in the digest.
    """
    prefix, identity = f"{settings.spec.name}-{settings.dataset}", get_resume_identity(settings)

    def build_name(values: dict[str, Any]) -> str:
        # A run of another length is another run, unless the user names its directory.
        digest = compute_short_digest([values, settings.epochs, settings.stopping_step])
        return f"{prefix}-{digest[:6]}"

    for path in sorted(DEFAULT_PARENT.glob(f"{prefix}-*-1/{RUN_FILE}")) if settings.resume else ():
        with suppress(UserError):  # A damaged file may belong to an unrelated run.
            stored = _read_identity(path)
            name = build_name(stored)
            if path.parent.name == f"{name}-1" and not find_changes(stored, identity, settings):
                return name
    return build_name(identity)


def _select_default_directory(settings: Settings) -> Path:
    """Create a new directory or, when resuming, return the latest with these settings."""
    name = _get_default_name(settings)
    for number in count(1):
        directory, following = (DEFAULT_PARENT / f"{name}-{n}" for n in (number, number + 1))
        if settings.resume and not following.exists():
            break
        try:
            directory.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return directory


def _validate_same_run(path: Path, settings: Settings) -> None:
    if changes := find_changes(_read_identity(path), get_resume_identity(settings), settings):
        raise UserError(f"The run in {path.parent} can't be resumed: {'; '.join(changes)}.")
