import numpy as np
import pytest

from recbole_xling.text import neighbours
from recbole_xling.text.neighbours import find_nearest


def sample_clustered(count, centres, offset, random):
    vectors = centres[random.integers(len(centres), size=count)] + offset
    vectors = vectors + random.normal(size=vectors.shape)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(scope="module")
def vectors():
    """Queries and a pool that share topics, but are shifted as two languages are."""
    random = np.random.default_rng(0)
    centres, shift = random.normal(size=(100, 128)), random.normal(size=128) / 2
    return sample_clustered(500, centres, shift, random), sample_clustered(5000, centres, 0, random)


@pytest.fixture(autouse=True, params=["exact", "indexed"])
def search(request, monkeypatch):
    monkeypatch.setattr(neighbours, "PAIR_BATCH_SIZE", 1 << 20)
    if request.param == "indexed":
        monkeypatch.setattr(neighbours, "MAX_EXACT_POOL_SIZE", 0)


def test_recall_against_exact_search(vectors):
    queries, pool = vectors
    exact = np.argsort(-queries @ pool.T, axis=1)[:, :3]
    found = find_nearest(queries, pool, top_k=3, threshold=-1)["row"].reshape(-1, 3)
    assert (found == exact).mean() >= 0.99


def test_only_neighbours_above_the_threshold_count(vectors):
    queries, pool = vectors
    found = find_nearest(queries, pool, top_k=2, threshold=0.6)
    cosines = (queries[found.get_row_indices()] * pool[found["row"]]).sum(axis=1)
    assert found["similarity"] == pytest.approx(cosines, abs=1e-5)
    assert set(found.lengths) == {0, 1, 2}
    exact = np.minimum((queries @ pool.T >= 0.6).sum(axis=1), 2)
    assert (found.lengths == exact).mean() >= 0.99


def test_a_pool_smaller_than_top_k(vectors):
    queries, pool = vectors
    assert set(find_nearest(queries, pool[:2], top_k=5, threshold=-1).lengths) == {2}
    assert set(find_nearest(queries, pool[:0], top_k=5, threshold=-1).lengths) == {0}
