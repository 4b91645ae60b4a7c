"""The simulator that plays all arenas in one launch of a Warp kernel, on numpy's arrays or on a device's tensors."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.rocket_league.physics import packing
from scrimmage.rocket_league.physics.columns import BALL_COLUMNS, CAR_COLUMNS, CONTROLS, WORLD_COLUMNS
from scrimmage.rocket_league.physics.kernels.reset import reset
from scrimmage.rocket_league.physics.kernels.stadium import stadium_arrays
from scrimmage.rocket_league.physics.kernels.structs import Arena, Body, Car, Contact
from scrimmage.rocket_league.physics.kernels.tick import advance
from scrimmage.rocket_league.physics.launching import arrays_on
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.setups import CAR, Setup

_CONTACTS_FOR_EACH_BODY = 20  # the world gives one at most 19: four parts of the mesh, two planes, and a bounce

_ARENA, _BODY, _CAR, _CONTACT = (np.dtype(struct.numpy_dtype()) for struct in (Arena, Body, Car, Contact))
_OF_A_BODY = ["position", "velocity", "angular_velocity", "axes"]
_OF_A_CAR = [name for name in CAR.names or () if name not in _OF_A_BODY]


class WarpSimulator:
    """A `Simulator`. With a torch `device`, its arrays are tensors there, whose addresses never change.

    `set_where` and `advance` are then one launch each, with no transfer and no wait.
    """

    def __init__(self, arenas: int, team_size: int, device: Any = None) -> None:
        self._arrays = arrays = arrays_on(device)
        self._team_size = team_size
        slots = 2 * team_size
        self.world = arrays.zeros((arenas, WORLD_COLUMNS), "float32")
        self.cars = arrays.zeros((arenas, slots, CAR_COLUMNS), "float32")
        # The kernel's own state, in which a struct is a row of int32.
        self._arenas = arrays.zeros((arenas, _ARENA.itemsize // 4), "int32")
        self._bodies = arrays.zeros((arenas, slots + 2, _BODY.itemsize // 4), "int32")
        self._cars = arrays.zeros((arenas, slots, _CAR.itemsize // 4), "int32")
        self._contacts = arrays.zeros((arenas, _CONTACTS_FOR_EACH_BODY * (slots + 1), _CONTACT.itemsize // 4), "int32")
        self._state = [self._arenas, self._bodies, self._cars, self.world, self.cars]
        self._stadium = _stadium_on(device)

    def set(self, arena: int, setup: Setup, rng: np.random.Generator) -> None:
        """Begin anew from this setup. `rng` decides where demolished cars respawn."""
        self._reset([True], self.pack([setup], rng), [array[arena][None] for array in self._state])

    def pack(self, setups: Sequence[Setup], rng: np.random.Generator) -> dict[str, Array]:
        """Rows for `set_where`, in numpy."""
        return packing.pack(setups, self._team_size, rng)

    def set_where(self, mask: Array, rows: Mapping[str, Array]) -> None:
        """Where `mask`, [arenas], is true, begin anew from the arena's own row of `rows`, [arenas, ...]."""
        self._check("The mask", mask, ())
        for name, shape in packing.row_shapes(self._team_size).items():
            self._check(f"The rows' {name!r}", rows[name], shape)
        self._reset(mask, rows, self._state)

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
        return [self._arrays.to_numpy(words[arenas]).view(dtype)[..., 0] for words, dtype in pairs]

    def advance(self, controls: Array, ticks: Array) -> None:
        """Play each arena's number of `ticks`, [arenas]. `controls` is [arenas, slots, ticks, 8]."""
        self._check("The ticks", ticks, ())
        self._check("The controls", controls, (self.cars.shape[1], *controls.shape[2:3], len(CONTROLS)))
        if controls.shape[2]:
            reads = [self._arrays.convert(ticks, "int32"), self._arrays.convert(controls, "float32"), *self._stadium]
            self._arrays.launch(advance, len(ticks), reads, [self._contacts, *self._state])

    def state_dict(self) -> State:
        """An array for each field, so that a later release can migrate them by name."""
        return {name: self._arrays.copy(field) for name, _, field in self._fields()}

    def load_state_dict(self, state: State, arenas: Array | None = None) -> None:
        """Go on from a `state_dict` of any device, which has a row for each of these arenas, or for all."""
        arrays = self._arrays
        rows = slice(None) if arenas is None else arrays.convert(arenas, "int64")
        for name, dtype, field in self._fields():
            field[rows] = arrays.convert(state[name], dtype)
        self._bodies[:, -1][rows] = 0  # a NaN may have reached the world's body
        count, slots, _ = self.cars.shape
        self.advance(arrays.zeros((count, slots, 1, len(CONTROLS)), "float32"), arrays.zeros((count,), "int32"))

    def _check(self, what: str, array: Array, row_shape: tuple[int, ...]) -> None:
        """A kernel would read past the end of an array that is too small."""
        shape = (len(self.world), *row_shape)
        if tuple(array.shape) != shape:
            raise ValueError(f"{what} of {tuple(array.shape)} do not fit these arenas, which need {shape}.")

    def _reset(self, mask: Any, rows: Mapping[str, Array], state: list[Array]) -> None:
        convert = self._arrays.convert
        floats = [convert(rows[name], "float32") for name in ("physics", "world", "cars")]
        self._arrays.launch(reset, len(mask), [convert(mask, "bool"), *floats, convert(rows["seed"], "int32")], state)

    def _fields(self) -> Iterator[tuple[str, str, Array]]:
        """The name, the dtype and a view of each field that outlasts a tick."""
        yield from self._leaves("arena", self._arenas, _ARENA)
        yield from self._leaves("body", self._bodies[:, :-1], _BODY[_OF_A_BODY])
        yield from self._leaves("car", self._cars, _CAR)

    def _leaves(self, name: str, words: Array, dtype: Any, offset: int = 0) -> Iterator[tuple[str, str, Array]]:
        if dtype.fields is not None:
            for field, (inner, start) in dtype.fields.items():
                yield from self._leaves(f"{name}.{field}", words, inner, offset + start)
            return
        size = dtype.base.itemsize
        numbers = self._arrays.view(words, dtype.base.name)[..., offset // size : (offset + dtype.itemsize) // size]
        yield name, dtype.base.name, numbers.reshape(*words.shape[:-1], *dtype.shape)


def predict_ball(balls: Array, physics: Array, ticks: Array) -> Array:
    """[n, times, 6]: the position and velocity of each of these balls, [n, 9], after each of these rising `ticks`.

    `physics` is packed. It and `balls` may be tensors.
    """
    count = len(balls)
    device = None if isinstance(balls, np.ndarray) else balls.device
    zeros = arrays_on(device).zeros
    rows = {name: zeros((count, *shape), "float32") for name, shape in packing.row_shapes(0).items()}
    rows["world"][:, :BALL_COLUMNS] = balls
    empty = WarpSimulator(count, 0, device)
    empty.set_where(~zeros((count,), "bool"), rows | {"physics": physics})

    no_controls = zeros((count, 0, 1, len(CONTROLS)), "float32")
    path = zeros((count, len(ticks), 6), "float32")
    for time, wait in enumerate(np.diff(ticks, prepend=0).tolist()):
        empty.advance(no_controls, zeros((count,), "int32") + wait)
        path[:, time] = empty.world[:, :6]
    return path


@cache
def _stadium_on(device: Any) -> list[Array]:
    return [arrays_on(device).convert(array, array.dtype.name) for array in stadium_arrays()]
