from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from scrimmage.league.config import LeagueConfig
from scrimmage.league.league import League
from scrimmage.league.pool import Pool
from scrimmage.league.ratings import LIVE, Ratings
from scrimmage.league.standings import cycles, wilson_interval


def pool_of(names, **config):
    pool = Pool(LeagueConfig(**config))
    for steps, name in enumerate(names):
        pool.add(name, steps)
    return pool


@given(st.integers(40, 400), st.integers(8, 32))
def test_the_pool_is_bounded_and_every_era_stays_in_it(taken, size):
    steps = [member.steps for member in pool_of(map(str, range(taken)), max_snapshots=size).members]
    assert (len(steps), steps[0], steps[-1]) == (size, 0, taken - 1)
    assert max(after - before for before, after in pairwise(steps)) <= 4 * taken / size


def test_quality_falls_with_the_live_policys_wins_alone():
    pool = pool_of("ab", sampling="quality")
    for name, score in (("a", 1), ("b", 0), ("b", 0.5)):
        pool.record(name, score)
    assert [member.quality for member in pool.members] == [-0.01, 0]  # 0.01 / (2 snapshots * a chance of 0.5)
    pool.record("b", 1)
    pool.add("c", 2)
    assert pool.members[2].quality == pool.members[1].quality > -0.01
    assert pool.probabilities()[0] < pool.probabilities()[1]


@pytest.mark.parametrize(("priority", "weights"), [("hard", [4, 1, 0]), ("even", [0, 1, 0]), ("capped", [1, 1, 0])])
def test_priorities_follow_the_win_rate(priority, weights):
    pool = pool_of(["always lost", "unplayed", "always won"], sampling="prioritized", priority=priority)
    pool.record("always lost", 0)
    pool.record("always won", 1)
    np.testing.assert_allclose(pool.probabilities(), np.array(weights) / sum(weights))


def test_a_pool_that_is_always_beaten_is_sampled_uniformly():
    pool = pool_of("ab", sampling="prioritized")
    for name in "ab":
        pool.record(name, 1)
    assert pool.probabilities().tolist() == [0.5, 0.5]


def test_a_rating_is_anchored_and_climbs_past_its_own_snapshots():
    ratings, rng, curve = Ratings("anchor", {"anchor": "random"}), np.random.default_rng(0), []
    opponent = "anchor"
    for era in range(4):  # each version wins 80% against the one before: ln(4) logits, about 8.5 points
        for _ in range(2000):
            ratings.record("1v1", opponent, float(rng.random() < 0.8))
        curve.append(ratings.get("1v1", LIVE)[0])
        ratings.copy_live_to(opponent := f"snapshot {era}")
    assert np.diff([0, *curve]) == pytest.approx([9] * 4, abs=3)
    assert ratings.get("1v1", "anchor")[0] == 0 and ratings.get("1v1", "snapshot 0")[0] == curve[0]
    assert ratings.get("1v1", LIVE)[1] < 3 < ratings.get("2v2", LIVE)[1]


def test_a_snapshot_from_before_the_rating_settled_cannot_hold_it_down():
    ratings = Ratings("anchor", {"anchor": "random"})
    ratings.record("1v1", "anchor", 1)
    ratings.copy_live_to("early")
    for game in range(2000):  # it wins 98% against the anchor, and draws with its own past
        ratings.record("1v1", *(("early", 0.5) if game % 10 else ("anchor", float(game % 500 > 0))))
    assert ratings.get("1v1", LIVE)[0] > 20


def test_ratings_follow_a_change_of_anchor_or_of_player(caplog):
    fixed = {"random": "random", "rival": "runs/a"}
    before = Ratings("random", fixed)
    for _ in range(20):
        before.record("1v1", "random", 1)
        before.record("1v1", "rival", 0)
    live, rival = (before.get("1v1", name)[0] for name in (LIVE, "rival"))

    def resumed(anchor, more):
        ratings = Ratings(anchor, fixed | more)
        ratings.load_state_dict(before.state_dict())
        return [ratings.get("1v1", name)[0] for name in ("random", LIVE, "rival")]

    assert resumed("rival", {}) == [-rival, live - rival, 0] and rival > live > 0
    assert resumed("random", {"rival": "runs/b"}) == [0, live, 0]
    assert resumed("new", {"new": "runs/b"}) == [0, 0, 0] and "start anew" in caplog.text


@pytest.mark.parametrize(("wins", "games"), [(0, 10), (7, 20), (99, 100), (1, 1)])
def test_intervals_agree_with_scipy(wins, games):
    expected = binomtest(wins, games).proportion_ci(method="wilson")
    assert wilson_interval(wins, games) == pytest.approx([expected.low, expected.high], abs=1e-6)


def test_cycles_of_any_length_are_found_once():
    assert cycles({"a": ["b", "c"], "b": ["c"], "c": []}) == []
    assert cycles({"top": ["a"], "a": ["b"], "b": ["c"], "c": ["d"], "d": ["a"]}) == [["a", "b", "c", "d"]]


def test_of_many_episodes_each_opponent_weighs_in_the_rating_as_much_as_it_is_played():
    config = LeagueConfig(opponents={"random": 1, "other": "random"})
    league = League(config, None, np.random.default_rng(0))
    for _ in range(20):
        league.take_records({("random", "1v1"): [700, 100, 200], ("other", "1v1"): [4500, 0, 4500]})
    state = league.state_dict()
    assert state["records"][LIVE] == {"random": [14_000, 2000, 4000], "other": [90_000, 0, 90_000]}
    assert state["ratings"]["tables"]["1v1"]["anchor_games"] / state["ratings"]["games"] == pytest.approx(0.1, abs=0.03)
