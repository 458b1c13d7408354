"""What each process under torchrun does for test_processes.py: the runs that a file lists."""

import json
import os
import sys
from pathlib import Path

from safetensors.torch import save_file

from recbole_xling import cli
from recbole_xling.training.steps import StepRunner


def run_all(jobs, rank):
    """Writes each run's first gradients, with the sparse tables after that step, and its status."""
    take, statuses = StepRunner.run_steps, {}

    def recording(steps, batches, loss):
        def record(*_):
            named = dict(steps.model.named_parameters())
            tensors = {name: w.grad for name, w in named.items() if w.grad is not None}
            tensors |= {f"table {n}": table.squares for n, table in enumerate(steps.tables)}
            if not (path := Path(f"{name}-{rank}.safetensors")).exists():
                save_file({key: tensor.clone() for key, tensor in tensors.items()}, path)

        with steps.optimizer.register_step_pre_hook(record):
            return take(steps, batches, loss)

    StepRunner.run_steps = recording
    try:
        for name, flags in jobs.items():
            statuses[name] = cli.main(["train", *(f"--{k}={v}" for k, v in flags.items())])
    finally:
        StepRunner.run_steps = take
    Path(f"statuses-{rank}.json").write_text(json.dumps(statuses))


if __name__ == "__main__":
    run_all(json.loads(sys.argv[1]), os.environ["RANK"])
