"""Every accuracy table of docs/results.md, and the README's plot."""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.clicks_only import write_clicks
from benchmarks.shared import (
    DIRECTIONS,
    SEEDS,
    build_argument_parser,
    format_flags,
    get_direction_flags,
)
from recbole_xling import cli
from recbole_xling.experiments.benchmark.plots import plot_ranking

BUDGET = Path(__file__).with_name("two_cores.yaml")
TITLES = {"mind2ebnerd": "MIND to EB-NeRD", "ebnerd2mind": "EB-NeRD to MIND"}
CLICKS_ONLY = "clicks_only"
README_STUDY_PATH = Path(__file__).with_name("readme_table.yaml")
README_STUDIES = [
    ("mind2ebnerd", {"studies": "live"}),
    (CLICKS_ONLY, {"studies": "live", "shots": 0, "epochs": 2}),
    ("ebnerd2mind", {"studies": "live", "source_users": 400}),
    ("mind2ebnerd", {"studies": README_STUDY_PATH}),
    ("ebnerd2mind", {"studies": README_STUDY_PATH, "source_users": 400}),
]
OTHER_STUDIES = [
    ("mind2ebnerd", {"studies": "main", "shots": "0 4"}),
    ("ebnerd2mind", {"studies": "main", "shots": "0 4"}),
    ("mind2ebnerd", {"studies": "additions cold_readers"}),
    ("ebnerd2mind", {"studies": "additions cold_readers", "source_users": 400}),
    ("mind2ebnerd", {"studies": "signals ablation"}),
    ("ebnerd2mind", {"studies": "signals"}),
]


def main() -> None:
    parser = build_argument_parser(__doc__)
    parser.add_argument("--readme", action="store_true", help="only the README's tables")
    arguments = parser.parse_args()
    for name, study in README_STUDIES + ([] if arguments.readme else OTHER_STUDIES):
        direction = "mind2ebnerd" if name == CLICKS_ONLY else name
        source, target, _ = DIRECTIONS[direction]
        reverse_words = arguments.data / "word-lists" / DIRECTIONS[f"{target}2{source}"][2]
        flags = get_direction_flags(direction, arguments) | {
            "reverse_translator": f"words:{reverse_words}",
            "seeds": " ".join(map(str, SEEDS)),
            "jobs": 2,
            "state": "info",
            "output_dir": arguments.work / name,
            **study,
        }
        if name == CLICKS_ONLY:
            flags |= write_clicks(arguments.data / target, arguments.work / "clicks")
        files = ["--config_files", str(BUDGET)]
        if status := cli.main(["benchmark", *format_flags(flags), *files]):
            sys.exit(status)
    if arguments.readme:
        return
    summaries = {
        title: pd.read_csv(arguments.work / direction / "tables" / "main.csv")
        for direction, title in TITLES.items()
    }
    (arguments.work / "accuracy.svg").write_text(plot_ranking(summaries), "utf-8")


if __name__ == "__main__":
    main()
