"""Helpers for loading pretrained models."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def compute_weights_digest(model: torch.nn.Module) -> str:
    """Identify a model by its weights, since a name or a directory can be reused."""
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextmanager
def set_loading_progress(is_enabled: bool) -> Iterator[None]:
    from transformers.utils import logging

    hidden = not is_enabled and logging.is_progress_bar_enabled()
    if hidden:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        if hidden:
            logging.enable_progress_bar()
