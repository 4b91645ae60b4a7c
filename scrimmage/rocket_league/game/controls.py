"""Delays each car's controls by its view's `action_delay`."""

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.rocket_league.arrays import AnyArray, Device, copy, take, to_device, write_where, zeros
from scrimmage.rocket_league.game.saving import restore
from scrimmage.rocket_league.physics.columns import CONTROLS


class ControlQueue:
    """What each car will do in each of its arena's next `length` physics ticks. After those, the last controls repeat.

    `length` covers the longest delay and the action that follows it.
    """

    def __init__(self, arenas: int, slots: int, length: int, device: Device) -> None:
        self.planned = zeros((arenas, slots, length, len(CONTROLS)), "float32", device)
        self._length = length
        self._first_of_each_car = to_device(np.arange(arenas * slots).reshape(arenas, slots, 1) * length, device)
        # [ticks played, 1, length]: the tick whose controls move to each place.
        later = np.arange(length + 1)[:, None, None] + np.arange(length)
        self._later = to_device(np.minimum(later, length - 1), device)

    def give(self, cars: AnyArray, controls: AnyArray, delay: int) -> None:
        """The `cars`, a mask of [arenas, slots], get their `controls`, [arenas, slots, 1 or ticks, 8], with a delay."""
        last = delay + controls.shape[2] - 1
        write_where(self.planned[:, :, last:], cars, controls[:, :, -1:])
        if last > delay:
            write_where(self.planned[:, :, delay:last], cars, controls[:, :, :-1])

    def drop(self, ticks: AnyArray) -> None:
        """Remove each arena's number of `ticks` from the front."""
        places = self._first_of_each_car + take(self._later, ticks, axis=0)
        self.planned[...] = take(self.planned.reshape(-1, len(CONTROLS)), places, axis=0)

    def state_dict(self) -> State:
        return {"planned": copy(self.planned)}

    def load_state_dict(self, state: State, arenas: Array) -> None:
        """The saved queue may have another length, as a stage or a guest with a long delay may have come or gone."""
        saved = state["planned"]
        restore(self.planned, saved[:, :, np.minimum(np.arange(self._length), saved.shape[2] - 1)], arenas)
