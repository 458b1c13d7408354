"""The paper-size job on a GPU, as shipped and in two other variants, on simulated logs.

Without a GPU it only counts the operations of a step.
"""

import argparse
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from tabulate import tabulate

from benchmarks.plain import encode_without_deduplication
from benchmarks.shared import WORK_DIRECTORY, get_simulated_flags
from benchmarks.waits import Operations
from recbole_xling.atomic.store import ensure_converted
from recbole_xling.models.components import shapes
from recbole_xling.models.xlingnrms.model import XLingNRMS
from recbole_xling.registry.loading import load_settings
from recbole_xling.training.assembly import assemble_run

VARIANTS = {"as shipped": False, "length groups, as on a CPU": True, "plain padded encoder": False}
"""Whether each packs titles."""


def measure_variant(variant: str, flags: dict[str, Any]) -> list[Any]:
    plain = variant.startswith("plain")
    settings = load_settings([], flags | ({"enable_amp": False} if plain else {}))
    trainer, train, valid, *_ = assemble_run(ensure_converted(settings))
    encoding: AbstractContextManager[Any] = (
        patch.object(XLingNRMS, "_encode_documents", encode_without_deduplication)
        if plain
        else nullcontext()
    )
    packing = {trainer.device.type} if VARIANTS[variant] else set()
    with patch.object(shapes, "PACKING_DEVICES", packing), encoding:
        batch = next(iter(train))
        with Operations() as counted:
            sum(trainer.model.calculate_loss(batch)).backward()
        seconds = None
        if trainer.device.type == "cuda":
            trainer.fit(train, valid, saved=False)
            seconds = sum(epoch["seconds"] for epoch in trainer.history)
    return [variant, counted.total, len(counted.waits), seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=WORK_DIRECTORY)
    parser.add_argument("--epochs", type=int, default=20)
    arguments = parser.parse_args()
    flags = get_simulated_flags(arguments.work, source=("mind", 1), target=("adressa", 0.1))
    flags |= {"sentence_vectors": False, "weight_averaging": False}
    flags |= {"epochs": arguments.epochs, "stopping_step": arguments.epochs}
    with TemporaryDirectory() as temporary_directory:
        rows = [
            measure_variant(variant, flags | {"output_dir": temporary_directory})
            for variant in VARIANTS
        ]
    print(tabulate(rows, ["", "operations in a step", "waits", "training seconds"], "github"))
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "There is no GPU to time.")


if __name__ == "__main__":
    main()
