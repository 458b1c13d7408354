"""MIND's metrics for each impression. Ties get their expected value under a random order."""

import numpy as np

CUTOFFS = (5, 10)
METRICS = ("auc", "mrr", *(f"ndcg@{cutoff}" for cutoff in CUTOFFS))


def compute_impression_metrics(
    lengths: np.ndarray, labels: np.ndarray, scores: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each metric for each impression.

    Impression `i` is the next `lengths[i]` candidates.
    """
    if np.isnan(scores).any():
        raise ValueError("Some scores are not numbers.")
    impression = np.repeat(np.arange(len(lengths)), lengths)
    clicks = np.bincount(impression, labels, minlength=len(lengths)).astype(np.int64)
    if ((clicks == 0) | (clicks == lengths)).any():
        raise ValueError("Every impression needs a click and a candidate without one.")

    # As np.lexsort would, but four times as fast.
    best_first = np.argsort(-scores)
    keys = impression[best_first] * len(scores) + np.arange(len(scores))
    order = best_first[np.sort(keys) % len(scores)]
    labels, scores = labels[order], scores[order]
    rank = np.arange(len(scores)) - (np.cumsum(lengths) - lengths)[impression] + 1
    tie = np.cumsum((rank == 1) | (scores != np.roll(scores, 1))) - 1
    # Under a random order, each rank in a tie holds a click with this probability.
    click_probability = (np.bincount(tie, labels) / np.bincount(tie))[tie]

    def sum_over_clicks(gain: np.ndarray) -> np.ndarray:
        return np.bincount(impression, click_probability * gain)

    negatives_above = sum_over_clicks(rank) - clicks * (clicks + 1) / 2
    metrics = {
        "auc": 1 - negatives_above / (clicks * (lengths - clicks)),
        "mrr": sum_over_clicks(1 / rank) / clicks,
    }
    for cutoff in CUTOFFS:
        ideal = np.cumsum(1 / np.log2(np.arange(cutoff) + 2))[np.minimum(clicks, cutoff) - 1]
        metrics[f"ndcg@{cutoff}"] = sum_over_clicks((rank <= cutoff) / np.log2(rank + 1)) / ideal
    return metrics


def compute_mean_metrics(
    lengths: np.ndarray, labels: np.ndarray, scores: np.ndarray
) -> dict[str, float]:
    """Return each metric's mean over the impressions, and the number of impressions."""
    metrics = compute_impression_metrics(lengths, labels, scores)
    means = {name: float(values.mean()) for name, values in metrics.items()}
    return means | {"impressions": len(lengths)}
