"""Seconds that XLingNRMS and Microsoft Recommenders' NRMS take to score the same impressions."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
from tabulate import tabulate

from benchmarks.peer import PEER, parse_peer_arguments, run_peer
from benchmarks.shared import get_direction_flags, get_simulated_flags
from recbole_xling.atomic.store import ensure_converted
from recbole_xling.recbole.loaders import ImpressionLoader
from recbole_xling.registry.loading import load_settings
from recbole_xling.training.assembly import assemble_run

VARIANTS = {"default": {}, "paper's network": {"sentence_vectors": False}}
PEER_BATCH = 80
"""The fastest of 16, 32, 80 and 256."""


def write_for_peer(loader: ImpressionLoader, directory: Path) -> None:
    """The loader's impressions in MIND's format, and no article that they don't use."""
    dataset, candidates = loader.dataset, loader.candidates
    titles = dataset.data.items["title"]
    news = [f"N{item}\t\t\t{titles[item]}\t\t\t\t\n" for item in loader.items[1:].tolist()]
    (directory / "news.tsv").write_text("".join(news), "utf-8")
    labelled = [
        f"N{item}-{label:d}" for item, label in zip(*candidates.columns.values(), strict=True)
    ]
    rows = zip(
        dataset.data.get_histories(loader.impressions),
        np.split(np.array(labelled), candidates.offsets[1:-1]),
        strict=True,
    )
    lines = [
        f"{n}\tU\t\t{' '.join(f'N{item}' for item in history if item)}\t{' '.join(row)}\n"
        for n, (history, row) in enumerate(rows)
    ]
    (directory / "behaviors.tsv").write_text("".join(lines), "utf-8")


def time_evaluation(flags: dict[str, Any], directory: Path) -> tuple[float, ImpressionLoader]:
    """The first evaluation by a new model, with its metrics."""
    flags = flags | {"use_gpu": False, "output_dir": directory}
    settings = load_settings(flags.pop("config_files", "").split(), flags)
    trainer, _, _, test, _ = assemble_run(ensure_converted(settings))
    start = perf_counter()
    trainer.evaluate(test, load_best_model=False)
    return perf_counter() - start, test


def main() -> None:
    arguments = parse_peer_arguments(__doc__)
    sets = {
        "the MIND sample": get_direction_flags("ebnerd2mind", arguments),
        "the EB-NeRD sample": get_direction_flags("mind2ebnerd", arguments),
        "simulated": get_simulated_flags(arguments.work, target=("mind", 0.1)),
    }
    rows = []
    for data, flags in sets.items():
        seconds = {name: [] for name in (PEER, *VARIANTS)}
        with TemporaryDirectory() as temporary_directory:
            for _ in range(arguments.rounds):
                for name, variant in VARIANTS.items():
                    elapsed, test = time_evaluation(flags | variant, Path(temporary_directory))
                    seconds[name].append(elapsed)
                write_for_peer(test, Path(temporary_directory))
                measured = run_peer(arguments, "evaluate", Path(temporary_directory), PEER_BATCH)
                assert measured["impressions"] == len(test.impressions)
                seconds[PEER].append(measured["seconds"])
        size = f"{data}: {len(test.impressions):,} impressions, {len(test.items) - 1:,} articles"
        for name, values in seconds.items():
            spread = f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"
            rows.append([size, name, spread, median(seconds[PEER]) / median(values)])
    print(tabulate(rows, ["", "", "seconds", "ratio"], "github", floatfmt=".0f"))


if __name__ == "__main__":
    main()
