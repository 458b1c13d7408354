"""The training command, which ends after its first step. It takes run_recbole_xling.py's flags.

It prints the seconds of the untrained state's validation, which comes before that step.
"""

import os
import sys
from itertools import islice
from typing import Any

from benchmarks.shared import measure_call
from recbole_xling.cli import main
from recbole_xling.training.steps import StepRunner
from recbole_xling.training.trainer import ImpressionTrainer

RUN_STEPS, VALIDATE = StepRunner.run_steps, ImpressionTrainer._valid_epoch


def time_validation(*arguments: Any) -> Any:
    result, seconds = measure_call(VALIDATE, *arguments)
    print(seconds, flush=True)
    return result


def run_one_step(steps: StepRunner, batches: Any, loss: Any) -> None:
    RUN_STEPS(steps, islice(batches, 1), loss)
    os._exit(0)


if __name__ == "__main__":
    StepRunner.run_steps, ImpressionTrainer._valid_epoch = run_one_step, time_validation
    main(["train", *sys.argv[1:]])
    sys.exit("The run made no training step.")
