"""Time and memory on simulated files of MIND-large's and the Adressa week's size, and a tenth."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from benchmarks.shared import (
    PROGRAM,
    WORK_DIRECTORY,
    format_flags,
    get_simulated_flags,
    run_process,
)

JOBS = {
    "MIND to Adressa": ("mind", "adressa", {}),
    "the same, all source users": ("mind", "adressa", {"source_users": "all"}),
    "Adressa to MIND": ("adressa", "mind", {}),
}
SHARES = (0.1, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=WORK_DIRECTORY)
    work, rows = parser.parse_args().work, []
    for name, (source, target, changes) in JOBS.items():
        for share in SHARES:
            flags = get_simulated_flags(work, source=(source, share), target=(target, share))
            with TemporaryDirectory(dir=work) as temporary_directory:
                given = format_flags(
                    flags | changes | {"data_path": temporary_directory, "use_gpu": False}
                )
                first_step = [sys.executable, "-m", "benchmarks.first_step", *given]
                processes = [
                    run_process([PROGRAM, "convert", *given]),
                    run_process([*first_step, f"--output_dir={temporary_directory}/run"]),
                ]
            costs = [f"{process.seconds:.1f} s, {process.peak_gb:.1f} GB" for process in processes]
            rows.append([name, share, *costs, f"{float(processes[1].output):.1f} s"])
    header = ["", "share", "convert", "then, to the first step", "of which validation"]
    print(tabulate(rows, header, "github"))


if __name__ == "__main__":
    main()
