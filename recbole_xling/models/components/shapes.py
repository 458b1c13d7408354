"""The sizes of a step's tensors: as small as can be on a CPU, and known beforehand on a GPU.

A size that depends on the data would make the host wait for the GPU, which costs more there than
computing on padding does.
"""

import torch
from torch import Tensor
from torch.nn import functional

PACKING_DEVICES = {"cpu"}


def is_packing_device(values: Tensor) -> bool:
    """Whether padding is removed on this tensor's device."""
    return values.device.type in PACKING_DEVICES


def select_rows(values: Tensor, mask: Tensor) -> Tensor:
    """Return `values[mask]`. Without packing, the other rows are kept as zeros."""
    if is_packing_device(values):
        return values[mask]
    rows = values.flatten(0, mask.dim() - 1)
    return rows * mask.reshape(-1, *[1] * (rows.dim() - 1))


def deduplicate(ids: Tensor, limit: int | None = None) -> tuple[Tensor, Tensor]:
    """Return the distinct ids in ascending order, and the index of each of `ids` among them.

    Without packing, and given a `limit` that all ids are below, the result has a fixed size and may
    contain unused or repeated ids.
    """
    if limit is None or is_packing_device(ids):
        return ids.unique(return_inverse=True)
    if limit <= ids.numel():
        return torch.arange(limit, device=ids.device), ids
    ordered = ids.flatten().sort().values
    return ordered, torch.searchsorted(ordered, ids.contiguous())


def deduplicate_items(*documents: Tensor, limit: int | None = None) -> tuple[Tensor, list[Tensor]]:
    """Apply `deduplicate` to several tensors together.

    Id 0 is always included, so padding stays 0.
    """
    flat = [documents[0].new_zeros(1), *(part.flatten() for part in documents)]
    ids, rows = deduplicate(torch.cat(flat), limit)
    parts = rows.split([len(part) for part in flat])[1:]
    return ids, [part.view_as(like) for part, like in zip(parts, documents, strict=True)]


def round_up_to_bucket(rows: int) -> int:
    """Round up to one of 16 sizes per power of two.

    The CPU's bfloat16 products cache a kernel for each shape. With a new shape at every step, that
    cache grows to gigabytes.
    """
    return rows + -rows % (1 << max(0, rows.bit_length() - 5))


def pad_to_bucket_size(values: Tensor) -> Tensor:
    """Append rows of zeros, up to `round_up_to_bucket(len(values))`."""
    padding = round_up_to_bucket(len(values)) - len(values)
    return functional.pad(values, [0, 0] * (values.dim() - 1) + [0, padding])
