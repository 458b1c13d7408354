"""Reads torchrun's environment variables, without importing PyTorch."""

import os

from recbole_xling.utils.errors import UserError


def get_launched_process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def require_single_process(job: str) -> None:
    if get_launched_process_count() > 1:
        raise UserError(f"{job} runs in one process. Start it without torchrun.")
