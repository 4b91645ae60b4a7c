"""What a replay shows of one moment."""

from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.geometry import is_big_pad, pad_positions


class Scene(NamedTuple):
    """The ball, the cars and the boost pads of one arena at one physics tick."""

    tick: int
    ball: list[float]
    teams: list[int]
    cars: list[list[float]]  # x, y, z, heading in degrees, boost, is boosting, is demolished
    pad_timers: Array

    @classmethod
    def of_arena(cls, state: ArenaState, row: int) -> "Scene":
        """The scene in one arena of the built-in game."""
        slots = np.flatnonzero(state.present[row])
        cars = [
            _car(
                state.position[row, slot],
                state.forward[row, slot],
                state.boost[row, slot],
                state.is_boosting[row, slot],
                state.respawn_timer[row, slot],
            )
            for slot in slots
        ]
        ball = state.ball_position[row].tolist()
        teams = state.team[slots].tolist()
        return cls(int(state.ticks[row]), ball, teams, cars, state.pad_timers[row].copy())

    @classmethod
    def of_rlgym(cls, state: Any) -> "Scene":
        """The scene in an RLGym `GameState`."""
        teams = []
        cars = []
        for car in state.cars.values():
            body = car.physics
            teams.append(int(car.team_num))
            cars.append(_car(body.position, body.forward, car.boost_amount, car.is_boosting, car.demo_respawn_timer))
        return cls(state.tick_count, state.ball.position.tolist(), teams, cars, state.boost_pad_timers.copy())


def pad_places() -> list[list[float]]:
    """For each boost pad: x, y, and whether it is a big one."""
    return [[x, y, is_big] for (x, y, _), is_big in zip(pad_positions().tolist(), is_big_pad().tolist(), strict=True)]


def _car(position: Array, forward: Array, boost: float, is_boosting: float, respawn_timer: float) -> list[float]:
    heading = np.degrees(np.arctan2(forward[1], forward[0]))
    return [*position, heading, boost, float(is_boosting), float(respawn_timer > 0)]
