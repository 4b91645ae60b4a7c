"""A seed and the actions decide an episode, though RocketSim also goes by chance and by addresses in memory."""

import numpy as np
import pytest

from scrimmage.core.timesteps import RESET, STEP
from scrimmage.rocket_league.parts.observations.default import default_obs
from scrimmage.rocket_league.physics import car_order
from scrimmage.rocket_league.physics.geometry import is_big_pad, pad_positions
from scrimmage.rocket_league.players import chaser
from tests.rocket_league.support import FULL_BOOST, IDLE, Driver, scene

pytestmark = [pytest.mark.windows, pytest.mark.usefixtures("rocketsim")]

BIG_PADS = np.array([(3584, 0, 17), (-3584, 0, 17), (3072, 4096, 17), (-3072, 4096, 17)])
NORTH = (0, np.pi / 2, 0)


def resets_all_over_the_heap(driver, times=40):
    """Resets with one seed, and between them makes and drops blocks of about a car's size."""
    rng = np.random.default_rng(0)
    blocks = {}
    for _ in range(times):
        blocks |= {place: bytearray(rng.integers(600, 9000)) for place in rng.integers(100, size=30)}
        driver.play(RESET)
        yield driver.state


# Two cars alone change places only on Windows.
@pytest.mark.parametrize(("size", "shift"), [(1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (4, 0)])
def test_a_pad_that_two_cars_reach_at_once_always_goes_to_the_same(size, shift):
    places = np.arange(2 * size) + shift  # neighbours share a pad
    position = BIG_PADS[places // 2] + np.outer(np.where(places % 2, 100, -100), (1, 0, 0))
    driver = Driver(teams=[f"{size}v{size}"], starts=scene(position=position.tolist(), angles=NORTH, boost=0))
    outcomes = set()
    for state in resets_all_over_the_heap(driver, times=80):
        driver.play(STEP, actions=IDLE)
        outcomes.add(tuple(state.boost[0].tolist()))
    [boosts] = outcomes
    assert sum(boosts) == 100 * (size + shift)


def test_a_pile_up_at_the_kickoff_always_ends_the_same():
    driver = Driver(teams=["2v2"], tick_skip=12)
    endings = set()
    for state in resets_all_over_the_heap(driver):
        for _ in range(35):
            driver.play(STEP, actions=chaser.chase(default_obs(state)[0], None, None))
        endings.add(state.world.tobytes() + state.cars.tobytes())
    assert len(endings) == 1 and state.ball_velocity.any()


def test_where_the_last_episode_left_the_ball_does_not_matter():
    driver = Driver(starts=scene(velocity=(900, 0, 0), angles=NORTH))  # skidding, so that the wheels' grip shows
    simulator = driver.game.arenas.simulator
    x, y, _ = pad_positions()[is_big_pad()][0]
    driver.play(RESET)
    outcomes = set()
    for sideways in range(-300, 300, 20):
        setup = simulator.get(0)
        setup.ball[0] = x + 100, y + sideways, 93.15
        simulator.set(0, setup, np.random.default_rng(0))
        driver.play(STEP)
        driver.play(RESET)
        driver.play(STEP, actions=FULL_BOOST)
        outcomes.add(driver.state.cars.tobytes())
    assert len(outcomes) == 1


def test_a_simulator_whose_order_cannot_be_fixed_still_plays_and_is_named(monkeypatch, caplog):
    monkeypatch.setattr(car_order, "_takes_the_pad", lambda *_: not car_order._NEWEST_IS_LAST)
    assert Driver().play(RESET).rows == 2
    assert caplog.text.count("runs may not repeat") == 1


def test_a_car_respawns_on_time_and_only_where_the_seed_says():
    starts = scene(
        ball_position=(2304, 4500, 93.15),  # at the nose of one of orange's four places
        position=[(0, -2000, 17), (0, -1800, 17)],
        angles=NORTH,
        velocity=[(0, 1000, 0), (0, 0, 0)],
    )
    driver = Driver(starts=starts, tick_skip=60, mutators={"demolitions": "on_contact", "respawn_seconds": 1.5})
    places = set()
    for seed in range(40):
        is_away = [driver.state.respawn_timer[0, 1] > 0 for _ in driver.episode(most=4, seed=seed)]
        assert is_away == [True, True, True, False]
        places.add(place := round(driver.state.position[0, 1, 0] / 384) * 384)
        assert driver.state.ball_velocity.any() == (place == 2304)
    assert places == {-2688, -2304, 2304, 2688}
