"""Shared memory for the large arrays of a message, which a pipe would carry far more slowly."""

import ctypes
import pickle
from multiprocessing.sharedctypes import RawArray
from typing import Any, NamedTuple

_ALIGNMENT = 64


class Ticket(NamedTuple):
    """What goes by pipe: a value without its arrays, and where on the shelf those are."""

    pickled: bytes
    spans: list[tuple[int, int]]


class Shelf:
    """One process puts values on it, and others get them. Given to a process as it starts, it is the same memory.

    That memory has no name in the file system, so it cannot outlive its processes, however they end.
    """

    def __init__(self, size: int) -> None:
        self._memory = RawArray(ctypes.c_byte, size)
        self._used = 0

    def clear(self) -> None:
        """Make room. Every ticket so far is then void."""
        self._used = 0

    def put(self, value: object) -> Ticket:
        """An array that finds no room stays in the ticket."""
        memory = memoryview(self._memory).cast("B")
        spans = []

        def stays_in_the_ticket(array: pickle.PickleBuffer) -> bool:
            data = array.raw()
            end = self._used + len(data)
            if end > len(memory):
                return True
            memory[self._used : end] = data
            spans.append((self._used, end))
            self._used = end + -end % _ALIGNMENT
            return False

        return Ticket(pickle.dumps(value, protocol=5, buffer_callback=stays_in_the_ticket), spans)

    def get(self, ticket: Ticket) -> Any:
        """The value. Its arrays are views, valid until the shelf is cleared."""
        memory = memoryview(self._memory).cast("B")
        return pickle.loads(ticket.pickled, buffers=[memory[start:end] for start, end in ticket.spans])
