"""Checks a GPU host in under five minutes, without a network, on simulated data.

It runs the GPU tests, then trains, resumes and serves every model, and prints the timings.
Without a GPU it does the same on the CPU. The exit status is 1 if anything fails or times out.
"""

import argparse
import os
import platform
import re
import signal
import subprocess
import sys
import traceback
from contextlib import suppress
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch
from tabulate import tabulate

from benchmarks.shared import QUIET, measure_call
from recbole_xling import Recommender, convert, run
from recbole_xling.demo.simulation import PHRASES, simulate
from recbole_xling.experiments.workers import Failure, run_jobs
from recbole_xling.registry.recbole_specs import RECBOLE_FAMILIES
from recbole_xling.registry.specs import NATIVE_SPECS
from recbole_xling.testing.random_encoder import write_random_encoder

ROOT = Path(__file__).parent.parent
TIMEOUT_SECONDS, MAX_WORKERS, CASES_PER_JOB = 280, 8, 4
ENCODER_SIZE = 64
RESUME_TOLERANCE = 0.02
"""Of test AUC. Some CUDA kernels are not deterministic, so two runs may differ."""
SERVING_TOLERANCE = 0.05
"""Of a score, relative to the largest. A GPU runs the sentence encoder in bfloat16."""
COLUMNS = ["train s", "resume s", "index s", "top 10 s", "resume error", "serving error", "error"]


def select_sizes(model: str) -> dict[str, int]:
    sizes = {"n_heads": 4, "pretrain_epochs": 1}
    return {key: value for key, value in sizes.items() if NATIVE_SPECS[model].accepts_setting(key)}


def build_cases(directory: Path) -> dict[str, dict[str, Any]]:
    """Write the simulated data and a random encoder, and return each case's settings."""
    simulate(directory / "data", user_count=60)
    words = sorted(set(re.findall(r"\w+", PHRASES.read_text("utf-8"))))
    pairs = "".join(map("{} {}\n".format, words, words[::-1]))
    (directory / "words.txt").write_text(pairs, "utf-8")
    common = QUIET | {
        "source_format": "mind",
        "source_path": directory / "data" / "mind",
        "target_format": "table",
        "target_path": directory / "data" / "cascades",
        "target_language": "no",
        "translator": f"words:{directory / 'words.txt'}",
        "sentence_encoder": write_random_encoder(directory, words, ENCODER_SIZE, layers=1),
        "data_path": directory / "atomic_files",
        "embedding_size": ENCODER_SIZE,
        "target_users": 30,
        "sampled_negatives": 4,
        "target_history": 8,
        "MAX_ITEM_LIST_LENGTH": 8,
        "train_batch_size": 128,  # DGCF fails with a batch that is large for the data.
        "state": "error",
    }
    cases = {model: {"model": model} | select_sizes(model) for model in NATIVE_SPECS}
    cases["XLingNRMS, live"] = {"live_signals": True, "n_heads": 4}
    cases["XLingNRMS, transformer"] = {"news_encoder": directory / "bert"}
    cases |= {model: {"model": model, "history_examples": 1} for model in RECBOLE_FAMILIES}
    for name in ("XLingNRMS", "IGNiteR", "SourceTranslatedTarget"):  # one for each conversion
        convert(config_dict=common | cases[name])
    return {
        name: common | settings | {"output_dir": directory / "runs" / str(index)}
        for index, (name, settings) in enumerate(cases.items())
    }


def check_training(settings: dict[str, Any]) -> dict[str, Any]:
    """Compare three epochs in one run with two epochs and a resumed third."""
    whole, train_seconds = measure_call(run, None, None, None, settings | {"epochs": 3})
    settings = settings | {"output_dir": settings["output_dir"].with_suffix(".resumed")}
    run(config_dict=settings | {"epochs": 2})
    resumed, resume_seconds = measure_call(
        run, None, None, None, settings | {"epochs": 3, "resume": True}
    )
    difference = abs(whole["test_result"]["auc"] - resumed["test_result"]["auc"])
    return {
        "train s": train_seconds,
        "resume s": resume_seconds,
        "resume error": difference,
    } | ({"error": "the resumed run differs"} if difference > RESUME_TOLERANCE else {})


def check_serving(settings: dict[str, Any]) -> dict[str, Any]:
    """Compare the top ten scores on the GPU with those on the CPU."""
    tables = [settings["target_path"] / f"{name}.csv" for name in ("articles", "events", "follows")]
    users = pd.read_csv(tables[1])["user_id"].unique()[:20]
    scores = []
    for gpu_id in (None, 0):
        recommender = Recommender.load(settings["output_dir"] / "model", gpu_id=gpu_id)
        catalogue, index_seconds = measure_call(recommender.index, *tables)
        top, top_k_seconds = measure_call(catalogue.top_k, users)
        scores.append(top["score"].to_numpy())
    difference = np.abs(scores[0] - scores[1]).max() / np.abs(scores[0]).max()
    return {
        "index s": index_seconds,
        "top 10 s": top_k_seconds,
        "serving error": difference,
    } | ({} if difference <= SERVING_TOLERANCE else {"error": "the served scores differ"})


def check_cases(cases: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    results: dict[str, dict[str, Any]] = {name: {} for name in cases}
    for name, settings in cases.items():
        try:
            results[name] |= check_training(settings)
            if name not in RECBOLE_FAMILIES:  # RecBole's models can't be served.
                results[name] |= check_serving(settings)
        except Exception as error:
            print(f"{name} failed:\n{traceback.format_exc(limit=-4)}", file=sys.stderr)
            results[name]["error"] = type(error).__name__
    return results


def raise_timeout(*_: Any) -> None:
    raise TimeoutError


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=int, default=TIMEOUT_SECONDS, help="in seconds")
    start = perf_counter()
    signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(parser.parse_args().timeout)
    os.environ["HF_HUB_OFFLINE"] = "1"
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU (no GPU found)"
    print(f"{device}, Python {platform.python_version()}, torch {torch.__version__}", flush=True)

    results: dict[str, dict[str, Any]] = {"GPU tests": {"error": "timeout"}}
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory, suppress(TimeoutError):
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/test_gpu.py"]
        status = subprocess.run(command, cwd=ROOT, check=False).returncode
        results["GPU tests"] = {"error": f"exit status {status}"} if status else {}
        results["conversion"] = {"error": "timeout"}
        cases = build_cases(Path(directory))
        del results["conversion"]
        results |= {name: {"error": "timeout"} for name in cases}
        jobs = {batch[0][0]: dict(batch) for batch in batched(cases.items(), CASES_PER_JOB)}
        for key, outcome in run_jobs(check_cases, jobs, min(os.cpu_count() or 1, MAX_WORKERS)):
            if isinstance(outcome, Failure):
                outcome = {name: {"error": outcome.message} for name in jobs[key]}
            results |= outcome
    signal.alarm(0)

    rows = [[name, *map(result.get, COLUMNS)] for name, result in results.items()]
    print(tabulate(rows, ["", *COLUMNS], "github", floatfmt=".3g"))
    failure_count = sum("error" in result for result in results.values())
    print(f"{failure_count} of {len(results)} checks failed, in {perf_counter() - start:.0f} s.")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
