"""The simulator that plays all arenas in one launch of a Warp kernel, on numpy's arrays or on a device's tensors."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.rocket_league import arrays
from scrimmage.rocket_league.arrays import AnyArray, Device, zeros
from scrimmage.rocket_league.physics import packing
from scrimmage.rocket_league.physics.columns import BALL_COLUMNS, CAR_COLUMNS, CONTROLS, WORLD_COLUMNS
from scrimmage.rocket_league.physics.kernels.reset import reset
from scrimmage.rocket_league.physics.kernels.stadium import stadium_arrays
from scrimmage.rocket_league.physics.kernels.structs import Arena, Body, Car, Contact
from scrimmage.rocket_league.physics.kernels.tick import advance
from scrimmage.rocket_league.physics.launching import dtype_of, run_kernel
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.setups import CAR, Setup

_CONTACTS_FOR_EACH_BODY = 20  # the world gives one at most 19: four parts of the mesh, two planes, and a bounce

_ARENA, _BODY, _CAR, _CONTACT = (dtype_of(struct) for struct in (Arena, Body, Car, Contact))
_OF_A_BODY = ["position", "velocity", "angular_velocity", "axes"]
_OF_A_CAR = [name for name in CAR.names or () if name not in _OF_A_BODY]


class WarpSimulator:
    """A `Simulator`. With a torch `device`, its arrays are tensors there, whose addresses never change.

    `set_where` and `advance` are then one launch each, with no transfer and no wait.
    """

    def __init__(self, arenas: int, team_size: int, device: Device = None) -> None:
        self._device = device
        self._team_size = team_size
        slots = 2 * team_size
        self.world = zeros((arenas, WORLD_COLUMNS), "float32", device)
        self.cars = zeros((arenas, slots, CAR_COLUMNS), "float32", device)
        # The kernel's own state, in which a struct is a row of int32.
        self._arenas = zeros((arenas, _ARENA.itemsize // 4), "int32", device)
        self._bodies = zeros((arenas, slots + 2, _BODY.itemsize // 4), "int32", device)
        self._cars = zeros((arenas, slots, _CAR.itemsize // 4), "int32", device)
        contacts = (arenas, _CONTACTS_FOR_EACH_BODY * (slots + 1), _CONTACT.itemsize // 4)
        xp = arrays.namespace(device)
        self._contacts = xp.empty(contacts, dtype=xp.int32, device=device)
        self._state = [self._arenas, self._bodies, self._cars, self.world, self.cars]
        self._stadium = _stadium_on(device)

    def set(self, arena: int, setup: Setup, rng: np.random.Generator) -> None:
        """Begin anew from this setup. `rng` decides where demolished cars respawn."""
        mask, rows = self._one_start
        for name, packed in self.pack([setup], rng).items():
            rows[name][arena] = arrays.to_device(packed, self._device)[0]
        mask[:] = False
        mask[arena] = True
        self.set_where(mask, rows)

    def pack(self, setups: Sequence[Setup], rng: np.random.Generator) -> dict[str, Array]:
        """Rows for `set_where`, in numpy."""
        return packing.pack(setups, self._team_size, rng)

    def set_where(self, mask: AnyArray, rows: Mapping[str, AnyArray]) -> None:
        """Where `mask`, [arenas], is true, begin anew from the arena's own row of `rows`, [arenas, ...]."""
        reads = [self._checked("mask", mask, (), "bool")]
        reads += [self._checked(name, rows[name], *kind) for name, kind in packing.layout(self._team_size).items()]
        run_kernel(reset, len(mask), reads, self._state)

    def get(self, arena: int) -> Setup:
        """A copy of the arena as it is now."""
        own, bodies, slots = self.structs(arena)
        is_present = slots["is_present"]
        cars = np.zeros(is_present.sum(), CAR)
        cars[_OF_A_BODY] = bodies[:-2][_OF_A_BODY][is_present]
        cars[_OF_A_CAR] = slots[_OF_A_CAR][is_present]
        ball = np.array([bodies[name][-2] for name in _OF_A_BODY[:3]])
        physics = packing.physics_of(own["mutators"][list(Physics._fields)].item())
        return Setup(physics, ball, cars, own["pad_timers"].copy())

    def structs(self, arenas: int | slice = slice(None)) -> list[Array]:
        """The kernel's arenas, bodies and cars, as numpy's records. Without a device, they are views."""
        pairs = (self._arenas, _ARENA), (self._bodies, _BODY), (self._cars, _CAR)
        return [arrays.to_host(words[arenas]).view(dtype)[..., 0] for words, dtype in pairs]

    def advance(self, controls: AnyArray, ticks: AnyArray) -> None:
        """Play each arena's number of `ticks`, [arenas]. `controls` is [arenas, slots, ticks, 8]."""
        ticks = self._checked("ticks", ticks, (), "int32")
        shape = (self.cars.shape[1], *controls.shape[2:3], len(CONTROLS))
        controls = self._checked("controls", controls, shape, "float32")
        if controls.shape[2]:
            # The contacts are listed as read-only, since none outlasts a tick. So a CUDA graph's check skips them.
            run_kernel(advance, len(ticks), [ticks, controls, *self._stadium, self._contacts], self._state)

    def state_dict(self) -> State:
        """An array for each field, so that a later release can migrate them by name."""
        return {name: arrays.copy(field) for name, _, field in self._fields()}

    def load_state_dict(self, state: State, arenas: AnyArray | None = None) -> None:
        """Go on from a `state_dict` of any device, which has a row for each of these arenas, or for all."""
        rows = slice(None) if arenas is None else self._convert(arenas, "int64")
        for name, dtype, field in self._fields():
            field[rows] = self._convert(state[name], dtype)
        self._bodies[:, -1][rows] = 0  # a NaN may have reached the world's body
        count, slots, _ = self.cars.shape
        no_controls = zeros((count, slots, 1, len(CONTROLS)), "float32", self._device)
        self.advance(no_controls, zeros(count, "int32", self._device))  # which fills `world` and `cars`

    def _checked(self, name: str, array: AnyArray, row_shape: tuple[int, ...], dtype: str) -> AnyArray:
        """Check the shape and convert, since a kernel would read past the end of an array that is too small."""
        shape = (len(self.world), *row_shape)
        if tuple(array.shape) != shape:
            raise ValueError(f"These arenas need `{name}` of the shape {shape}, and it has {tuple(array.shape)}.")
        return self._convert(array, dtype)

    def _convert(self, array: AnyArray, dtype: str) -> AnyArray:
        """A contiguous array of this simulator's kind, which is a copy only if it has to be."""
        if self._device is None:
            return np.ascontiguousarray(arrays.to_host(array), dtype)
        return arrays.to_device(array, self._device).to(self._device, self._dtype(dtype)).contiguous()

    def _dtype(self, name: str) -> Any:
        return getattr(arrays.namespace(self._device), name)

    @cached_property
    def _one_start(self) -> tuple[AnyArray, dict[str, AnyArray]]:
        """The mask and the rows that `set` fills. They are kept, since a launch on known addresses is faster."""
        count = len(self.world)
        return zeros(count, "bool", self._device), _blank_rows(count, self._team_size, self._device)

    def _fields(self) -> list[tuple[str, str, AnyArray]]:
        """The name, the dtype and a view of each field that outlasts a tick.

        They are not kept, since one that is made in torch's inference mode cannot be written to outside it.
        """
        return [
            *self._leaves("arena", self._arenas, _ARENA),
            *self._leaves("body", self._bodies[:, :-1], _BODY[_OF_A_BODY]),
            *self._leaves("car", self._cars, _CAR),
        ]

    def _leaves(self, name: str, words: AnyArray, dtype: Any, offset: int = 0) -> Iterator[tuple[str, str, AnyArray]]:
        if dtype.fields is not None:
            for field, (inner, start) in dtype.fields.items():
                yield from self._leaves(f"{name}.{field}", words, inner, offset + start)
            return
        size = dtype.base.itemsize
        numbers = words.view(self._dtype(dtype.base.name))[..., offset // size : (offset + dtype.itemsize) // size]
        yield name, dtype.base.name, numbers.reshape(*words.shape[:-1], *dtype.shape)


def predict_ball(balls: AnyArray, physics: AnyArray, ticks: Array) -> AnyArray:
    """[n, times, 6]: the position and velocity of each of these balls, [n, 9], after each of these rising `ticks`.

    `physics` is packed. It and `balls` may be tensors.
    """
    count = len(balls)
    device = arrays.device_of(balls)
    rows = _blank_rows(count, 0, device)
    rows["world"][:, :BALL_COLUMNS] = balls
    empty = WarpSimulator(count, 0, device)
    empty.set_where(~zeros(count, "bool", device), rows | {"physics": physics})

    no_controls = zeros((count, 0, 1, len(CONTROLS)), "float32", device)
    path = zeros((count, len(ticks), 6), "float32", device)
    for time, wait in enumerate(np.diff(ticks, prepend=0).tolist()):
        empty.advance(no_controls, zeros(count, "int32", device) + wait)
        path[:, time] = empty.world[:, :6]
    return path


def _blank_rows(count: int, team_size: int, device: Device) -> dict[str, AnyArray]:
    return {name: zeros((count, *shape), dtype, device) for name, (shape, dtype) in packing.layout(team_size).items()}


@cache
def _stadium_on(device: Device) -> list[AnyArray]:
    return [arrays.to_device(array, device) for array in stadium_arrays()]
