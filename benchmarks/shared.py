"""What the benchmarks have in common: the data's layout, and runs of the real command."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

DIRECTIONS = {
    "mind2ebnerd": ("mind", "ebnerd", "en-da.txt"),
    "ebnerd2mind": ("ebnerd", "mind", "da-en.txt"),
}
SEEDS = (1, 2, 3)
PAPER = {
    "sentence_vectors": False,
    "weight_averaging": False,
    "sentence_encoder": "sentence-transformers/distiluse-base-multilingual-cased-v2",
}
WORK_DIRECTORY = Path("runs/benchmarks")
QUIET = {"show_progress": False, "state": "warning"}
PROGRAM = Path(sys.executable).with_name("recbole-xling")
COMMAND = (sys.executable, str(Path(__file__).parent.parent / "run_recbole_xling.py"))


def build_argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a directory with mind/, ebnerd/ and word-lists/")
    parser.add_argument("--work", type=Path, default=WORK_DIRECTORY)
    return parser


def get_direction_flags(direction: str, arguments: argparse.Namespace) -> dict[str, Any]:
    source, target, words = DIRECTIONS[direction]
    return {
        "config_files": direction,
        "source_path": arguments.data / source,
        "target_path": arguments.data / target,
        "translator": f"words:{arguments.data / 'word-lists' / words}",
        "data_path": arguments.work / "atomic_files",
    } | QUIET


def format_flags(flags: dict[str, Any]) -> list[str]:
    return [f"--{key}={value}" for key, value in flags.items()]


def measure_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = perf_counter()
    return function(*arguments), perf_counter() - start


class ProcessResult(NamedTuple):
    output: str
    seconds: float
    peak_gb: float
    """At least that of the caller, which therefore shouldn't import PyTorch."""


def run_process(command: list[Any], expected_status: int = 0) -> ProcessResult:
    start = perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != expected_status:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return ProcessResult(output, perf_counter() - start, peak)


def ensure_simulated_files(name: str, share: float, work: Path) -> Path:
    """Return a directory of simulated files in this format, at a share of their full size."""
    directory = work / "simulated" / f"{name}-{share:g}"
    if not directory.exists():
        run_process([sys.executable, "-m", "benchmarks.simulated_files", name, share, directory])
    return directory


def get_simulated_flags(work: Path, **sites: tuple[str, float]) -> dict[str, Any]:
    """`source` and `target` are each a format and a share. Stubs replace the pretrained models."""
    directory = ensure_simulated_files("encoder", 1, work)
    flags = {
        "sentence_encoder": directory / "sentences",
        "translator": f"words:{directory / 'words.txt'}",
    }
    for domain, (name, share) in sites.items():
        flags |= {
            f"{domain}_format": name,
            f"{domain}_path": ensure_simulated_files(name, share, work),
        }
    return flags | {"data_path": work / "atomic_files"} | QUIET


def train(flags: dict[str, Any], command: tuple[str, ...] = COMMAND) -> dict[str, Any]:
    """The run's result.json, with `peak_gb` and `seconds` if it had not finished before."""
    path = flags["output_dir"] / "result.json"
    if path.exists():
        return json.loads(path.read_bytes())
    process = run_process([*command, *format_flags(flags), "--resume=True"])
    return json.loads(path.read_bytes()) | {"peak_gb": process.peak_gb, "seconds": process.seconds}
