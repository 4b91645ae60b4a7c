"""Players with other views in one arena, against RLGym's engine played tick by tick."""

from dataclasses import replace

import numpy as np
import pytest
from rlgym.rocket_league.common_values import BALL_RESTING_HEIGHT
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym.rocket_league.sim import RocketSimEngine

from scrimmage.core.timesteps import RESET, STEP
from scrimmage.rocket_league.parts.actions import lookup_table
from scrimmage.rocket_league.parts.factory import PartSpec
from tests.rocket_league.support import FULL_BOOST, OWN, PLAIN, STOCK, Driver, scene

POSITIONS = [(30, -500, 17), (-40, 700, 17)]
FACE_TO_FACE = scene(position=POSITIONS, angles=[(0, 1.57, 0), (0, -1.57, 0)], boost=100)


@pytest.mark.parametrize(("tick_skip", "delay"), [(4, 0), (4, 7), (12, 1), (12, 7), (4, 30)])
@pytest.mark.parametrize("guests_team", [0, 1])
def test_each_side_sees_and_earns_what_a_tick_by_tick_reference_gives(rocketsim, tick_skip, delay, guests_team):
    observation = PartSpec(f"{OWN}:since_last_time", {})
    guest = replace(PLAIN, observation=observation, tick_skip=tick_skip, action_delay=delay)
    rewards = {"touch": {"kwargs": {"every_tick": True}}, "boost_change": 10}
    driver = Driver(
        guests={"guest": guest}, starts=FACE_TO_FACE, rewards=rewards, observation=observation.function, max_seconds=2
    )
    driver.commands.views[0, guests_team] = 1
    driver.play(RESET)

    engine = RocketSimEngine(rlbot_delay=False)
    start = driver.game.arenas.game_state(0)
    for car, position in zip(start.cars.values(), POSITIONS, strict=True):
        car.physics.position[:] = position  # RocketSim rounds what it is given
    start.ball.position[:] = 0, 0, BALL_RESTING_HEIGHT
    state = engine.set_state(start, {})
    agents = list(state.cars)
    timing = {"guest": (guests_team, tick_skip, delay), "default": (1 - guests_team, 8, 1)}
    plans = np.zeros((2, 600, 8))  # by team and tick
    last = dict.fromkeys(timing, state)
    touches = dict.fromkeys(timing, 0)
    rng = np.random.default_rng(0)
    earned = []
    while True:
        tick = state.tick_count
        for name, (team, ticks, late) in timing.items():
            rows = driver.tick.roles.get(name)
            assert (rows is not None and rows.rows == 1) == (tick % ticks == 0)
            if tick % ticks:
                continue
            car, before = state.cars[agents[team]], last[name].cars[agents[team]]
            spans = [ticks / 120 * (tick > 0), before.physics.position[1], touches[name]]
            expected = np.r_[DefaultObs(1).build_obs(agents, state, {})[agents[team]], spans]
            np.testing.assert_allclose(rows.columns["obs"][0], expected, atol=1e-5, rtol=1e-6)
            if name == "default":
                earned.append(touches[name])
                assert rows.reward[0] == pytest.approx(
                    touches[name] + car.boost_amount**0.5 - before.boost_amount**0.5, abs=1e-4
                )
            last[name] = state
            touches[name] = 0
            chosen = FULL_BOOST if tick < 100 else rng.integers(90)
            driver.commands.actions[name][0, team] = chosen
            plans[team, tick + late :] = lookup_table()[chosen]
        if driver.tick.endings:
            break
        driver.commands.kind[:] = STEP
        driver.tick = driver.game.play(driver.commands)
        while True:
            state = engine.step({agent: plans[team, state.tick_count, None] for team, agent in enumerate(agents)}, {})
            for name, (team, _, _) in timing.items():
                touches[name] += state.cars[agents[team]].ball_touches
            if state.tick_count % 8 == 0 or state.tick_count % tick_skip == 0:
                break
    assert state.tick_count == 240 and len(earned) == 31 and any(earned)


@pytest.mark.parametrize(
    "observation", [PartSpec("default", {}), PartSpec(f"{STOCK}.obs_builders:DefaultObs", {"zero_padding": 1})]
)
def test_with_more_cars_than_it_has_room_for_each_sees_itself_and_its_nearest_opponent(observation):
    xs = [-2300, 0, 2300, 2000, -1000, 900]
    starts = scene(position=[(x, -900 if index < 3 else 900, 17) for index, x in enumerate(xs)])
    driver = Driver(teams=["3v3"], guests={"guest": replace(PLAIN, observation=observation)}, starts=starts)
    driver.commands.views[0] = 1, 1
    driver.play(RESET)
    obs = driver.tick.roles["guest"].columns["obs"]
    sides = np.repeat([2300, -2300], 3)
    assert (obs[:, 52] * sides).round().tolist() == xs
    assert (obs[:, 72] * sides).round().tolist() == [-1000, 900, 2000, 2300, 0, 0]

    driver.commands.actions["guest"][0, :, 0] = [8, FULL_BOOST, 8, 8, 8, FULL_BOOST]
    driver.play(STEP)
    assert driver.state.is_boosting[0].tolist() == [0, 1, 0, 0, 0, 1]


def test_a_guest_drives_its_own_hitbox_and_gets_the_games_rewards(simulator):
    driver = Driver(guests={"guest": replace(PLAIN, hitbox="merc", tick_skip=24)}, rewards={"boost_kept": 1})
    driver.commands.views[0] = 0, 1
    driver.commands.actions["guest"][:] = 8
    for _ in driver.episode(most=3):
        pass
    assert driver.game.arenas.simulator.get(0).cars["hitbox"].tolist() == [0, 5]
    assert driver.tick.roles["guest"].reward.tolist() == pytest.approx([3 * 0.333**0.5])
