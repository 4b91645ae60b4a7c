"""What the bots Necto and Nexto, by Rolv-Arild and others, see and do when they play in RLBot.

Both see a list of entities with 24 features each, and a query: their own car's features and their last controls.
"""

from itertools import product

import numpy as np

from scrimmage.rocket_league.arrays import AnyArray, copy
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.observations.default import as_seen, slots_seen
from scrimmage.rocket_league.physics.geometry import (
    CAR_MAX_SPEED,
    CAR_MAX_SPIN,
    PADS,
    TICKS_PER_SECOND,
    is_big_pad,
    pad_positions,
)

TEAM_SIZE = 3
TICK_SKIP = 8
DELAY = 7
FEATURES = 24
CARS = 2 * TEAM_SIZE
ENTITIES = CARS + 1 + PADS  # the 1 is the ball. The order does not matter to the networks

_IS_OWN, _IS_MATE, _IS_OPPONENT, _IS_BALL, _IS_PAD = range(5)
_VECTORS = slice(5, 20)  # position, velocity, nose, roof, spin
_POSITION = slice(5, 8)
_MOTION = slice(5, 11)
_BOOST, _TIMER, _ON_GROUND, _HAS_FLIP = range(20, 24)


def nexto_obs(state: ArenaState) -> dict[str, AnyArray]:
    """Everything is seen from its car, turned so that its nose points along +y."""
    xp = state.xp
    entities = _entities(state, car_timers=state.respawn_timer > 0, pad_timers=state.pad_timers == 0)
    query = xp.concat([entities[:, :, 0], state.controls], axis=2)
    entities[..., _POSITION] -= query[:, :, None, _POSITION]
    heading = xp.atan2(query[..., 11], query[..., 12])[..., None, None]
    x = copy(entities[..., 5:20:3])
    y = copy(entities[..., 6:20:3])
    entities[..., 5:20:3] = xp.cos(heading) * x - xp.sin(heading) * y
    entities[..., 6:20:3] = xp.sin(heading) * x + xp.cos(heading) * y
    return {"query": query, "entities": entities}


def necto_obs(state: ArenaState) -> dict[str, AnyArray]:
    """Positions and velocities are relative to its car's.

    The two timers copy its RLBot code, where they ignore real events: a car's timer counts down from 3 s repeatedly,
    and a pad's timer counts down while the pad is active.
    """
    xp = state.xp
    seconds = TICK_SKIP / TICKS_PER_SECOND
    of_cars = state.arena_memory("of cars")
    of_cars[:] = xp.where(of_cars <= 0, 3, (of_cars - seconds).clip(min=0))
    of_pads = state.arena_memory("of pads", [PADS])
    full = xp.where(state.constant(is_big_pad()), 1.0, xp.full_like(of_pads[0], 0.4))  # in the memory's float64
    of_pads[:] = xp.where(of_pads == 0, full, of_pads) * (state.pad_timers == 0)

    entities = _entities(state, car_timers=of_cars[:, None] / 10, pad_timers=of_pads)
    of_pads[:] = (of_pads - seconds / 10).clip(min=0)
    query = xp.concat([entities[:, :, 0], state.controls], axis=2)
    entities[..., _MOTION] -= query[:, :, None, _MOTION]
    return {"query": query, "entities": entities}


def necto_table() -> list[list[int]]:
    """Every combination of its five choices. The stick also pitches, and yaws or, with the handbrake, rolls."""
    rows = []
    for forward, side, jump, boost, handbrake in product((-1, 0, 1), (-1, 0, 1), (0, 1), (0, 1), (0, 1)):
        rows.append([forward, side, forward, side * (1 - handbrake), side * handbrake, jump, boost, handbrake])
    return rows


def _entities(state: ArenaState, car_timers: AnyArray, pad_timers: AnyArray) -> AnyArray:
    """[arenas, cars, 41, 24]: each car itself, its mates, its opponents, the ball and the pads, as it attacks +y."""
    xp = state.xp
    arenas, slots = state.present.shape
    cars = xp.zeros((arenas, slots, FEATURES), dtype=xp.float32, device=state.device)
    motion = [state.position / CAR_MAX_SPEED, state.velocity / CAR_MAX_SPEED]
    spin = state.angular_velocity / CAR_MAX_SPIN
    cars[..., _VECTORS] = xp.concat([*motion, state.forward, state.up, spin], axis=2)
    cars[..., _BOOST] = state.boost / 100
    cars[..., _TIMER] = car_timers
    cars[..., _ON_GROUND] = state.on_ground
    cars[..., _HAS_FLIP] = state.has_flip
    cars[..., _IS_MATE] = state.present

    entities = xp.zeros((arenas, slots, ENTITIES, FEATURES), dtype=xp.float32, device=state.device)
    entities[:, :, :CARS] = as_seen(state, cars, slots_seen(slots // 2, TEAM_SIZE))
    entities[:, :, 0, _IS_OWN] = 1
    opponents = entities[:, :, TEAM_SIZE:CARS]
    opponents[..., _IS_OPPONENT] = opponents[..., _IS_MATE]
    opponents[..., _IS_MATE] = 0

    ball = entities[:, :, CARS]
    ball[..., _IS_BALL] = 1
    ball[..., _MOTION] = state.world[:, None, :6] / CAR_MAX_SPEED
    ball[..., 17:20] = state.ball_angular_velocity[:, None] / CAR_MAX_SPIN

    pads = entities[:, :, CARS + 1 :]
    pads[..., _IS_PAD] = 1
    pads[..., _POSITION] = state.constant(pad_positions() / CAR_MAX_SPEED)
    pads[..., _BOOST] = state.constant(np.where(is_big_pad(), 1.0, 0.12))
    pads[..., _TIMER] = pad_timers[:, None]
    entities[..., _VECTORS] *= xp.tile(state.half_turn, (1, 5))[:, None]
    return entities
