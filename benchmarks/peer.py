"""Installs the peer in an environment of its own, and runs it there."""

import argparse
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.shared import build_argument_parser, run_process

HERE = Path(__file__).parent
PEER = "Microsoft Recommenders NRMS"
PEER_PYTHON_VERSION = (3, 11)


def parse_peer_arguments(description: str | None) -> argparse.Namespace:
    parser = build_argument_parser(description)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-python", help="a Python 3.11. Unset: python3.11 on PATH")
    arguments = parser.parse_args()
    if not (arguments.work / "peer" / "ready").exists():
        arguments.peer_python = find_peer_python(arguments.peer_python)
    return arguments


def find_peer_python(name: str | None) -> str:
    """Return the first interpreter called `name` on PATH that runs and is Python 3.11."""
    # A version manager's shim can be on PATH and still fail to run, so each match is executed.
    check = f"import sys; sys.exit(sys.version_info[:2] != {PEER_PYTHON_VERSION})"
    for directory in os.get_exec_path():
        path = shutil.which(name or "python3.11", path=directory)
        if path and subprocess.run([path, "-c", check], capture_output=True).returncode == 0:
            return path
    raise SystemExit(
        f"{PEER} needs Python 3.11, and '{name or 'python3.11'}' is not a working Python 3.11. "
        "Install one, and name it with --peer-python=PATH."
    )


def run_peer(
    arguments: argparse.Namespace, job: str, directory: Path, batch: int
) -> dict[str, Any]:
    """What peer_nrms.py measured, and its `peak_gb`."""
    environment = arguments.work / "peer"
    interpreter, ready = environment / "bin" / "python", environment / "ready"
    if not ready.exists():
        install = [interpreter, "-m", "pip", "install", "--quiet"]
        subprocess.run([arguments.peer_python, "-m", "venv", environment], check=True)
        subprocess.run([*install, "-r", HERE / "peer-requirements.txt"], check=True)
        subprocess.run([*install, "--no-deps", "recommenders==1.2.1"], check=True)
        ready.touch()
    process = run_process([interpreter, HERE / "peer_nrms.py", job, directory, batch])
    return json.loads(process.output.splitlines()[-1]) | {"peak_gb": process.peak_gb}
