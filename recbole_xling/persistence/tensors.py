"""Serialises tensors as safetensors."""

from collections.abc import Mapping

from safetensors.torch import save
from torch import Tensor


def serialize_tensors(
    tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> bytes:
    """Safetensors accepts only contiguous tensors that share no memory, so tied ones are copied."""
    separate, addresses = {}, set()
    for name, tensor in tensors.items():
        address = tensor.untyped_storage().data_ptr()
        separate[name] = (tensor.clone() if address in addresses else tensor).contiguous()
        addresses.add(address)
    return save(separate, metadata)
