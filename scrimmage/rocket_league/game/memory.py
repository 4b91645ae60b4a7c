"""What the user's functions remember from one action to the next."""

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array, State


class Memory:
    """Arrays whose first axis is the arenas. Each belongs to the part that asks for it, unless it is shared.

    A part is called for all arenas at once, also for those that have not moved. What it writes for those is undone, so
    an episode's memory depends on that episode alone.
    """

    def __init__(self, arenas: int, shared_of: "Memory | None" = None) -> None:
        self._arenas = arenas
        self._shared_of = shared_of  # another memory, whose shared arrays this one reads and never changes
        self.owner = ""  # the part that is being called
        self._arrays: dict[str, tuple[Array, float]] = {}  # with its initial value, by owner and name
        self._lent: dict[str, Array] = {}  # a copy of each that this call has fetched, as it was
        self._loaded: State = {}  # as in a `state_dict`. They wait until a part asks, and so tells the initial value

    def fetch(self, name: str, shape: tuple[int, ...], initial: float, *, is_shared: bool) -> Array:
        """The array of this name, made if it is new."""
        key = f"{'shared' if is_shared else self.owner}: {name}"
        if is_shared and self._shared_of is not None and key in self._shared_of._arrays:
            return self._shared_of._arrays[key][0].copy()
        if key not in self._arrays:
            self._arrays[key] = np.full(shape, initial, np.float64), initial
            self._take_up_loaded(key)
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

    def clear(self, arenas: int | Array) -> None:
        """Forget these arenas' episodes."""
        for array, initial in self._arrays.values():
            array[arenas] = initial
        for loaded in self._loaded.values():
            loaded["is_set"][arenas] = False

    def state_dict(self) -> State:
        """Each array's `values`, and in which rows it `is_set`: another batch may never have made it."""
        state = {key: (each["values"], each["is_set"]) for key, each in self._loaded.items() if each["is_set"].any()}
        state |= {key: (array, np.ones(self._arenas, np.bool_)) for key, (array, _) in self._arrays.items()}
        return {key: {"values": values.copy(), "is_set": is_set.copy()} for key, (values, is_set) in state.items()}

    def load_state_dict(self, state: State, arenas: Array) -> None:
        self.clear(arenas)
        for key, saved in state.items():
            shape = (self._arenas, *saved["values"].shape[1:])
            if key not in self._loaded or self._loaded[key]["values"].shape != shape:
                self._loaded[key] = {"values": np.zeros(shape), "is_set": np.zeros(self._arenas, np.bool_)}
            for name, array in self._loaded[key].items():
                array[arenas] = saved[name]
            if key in self._arrays:
                self._take_up_loaded(key)

    def _take_up_loaded(self, key: str) -> None:
        """One of another shape is left over from a part that has been edited since."""
        array, _ = self._arrays[key]
        loaded = self._loaded.pop(key, None)
        if loaded is not None and loaded["values"].shape == array.shape:
            array[loaded["is_set"]] = loaded["values"][loaded["is_set"]]
