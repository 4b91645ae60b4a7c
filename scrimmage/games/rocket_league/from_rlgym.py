"""The built-in game's observations and masks, as an RLGym observation builder."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scrimmage.core.state import Array
from scrimmage.games.rocket_league.actions import useful_actions
from scrimmage.games.rocket_league.state import ArenaState

_CAR_SCALARS = (
    *("boost_amount", "demo_respawn_timer", "on_ground", "is_boosting", "is_supersonic", "is_holding_jump"),
    *("handbrake", "has_jumped", "is_jumping", "has_flipped", "is_flipping", "has_double_jumped", "can_flip"),
    *("air_time_since_jump", "has_flip"),
)


class ArrayObs:
    """RLGym's state has no controls, so the caller keeps `controls` up to date, by agent."""

    def __init__(self, observe: Callable[[ArenaState], Array], team_size: int, zero_padding: int) -> None:
        self._observe, self._team_size, self._state = observe, team_size, ArenaState(1, team_size)
        self._state.zero_padding = zero_padding
        self._first_tick: int | None = None
        self.controls: dict[Any, list[float]] = {}

    def reset(self, agents: list[Any], initial_state: Any, shared_info: dict[str, Any]) -> None:
        self._first_tick = None

    def build_obs(self, agents: list[Any], state: Any, shared_info: dict[str, Any]) -> dict[Any, Array]:
        own = self._state
        own.remember(slice(None))
        slots = self._read(state)
        if self._first_tick is None:
            self._first_tick, own.ticks[0] = state.tick_count, 0
            own.remember(slice(None))
        own.ticks[0] = state.tick_count - self._first_tick
        obs, masks = self._observe(own)[0], useful_actions(own)[0]
        shared_info["action_mask"] = {agent: masks[slots[agent]] for agent in agents}
        return {agent: np.array(obs[slots[agent]], np.float32) for agent in agents}

    def _read(self, state: Any) -> dict[Any, int]:
        own, ball, slots, sizes = self._state, state.ball, {}, [0, 0]
        own.world[0] = np.concatenate(
            [ball.position, ball.linear_velocity, ball.angular_velocity, state.boost_pad_timers]
        )
        own.cars[:] = own.controls[:] = 0
        for agent, car in state.cars.items():
            if sizes[car.team_num] == self._team_size:
                raise ValueError(f"This bot's observations have room for teams of {self._team_size}. Use fewer cars.")
            slot = slots[agent] = car.team_num * self._team_size + sizes[car.team_num]
            sizes[car.team_num] += 1
            body, scalars = car.physics, [getattr(car, name) for name in _CAR_SCALARS]
            vectors = body.position, body.forward, body.up, body.linear_velocity, body.angular_velocity
            own.cars[0, slot] = np.concatenate([*vectors, scalars, [1, car.ball_touches, 0]])
            own.controls[0, slot] = self.controls.get(agent, 0)
        return slots
