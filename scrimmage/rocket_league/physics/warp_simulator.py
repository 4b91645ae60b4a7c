"""The simulator that plays all arenas in one launch of a Warp kernel."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.rocket_league.physics.columns import CAR_COLUMNS, CONTROLS, WORLD_COLUMNS
from scrimmage.rocket_league.physics.kernels import tick
from scrimmage.rocket_league.physics.kernels.measures import CarRow, WorldRow
from scrimmage.rocket_league.physics.kernels.stadium import stadium_on
from scrimmage.rocket_league.physics.kernels.structs import (
    DEMOLITION_RULES,
    Arena,
    Body,
    Car,
    Contact,
    Controls,
    Mutators,
)
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.setups import CAR, Setup, slots_of
from scrimmage.rocket_league.physics.warp_library import load_kernels, load_warp

wp = load_warp()

_DEVICE = "cpu"  # where numpy sees the kernel's own memory
_CONTACTS_FOR_EACH_BODY = 20  # the world gives one at most 19: four parts of the mesh, two planes, and a bounce

_MOTION = ["position", "velocity", "angular_velocity"]
_OF_A_BODY = [*_MOTION, "axes"]
_OF_A_CAR = [name for name in CAR.names or () if name not in _OF_A_BODY]


class WarpSimulator:
    """A `Simulator`. `arena_structs`, `body_structs` and `car_structs` are the kernel's own state."""

    def __init__(self, arenas: int, team_size: int) -> None:
        load_kernels(tick, _DEVICE)
        self._team_size = team_size
        self._ball = slots = 2 * team_size
        state = [
            wp.zeros(arenas, Arena, device=_DEVICE),
            wp.zeros((arenas, slots + 2), Body, device=_DEVICE),
            wp.zeros((arenas, slots), Car, device=_DEVICE),
        ]
        self.arena_structs, self.body_structs, self.car_structs = (array.numpy() for array in state)
        self.world = np.zeros((arenas, WORLD_COLUMNS), np.float32)
        self.cars = np.zeros((arenas, slots, CAR_COLUMNS), np.float32)
        contacts = wp.empty((arenas, _CONTACTS_FOR_EACH_BODY * (slots + 1)), Contact, device=_DEVICE)
        rows = [_shared(self.world, WorldRow), _shared(self.cars, CarRow)]
        self._arrays = [stadium_on(_DEVICE), *state, contacts, *rows]
        self._no_ticks = wp.zeros(1, wp.int32, device=_DEVICE)
        self._no_controls = wp.zeros((1, slots, 1), Controls, device=_DEVICE)
        arguments = [0, self._no_ticks, self._no_controls, *self._arrays]
        self._command = wp.launch(tick.advance, 1, arguments, device=_DEVICE, record_cmd=True)

    def set(self, arena: int, setup: Setup, rng: np.random.Generator) -> None:
        """Begin anew from this setup. `rng` decides where demolished cars respawn."""
        self.arena_structs[arena] = (_mutators(setup.physics), np.maximum(setup.pad_timers, 0), 0, rng.integers(2**30))
        bodies = self.body_structs[arena]
        cars = self.car_structs[arena]
        bodies.view(np.uint8).fill(0)
        cars.view(np.uint8).fill(0)
        bodies[_MOTION][self._ball] = tuple(setup.ball)
        slots = slots_of(setup, self._team_size)
        bodies[_OF_A_BODY][slots] = setup.cars[_OF_A_BODY]
        cars[_OF_A_CAR][slots] = setup.cars[_OF_A_CAR]
        cars["is_present"][slots] = True
        cars["bump_timer"] = 0
        self._measure(arena)

    def get(self, arena: int) -> Setup:
        """A copy of the arena as it is now."""
        slots = np.flatnonzero(self.car_structs["is_present"][arena])
        cars = np.zeros(len(slots), CAR)
        cars[_OF_A_BODY] = self.body_structs[arena][_OF_A_BODY][slots]
        cars[_OF_A_CAR] = self.car_structs[arena][_OF_A_CAR][slots]
        ball = np.array(self.body_structs[_MOTION][arena, self._ball].item())
        physics = _physics(self.arena_structs["mutators"][arena].item())
        return Setup(physics, ball, cars, self.arena_structs["pad_timers"][arena].copy())

    def advance(self, controls: Array, ticks: Array) -> None:
        """Play each arena's number of `ticks`, [arenas]. `controls` is [arenas, slots, ticks, 8]."""
        if ticks.shape != self.cars.shape[:1] or controls.shape[:2] != self.cars.shape[:2]:
            raise ValueError(f"Controls of {controls.shape} and ticks of {ticks.shape} do not fit these arenas.")
        if controls.shape[2]:
            controls = np.ascontiguousarray(controls, np.float32)
            ticks = np.ascontiguousarray(ticks, np.int32)
            self._launch(0, _shared(ticks, wp.int32), _shared(controls, Controls))

    def state_dict(self) -> State:
        """An array for each field, so that a later release can migrate them by name."""
        return {name: array.copy() for name, array in self._fields()}

    def load_state_dict(self, state: State, arenas: Array) -> None:
        """Go on from the rows of a `state_dict`, which has one for each of these arenas."""
        for name, array in self._fields():
            array[arenas] = state[name]
        for arena in arenas.tolist():
            self.body_structs[arena, -1:].view(np.uint8).fill(0)  # a NaN may have reached the world's body
            self._measure(arena)

    def _fields(self) -> Iterator[tuple[str, Array]]:
        yield from _leaves("arena", self.arena_structs)
        yield from _leaves("body", self.body_structs[_OF_A_BODY][:, :-1])
        yield from _leaves("car", self.car_structs)

    def _measure(self, arena: int) -> None:
        self._launch(arena, self._no_ticks, self._no_controls)

    def _launch(self, first_arena: int, ticks: Any, controls: Any) -> None:
        """Every launch of the kernel goes through here."""
        self._command.set_dim(len(ticks))
        for index, value in enumerate((first_arena, ticks, controls)):
            self._command.set_param_at_index(index, value)
        self._command.launch()


