"""Ready observations that show things from the driver's seat, and one for a critic that sees everything."""

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.observations.default import as_seen, default_obs, pad_timers_seen, slots_seen
from scrimmage.rocket_league.physics.columns import PRIVATE_COLUMNS, VISIBLE_COLUMNS
from scrimmage.rocket_league.physics.geometry import (
    BACK_WALL,
    BALL_RESTING_HEIGHT,
    CAR_MAX_SPEED,
    CAR_MAX_SPIN,
    GRAVITY,
    TICKS_PER_SECOND,
    goal_points,
    half_turn,
    length,
    unit,
)

_SCALE = np.float32(1 / CAR_MAX_SPEED)  # of distances and speeds
_NEAR = np.float32(800)  # the last metres to the ball get inputs of their own
_LOOKAHEAD_SECONDS = 0.5
_MATCH_SECONDS = 300


def car_frame(state: ArenaState, pads: bool = False, scoreboard: bool = False) -> Array:
    """[arenas, cars, 45 + 48 * zero_padding]: the car and the ball, then its mates and its opponents, nearest first.

    `pads` adds their 34 timers, and `scoreboard` the lead, the clock and overtime.
    """
    axes = axes_of(state)
    others, is_there = other_cars(state, axes)
    if state.zero_padding > 1:
        others = np.take_along_axis(others, nearest_first(others, is_there, state), axis=2)
    parts = [own_car(state, axes, pads=pads, scoreboard=scoreboard), others.reshape(*state.present.shape, -1)]
    return np.concatenate(parts, axis=2)


def entities(state: ArenaState, pads: bool = False, scoreboard: bool = False) -> dict[str, Array]:
    """The same for attention: `own`, and `cars` with a row for each other car. Its last two say there, and mate."""
    axes = axes_of(state)
    others, is_there = other_cars(state, axes)
    is_mate = is_there * (np.arange(others.shape[2]) < state.zero_padding - 1)[:, None]
    cars = np.concatenate([others, is_there, is_mate], axis=3)
    return {"own": own_car(state, axes, pads=pads, scoreboard=scoreboard), "cars": cars}


