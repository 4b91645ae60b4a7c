"""Calls RLGym's parts as an RLGym env would, one arena at a time."""

import time
from collections.abc import Iterable

from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.rlgym.env import ArenaEnv
from scrimmage.rocket_league.rlgym.parts import BridgedPart, Observation, Provider


class Bridge:
    """The RLGym parts among `parts`, in RLGym's order. The caller keeps each env's `state` up to date."""

    def __init__(self, parts: Iterable[object], state: ArenaState) -> None:
        self.parts = sorted((part for part in parts if isinstance(part, BridgedPart)), key=lambda part: part.order)
        self._shared = state.shared

    def prepare(self, env: ArenaEnv) -> None:
        """Call this before an episode's start is drawn."""
        self._share(env)
        for part in self.parts:
            if isinstance(part, Provider):
                part.create(env)
                self._share(env)  # it may have made a new dict

    def reset(self, env: ArenaEnv) -> None:
        """Call this once the start is set."""
        env.is_terminated = False
        env.is_truncated = False
        for part in self.parts:
            began = time.perf_counter()
            part.reset(env)
            part.seconds += time.perf_counter() - began

    def observe(self, env: ArenaEnv) -> None:
        """Build an episode's first observations."""
        self._step(env, [part for part in self.parts if isinstance(part, Observation)])

    def step(self, env: ArenaEnv) -> None:
        """Call this after an action. The done conditions may set the env's `is_terminated` and `is_truncated`."""
        self._share(env)
        self._step(env, self.parts)

    def _step(self, env: ArenaEnv, parts: Iterable[BridgedPart]) -> None:
        began = time.perf_counter()
        for part in parts:
            part.step(env)
            ended = time.perf_counter()
            part.seconds += ended - began
            began = ended

    def _share(self, env: ArenaEnv) -> None:
        for name, values in self._shared.items():
            value = values.item(env.row)
            env.shared_info[name] = int(value) if name == "steps" else value
