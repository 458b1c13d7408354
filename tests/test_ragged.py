import numpy as np
import pytest

from recbole_xling.utils import ragged
from recbole_xling.utils.ragged import Ragged


@pytest.mark.parametrize("block", [1, 3, 7, 1000])
def test_the_size_of_a_block_changes_nothing(block, monkeypatch):
    monkeypatch.setattr(ragged, "BLOCK_ENTRIES", block)
    lists = [[], [1, 2], [], [], list(range(3, 14)), [14], []]
    rows = Ragged(list(map(len, lists)), value=np.arange(1, 15))
    assert rows.count(rows["value"] % 2 == 0).tolist() == [0, 1, 0, 0, 5, 1, 0]
    order = [4, 0, 1, 4, 6, 5]
    assert rows.take(np.array(order))["value"].tolist() == [n for row in order for n in lists[row]]
    assert rows.take(np.array([4, 1]), np.array([3, 1]), start=1)["value"].tolist() == [4, 5, 6, 2]
    assert len(rows.take(np.array([], dtype=int))) == 0
