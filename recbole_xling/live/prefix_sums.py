"""Sums over any range of a log, by binary search in prefix sums."""

import numpy as np
import pandas as pd


class PrefixSumIndex:
    """Each entry has a key, an index in time order, and some amounts.

    Amounts are integers. With floats, rounding would let later entries change a sum.
    """

    def __init__(self, keys: np.ndarray, indices: np.ndarray, *amounts: np.ndarray) -> None:
        codes, distinct = pd.factorize(keys)
        self._get_pair_keys = pd.Index(distinct)
        self._span = int(indices.max(initial=0)) + 2
        entries = codes * self._span + indices
        order = np.argsort(entries, kind="stable")
        self._entries = entries[order]
        self._totals = np.zeros((len(keys) + 1, len(amounts)), dtype=np.int64)
        for column, amount in enumerate(amounts):
            np.cumsum(amount[order], dtype=np.int64, out=self._totals[1:, column])

    def sum_range(self, keys: np.ndarray, start: np.ndarray, stop: np.ndarray) -> list[np.ndarray]:
        """Return each key's number of entries at indices `start:stop`, and then their sums.

        The three arrays broadcast together.
        """
        # An unknown key gets -1, which sorts before every entry.
        base = self._get_pair_keys.get_indexer(keys.ravel()).reshape(keys.shape) * self._span
        first, last = (
            np.searchsorted(self._entries, base + index.clip(0, self._span - 1))
            for index in (start, stop)
        )
        return [last - first, *np.moveaxis(self._totals[last] - self._totals[first], -1, 0)]

    def sum_before(self, keys: np.ndarray, stop: np.ndarray) -> list[np.ndarray]:
        return self.sum_range(keys, np.zeros((), dtype=np.int64), stop)
