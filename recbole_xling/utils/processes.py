"""The processes that torchrun starts for one run. Without torchrun, there is one."""

import atexit
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from recbole_xling.utils.errors import UserError
from recbole_xling.utils.hardware import select_device
from recbole_xling.utils.launch import get_launched_process_count

PROCESS_GROUP_TIMEOUT = timedelta(days=1)
"""The other processes wait while the main process converts. If one dies, torchrun ends all."""


def init_process_group(use_gpu: bool, gpu_id: int | None) -> None:
    """Join torchrun's process group, if there is one. It lasts until the program exits."""
    if get_launched_process_count() == 1 or _is_initialized():
        return
    device = get_local_device(use_gpu, gpu_id)
    on_nccl = device.type == "cuda" and distributed.is_nccl_available()
    if on_nccl:
        torch.cuda.set_device(device)
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if on_nccl else "gloo", timeout=PROCESS_GROUP_TIMEOUT
    )
    atexit.register(distributed.destroy_process_group)


def get_local_device(use_gpu: bool, gpu_id: int | None) -> torch.device:
    """A machine's processes take its GPUs from `gpu_id` on."""
    local_rank = int(os.environ.get("LOCAL_RANK", 0)) if get_launched_process_count() > 1 else 0
    return select_device(use_gpu, None if gpu_id is None else gpu_id + local_rank)


def get_world_size() -> int:
    return distributed.get_world_size() if _is_initialized() else 1


def is_main_process() -> bool:
    return _get_rank() == 0


def get_local_slice(row_count: int) -> slice:
    """Return this process's slice of `row_count` rows. The slices are in the order of ranks."""
    return slice(
        row_count * _get_rank() // get_world_size(),
        row_count * (_get_rank() + 1) // get_world_size(),
    )


def all_gather[Result](local_value: Result) -> list[Result]:
    """Return every process's `local_value`, in the order of ranks."""
    parts = [local_value] * get_world_size()
    if len(parts) > 1:
        distributed.all_gather_object(parts, local_value)
    return parts


def run_on_main_process[Result](function: Callable[[], Result]) -> Result:
    """Call `function` in the main process only. Every process gets its result or its UserError."""
    if get_world_size() == 1:
        return function()
    outcome: list[Any] = [None]
    if is_main_process():
        try:
            outcome = [function()]
        except (UserError, OSError) as error:
            outcome = [error]
    distributed.broadcast_object_list(outcome)
    if isinstance(outcome[0], UserError | OSError):
        raise outcome[0]
    return outcome[0]


def _is_initialized() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def _get_rank() -> int:
    return distributed.get_rank() if _is_initialized() else 0
