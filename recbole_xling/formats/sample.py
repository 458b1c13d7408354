"""A random sample of users, computed while the log is streamed."""

from typing import Any, Literal

import numpy as np

from recbole_xling.utils.hashing import hash_rows

NOT_SAMPLED = "user not among source_users"


class UserSample:
    """Keeps the `size` users with the lowest seeded hashes, regardless of the log's order."""

    def __init__(self, size: int | Literal["all"], seed: int) -> None:
        self.size = size
        self.seed = seed
        self._lowest_hashes = np.empty(0, dtype=np.uint64)

    def add_users(self, user_ids: Any) -> np.ndarray:
        """Add users to the population, and return a mask of those who are in the sample so far."""
        if self.size != "all":
            self._lowest_hashes = np.union1d(self._lowest_hashes, self._hash_users(user_ids))[
                : self.size
            ]
        return self.may_contain(user_ids)

    def may_contain(self, user_ids: Any) -> np.ndarray:
        """Return a mask that is False for users who can no longer be in the sample."""
        if self.size == "all" or len(self._lowest_hashes) < self.size:
            return np.ones(len(user_ids), dtype=bool)
        return self._hash_users(user_ids) <= self._lowest_hashes[-1]

    def _hash_users(self, user_ids: Any) -> np.ndarray:
        return hash_rows(self.seed, "source users", np.asarray(user_ids, dtype=object))
