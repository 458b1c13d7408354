from itertools import permutations
from math import log2

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

from recbole_xling.evaluation.metrics import (
    METRICS,
    compute_impression_metrics,
    compute_mean_metrics,
)


def compute_metrics(*impressions):
    lengths = np.array([len(labels) for labels, _ in impressions])
    labels, scores = (np.concatenate(part) for part in zip(*impressions, strict=True))
    return compute_mean_metrics(lengths, labels.astype(bool), scores.astype(float))


def test_worked_example_with_clicks_at_ranks_two_and_seven():
    result = compute_metrics(([0, 1, 0, 0, 0, 0, 1], [7, 6, 5, 4, 3, 2, 1]))
    ideal = 1 + 1 / log2(3)
    assert result["auc"] == pytest.approx(4 / 10)
    assert result["mrr"] == pytest.approx((1 / 2 + 1 / 7) / 2)
    assert result["ndcg@5"] == pytest.approx(1 / log2(3) / ideal)
    assert result["ndcg@10"] == pytest.approx((1 / log2(3) + 1 / log2(8)) / ideal)


def test_impressions_count_equally_whatever_their_size():
    result = compute_metrics(([1, 0], [9, 1]), ([1, 0, 0, 0], [1, 2, 3, 4]))
    assert (result["auc"], result["mrr"], result["impressions"]) == (0.5, (1 + 1 / 4) / 2, 2)


def test_a_constant_model_is_at_chance_even_if_clicks_come_first():
    result = compute_metrics(([1, 0, 0], [1, 1, 1]), ([1, 0, 0], [1, 1, 1]))
    assert result["auc"] == pytest.approx(0.5)
    assert result["mrr"] == pytest.approx((1 + 1 / 2 + 1 / 3) / 3)


def test_ties_give_the_mean_over_all_orders():
    labels, scores = [1, 0, 1, 0, 0, 1], np.array([2, 2, 1, 1, 1, 1])
    broken = [(labels, scores + np.array(order) / 10) for order in permutations(range(6))]
    tied, average_weights = compute_metrics((labels, scores)), compute_metrics(*broken)
    assert [tied[name] for name in METRICS] == pytest.approx(
        [average_weights[name] for name in METRICS]
    )


@pytest.mark.parametrize("distinct_scores", [3, 10**9])
def test_agrees_with_scikit_learn(distinct_scores):
    random = np.random.default_rng(0)
    lengths = random.integers(2, 40, 100)
    labels = [random.permutation(n) < random.integers(1, n) for n in lengths]
    scores = [random.integers(distinct_scores, size=n).astype(float) for n in lengths]
    ours = compute_impression_metrics(lengths, np.concatenate(labels), np.concatenate(scores))
    pairs = list(zip(labels, scores, strict=True))
    assert ours["auc"] == pytest.approx([roc_auc_score(y, s) for y, s in pairs])
    for k in (5, 10):
        assert ours[f"ndcg@{k}"] == pytest.approx([ndcg_score([y], [s], k=k) for y, s in pairs])


@pytest.mark.parametrize(
    "impression", [([1, 1], [1, 2]), ([0, 0], [1, 2]), ([1, 0], [float("nan"), 2])]
)
def test_refuses_what_has_no_defined_value(impression):
    with pytest.raises(ValueError, match=r"needs a click|not numbers"):
        compute_metrics(impression)
