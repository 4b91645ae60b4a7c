"""The rough formulas, beside what really happens in RocketSim."""

import numpy as np
import pytest

from scrimmage.core.timesteps import RESET, STEP
from scrimmage.rocket_league.parts.observations.car_frame import car_frame
from scrimmage.rocket_league.parts.observations.foresight import foresight
from scrimmage.rocket_league.parts.observations.interception import SECONDS, ball_path, intercept
from scrimmage.rocket_league.physics.geometry import length
from tests.rocket_league.support import FULL_BOOST, IDLE, Driver, scene

UP_THE_FIELD = (0, np.pi / 2, 0)
FAR_AWAY = (-3000, -4000, 17)


def test_the_rough_path_stays_near_the_true_one():
    driver = Driver(40, starts={"random": 1})
    driver.play(RESET, np.arange(40))
    state = driver.state
    true = state.ball_prediction(SECONDS.tolist()).position
    errors = np.median(length(ball_path(state) - true), axis=0)
    travelled = np.median(length(true - true[:, :1]), axis=0)
    within_two_seconds = (SECONDS > 0) & (SECONDS < 2)
    assert errors[0] < 1 and (errors < 0.25 * travelled)[within_two_seconds].all()


@pytest.mark.parametrize(("x", "goes_in"), [(0, True), (-700, True), (1200, False)])
def test_a_shot_stops_in_the_goal_and_a_miss_comes_back(x, goes_in):
    driver = Driver(starts=scene(ball_position=(x, 4000, 93.15), ball_velocity=(0, 2000, 0)))
    driver.play(RESET)
    assert (ball_path(driver.state)[0, -1, 1] > 5120) == goes_in
    assert driver.totals(["goal"], most=20)["goal"] == goes_in


@pytest.mark.parametrize(("distance", "ball_speed", "car_speed"), [(1000, 0, 0), (3000, 0, 1000), (3000, -500, 500)])
def test_a_car_that_boosts_at_the_ball_meets_it_about_when_and_where_it_was_foreseen(distance, ball_speed, car_speed):
    starts = scene(
        ball_position=(500, distance - 2000, 93.15),
        ball_velocity=(0, ball_speed, 0),
        ball_angular_velocity=(-ball_speed / 91.25, 0, 0),  # it rolls
        position=[(500, -2000, 17), FAR_AWAY],
        velocity=[(0, car_speed, 0), (0, 0, 0)],
        angles=[UP_THE_FIELD] * 2,
        boost=[100, 0],
    )
    driver = Driver(starts=starts, tick_skip=2)
    driver.play(RESET)
    state = driver.state
    seconds, position = intercept(state, ball_path(state))
    for _ in driver.episode([FULL_BOOST, IDLE], most=300):
        if state.touches[0, 0]:
            break
    assert seconds[0, 0] == pytest.approx(state.ticks[0] / 120, rel=0.15) and seconds[0, 1] > seconds[0, 0] + 1
    assert length(position[0, 0] - state.ball_position[0]) < 250


def test_it_begins_with_the_car_frame_and_neither_slots_nor_colours_matter():
    driver = Driver(teams=["3v2"], starts={"random": 1})
    driver.play(RESET, 3)
    driver.play(STEP, actions=FULL_BOOST)
    state = driver.state
    before = foresight(state)[0, 0]
    assert before.shape == (86 + 62 * 3,) and not before[-7:].any() and before[-14:-7].any()
    np.testing.assert_array_equal(before[: 45 + 48 * 3], car_frame(state)[0, 0])

    swapped = [3, 5, 4, 0, 2, 1]
    state.cars[0] = state.cars[0, swapped]
    state.controls[0] = state.controls[0, swapped]
    of_the_ball = state.ball_position, state.ball_velocity, state.ball_angular_velocity
    for vectors in (*of_the_ball, state.position, state.velocity, state.angular_velocity, state.forward, state.up):
        vectors[..., :2] *= -1
    state.pad_timers[:] = state.pad_timers[:, ::-1]
    np.testing.assert_allclose(foresight(state)[0, 3], before, atol=0.01)  # the pads are not quite symmetric
