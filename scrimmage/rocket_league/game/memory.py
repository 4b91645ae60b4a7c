"""What the user's functions remember from one action to the next."""

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array


class Memory:
    """Arrays whose first axis is the arenas. Each belongs to the part that asks for it, unless it is shared.

    A part is called for all arenas at once, also for those that have not moved. What it writes for those is undone, so
    an episode's memory depends on that episode alone, and a resume rebuilds it by playing the episode back.
    """

    def __init__(self, shared_of: "Memory | None" = None) -> None:
        self._shared_of = shared_of  # another memory, whose shared arrays this one reads and never changes
        self.owner = ""  # the part that is being called
        self._arrays: dict[tuple[str, str], tuple[Array, float]] = {}  # with its initial value, by owner and name
        self._lent: dict[tuple[str, str], Array] = {}  # a copy of each that this call has fetched, as it was

    def fetch(self, name: str, shape: tuple[int, ...], initial: float, *, is_shared: bool) -> Array:
        """The array of this name, made if it is new."""
        key = ("" if is_shared else self.owner, name)
        if is_shared and self._shared_of is not None and key in self._shared_of._arrays:
            return self._shared_of._arrays[key][0].copy()
        if key not in self._arrays:
            self._arrays[key] = np.full(shape, initial, np.float64), initial
        array, _ = self._arrays[key]
        if array.shape != shape:
            raise UserError(f"The memory {name!r} has shape {array.shape}, and is now asked for as {shape}. Keep one.")
        if key not in self._lent:
            self._lent[key] = array.copy()
        return array

    def settle(self, is_concerned: Array) -> None:
        """End a part's call. Its writes stay only in the arenas that it was called for, [arenas]."""
        for key, before in self._lent.items():
            array, _ = self._arrays[key]
            array[~is_concerned] = before[~is_concerned]
        self._lent.clear()

    def clear(self, arena: int) -> None:
        """Forget an arena's episode."""
        for array, initial in self._arrays.values():
            array[arena] = initial
