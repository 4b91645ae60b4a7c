"""GigaLearn's observations, mask and rewards on staged states, with answers that are worked out from their rules."""

import json
from dataclasses import replace

import numpy as np
import pytest
from rlbot import flat

from scrimmage.core.timesteps import RESET, STEP
from scrimmage.rocket_league import ArenaState, gigalearn_advanced, gigalearn_default
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.actions import lookup_table
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.from_rlgym import read_game_state
from scrimmage.rocket_league.runtime.rlbot_packets import PacketReader
from tests.porting import rlbot_match
from tests.rocket_league.support import IDLE, PLAIN, Driver, action, scene

BIG_PAD, OPPOSITE_IT, SMALL_PAD = 3, 30, 0
PAD_TIMERS = np.zeros(34)
PAD_TIMERS[[BIG_PAD, OPPOSITE_IT, SMALL_PAD]] = 9, 3, 1
# Blue stands and faces +y, so its right is -x. Orange flies with no flip, and faces +x.
STAGED = scene(
    ball_position=(1000, 2000, 517),
    ball_velocity=(230, 0, -460),
    ball_angular_velocity=(3, 0, 1.5),
    position=[(500, -1000, 17), (-2000, 1000, 1017)],
    angles=[(0, np.pi / 2, 0), (0, 0, 0)],
    velocity=[(0, 1150, 0), (0, 0, 230)],
    angular_velocity=[(0, 0, 0), (0, 3, 0)],
    boost=[25, 0],
    has_flip=[True, False],
    pad_timers=PAD_TIMERS.tolist(),
)
# It drops onto its roof, with no flip.
TURTLE = scene(position=[(0, -2000, 60), (0, 2000, 17)], angles=[(0, 0, np.pi), (0, 0, 0)], has_flip=False)
JUMPS = lookup_table()[:, 5] > 0


def first_seen(observation="gigalearn_advanced", starts=STAGED, **settings):
    return Driver(observation=observation, starts=starts, **settings).play(RESET).columns["obs"]


def test_the_advanced_observation_of_orange(simulator):
    ball = [-0.2, -0.4, 0.1034, -0.1, 0, -0.2, -1, 0, 0.5]
    pads = np.ones(34)
    pads[[33 - BIG_PAD, 33 - OPPOSITE_IT]] = 1 / 4, 1 / 10  # each has the other's timer, and the small pad has none
    own_motion = [0.4, -0.2, 0.2034, -1, 0, 0, 0, 0, 1, 0, 0, 0.1, 0, -1, 0]
    in_own_frame = [0, 1, 0, 0.6, 0.2, -0.1, 0.1, 0, -0.3]
    blues_motion = [-0.1, 0.2, 0.0034, 0, -1, 0, 0, 0, 1, 0, -0.5, 0, 0, 0, 0]
    in_blues_frame = [0, 0, 0, 0.6, -0.1, 0.1, -0.5, -0.1, -0.2]
    own = [*own_motion, *in_own_frame, 0, 0, 0, 0, 1]
    blue = [*blues_motion, *in_blues_frame, 0.25, 1, 1, 0, 0]
    np.testing.assert_allclose(first_seen()[1], [*ball, *[0] * 8, *pads, *own, *blue], atol=1e-6)


def test_each_pad_can_show_its_own_timer():
    seen = first_seen({"function": "gigalearn_advanced", "kwargs": {"opposite_pad_timers": False}})
    np.testing.assert_allclose(seen[0, 17:51], 1 / (1 + PAD_TIMERS))


