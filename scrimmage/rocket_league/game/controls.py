"""Holds each car's controls back until they are due."""

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.rocket_league.physics.columns import CONTROLS


class ControlQueue:
    """What each car will do in each of its arena's next `length` physics ticks. The last of those controls stay.

    `length` covers the longest delay and the action that follows it.
    """

    def __init__(self, arenas: int, slots: int, length: int) -> None:
        self.planned = np.zeros((arenas, slots, length, len(CONTROLS)), np.float32)
        self._length = length
        self._first_of_each_car = np.arange(arenas * slots).reshape(arenas, slots, 1) * length

    def give(self, cars: Array, controls: Array, delay: int) -> None:
        """These `cars`, a mask of [arenas, slots], get `controls`, [n, 1 or ticks, 8], after `delay` ticks."""
        last = delay + controls.shape[1] - 1
        self.planned[cars, last:] = controls[:, -1:]
        if last > delay:
            self.planned[cars, delay:last] = controls[:, :-1]

    def take(self, ticks: Array) -> Array:
        """Remove each arena's number of `ticks` from the front. Returns [arenas, slots, the most of them, 8]."""
        due = np.ascontiguousarray(self.planned[:, :, : ticks.max()])
        later = np.minimum(ticks[:, None, None] + np.arange(self._length), self._length - 1)
        self.planned = self.planned.reshape(-1, len(CONTROLS)).take(self._first_of_each_car + later, axis=0)
        return due

    def clear(self, arena: int) -> None:
        self.planned[arena] = 0

    def state_dict(self) -> State:
        return {"planned": self.planned.copy()}

    def load_state_dict(self, state: State, arenas: Array) -> None:
        """The saved queue may have another length, as a stage or a guest with a long delay may have come or gone."""
        saved = state["planned"]
        self.planned[arenas] = saved[:, :, np.minimum(np.arange(self._length), saved.shape[2] - 1)]
