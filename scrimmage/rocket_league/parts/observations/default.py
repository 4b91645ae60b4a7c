"""RLGym's `DefaultObs` and rlgym_sim's `AdvancedObs`, for every car of every arena at once."""

import math
from functools import cache

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.arrays import AnyArray, floats, take
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.columns import BALL_COLUMNS, PRIVATE_COLUMNS, VISIBLE_COLUMNS, WORLD_COLUMNS
from scrimmage.rocket_league.physics.geometry import PADS

DISTANCE_SCALE = 1 / 2300
OWN_CAR = WORLD_COLUMNS + PRIVATE_COLUMNS  # the column where the observer's own car begins

Coefficient = float | list[float]  # one for all, or one for each of x, y and z

# Orange sees the field turned by half a circle: x and y change sign, and the pads come in reverse.
_WORLD_TURN = np.array([-1, -1, 1] * 3 + [1] * PADS, np.float32)
_WORLD_ORDER = np.array([*range(BALL_COLUMNS), *reversed(range(BALL_COLUMNS, WORLD_COLUMNS))])
_PAD_ORDERS = np.array([range(PADS), range(PADS)[::-1]])  # blue's and orange's
_CAR_TURN = np.array([-1, -1, 1] * 5 + [1] * 5, np.float32)


def default_obs(
    state: ArenaState,
    zero_padding: int | None = None,
    pos_coef: Coefficient = DISTANCE_SCALE,
    ang_coef: float = 1 / math.pi,  # unused, as in RLGym
    lin_vel_coef: Coefficient = DISTANCE_SCALE,
    ang_vel_coef: Coefficient = 1 / math.pi,
    pad_timer_coef: float = 1 / 10,
    boost_coef: float = 1 / 100,
) -> AnyArray:
    """RLGym's `DefaultObs`, [arenas, cars, 52 + 40 * zero_padding]. By default that padding is the config's.

    A car sees the ball, the pads, its private columns, itself, its mates and its opponents.
    """
    xp = state.xp
    arenas, slots, _ = state.cars.shape
    half = slots // 2  # blue's slots are below this, and orange's from it on
    seen_slots = slots_seen(half, zero_padding or state.zero_padding)
    size = OWN_CAR + seen_slots.shape[1] * VISIBLE_COLUMNS
    obs = xp.empty((arenas, slots, size), dtype=xp.float32, device=state.device)

    world_scale = np.empty(WORLD_COLUMNS, np.float32)
    world_scale[0:3] = pos_coef
    world_scale[3:6] = lin_vel_coef
    world_scale[6:9] = ang_vel_coef
    world_scale[9:] = pad_timer_coef
    world = state.world * state.constant(world_scale)
    obs[:, :half, :WORLD_COLUMNS] = world[:, None]
    turned_world = take(world, state.constant(_WORLD_ORDER), axis=1) * state.constant(_WORLD_TURN)
    obs[:, half:, :WORLD_COLUMNS] = turned_world[:, None]

    obs[:, :, WORLD_COLUMNS:OWN_CAR] = state.cars[:, :, VISIBLE_COLUMNS : VISIBLE_COLUMNS + PRIVATE_COLUMNS]

    car_scale = np.ones(VISIBLE_COLUMNS, np.float32)
    car_scale[0:3] = pos_coef
    car_scale[9:12] = lin_vel_coef
    car_scale[12:15] = ang_vel_coef
    car_scale[15] = boost_coef
    seen = as_seen(state, state.cars[:, :, :VISIBLE_COLUMNS] * state.constant(car_scale), seen_slots)
    seen[:, half:] *= state.constant(_CAR_TURN)
    obs[:, :, OWN_CAR:] = seen.reshape(arenas, slots, -1)
    return obs


