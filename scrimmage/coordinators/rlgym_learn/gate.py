"""Keeps rlgym-learn from losing replies.

A game announces its reply with a byte on a socket. rlgym-learn 2.0 wakes a game first, and then empties that socket
of old heartbeats. A game that has replied in between is not heard until its next heartbeat, 5 s later.
So no game may reply while the trainer is sending.
"""

import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.sharedctypes import RawValue
from typing import Any

from rlgym_learn import learning_coordinator
from rlgym_learn.env_processing import EnvProcessInterface

_NAP_SECONDS = 0.0001


class Gate:
    """Takes the place of `build_env`. The envs that it builds finish no command while it is shut."""

    def __init__(self, build_env: Callable[[], Any]) -> None:
        self._build_env = build_env
        self._is_shut = RawValue(ctypes.c_bool, False)  # not a lock, which a game could be killed while holding

    def __call__(self) -> "GatedEnv":
        """Build the env, in a game's process."""
        return GatedEnv(self._build_env(), self)

    @contextmanager
    def shut(self) -> Iterator[None]:
        """Hold back every game's reply during this block."""
        self._is_shut.value = True
        try:
            yield
        finally:
            self._is_shut.value = False

    def let_through(self, result: Any) -> Any:
        """Return `result` once the gate is open."""
        while self._is_shut.value:
            time.sleep(_NAP_SECONDS)  # the trainer may need this core to finish sending
        return result


class GatedEnv:
    """An RLGym env that does its work at once, and then waits at the gate."""

    def __init__(self, env: Any, gate: Gate) -> None:
        self._env = env
        self._gate = gate

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, actions: dict[Any, Any]) -> Any:
        """The env's own `step`."""
        return self._gate.let_through(self._env.step(actions))

    def reset(self) -> Any:
        """The env's own `reset`."""
        return self._gate.let_through(self._env.reset())

    def close(self) -> Any:
        """The env's own `close`."""
        return self._gate.let_through(self._env.close())


class GatedProcessInterface(EnvProcessInterface):
    """rlgym-learn's process interface, with its games behind a gate that is shut while it sends."""

    def __init__(self, build_env_fn: Callable[[], Any], *args: Any, **kwargs: Any) -> None:
        # After a panic, a new interface is made from the old one's `build_env_fn`.
        self._gate = build_env_fn if isinstance(build_env_fn, Gate) else Gate(build_env_fn)
        super().__init__(self._gate, *args, **kwargs)

    def send_env_actions(self, env_actions: dict[int, Any]) -> None:
        """Send an EnvAction to each of these env ids."""
        with self._gate.shut():
            super().send_env_actions(env_actions)


def gate_later_coordinators() -> None:
    """Give a gate to every LearningCoordinator that is made from now on.

    A coordinator starts its games before it loads its controller, and by then it is too late to wrap their envs.
    """
    learning_coordinator.EnvProcessInterface = GatedProcessInterface  # type: ignore[attr-defined]
