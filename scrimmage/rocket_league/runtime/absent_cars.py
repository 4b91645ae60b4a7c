"""Stand-ins for cars that have not spawned or have left, for an observation that needs full teams."""

from copy import copy
from typing import Any

import numpy as np

from scrimmage.rocket_league.physics.geometry import CAR_RESTING_HEIGHT, GOAL_LINE
from scrimmage.rocket_league.physics.setups import CAR, car_fields
from scrimmage.rocket_league.rlgym.game_states import new_car

_RESPAWN_SECONDS = 3


def with_full_teams(game_state: Any, team_size: int) -> Any:
    """A `GameState` in which each team has at least this many cars. The added ones lie demolished at their own goal."""
    if not team_size:
        return game_state
    has_numbers = all(isinstance(agent, int) for agent in game_state.cars)  # a part may sort the agents
    filled = copy(game_state)
    filled.cars = {}
    for team in (0, 1):
        present = {agent: car for agent, car in game_state.cars.items() if car.team_num == team}
        filled.cars |= present
        for number in range(len(present), team_size):
            agent = max(game_state.cars) + 1 + team * team_size + number if has_numbers else f"absent-{team}-{number}"
            filled.cars[agent] = _demolished_car(team)
    return filled


def _demolished_car(team: int) -> Any:
    side = -1 if team else 1
    cars = np.zeros(1, CAR)
    cars["team"] = team
    cars["position"] = (0, -side * GOAL_LINE, CAR_RESTING_HEIGHT)
    cars["axes"] = [(0, -side, 0), (side, 0, 0), (0, 0, 1)]
    cars["wheels_with_contact"] = 1
    cars["respawn_timer"] = _RESPAWN_SECONDS
    return new_car(car_fields(cars)[0])
