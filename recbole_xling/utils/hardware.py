"""Selects the device and the precision, and optimises matrix products and allocation on a CPU."""

import ctypes
import platform

import torch
from torch import Tensor
from torch.nn import functional

from recbole_xling.utils.errors import UserError

MIN_CONVOLUTION_ROWS = 512
GLIBC_THRESHOLDS = {-3: 1 << 28, -1: 1 << 30}
"""M_MMAP_THRESHOLD and M_TRIM_THRESHOLD, in bytes."""


def select_device(use_gpu: bool, gpu_id: int | None) -> torch.device:
    if gpu_id is None or not (use_gpu and torch.cuda.is_available()):
        return torch.device("cpu")
    if gpu_id >= torch.cuda.device_count():
        raise UserError(
            f"There is no GPU {gpu_id}: this machine shows {torch.cuda.device_count()}. Lower "
            "gpu_id, or start no more processes than there are GPUs."
        )
    return torch.device("cuda", gpu_id)


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 products are native. Emulated, they are slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `functional.linear`. Without gradients, a CPU computes it as a convolution: those go to
    oneDNN, whose float32 products are twice as fast as MKL's on AMD's processors."""
    if (
        torch.is_grad_enabled()
        or not inputs.is_cpu
        or inputs.dim() != 2
        or len(inputs) < MIN_CONVOLUTION_ROWS
    ):
        return functional.linear(inputs, weight, bias)
    image = inputs[None, :, None].permute(0, 3, 1, 2)
    return functional.conv2d(image, weight[:, :, None, None], bias)[0, :, :, 0].T


def reuse_freed_memory() -> None:
    """Raise malloc's thresholds.

    Page faults on large tensors otherwise take up to half of an evaluation.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter, size in GLIBC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(parameter, size)
