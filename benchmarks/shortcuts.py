"""Accuracy with and without the shortcuts that change training's randomness."""

import sys
from statistics import mean, stdev

from tabulate import tabulate

from benchmarks.shared import (
    COMMAND,
    PAPER,
    SEEDS,
    build_argument_parser,
    get_direction_flags,
    train,
)

COMMANDS = {"as shipped": COMMAND, "plain": (sys.executable, "-m", "benchmarks.plain_training")}


def main() -> None:
    arguments = build_argument_parser(__doc__).parse_args()
    flags = get_direction_flags("mind2ebnerd", arguments) | PAPER | {"shots": 4, "epochs": 3}
    rows = []
    for name, command in COMMANDS.items():
        directory = arguments.work / "shortcuts" / name
        results = [
            train(flags | {"seed": seed, "output_dir": directory / str(seed)}, command)
            for seed in SEEDS
        ]
        aucs = ([result[split]["auc"] for result in results] for split in ("valid", "test"))
        rows.append([name, *(f"{mean(values):.3f} ± {stdev(values):.3f}" for values in aucs)])
    print(tabulate(rows, ["", "validation AUC", "test AUC"], "github"))


if __name__ == "__main__":
    main()
