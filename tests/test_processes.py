"""Two CPU processes under torchrun, beside one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from recbole_xling.demo.cascades import simulate_cascades
from tests import planted, torchrun_worker
from tests.raw import write_lines
from tests.runs import PAPER, read_scores

SPLIT_RUNS = {
    "default": {"similarity_threshold": -1},
    "paper": PAPER | {"train_batch_size": 75, "live_signals": True},
    "tdar": {"model": "TDAR", "pretrain_epochs": 1, "epochs": 3, "train_batch_size": 400},
    "igniter": {"model": "IGNiteR", "source_format": "none", "target_format": "table"},
    "cosine": {"model": "SentenceCosine"},
}


def read_result(directory):
    result = json.loads((directory / "result.json").read_bytes())
    return result | {"config": result["config"] | {"output_dir": directory}}


@pytest.mark.slow
def test_two_processes_do_what_one_does(config, tmp_path):
    simulate_cascades(tmp_path / "cascades", [("topic", word) for word in planted.VOCABULARY[:5]])
    sizes = write_lines(
        tmp_path / "sizes.yaml", ["n_heads: 4", "attention_size: 16", "dropout_prob: 0"]
    )
    common = config | {"config_files": sizes, "enable_amp": False, "epochs": 1}
    common |= {"data_path": tmp_path / "data", "state": "info"}
    jobs = {name: common | {"output_dir": name} | run for name, run in SPLIT_RUNS.items()}
    jobs["igniter"] |= {"target_path": tmp_path / "cascades", "target_users": 40}
    jobs["resumed"] = jobs["default"] | {"output_dir": "resumed"}
    jobs["resumed again"] = jobs["resumed"] | {"resume": True, "epochs": 2}
    mistakes = {
        "taken": jobs["default"],
        "built in": common | {"model": "BPR"},
        "tiny steps": common | {"train_batch_size": 1},
    }
    (two := tmp_path / "two").mkdir()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2"]
    given = json.dumps(jobs | mistakes, default=str)
    printed = subprocess.run(
        [*torchrun, torchrun_worker.__file__, given],
        cwd=two,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert printed.returncode == 0, printed.stderr
    torchrun_worker.run_all(jobs, "alone")

    for rank in (0, 1):
        statuses = json.loads((two / f"statuses-{rank}.json").read_bytes())
        assert statuses == dict.fromkeys(jobs, 0) | dict.fromkeys(mistakes, 2)
    for problem in (
        "already holds a run",
        "BPR runs in one process",
        "1 clicks, fewer than the 2 processes",
    ):
        assert problem in printed.stderr
    assert printed.stderr.count("Converting into") == len(list(tmp_path.glob("data/*/*.inter")))
    assert printed.stdout.count("Trained on") == len(jobs)
    assert len(list((two / "default/tensorboard").glob("events*"))) == 1

    for name in SPLIT_RUNS.keys() - {"cosine"}:
        alone = load_file(f"{name}-alone.safetensors")
        first, second = (load_file(two / f"{name}-{rank}.safetensors") for rank in (0, 1))
        assert_close(first, second, rtol=0, atol=0)
        assert_close(first, alone, rtol=1e-3, atol=1e-6)
        assert torch.cat([gradient.flatten() for gradient in alone.values()]).norm() > 0.01
    for name in (*SPLIT_RUNS, "resumed"):
        shared, alone = read_result(two / name), read_result(Path(name))
        assert (shared["processes"], alone["processes"]) == (2, 1)
        assert (
            read_scores(shared)
            .drop(columns="score")
            .equals(read_scores(alone).drop(columns="score"))
        )
        assert read_scores(shared)["score"].tolist() == pytest.approx(
            read_scores(alone)["score"], abs=0.01
        )
        for ours, expected in zip(shared["epochs"], alone["epochs"], strict=True):
            assert ours["source_clicks"] == expected["source_clicks"]
            assert ours["loss"] == pytest.approx(expected["loss"], rel=1e-3)
            assert ours["valid"] == pytest.approx(expected["valid"], abs=0.005)


@pytest.mark.parametrize("name", ["convert", "benchmark", "tune", "recommend"])
def test_only_training_starts_under_torchrun(name, command, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert command(name) == (2, f"error: {name} runs in one process. Start it without torchrun.\n")
