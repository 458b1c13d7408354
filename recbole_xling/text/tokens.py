"""Titles as a tokenizer's ids."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from tokenizers import Tokenizer

from recbole_xling.utils.ragged import Ragged

TITLE_BATCH_SIZE = 10_000
"""The tokenizer's output takes kilobytes for each title."""


def tokenize(tokenizer: Tokenizer, titles: Sequence[str], special: bool = False) -> Ragged:
    """Return each title's `subword` ids, with or without the `special` ones around them."""
    parts = []
    for start in range(0, len(titles) or 1, TITLE_BATCH_SIZE):
        chunk = list(titles[start : start + TITLE_BATCH_SIZE])
        pieces = tokenizer.encode_batch_fast(chunk, add_special_tokens=special)
        ids = [piece.ids for piece in pieces]
        parts.append(Ragged(list(map(len, ids)), subword=np.fromiter(chain(*ids), np.int64)))
    return Ragged.concatenate(parts)
