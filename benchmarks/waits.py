"""Counts PyTorch's operations, and those after which the host would have to wait for a GPU."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Operations(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.total, self.waits = 0, []

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.total += not operation.is_view
        waits = bool(WAITING & set(operation.tags))
        if operation is torch.ops.aten.index.Tensor:  # Only a mask makes its shape unknown.
            waits = any(index is not None and index.dtype is torch.bool for index in args[1])
        if waits:
            self.waits.append(str(operation))
        return operation(*args, **(kwargs or {}))