def test_the_default_observation_of_blue(simulator):
    ball = [1000 / 4096, 2000 / 5120, 517 / 2044, 0.1, 0, -0.2, 3 / 5.5, 0, 1.5 / 5.5]
    own = [500 / 4096, -1000 / 5120, 17 / 2044, 0, 1, 0, 0, 0, 1, 0, 0.5, 0, 0, 0, 0, 0.25, 1, 1, 0]
    orange = [-2000 / 4096, 1000 / 5120, 1017 / 2044, 1, 0, 0, 0, 0, 1, 0, 0, 0.1, 0, 3 / 5.5, 0, 0, 0, 0, 0]
    expected = [*ball, *[0] * 8, *(PAD_TIMERS == 0), *own, *orange]
    np.testing.assert_allclose(first_seen("gigalearn_default")[0], expected, atol=1e-6)


@pytest.mark.parametrize(("observation", "width"), [("gigalearn_advanced", 29), ("gigalearn_default", 19)])
def test_padding_follows_the_mates_and_the_opponents(observation, width):
    seen = first_seen(observation, scene(boost=[10, 20, 30]), teams="2v1", zero_padding=3)
    cars = seen[:, 51:].reshape(3, 6, width)
    boost = cars[..., 24 if width == 29 else 15]
    np.testing.assert_allclose(100 * boost, [[10, 20, 0, 30, 0, 0], [20, 10, 0, 30, 0, 0], [30, 0, 0, 10, 20, 0]])
    assert not cars[boost == 0].any()


def test_a_demolished_car_is_flagged():
    state = ArenaState(1, 1)
    state.respawn_timer[0, 1] = 2
    assert (
        gigalearn_advanced(state)[0, :, 51 + 27].tolist() == gigalearn_default(state)[0, :, 51 + 18].tolist() == [0, 1]
    )


def test_with_a_delay_of_7_the_observation_shows_the_action_that_has_had_one_tick():
    driver = Driver(observation="gigalearn_advanced", action_delay=7, starts=scene(boost=50))
    driver.play(RESET)
    seen = driver.play(STEP, actions=action(throttle=1, boost=1)).columns["obs"][0]
    assert seen[9:17].tolist() == [1, 0, 0, 0, 0, 0, 1, 0]
    assert 100 * seen[51 + 24] == pytest.approx(50 - 100 / 3 / 120, abs=1e-3)


def masks_of(**fields):
    return Driver(mask_actions="gigalearn", starts=scene(**fields)).play(RESET).columns["mask"]


def test_on_the_ground_the_mask_allows_driving_and_every_jump(simulator):
    with_boost, empty = masks_of(boost=[50, 0])
    drives = np.arange(90) < 24
    assert np.array_equal(with_boost, drives | JUMPS)
    assert np.array_equal(empty, drives & (lookup_table()[:, 6] == 0) | JUMPS)


def test_in_the_air_it_allows_one_action_for_each_turn_but_the_first(simulator):
    high = [(0, -2000, 900), (0, 2000, 900)]
    with_flip, empty = masks_of(position=high, boost=[50, 0], has_flip=[True, False])
    assert with_flip.sum() == 2 * 27 - 1 + 18 and with_flip[JUMPS].all()
    turns = [(pitch, yaw, roll) for pitch in (-1, 0, 1) for yaw in (-1, 0, 1) for roll in (-1, 0, 1)]
    allowed = lookup_table()[empty]
    assert sorted(map(tuple, allowed[:, 2:5].tolist())) == turns[1:]
    assert not allowed[:, [0, 5, 6]].any()
    assert empty[action(steer=1, handbrake=1)] and empty[IDLE]


def test_a_car_with_no_flip_may_jump_once_it_lies_on_its_roof(simulator):
    driver = Driver(mask_actions="gigalearn", starts=TURTLE)
    may_jump = [rows.columns["mask"][0, JUMPS].all() for rows in driver.episode(most=15)]
    assert not may_jump[0] and may_jump[-1]
    assert driver.state.body_on_floor[0].tolist() == [1, 0]


def test_a_wall_is_no_floor(simulator):
    sliding = scene(position=[(4030, 0, 1000), (0, 2000, 17)], velocity=[(600, 0, 0), (0, 0, 0)], angles=0)
    driver = Driver(starts=sliding, tick_skip=1)
    assert not any(driver.state.body_on_floor.any() for _ in driver.episode(most=10))
    assert driver.state.velocity[0, 0, 0] < 100  # it has hit the wall


