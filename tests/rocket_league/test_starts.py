import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from RocketSim import Angle

from scrimmage.core.timesteps import RESET
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.starts.basic import Start
from scrimmage.rocket_league.physics.geometry import angles_of
from tests.rocket_league.support import FULL_BOOST, Driver, action, scene

DRILLS = ("jittered_kickoff", "random", "attack", "defence", "aerial", "wall")


def drawn(name, seed, blue=1, orange=1):
    rng = np.random.default_rng(seed)
    start = Start.kickoff(blue, orange, rng)
    kinds.STARTS[name](start, rng)
    return start


def axes_of(angles):
    return np.array([Angle(yaw, pitch, roll).as_rot_mat().as_numpy() for pitch, yaw, roll in angles.tolist()])


@pytest.mark.parametrize("name", DRILLS)
@given(seed=st.integers(0, 2**31), blue=st.integers(1, 4), orange=st.integers(0, 4))
def test_everything_is_on_the_field_and_apart(name, seed, blue, orange):
    start = drawn(name, seed, blue, orange)
    places = np.vstack([start.ball_position, start.position])
    x, y, z = np.abs(places.T)
    assert (x < 4096).all() and (y < 5120).all() and (x + y < 8064).all() and (z >= 17).all()
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    assert distances[np.triu_indices(len(places), 1)].min() > 150


def test_a_random_start_throws_its_share_of_the_cars_into_the_air():
    rng = np.random.default_rng(0)
    starts = [Start.kickoff(2, 2, rng) for _ in range(100)]
    for start in starts:
        kinds.STARTS["random"](start, rng, in_air=0.25)
    is_high = np.array([start.position[:, 2] > 100 for start in starts])
    tumbles = np.array([start.angular_velocity.any(axis=1) & (start.angles[:, 2] != 0) for start in starts])
    assert 0.2 < is_high.mean() < 0.3 and np.array_equal(is_high, tumbles)


@given(seed=st.integers(0, 2**31))
def test_angles_and_the_mirror_agree_with_rocketsim(seed):
    start = drawn("random", seed)
    start.angles[:] = np.random.default_rng(seed).uniform([-1.5, -3, -3], [1.5, 3, 3], (2, 3))
    axes = axes_of(start.angles)
    np.testing.assert_allclose(angles_of(axes[:, 0], axes[:, 2]), start.angles, atol=1e-4)
    start.mirror()
    np.testing.assert_allclose(axes_of(start.angles)[:, ::2], axes[:, ::2] * [-1, 1, 1], atol=1e-5)
    start.turn_round()
    np.testing.assert_allclose(axes_of(start.angles)[:, ::2], axes[:, ::2] * [1, -1, 1], atol=1e-5)


def outcomes(name, actions, most):
    """For 40 episodes of a lone car of each colour's drills: the state after so many actions, or at the end."""
    driver = Driver(starts={name: 1})
    for seed in range(40):
        list(driver.episode(actions=actions, most=most, seed=seed))
        yield driver.state


def test_driving_straight_on_meets_the_ball_in_many_attacks_and_both_colours_get_them():
    touchers = [state.is_last_toucher[0].copy() for state in outcomes("attack", FULL_BOOST, 20)]
    assert np.sum(touchers, axis=0).min() >= 2


def test_most_shots_of_the_defence_go_in_if_nobody_moves():
    goals = [state.goal[0] for state in outcomes("defence", action(), 70)]
    assert goals.count(1) > 8 and goals.count(-1) > 8 and goals.count(0) < 14


def test_the_wall_drills_car_drives_on_the_wall():
    for state in outcomes("wall", action(throttle=1), 4):
        assert ((state.position[0, :, 2] > 300) & (state.on_ground[0] > 0)).sum() == 1


def test_the_aerial_drills_ball_stays_up():
    assert all(state.ball_position[0, 2] > 300 for state in outcomes("aerial", action(), 7))


def test_a_ball_that_is_placed_in_the_air_falls(simulator):
    driver = Driver(starts=scene(ball_position=(0, 0, 1000)))
    list(driver.episode(most=15))
    assert driver.state.ball_position[0, 2] == pytest.approx(1000 - 650 / 2, abs=10)


def test_a_car_that_begins_sunk_into_the_floor_plays_alike_in_a_new_arena_and_a_used_one(simulator):
    driver = Driver(starts=scene(position=[(0, -900, 13), (0, 900, 15.6)]))
    first, second = ([rows.columns["obs"] for rows in driver.episode(most=3)] for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_a_start_sets_flips_and_pads(simulator):
    pad = (-3584, 0, 17)
    timers = [0.5 * (index == 15) for index in range(34)]
    cars = {"position": [pad, (0, 2000, 900), (0, -2000, 900)], "has_flip": [False, False, True], "boost": 0}
    driver = Driver(teams=["1v2"], starts=scene(pad_timers=timers, **cars))
    driver.play(RESET)
    assert driver.state.has_flip[0].tolist() == [1, 0, 0, 1] and driver.state.pad_timers[0].tolist() == timers
    flip = action(pitch=-1, jump=1, handbrake=1)
    boost = [driver.state.boost[0, 0] for _ in driver.episode(actions=[action(), 0, flip, flip], most=9)]
    assert boost == [0] * 7 + [100] * 2
    assert driver.state.is_flipping[0, 2:].tolist() == [0, 1]
