"""Seconds for each feature, in Python and as a command, on a small input and a large one.

Python's times leave the imports out. The logs are simulated, at a share of their full size.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

import recbole_xling
from benchmarks.recommending import read_titles
from benchmarks.shared import (
    PROGRAM,
    build_argument_parser,
    format_flags,
    get_simulated_flags,
    measure_call,
    run_process,
)
from recbole_xling.atomic.store import ensure_converted
from recbole_xling.config.settings import SharedSettings
from recbole_xling.formats import PARSERS
from recbole_xling.registry.loading import load_settings
from recbole_xling.registry.specs import NATIVE_SPECS
from recbole_xling.text.neighbours import find_nearest
from recbole_xling.text.sentence_encoder import SentenceEncoder
from recbole_xling.training.assembly import assemble_run

BASELINES = ("Pop", "ItemKNN", "BPR", "LightGCN", "GRU4Rec", "SASRec", "DeepFM")
ON_CASCADES = ("IGNiteR", "SeenAuthor")

Rows = Iterator[tuple[Any, ...]]
"""What was timed, and its seconds."""


class FeatureTimer:
    def __init__(self, data: Path, work: Path, temporary_directory: Path, large: bool) -> None:
        self.data, self.work, self.temporary_directory, self.large = (
            data,
            work,
            temporary_directory,
            large,
        )
        share, users = (0.1, 2000) if large else (0.01, 200)
        self.transfer = get_simulated_flags(work, source=("mind", share), target=("ebnerd", share))
        self.transfer |= {"source_users": users, "target_users": users, "epochs": 1}
        self.cascades = get_simulated_flags(work, target=("weibo", share))
        self.cascades |= {"target_users": 10 * users, "epochs": 1}
        self.site = get_simulated_flags(work, target=("table", share))["target_path"]

    def time_start(self) -> Rows:
        yield "`--help`", None, run_process([PROGRAM, "--help"]).seconds
        yield "a mistyped setting", None, run_process([PROGRAM, "train", "--shot=2"], 2).seconds

    def time_convert(self) -> Rows:
        for name in PARSERS:
            flags = get_simulated_flags(self.work, target=(name, 1 if self.large else 0.01))
            yield (
                f"convert {name}",
                *self._time_call_and_command(recbole_xling.convert, "convert", flags, "data_path"),
            )

    def time_extend(self) -> Rows:
        encoder, seconds = measure_call(
            SentenceEncoder, SharedSettings().sentence_encoder, torch.device("cpu")
        )
        yield "load the sentence encoder", seconds, None
        titles = list(read_titles(self.data / "mind").values())[: 10_000 if self.large else 100]
        yield "embed 100 or 10,000 titles", measure_call(encoder.embed_titles, titles)[1], None
        count = 100_000 if self.large else 1000
        vectors = np.random.default_rng(0).standard_normal((count * 6 // 5, 768), np.float32)
        _, seconds = measure_call(find_nearest, *np.split(vectors, [count]), 1, 0.6)
        yield "neighbours of 1,000 or 100,000 articles, among a fifth as many", seconds, None

    def time_train(self) -> Rows:
        for model, flags in (("XLingNRMS", self.transfer), ("IGNiteR", self.cascades)):
            flags = flags | {"model": model}
            recbole_xling.convert(config_dict=flags)
            seconds = self._time_call_and_command(recbole_xling.run, "train", flags, "output_dir")
            yield f"a whole run of {model}, with one epoch", *seconds

    def time_report(self) -> Rows:
        flags = {"models": "SourceTarget XLingNRMS", "shots": 4, "seeds": "1 2 3"}
        flags |= self.transfer | {"epochs": 0, "output_dir": mkdtemp(dir=self.temporary_directory)}
        _, finished = (run_process([PROGRAM, "benchmark", *format_flags(flags)]) for _ in range(2))
        yield "the report of six finished runs, with its UMAP", None, finished.seconds

    def time_recommend(self) -> Rows:
        run = Path(mkdtemp(dir=self.temporary_directory))
        recbole_xling.run(config_dict=self.transfer | {"epochs": 0, "output_dir": run})
        files = {name: self.site / f"{name}.csv" for name in ("articles", "events")}
        _, seconds = measure_call(
            lambda: recbole_xling.Recommender.load(run / "model").index(**files).top_k()
        )
        flags = files | {"model_dir": run / "model", "cache_dir": run, "output": run / "top.csv"}
        command = [PROGRAM, "recommend", *format_flags(flags), "--show_progress=False"]
        yield "every user's top 10, from CSV files", seconds, run_process(command).seconds

    def time_models(self) -> Rows:
        variants = {model: {"model": model} for model in (*NATIVE_SPECS, *BASELINES)}
        for name, variant in {"XLingNRMS, live": {"live_signals": True}, **variants}.items():
            flags = (self.cascades if name in ON_CASCADES else self.transfer) | variant
            flags |= {"history_examples": 1} if name in BASELINES else {}
            flags |= {"output_dir": mkdtemp(dir=self.temporary_directory)}
            settings = ensure_converted(load_settings([], flags))
            (trainer, train, _, test, _), loading = measure_call(assemble_run, settings)
            trainer.fit(train, saved=False)
            epoch = trainer.history[0]["seconds"] if trainer.history else None
            yield name, loading, epoch, measure_call(trainer.evaluate, test)[1]

    def _time_call_and_command(
        self, call: Callable[..., Any], command: str, flags: dict, directory_key: str
    ) -> list[float]:
        """`directory_key` names the setting of a directory that must start empty."""
        one, other = (
            flags | {directory_key: mkdtemp(dir=self.temporary_directory)} for _ in range(2)
        )
        _, seconds = measure_call(partial(call, config_dict=one))
        return [seconds, run_process([PROGRAM, command, *format_flags(other)]).seconds]


def main() -> None:
    names = [name.removeprefix("time_") for name in vars(FeatureTimer) if name.startswith("time_")]
    parser = build_argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    for name in arguments.only:
        rows: dict[str, list[float | None]] = {}
        for large in (False, True):
            with TemporaryDirectory(dir=arguments.work) as temporary_directory:
                features = FeatureTimer(
                    arguments.data, arguments.work, Path(temporary_directory), large
                )
                for label, *seconds in getattr(features, f"time_{name}")():
                    rows.setdefault(label, []).extend(seconds)
        parts = ["load", "epoch", "test"] if name == "models" else ["Python", "command"]
        header = [name, *(f"{size}: {part}" for size in ("small", "large") for part in parts)]
        table = [[label, *seconds] for label, seconds in rows.items()]
        print(tabulate(table, header, "github", floatfmt=".1f"), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