def test_from_rlgyms_state_the_contact_is_estimated(rocketsim):
    driver = Driver(starts=TURTLE)
    read = ArenaState(1, 1)
    contacts = []
    for _ in driver.episode(most=15):
        read_game_state(read, driver.game.arenas.game_state(0), 0, is_first=False)
        contacts.append([read.body_on_floor[0].tolist(), driver.state.body_on_floor[0].tolist()])
    assert contacts[0] == [[0, 0]] * 2 and contacts[-1] == [[1, 0]] * 2


def test_an_exported_bot_finds_the_contact_even_on_a_ramp(rocketsim):
    on_the_ramp = scene(position=[(3870, 0, 70), (0, 2000, 17)], angles=[(0, np.pi / 2, np.pi), (0, 0, 0)])
    driver = Driver(starts=on_the_ramp, tick_skip=1)
    reader = PacketReader(rlbot_match.FIELD)
    read = ArenaState(1, 1)
    contacts = 0
    for frame, _ in enumerate(driver.episode(most=50)):
        state = driver.game.arenas.game_state(0)
        no_input = dict.fromkeys(state.cars, np.zeros(8))
        reader.follow(rlbot_match.packet(state, no_input, frame, flat.MatchPhase.Active))
        read_game_state(read, reader.game_state(), frame, is_first=False)
        assert np.array_equal(read.body_on_floor, driver.state.body_on_floor)
        contacts += read.body_on_floor.sum()
    assert contacts


def test_a_resume_keeps_the_contact():
    driver, resumed = (Driver(starts=TURTLE) for _ in range(2))
    list(driver.episode(most=15))
    assert resumed.game.load_state_dict(driver.game.state_dict(), np.arange(1)).all()
    assert resumed.state.body_on_floor[0, 0] == resumed.state.previous.body_on_floor[0, 0] == 1


def test_a_guest_keeps_its_mask_in_a_game_with_another():
    saved = json.dumps(replace(PLAIN, mask_actions="gigalearn").to_json())
    driver = Driver(mask_actions=True, guests={"guest": View.from_json(json.loads(saved))}, starts=scene(boost=0))
    driver.commands.views[0, 1] = 1
    driver.play(RESET)
    jump_with_boost = action(throttle=1, jump=1, boost=1)
    assert driver.tick.roles["guest"].columns["mask"][0, jump_with_boost]
    assert not driver.tick.roles["default"].columns["mask"][0, jump_with_boost]


@pytest.mark.parametrize(("before", "now", "paid"), [(500, 1500, 0.5), (1500, 4000, 0.25), (1500, 500, 0)])
def test_a_touch_is_paid_for_the_speed_that_it_adds(before, now, paid):
    state = ArenaState(1, 1)
    state.previous.ball_velocity[0, 0] = before
    state.ball_velocity[0, 1] = now
    state.touches[0, 0] = 2
    assert kinds.REWARDS["touch_speedup"](state, most=2000).tolist() == [[paid, 0]]


def test_the_arguments_that_gigalearns_rewards_need():
    state = ArenaState(1, 1)
    state.boost[:] = 50
    state.velocity[..., 0] = 1150
    state.respawn_timer[0, 1] = 1
    state.ball_position[0] = 3000, -2000, 0
    state.ball_velocity[0] = -1800, -2400, 0  # straight at the back of blue's net
    rewards = kinds.REWARDS
    assert rewards["boost_kept"](state, exponent=2).tolist() == [[0.25, 0]]
    assert rewards["speed"](state, while_demolished=True).tolist() == [[0.5, 0.5]]
    assert rewards["ball_speed_toward_goal"](state, height=0, own_goal=True)[0, 0] == pytest.approx(0.5)