def predict_ball(balls: Array, physics: Sequence[Physics], ticks: Array) -> Array:
    """[n, times, 6]: the position and velocity of each of these balls, [n, 9], after each of these rising `ticks`."""
    empty = _arenas_without_cars(len(balls))
    empty.arena_structs["mutators"] = [_mutators(each) for each in physics]
    empty.body_structs.view(np.uint8).fill(0)
    for name, values in zip(_MOTION, np.split(balls, 3, axis=1), strict=True):
        empty.body_structs[name][:, 0] = values
    no_controls = np.zeros((len(balls), 0, 1, len(CONTROLS)), np.float32)
    path = np.empty((len(balls), len(ticks), 6), np.float32)
    for time, wait in enumerate(np.diff(ticks, prepend=0)):
        empty.advance(no_controls, np.full(len(balls), wait))
        path[:, time] = empty.world[:, :6]
    return path


@lru_cache(maxsize=8)
def _arenas_without_cars(count: int) -> WarpSimulator:
    return WarpSimulator(count, 0)


def _shared(array: Array, dtype: Any) -> Any:
    """Warp's view of this memory, in which a row of floats is one struct. The caller keeps the array alive."""
    shape = array.shape if dtype is wp.int32 else array.shape[:-1]
    return wp.array(ptr=array.ctypes.data, dtype=dtype, shape=shape, device=_DEVICE)


def _leaves(name: str, structs: Array) -> Iterator[tuple[str, Array]]:
    if structs.dtype.names is None:
        yield name, structs
    for field in structs.dtype.names or ():
        yield from _leaves(f"{name}.{field}", structs[field])


@lru_cache(maxsize=64)
def _mutators(physics: Physics) -> tuple[Any, ...]:
    values = physics._asdict() | {"demolitions": DEMOLITION_RULES.index(physics.demolitions)}
    return tuple(values[name] for name in Mutators.__annotations__)


@lru_cache(maxsize=64)
def _physics(mutators: tuple[Any, ...]) -> Physics:
    """The floats get their short decimals back, which float32 has lost."""
    values: dict[str, Any] = dict(zip(Mutators.__annotations__, mutators, strict=True))
    values |= {name: float(str(np.float32(value))) for name, value in values.items() if isinstance(value, float)}
    values["demolitions"] = DEMOLITION_RULES[values["demolitions"]]
    return Physics(**values)