def critic(state: ArenaState, prediction: list[float] | None = None) -> Array:
    """`DefaultObs`, and what that hides: every car's jumps and controls, the times, and the scoreboard.

    `prediction` adds where the ball will be after each of these seconds.
    """
    arenas, slots = state.present.shape
    private = state.cars[..., VISIBLE_COLUMNS : VISIBLE_COLUMNS + PRIVATE_COLUMNS]
    hidden = np.concatenate([private, state.controls, state.is_last_toucher[..., None]], axis=2)
    hidden_seen = as_seen(hidden, slots_seen(slots // 2, state.zero_padding)).reshape(arenas, slots, -1)

    idle_ticks = state.ticks - state.touched_at.max(axis=1)
    minutes = np.stack([state.ticks, idle_ticks], axis=1) / (60 * TICKS_PER_SECOND)
    parts = [default_obs(state), hidden_seen, minutes[:, None].repeat(slots, axis=1), _scoreboard(state)]
    if prediction:
        later = state.ball_prediction(prediction).position[:, None] * half_turn(state.side)[:, None]
        parts.append(later.reshape(arenas, slots, -1) * _SCALE)
    return np.concatenate(parts, axis=2, dtype=np.float32)


def axes_of(state: ArenaState) -> Array:
    """[arenas, cars, 3, 3]: `vectors @ axes` gives them as ahead, to the right and above."""
    return np.stack([state.forward, state.right, state.up], axis=3)


def own_car(state: ArenaState, axes: Array, *, pads: bool = False, scoreboard: bool = False) -> Array:
    """The car itself and the ball, [arenas, cars, 69 or more]."""
    shape = state.position.shape
    ball = state.ball_position[:, None]
    ball_velocity = state.ball_velocity[:, None]
    their_goal = goal_points(state.side, BACK_WALL)
    our_goal = goal_points(-state.side, BACK_WALL)
    to_ball = ball - state.position
    distance = length(to_ball)[..., None]

    of_the_field = [
        state.position * _SCALE,
        state.velocity * _SCALE,
        state.forward,
        state.up,
        np.broadcast_to(ball * _SCALE, shape),
        np.broadcast_to(ball_velocity * _SCALE, shape),
        np.broadcast_to(state.ball_angular_velocity[:, None] / CAR_MAX_SPIN, shape),
    ]
    of_the_car = [
        state.velocity * _SCALE,
        state.angular_velocity / CAR_MAX_SPIN,
        to_ball * _SCALE,
        to_ball / np.maximum(distance, _NEAR),
        (ball_velocity - state.velocity) * _SCALE,
    ]
    directions = [
        to_ball,
        _ball_in_a_moment(state)[:, None] - state.position,
        their_goal - ball,
        our_goal - ball,
        their_goal - state.position,
        our_goal - state.position,
    ]
    turned = np.stack(of_the_field, axis=2) * half_turn(state.side)[:, None]
    from_the_seat = np.concatenate([np.stack(of_the_car, axis=2), unit(np.stack(directions, axis=2))], axis=2) @ axes
    scalars = [
        distance[..., 0] * _SCALE,
        length(their_goal - ball) * _SCALE,
        state.boost / 100,
        state.on_ground,
        state.has_flip,
        state.has_jumped,
        state.respawn_timer > 0,
    ]
    vectors = np.concatenate([turned, from_the_seat], axis=2).reshape(*shape[:2], -1)
    parts = [vectors, np.stack(scalars, axis=2), state.controls]
    if pads:
        parts.append(pad_timers_seen(state) / 10)
    if scoreboard:
        parts.append(_scoreboard(state))
    return np.concatenate(parts, axis=2, dtype=np.float32)


def other_cars(state: ArenaState, axes: Array) -> tuple[Array, Array]:
    """Mates and then opponents, [arenas, cars, others, 24], and whether each is there, [arenas, cars, others, 1]."""
    to_ball = state.ball_position[:, None] - state.position
    distance = length(to_ball)[..., None] * _SCALE
    position = state.position * _SCALE
    velocity = state.velocity * _SCALE
    flags = np.stack([state.boost / 100, state.on_ground, state.respawn_timer == 0, state.present], axis=2)
    cars = np.concatenate([position, velocity, state.forward, unit(to_ball), distance, flags], axis=2)
    seen = as_seen(cars, slots_seen(len(state.team) // 2, state.zero_padding)[:, 1:])
    its_position, its_velocity, _, its_way_to_ball, its_distance, its_flags, is_there = np.split(
        seen, [3, 6, 9, 12, 13, 16], axis=3
    )

    of_the_field = seen[..., :9] * np.tile(half_turn(state.side), 3)[:, None]
    offset = (its_position - position[:, :, None]) @ axes
    relative_velocity = (its_velocity - velocity[:, :, None]) @ axes
    head_start = its_distance - distance[:, :, None]  # above 0 if we are nearer to the ball
    parts = [of_the_field, offset, relative_velocity, its_way_to_ball @ axes, its_distance]
    parts += [head_start, np.tanh(10 * head_start), its_flags]
    return np.concatenate(parts, axis=3) * is_there, is_there


def nearest_first(others: Array, is_there: Array, state: ArenaState) -> Array:
    """The order that sorts the mates and the opponents, each among themselves, so that a car's slot does not matter."""
    distance = np.where(is_there[..., 0], length(others[..., 9:12]), np.inf)
    is_opponent = np.arange(others.shape[2]) >= state.zero_padding - 1
    order: Array = np.lexsort((distance, np.broadcast_to(is_opponent, distance.shape)))
    return order[..., None]


def _ball_in_a_moment(state: ArenaState) -> Array:
    """In free flight, which costs far less than the true prediction."""
    later: Array = state.ball_position + state.ball_velocity * np.float32(_LOOKAHEAD_SECONDS)
    later[:, 2] = np.maximum(later[:, 2] - GRAVITY / 2 * _LOOKAHEAD_SECONDS**2, BALL_RESTING_HEIGHT)
    return later


def _scoreboard(state: ArenaState) -> Array:
    """[arenas, cars, 3]"""
    clock = state.clock[:, None] / _MATCH_SECONDS
    columns = np.broadcast_arrays(np.clip(state.lead, -5, 5) / 5, clock, state.is_overtime[:, None])
    return np.stack(columns, axis=2)
