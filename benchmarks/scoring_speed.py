"""Seconds that each of the main table's RecBole models takes to score 10,000 impressions.

The log is simulated, in MIND's shape. Every impression has a user of its own and every article has
been read, so nothing can be scored once for several.
"""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
from tabulate import tabulate

from benchmarks.shared import WORK_DIRECTORY
from recbole_xling.atomic.store import ensure_converted
from recbole_xling.experiments.benchmark.studies import build_plan
from recbole_xling.registry.recbole_specs import RECBOLE_FAMILIES
from recbole_xling.training.assembly import assemble_run

ARTICLES, HISTORY, MAX_CANDIDATE_COUNT = 10_000, 50, 37
USER_COUNTS = {"train": 200, "dev": 16_667}  # 60% of dev are the test set.


def write_simulated_log(directory: Path) -> None:
    random = np.random.default_rng(0)
    titles = [" ".join(map(str, random.integers(100, size=11))) for _ in range(500)]
    news = "".join(f"N{n}\tc{n % 15}\ts\t{titles[n % 500]}\t\t\t[]\t[]\n" for n in range(ARTICLES))
    for day, (split, user_count) in enumerate(USER_COUNTS.items(), start=1):
        lines = []
        for user in range(user_count):
            sampled = random.choice(ARTICLES, HISTORY + MAX_CANDIDATE_COUNT, replace=False)
            history = " ".join(f"N{n}" for n in sampled[:HISTORY])
            candidates = " ".join(f"N{n}-{int(n == sampled[-1])}" for n in sampled[HISTORY:])
            lines.append(
                f"{user}\t{split}{user}\t11/{day}/2019 1:00:00 PM\t{history}\t{candidates}\n"
            )
        (directory / split).mkdir(parents=True, exist_ok=True)
        (directory / split / "news.tsv").write_text(news)
        (directory / split / "behaviors.tsv").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="other models than the main table's")
    parser.add_argument("--work", type=Path, default=WORK_DIRECTORY)
    arguments = parser.parse_args()
    directory = arguments.work / "scoring"
    write_simulated_log(directory / "log")
    flags = {"target_format": "mind", "target_path": directory / "log", "shots": 4}
    flags |= {"data_path": arguments.work / "atomic_files", "output_dir": directory}
    rows = []
    for cell in build_plan([], flags, ["main"], arguments.models, [1]).cells:
        if cell.settings.model in RECBOLE_FAMILIES:
            trainer, train, _, test, _ = assemble_run(ensure_converted(cell.settings))
            if cell.row == "Pop":  # The others score as fast untrained.
                trainer.fit(train, saved=False)
            start = perf_counter()
            impressions = trainer.score_impressions(test).compute_metrics()["impressions"]
            rows.append([cell.row, impressions, perf_counter() - start])
    print(tabulate(rows, ["", "impressions", "seconds"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
