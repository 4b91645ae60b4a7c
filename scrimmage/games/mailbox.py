"""The shared memory through which one batch of games gets its commands and returns its ticks."""

import ctypes
from collections.abc import Iterator
from multiprocessing.sharedctypes import RawArray

import numpy as np

from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import Ending, EnvCommands, Tick, Timesteps

_ALIGNMENT = 64

Receipt = tuple[dict[str, int], list[Ending]]  # rows by role, and endings: the small part that goes by pipe


class Mailbox:
    """Its memory has no name in the file system, so it cannot outlive its processes, however they end."""

    def __init__(
        self, spec: GameSpec, games: range, shared_values: int, memory: "ctypes.Array[ctypes.c_byte] | None" = None
    ) -> None:
        self.games = games
        self._arguments = spec, games, shared_values
        commands = EnvCommands.waiting(spec, len(games), shared_values)
        rows = {name: Timesteps.zeros(role, len(games) * spec.max_seats) for name, role in spec.roles.items()}
        templates = [commands.kind, commands.seed, commands.shared, *commands.actions.values()]
        templates += [column for timesteps in rows.values() for column in timesteps]
        self._memory = RawArray(ctypes.c_byte, sum(map(_padded_size, templates))) if memory is None else memory

        arrays = self._carve(templates)
        command, seed, shared = next(arrays), next(arrays), next(arrays)
        self.commands = EnvCommands(command, seed, {name: next(arrays) for name in spec.roles}, shared)
        self._rows = {name: Timesteps(*[next(arrays) for _ in Timesteps._fields]) for name in spec.roles}

    def __reduce__(self) -> tuple[type["Mailbox"], tuple[object, ...]]:
        return Mailbox, (*self._arguments, self._memory)

    def put_commands(self, commands: EnvCommands, rows: slice) -> None:
        self.commands.kind[:] = commands.kind[rows]
        self.commands.seed[:] = commands.seed[rows]
        self.commands.shared[:] = commands.shared[rows]
        for role, table in self.commands.actions.items():
            table[:] = commands.actions[role][rows]

    def put_tick(self, tick: Tick) -> Receipt:
        for role, timesteps in tick.roles.items():
            for target, column in zip(self._rows[role], timesteps, strict=True):
                target[: len(column)] = column
        return {role: timesteps.rows for role, timesteps in tick.roles.items()}, tick.endings

    def get_tick(self, receipt: Receipt) -> Tick:
        """Views that are valid until the next commands are put."""
        counts, endings = receipt
        games = np.flatnonzero(self.commands.kind) + self.games.start
        return Tick(games, {role: self._rows[role].take(slice(count)) for role, count in counts.items()}, endings)

    def _carve(self, templates: list[Array]) -> Iterator[Array]:
        offset = 0
        for template in templates:
            yield np.ndarray(template.shape, template.dtype, memoryview(self._memory), offset)
            offset += _padded_size(template)


def _padded_size(array: Array) -> int:
    return (array.nbytes // _ALIGNMENT + 1) * _ALIGNMENT
