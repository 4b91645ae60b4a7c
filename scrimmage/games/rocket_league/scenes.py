"""What a replay shows of one moment."""

from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.state import Array
from scrimmage.games.rocket_league.simulator import load_rocketsim
from scrimmage.games.rocket_league.state import ArenaState


class Scene(NamedTuple):
    tick: int
    ball: list[float]
    teams: list[int]
    cars: list[list[float]]  # x, y, z, heading in degrees, boost, is boosting, is demolished
    pad_timers: Array

    @classmethod
    def of_arena(cls, state: ArenaState, row: int) -> "Scene":
        slots = np.flatnonzero(state.present[row])
        columns = state.position, state.forward, state.boost, state.is_boosting, state.respawn_timer
        cars = [_car(*(column[row, slot] for column in columns)) for slot in slots]
        ball, pads = state.ball_position[row].tolist(), state.pad_timers[row].copy()
        return cls(int(state.ticks[row]), ball, state.team[slots].tolist(), cars, pads)

    @classmethod
    def of_rlgym(cls, state: Any) -> "Scene":
        cars = list(state.cars.values())
        rows = [
            _car(c.physics.position, c.physics.forward, c.boost_amount, c.is_boosting, c.demo_respawn_timer)
            for c in cars
        ]
        teams = [int(car.team_num) for car in cars]
        return cls(state.tick_count, state.ball.position.tolist(), teams, rows, state.boost_pad_timers.copy())


def pad_places() -> list[list[float]]:
    """x, y, and whether it is a big one."""
    load_rocketsim()
    from rlgym.rocket_league.common_values import BOOST_LOCATIONS

    return [[x, y, z > 71] for x, y, z in BOOST_LOCATIONS]


def _car(position: Array, forward: Array, boost: float, is_boosting: float, respawn_timer: float) -> list[float]:
    return [
        *position,
        np.degrees(np.arctan2(forward[1], forward[0])),
        boost,
        float(is_boosting),
        float(respawn_timer > 0),
    ]
