"""Seeded hashes, for random samples that don't depend on the order of rows or on other rows."""

from typing import Any

import numpy as np
import pandas as pd


def hash_rows(seed: int, salt: str, *columns: Any) -> np.ndarray:
    """Return one pseudo-random uint64 per row, determined by `seed`, `salt` and the row."""
    hashes = pd.util.hash_array(np.array([f"{seed} {salt}"], dtype=object))
    for column in columns:
        hashes = pd.util.hash_array(hashes ^ pd.util.hash_array(np.asarray(column)))
    return hashes