def advanced_obs(state: ArenaState) -> AnyArray:
    """rlgym_sim's `AdvancedObs`, [arenas, cars, 45 + 62 * zero_padding], with zeros for cars that are not there."""
    xp = state.xp
    arenas, slots, _ = state.cars.shape
    turn = state.half_turn
    seen_slots = slots_seen(slots // 2, state.zero_padding)

    position = state.position * DISTANCE_SCALE
    velocity = state.velocity * DISTANCE_SCALE
    ball_position = state.ball_position[:, None] * DISTANCE_SCALE
    ball_velocity = state.ball_velocity[:, None] * DISTANCE_SCALE
    ball_spin = state.ball_angular_velocity[:, None] / math.pi
    vectors = [ball_position - position, ball_velocity - velocity, position, state.forward, state.up, velocity]
    vectors.append(state.angular_velocity / math.pi)
    scalars = xp.stack([state.boost / 100, state.on_ground, state.has_flip, floats(state.respawn_timer > 0)], axis=2)
    cars = xp.concat([*vectors, scalars], axis=2) * state.present[..., None]
    seen = as_seen(state, cars, seen_slots)  # [arenas, observer, car seen, 25]
    seen[..., :21] *= xp.tile(turn, (1, 7))[:, None]

    own = seen[:, :, :1]
    others = seen[:, :, 1:]
    is_there = as_seen(state, state.present[..., None], seen_slots)[:, :, 1:]
    offsets = (others - own) * is_there
    others = xp.concat([others, offsets[..., 6:9], offsets[..., 15:18]], axis=3)  # of position and of velocity

    ball = [ball_position * turn, ball_velocity * turn, ball_spin * turn]
    has_boost = floats(pad_timers_seen(state) == 0)
    parts = [*ball, state.controls, has_boost, own[:, :, 0], others.reshape(arenas, slots, -1)]
    return xp.concat(parts, axis=2)


@cache
def slots_seen(team_size: int, zero_padding: int) -> Array:
    """[cars, 2 * zero_padding]: each car's own slot, its mates' and its opponents'. Padding has the index `cars`."""
    if zero_padding < team_size:
        raise ValueError(f"a zero_padding of {zero_padding} has no room for teams of {team_size}")
    slots = 2 * team_size
    padding = [slots] * (zero_padding - team_size)
    blue = list(range(team_size))
    orange = list(range(team_size, slots))
    seen = []
    for team, opponents in ((blue, orange), (orange, blue)):
        for own in team:
            mates = [slot for slot in team if slot != own]
            seen.append([own, *mates, *padding, *opponents, *padding])
    return np.array(seen)


def as_seen(state: ArenaState, cars: AnyArray, seen_slots: Array) -> AnyArray:
    """[arenas, cars, columns] -> [arenas, observer, car seen, columns], with zeros for padding."""
    xp = state.xp
    if seen_slots[0, -1] == cars.shape[1]:  # any padding comes last
        cars = xp.concat([cars, xp.zeros_like(cars[:, :1])], axis=1)
    return take(cars, state.constant(seen_slots), axis=1)


def pad_timers_seen(state: ArenaState) -> AnyArray:
    """[arenas, cars, 34]: the pads' timers, from each car's own goal onward."""
    by_car = _PAD_ORDERS.repeat(len(state.team) // 2, axis=0)
    return take(state.pad_timers, state.constant(by_car), axis=1)


def padding_of(obs_size: int) -> int | None:
    """The `zero_padding` with which `DefaultObs` has this size, if there is one."""
    padding, rest = divmod(obs_size - OWN_CAR, 2 * VISIBLE_COLUMNS)
    if padding <= 0 or rest:
        return None
    return padding


def columns_with_more_padding(old_size: int, new_size: int) -> Array | None:
    """The index of each entry of a `DefaultObs` in one with more padding. None if the sizes are no such pair."""
    old = padding_of(old_size)
    new = padding_of(new_size)
    if old is None or new is None or old > new:
        return None
    columns = np.arange(old_size)
    first_opponent = OWN_CAR + old * VISIBLE_COLUMNS
    columns[first_opponent:] += (new - old) * VISIBLE_COLUMNS  # past the room for more mates
    return columns
