"""The interval of a player's share of the goals."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.league.standings import goal_share, wilson_interval


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1, max_size=20))
def test_the_goal_shares_interval_is_never_narrower_than_for_independent_goals(scores):
    share, (low, high) = goal_share(scores)
    assert 0 <= low <= share + 1e-12 and share - 1e-12 <= high <= 1
    if goals := sum(map(sum, scores)):
        plain = wilson_interval(share * goals, goals)
        assert low <= plain[0] + 1e-12 and high >= plain[1] - 1e-12


def test_that_interval_holds_the_truth_when_goals_come_in_runs():
    rng = np.random.default_rng(0)
    held = []
    for _ in range(300):
        scored = rng.binomial(15, rng.beta(2, 1, 40))
        low, high = goal_share(list(zip(scored, 15 - scored, strict=True)))[1]
        held.append(low < 2 / 3 < high)
    assert 0.91 < np.mean(held) < 0.99
