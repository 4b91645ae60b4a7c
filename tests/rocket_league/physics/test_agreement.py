"""The Warp simulator, with RocketSim as its oracle."""

from functools import cache

import numpy as np
import pytest

from benchmarks.twins import Twins, repeat_rookies
from scrimmage.rocket_league.physics import rocketsim_simulator, warp_simulator
from scrimmage.rocket_league.physics.geometry import length, pad_positions
from scrimmage.rocket_league.physics.mutators import HITBOXES, Physics
from scrimmage.rocket_league.physics.packing import pack_physics
from tests.rocket_league.physics.staging import STILL, car, holding, played, setup

SIMULATORS = (rocketsim_simulator.RocketSimSimulator, warp_simulator.WarpSimulator)


def in_both(setups, controls):
    """Warp's state, which must be RocketSim's."""
    theirs, ours = (played(kind, setups, controls) for kind in SIMULATORS)
    np.testing.assert_allclose(ours.world, theirs.world, atol=0.5)
    in_play = theirs.respawn_timer == 0
    np.testing.assert_allclose(ours.cars[in_play, :15], theirs.cars[in_play, :15], atol=0.5)
    np.testing.assert_allclose(ours.cars[..., 15:], theirs.cars[..., 15:], atol=1e-3)
    return ours


def test_each_action_of_good_bots_comes_out_as_in_rocketsim():
    whole = Twins(1, 1)
    for size in (1, 2, 3):
        whole.take_in(repeat_rookies(32, size, 80, seed=size))
    assert len(whole.errors) == 14
    for name, errors in whole.errors.items():
        assert len(errors) > 80, name
        (position, velocity, _), (worst_position, _, _) = np.percentile(errors, [90, 98], axis=0)
        assert position < 0.1 and velocity < 2 and worst_position < 5, name
    for name, agree in whole.agreements.items():
        assert np.mean(agree) > 0.999, name


JUMP_AND_TWO_FLIPS = np.concatenate(
    [holding(20, jump=1), holding(2), holding(2, jump=1, pitch=-0.6), holding(12), holding(12, jump=1, yaw=1, boost=1)]
)


@cache
def a_bit_of_everything(**mutators):
    """A fast ball bounces, and one car boosts into a ball, flips, or runs into an opponent."""
    fast_ball = (0, 0, 400), (3000, 0, -2500), (1, 2, 3)
    ball = (0, 0, 2 + 91.25 * mutators.get("ball_size", 1)), (0, 1, 0), STILL
    rammer = car((-1000, 2000, 17), velocity=(2290, 0, 0), boost=100)
    boosting = [
        setup(ball=fast_ball, **mutators),
        setup(car((-450, 10, 17), velocity=(1200, 0, 0), boost=100), ball=ball, **mutators),
        setup(rammer, car((-150, 2010, 17), team=1, yaw=1.5), **mutators),
        setup(car((-1000, 2000, 17), velocity=(900, 0, 0)), car((-700, 2010, 17), team=1, yaw=1.5), **mutators),
    ]
    flipping = [setup(car((1000, 1500, 17), boost=50), **mutators)]
    states = in_both(boosting, holding(40, boost=1)), in_both(flipping, JUMP_AND_TWO_FLIPS)
    return np.concatenate([array.ravel() for state in states for array in (state.world, state.cars)])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gravity", 0),
        ("gravity", 3),
        ("boost_consumption", 0),
        ("boost_strength", 2),
        ("ball_size", 0.5),
        ("ball_size", 3),
        ("ball_weight", 4),
        ("ball_bounciness", 0),
        ("ball_bounciness", 1.5),
        ("ball_max_speed", 0.2),
        ("respawn_seconds", 5),
        ("demolitions", "on_contact"),
        ("demolitions", "disabled"),
        ("unlimited_flips", True),
        ("dodge_deadzone", 0.7),
    ],
)
def test_a_mutator_changes_the_game_as_in_rocketsim(name, value):
    assert np.abs(a_bit_of_everything(**{name: value}) - a_bit_of_everything()).max() > 1


