from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata, zscore

from scrimmage.learners.es import rankers

FITNESS = np.array([-3.0, -9.0, -1.0, -5.0])
EVERY_RANKER = [*rankers.RANKERS.values(), partial(rankers.elite, fraction=0.3)]
fitnesses = st.lists(st.integers(-4, 4), min_size=2, max_size=12).map(lambda values: np.array(values, float))


@pytest.mark.parametrize(
    ("ranker", "expected"),
    [
        (rankers.centered, [1 / 6, -1 / 2, 1 / 2, -1 / 6]),
        (rankers.double_positive, [1 / 3, -1 / 2, 1, -1 / 6]),
        (rankers.semi_centered, [0.1241, -0.4159, 0.5816, -0.2084]),
        (rankers.max_normalized, [0.5, -1, 1, 0]),  # the minimum is negative
        (rankers.z_score, zscore(FITNESS)),
        (partial(rankers.elite, fraction=0.5), [1 / 3, 0, 1, 0]),
        (partial(rankers.multi_objective, second=-FITNESS, weight=0.75), [1 / 12, -1 / 4, 1 / 4, -1 / 12]),
    ],
)
def test_known_utilities(ranker, expected):
    assert ranker(FITNESS) == pytest.approx(expected, abs=1e-6)


@given(fitnesses)
def test_ranks_are_scipys(fitness):
    assert rankers.ranks(fitness).tolist() == (rankdata(fitness) - 1).tolist()


@given(fitnesses, st.sampled_from(EVERY_RANKER), st.randoms())
def test_position_never_matters(fitness, ranker, random):
    order = random.sample(range(len(fitness)), len(fitness))
    assert ranker(fitness[order]) == pytest.approx(ranker(fitness)[order])


@given(fitnesses, st.floats(0.01, 1))
def test_the_elite_has_its_size_whatever_the_ties(fitness, fraction):
    assert rankers.elite_shares(fitness, fraction).sum() == pytest.approx(max(1, int(fraction * len(fitness) + 1e-9)))


@pytest.mark.parametrize("ranker", EVERY_RANKER)
def test_equal_fitness_favours_nobody(ranker):
    utilities = ranker(np.full(6, 0.1))
    assert np.isfinite(utilities).all() and np.ptp(utilities) == 0
