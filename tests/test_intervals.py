"""Coverage of the paired intervals, on simulated differences whose true mean is known."""

import numpy as np
import pytest

from recbole_xling.evaluation.intervals import compute_paired_interval

BOOLEAN_VALUES, USER_COUNT, ROUNDS = 0.02, 150, 600


def simulate_differences(random, seeds, seed_noise):
    """Users differ in how active they are and in which model suits them.

    As in the protocol, each seed tests the same impressions.
    """
    users = np.repeat(np.arange(USER_COUNT), random.lognormal(1.5, 1, USER_COUNT).astype(int) + 1)
    lasting = random.normal(0, 0.1, USER_COUNT)[users] + random.normal(0, 0.1, len(users))
    differences = [
        BOOLEAN_VALUES + lasting + random.normal(0, 0.1, len(users)) + random.normal(0, seed_noise)
        for _ in range(seeds)
    ]
    return differences, [users] * seeds


def measure_coverage(seeds, seed_noise, clustered=True):
    """That of the interval over users, and that of the one with seed noise."""
    random, hits = np.random.default_rng(0), []
    for _ in range(ROUNDS):
        differences, users = simulate_differences(random, seeds, seed_noise)
        found = compute_paired_interval(
            differences, users if clustered else [np.arange(len(users[0]))]
        )
        hits.append(
            [
                found.low < BOOLEAN_VALUES < found.high,
                found.low_with_seeds < BOOLEAN_VALUES < found.high_with_seeds,
            ]
        )
    return np.mean(hits, axis=0)


@pytest.mark.parametrize("seeds", [1, 3])
def test_the_interval_covers_the_truth_95_times_in_100(seeds):
    assert measure_coverage(seeds, 0)[0] == pytest.approx(0.95, abs=0.025)


def test_taking_impressions_as_independent_would_not():
    assert measure_coverage(1, 0, clustered=False)[0] < 0.7


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize("seed_noise", [0, 0.005, 0.02, 0.1])
@pytest.mark.slow
def test_the_wider_interval_covers_any_noise_between_seeds(seeds, seed_noise):
    over_readers, with_seeds = measure_coverage(seeds, seed_noise)
    assert with_seeds > 0.925
    assert seed_noise < 0.02 or over_readers < 0.9
    if seeds > 2 or seed_noise == 0.1:  # Otherwise it is conservative.
        assert with_seeds < 0.995


def test_two_seeds_that_agree_by_chance_give_no_narrow_interval():
    random, ratios = np.random.default_rng(0), []
    for _ in range(200):
        found = compute_paired_interval(*simulate_differences(random, 2, seed_noise=0))
        ratios.append((found.high_with_seeds - found.low_with_seeds) / (found.high - found.low))
    low, high = np.percentile(ratios, [10, 90])
    assert min(ratios) > 1.05
    assert low > 1.2
    assert high / low < 1.7


def test_equal_models_and_a_lone_user():
    assert compute_paired_interval([np.zeros(3)] * 2, [np.array(["a", "b", "b"])] * 2) == (
        0,
        0,
        0,
        0,
        0,
    )
    alone = compute_paired_interval([np.array([0.1, 0.3])], [np.array(["a", "a"])])
    assert alone.difference == pytest.approx(0.2)
    assert np.isnan(alone[1:]).all()