def test_each_hitbox_drives_and_turns_over_from_its_roof_as_in_rocketsim():
    numbers = range(len(HITBOXES))
    driving = [setup(car((1000, 1500, 17), hitbox=each)) for each in numbers]
    in_both(driving, np.concatenate([holding(60, throttle=1, steer=0.7), holding(30, throttle=-1, handbrake=1)]))
    # Controls past their limits count as the limits.
    in_both([setup(car((1000, 1500, 900), hitbox=each)) for each in numbers], holding(30, throttle=3, pitch=-2, roll=5))

    on_roofs = [setup(car((1000, 1500, 50), hitbox=each, roll=3.1, pitch=0.02)) for each in numbers]
    controls = np.concatenate([holding(150), holding(2, jump=1), holding(200)])
    for kind in SIMULATORS:
        assert (played(kind, on_roofs, controls).up[:, 0, 2] > 0.99).all()


def test_every_pad_is_picked_up_and_comes_back_in_the_same_tick():
    on_pads = [setup(car((x + 100, y + 50, 17))) for x, y, _ in pad_positions()]
    state = in_both(on_pads, holding(1))
    assert (state.pad_timers.argmax(axis=1) == np.arange(34)).all()
    assert sorted(state.boost[:, 0]) == [12] * 28 + [100] * 6
    assert in_both(on_pads[:1], holding(490)).small_pads[0, 0] == 2


def test_a_demolished_car_comes_back_at_its_own_end_at_a_place_that_the_seed_draws():
    rammed = [setup(car((-1000, 2000, 17), velocity=(2290, 0, 0)), car((-800, 2000, 17), team=1, yaw=1.5))] * 40
    state = in_both(rammed[:1], holding(20, throttle=1))
    assert state.demolitions[0].tolist() == [1, 0, 0, 0]
    assert 2.8 < state.respawn_timer[0, 2] < 3

    theirs, ours = (played(kind, rammed, holding(400)) for kind in SIMULATORS)
    assert set(ours.position[:, 2, 0].round()) == set(theirs.position[:, 2, 0].round()) == {-2688, -2304, 2304, 2688}
    np.testing.assert_allclose(ours.cars[:, 2, 1:], theirs.cars[:, 2, 1:], atol=0.05)
    assert (played(SIMULATORS[1], rammed, holding(400)).cars == ours.cars).all()
    assert (played(SIMULATORS[1], rammed, holding(400), seed=1).cars != ours.cars).any()


def test_a_mate_is_bumped_and_never_demolished():
    rammed = setup(car((-1000, 2000, 17), velocity=(2290, 0, 0)), car((-800, 2000, 17), yaw=1.5))
    state = in_both([rammed], holding(12, throttle=1))
    assert not state.respawn_timer.any() and not state.bumps.any()
    assert state.velocity[0, 1, 2] > 250


def test_of_two_that_would_demolish_each_other_the_later_survives():
    head_on = car((-200, 2000, 17), velocity=(2290, 0, 0)), car((200, 2010, 17), 1, yaw=3.1, velocity=(-2290, 0, 0))
    assert in_both([setup(*head_on)], holding(8, throttle=1)).demolitions[0].tolist() == [0, 0, 1, 0]


def test_the_balls_prediction_is_rocketsims():
    rng = np.random.default_rng(0)
    balls = (rng.uniform(-1, 1, (300, 9)) * [3000, 4000, 600, 2500, 2500, 1500, 3, 3, 3]).astype(np.float32)
    balls[:, 2] += 900
    physics = pack_physics([Physics(), Physics(gravity=0.5), Physics(ball_size=2.5, ball_bounciness=1.2)] * 100)
    ticks = np.array([0, 60, 60, 240])
    ours, theirs = (module.predict_ball(balls, physics, ticks) for module in (warp_simulator, rocketsim_simulator))
    assert (ours[:, 0] == balls[:, :6]).all()
    assert np.percentile(length(ours - theirs)[:, -1], 90) < 0.5
