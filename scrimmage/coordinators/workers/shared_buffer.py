"""Shared memory for the large arrays of a message, which a pipe would carry far more slowly."""

import ctypes
import pickle
from multiprocessing.sharedctypes import RawArray
from typing import Any, NamedTuple

_ALIGNMENT = 64


class Handle(NamedTuple):
    """What goes by pipe: a value without its arrays, and where those are in the buffer."""

    pickled: bytes
    spans: list[tuple[int, int]]


class SharedBuffer:
    """One process puts values in, and others get them. Pass it to a process as that starts, to share it.

    That memory has no name in the file system, so it cannot outlive its processes, however they end.
    """

    def __init__(self, size: int) -> None:
        self._memory = RawArray(ctypes.c_byte, size)
        self._used = 0

    def clear(self) -> None:
        """Make room. No earlier handle is valid after this."""
        self._used = 0

    def put(self, value: object) -> Handle:
        """An array that finds no room is pickled into the handle."""
        memory = memoryview(self._memory).cast("B")
        spans = []

        def is_in_band(array: pickle.PickleBuffer) -> bool:
            data = array.raw()
            end = self._used + len(data)
            if end > len(memory):
                return True
            memory[self._used : end] = data
            spans.append((self._used, end))
            self._used = end + -end % _ALIGNMENT
            return False

        return Handle(pickle.dumps(value, protocol=5, buffer_callback=is_in_band), spans)

    def get(self, handle: Handle) -> Any:
        """The value. Its arrays are views, valid until the buffer is cleared."""
        memory = memoryview(self._memory).cast("B")
        return pickle.loads(handle.pickled, buffers=[memory[start:end] for start, end in handle.spans])
