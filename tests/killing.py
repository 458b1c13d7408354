"""Run as a program: kills a command with SIGKILL at chosen points, and gives it again to resume.

A point is a change to a file, or a batch that is embedded or trained on. Each command runs in a
fork, so that PyTorch is imported once.
"""

import json
import os
import signal
import sys
from itertools import count
from pathlib import Path

import sentence_transformers  # noqa: F401
import torch._dynamo
import torch.utils.tensorboard  # noqa: F401

from recbole_xling import cli
from recbole_xling.text.sentence_encoder import SentenceEncoder
from recbole_xling.training import pipeline

CHANGES = {"os.rename", "os.remove", "os.mkdir", "shutil.rmtree"}


def run_in_fork(arguments, directory, last_point=None):
    """It notes each point that it passes in `points`."""
    directory.mkdir(exist_ok=True)
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.chdir(directory)
    notes, passed = os.open("points", os.O_WRONLY | os.O_CREAT | os.O_APPEND), count()

    def record_point(name):
        os.write(notes, f"{name}\n".encode())
        if next(passed) == last_point:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit_event(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and not os.path.isabs(str(details[0])):  # noqa: PTH117
            record_point(f"{event} {Path(str(details[0])).name}")

    def watch_method(owner, name):
        original = getattr(owner, name)
        setattr(owner, name, lambda *given: record_point(name) or original(*given))

    watch_method(SentenceEncoder, "_encode_titles")
    watch_method(pipeline.ImpressionTrainer, "_compute_loss")
    sys.addaudithook(audit_event)
    os._exit(cli.main(arguments))


if __name__ == "__main__":
    arguments, requested = json.loads(sys.argv[1])
    assert run_in_fork(arguments, Path("whole")) == 0
    points = Path("whole/points").read_text().splitlines()
    for number in [
        [number for number, point in enumerate(points) if name in point][occurrence]
        for name, occurrence in requested
    ] or range(len(points)):
        directory = Path(f"killed{number}")
        assert run_in_fork(arguments, directory, number) == -signal.SIGKILL
        assert run_in_fork([*arguments, "--resume=True"], directory) == 0
