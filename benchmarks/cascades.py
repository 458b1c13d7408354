"""IGNiteR's tables of docs/results.md, and the time and memory of its main job."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.shared import SEEDS, format_flags, train
from recbole_xling import cli

BUDGET = Path(__file__).with_name("cascades.yaml")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory or archive of Twitter15/16")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--time", action="store_true", help="time one run from the raw files")
    arguments = parser.parse_args()
    if arguments.time:
        time_main_job(arguments.data)
        return
    flags = {
        "target_path": arguments.data,
        "data_path": arguments.work / "atomic_files",
        "output_dir": arguments.work / "twitter",
        "seeds": " ".join(map(str, SEEDS)),
        "jobs": 2,
        "show_progress": False,
    }
    sys.exit(
        cli.main(["benchmark", *format_flags(flags), "--config_files", "twitter", str(BUDGET)])
    )


def time_main_job(data: Path) -> None:
    with TemporaryDirectory() as empty:
        directories = {"data_path": Path(empty, "atomic_files"), "output_dir": Path(empty, "run")}
        result = train({"config_files": "twitter", "target_path": data, **directories})
    epochs = [round(epoch["seconds"]) for epoch in result["epochs"]]
    print(
        f"{result['seconds']:.0f} s and {result['peak_gb']:.1f} GB. Seconds of each epoch: {epochs}"
    )


if __name__ == "__main__":
    main()
