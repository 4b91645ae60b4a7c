"""The shared memory through which one batch of games gets its commands and returns its ticks."""

import ctypes
from collections.abc import Iterator
from multiprocessing.sharedctypes import RawArray

import numpy as np

from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import Ending, EnvCommands, SeatNames, Tick, Timesteps

_ALIGNMENT = 64

Receipt = tuple[dict[str, int], list[Ending], SeatNames]  # a tick's small parts, which go by pipe: first, rows by role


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
        templates += [column for timesteps in rows.values() for column in timesteps.arrays()]
        self._memory = RawArray(ctypes.c_byte, sum(map(_padded_size, templates))) if memory is None else memory

        arrays = self._carve(templates)
        command, seed, shared = next(arrays), next(arrays), next(arrays)
        self.commands = EnvCommands(command, seed, {name: next(arrays) for name in spec.roles}, shared)
        self._rows = {name: own.with_arrays([next(arrays) for _ in own.arrays()]) for name, own in rows.items()}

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
            for target, column in zip(self._rows[role].arrays(), timesteps.arrays(), strict=True):
                target[: len(column)] = column
        return {role: timesteps.rows for role, timesteps in tick.roles.items()}, tick.endings, tick.seat_names

    def get_tick(self, receipt: Receipt) -> Tick:
        """Views that are valid until the next commands are put."""
        counts, endings, seat_names = receipt
        games = np.flatnonzero(self.commands.kind) + self.games.start
        roles = {role: self._rows[role].take(slice(count)) for role, count in counts.items()}
        return Tick(games, roles, endings, seat_names)

    def _carve(self, templates: list[Array]) -> Iterator[Array]:
        offset = 0
        for template in templates:
            yield np.ndarray(template.shape, template.dtype, memoryview(self._memory), offset)
            offset += _padded_size(template)


def _padded_size(array: Array) -> int:
    return (array.nbytes // _ALIGNMENT + 1) * _ALIGNMENT
