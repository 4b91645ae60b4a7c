"""RocketSim as a `Simulator`: one of its arenas for each row of the arrays."""

from collections.abc import Sequence
from functools import lru_cache
from struct import Struct
from typing import Any

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics import packing
from scrimmage.rocket_league.physics.car_order import add_cars
from scrimmage.rocket_league.physics.columns import (
    BALL_COLUMNS,
    BIG_PADS,
    BODY_ON_FLOOR,
    BUMPS,
    CAR_COLUMNS,
    CONTROLS,
    DEMOLITIONS,
    MEASURED_COLUMNS,
    SMALL_PADS,
    TOUCHED_AT,
    TOUCHES,
    WORLD_COLUMNS,
)
from scrimmage.rocket_league.physics.geometry import FLIP_SECONDS, PADS, SECOND_JUMP_SECONDS
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim
from scrimmage.rocket_league.physics.rocketsim_states import ball_state, car_records, car_states, has_body_on_floor
from scrimmage.rocket_league.physics.setups import Setup, slots_of

# These pack Python numbers straight into a row of `world` and of `cars`.
_WORLD = Struct(f"{WORLD_COLUMNS}f")
_CAR = Struct(f"{MEASURED_COLUMNS}f")
_CAR_BYTES = 4 * CAR_COLUMNS
_CONTROLS = Struct(f"{len(CONTROLS)}f")

Events = list[tuple[int, int, int]]  # the column that counts it, the car's id, and RocketSim's tick
Changes = list[tuple[int, int, bytes]]  # of controls, in order: the tick, the car's slot, and the new controls


class RocketSimSimulator:
    """A `Simulator`. It cannot be saved, since RocketSim hides some of its state, such as the wheels' grip."""

    def __init__(self, arenas: int, team_size: int) -> None:
        slots = 2 * team_size
        self.world = np.zeros((arenas, WORLD_COLUMNS), np.float32)
        self.cars = np.zeros((arenas, slots, CAR_COLUMNS), np.float32)
        self._arenas = [_Arena(self.world[row], self.cars[row]) for row in range(arenas)]
        self._held = np.zeros((arenas, slots, len(CONTROLS)), np.float32)  # the controls that each car has now

    def set(self, arena: int, setup: Setup, rng: np.random.Generator) -> None:
        self._arenas[arena].set(setup, rng)
        self._held[arena] = 0

    def get(self, arena: int) -> Setup:
        return self._arenas[arena].get()

    def advance(self, controls: Array, ticks: Array) -> None:
        for arena, count, changes in zip(self._arenas, ticks.tolist(), self._changes(controls, ticks), strict=True):
            if count:
                arena.advance(count, changes)

    def _changes(self, controls: Array, ticks: Array) -> list[Changes]:
        """The changes of controls in each arena. A call into RocketSim is slow, so only those are sent."""
        by_tick = np.concatenate([self._held[:, :, None], controls], axis=2, dtype=np.float32)
        self._held = by_tick[np.arange(len(ticks)), :, ticks]
        packed = by_tick.view(f"V{_CONTROLS.size}")[..., 0].swapaxes(1, 2)  # [arenas, 1 + ticks, slots]
        is_played = np.arange(controls.shape[2]) < ticks[:, None]
        where = np.nonzero((packed[:, 1:] != packed[:, :-1]) & is_played[..., None])
        rows, due, slots = where
        changes = list(zip(due.tolist(), slots.tolist(), packed[:, 1:][where].tolist(), strict=True))
        ends = np.searchsorted(rows, np.arange(len(ticks)), side="right").tolist()
        return [changes[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def predict_ball(balls: Array, physics: Array, ticks: Array) -> Array:
    """Play each ball, [n, 9], on in an empty arena. Its position and velocity at the rising `ticks`, [n, times, 6]."""
    waits = tuple(np.diff(ticks, prepend=0).tolist())
    rules = [packing.physics_of(tuple(row)) for row in physics.tolist()]
    paths = [_path(tuple(ball), each, waits) for ball, each in zip(balls.tolist(), rules, strict=True)]
    return np.array(paths, np.float32)


class _Arena:
    """One RocketSim arena, which keeps its rows of `world` and `cars` up to date."""

    def __init__(self, world: Array, cars: Array) -> None:
        self._world_row = world
        self._car_rows = cars
        self._slots: dict[int, int] = {}  # by car id
        self._hitboxes: dict[int, int] = {}  # by slot
        self._events: Events = []  # that are not counted yet
        self._demolished: set[int] = set()  # slots. `_measure` finds them in time: no action lasts until a respawn
        self._pad_timers = [0.0] * PADS
        self._pads_away: list[int] = []
        self._first_tick = 0  # RocketSim's, at the last `set`
        self._rng = np.random.default_rng(0)
        self._simulate(Physics())

    def set(self, setup: Setup, rng: np.random.Generator) -> None:
        is_sound = np.isfinite(self._world_row).all() and np.isfinite(self._car_rows).all()
        if setup.physics != self._physics or not is_sound:
            self._simulate(setup.physics)
        self._replace_cars(setup)
        for car, state in zip(self._cars.values(), car_states(setup.cars), strict=True):
            car.set_state(state)
        self._ball.set_state(ball_state(setup.ball.ravel().tolist()))
        pad_state = load_rocketsim().BoostPadState
        for pad, timer in zip(self._pads, setup.pad_timers.tolist(), strict=True):
            pad.set_state(pad_state(is_active=timer <= 0, cooldown=max(timer, 0)))
        self._first_tick = self._simulation.tick_count
        self._rng = rng
        self._events.clear()
        self._demolished.clear()
        self._car_rows[:] = 0
        self._pad_timers = [0.0] * PADS
        self._measure_pads(np.flatnonzero(setup.pad_timers).tolist())
        self._measure()

    def get(self) -> Setup:
        cars = [(car.get_state(), car.team, self._hitboxes[slot]) for slot, car in sorted(self._cars.items())]
        world = self._world_row.copy()
        ball = world[:BALL_COLUMNS].reshape(3, 3)
        return Setup(self._physics, ball, car_records(cars, self._slots), world[BALL_COLUMNS:])

    def advance(self, ticks: int, changes: Changes) -> None:
        played = 0
        for due, slot, controls in changes:
            if due > played:
                self._play(due - played)
                played = due
            if slot in self._cars:
                self._cars[slot].set_controls(_car_controls(controls))
        self._play(ticks - played)
        self._measure_pads(range(PADS) if self._events else self._pads_away)  # only an event takes a pad away
        self._measure()
        if self._events:
            self._count_events()

    def _play(self, ticks: int) -> None:
        while self._demolished and ticks:
            self._respawn_by_seed()
            self._simulation.step(1)
            ticks -= 1
        self._simulation.step(ticks)

    def _simulate(self, physics: Physics) -> None:
        """Make a new simulation, since a used one might not play the same after a change of mutators."""
        self._physics = physics
        self._simulation = physics.new_arena()
        self._simulation.set_ball_touch_callback(_note_touch, self._events)
        self._simulation.set_car_demo_callback(_note_demolition, self._events)
        self._simulation.set_car_bump_callback(_note_bump, self._events)
        self._simulation.set_boost_pickup_callback(_note_pickup, self._events)
        self._ball = self._simulation.ball
        self._pads = self._simulation.get_boost_pads()
        self._cars: dict[int, Any] = {}  # by slot, in the order they were added

    def _replace_cars(self, setup: Setup) -> None:
        # Last in, first out keeps the order of collisions, so an episode plays the same in any arena.
        while self._cars:
            self._simulation.remove_car(self._cars.popitem()[1])
        hitboxes = setup.cars["hitbox"].tolist()
        bodies = [load_rocketsim().CarConfig(hitbox) for hitbox in hitboxes]
        for body in bodies:
            body.dodge_deadzone = self._physics.dodge_deadzone
        teams = setup.cars["team"].tolist()
        cars = add_cars(self._simulation, teams, bodies) if bodies else []
        slots = slots_of(teams, len(self._car_rows) // 2)
        self._cars = dict(zip(slots, cars, strict=True))
        self._hitboxes = dict(zip(slots, hitboxes, strict=True))
        self._slots = {car.id: slot for slot, car in self._cars.items()}

    def _respawn_by_seed(self) -> None:
        """Bring back each car that is due in the next tick. RocketSim's own respawn is unseeded, so cannot repeat."""
        for slot, car in self._cars.items():
            if slot in self._demolished and car.get_state().demo_respawn_timer <= self._simulation.tick_time:
                self._demolished.remove(slot)
                car.respawn(int(self._rng.integers(2**31)))

    def _count_events(self) -> None:
        for column, car_id, tick in self._events:
            slot = self._slots[car_id]
            self._car_rows[slot, column] += 1
            if column == TOUCHES:
                self._car_rows[slot, TOUCHED_AT] = tick - self._first_tick + 1
        self._events.clear()

    def _measure_pads(self, pads: Sequence[int]) -> None:
        """Read only these pads, since reading all 34 takes a fifth of an action's time in 1v1."""
        timers = self._pad_timers
        for pad in pads:
            timers[pad] = self._pads[pad].get_state().cooldown
        self._pads_away = [pad for pad in pads if timers[pad]]

    def _measure(self) -> None:
        """Copy RocketSim's state into the rows, in the order of their columns."""
        ball = self._ball.get_state()
        motion = ball.pos.as_tuple() + ball.vel.as_tuple() + ball.ang_vel.as_tuple()
        _WORLD.pack_into(self._world_row.data, 0, *motion, *self._pad_timers)
        rows = self._car_rows.data
        for slot, car in self._cars.items():
            state = car.get_state()
            axes = state.rot_mat
            respawn_timer = state.demo_respawn_timer
            on_ground = sum(state.wheels_with_contact) >= 3
            holds_jump = state.last_controls.jump
            has_flipped = state.has_flipped
            has_double_jumped = state.has_double_jumped
            air_time = state.air_time_since_jump
            has_flip = not (has_flipped or has_double_jumped) and air_time < SECOND_JUMP_SECONDS
            if respawn_timer:
                self._demolished.add(slot)
            _CAR.pack_into(
                rows,
                slot * _CAR_BYTES,
                *state.pos.as_tuple(),
                *axes.forward.as_tuple(),
                *axes.up.as_tuple(),
                *state.vel.as_tuple(),
                *state.ang_vel.as_tuple(),
                state.boost,
                respawn_timer,
                on_ground,
                state.time_spent_boosting > 0,  # is_boosting
                state.supersonic_time > 0,  # is_supersonic
                holds_jump,
                state.handbrake_val,
                state.has_jumped,
                state.is_jumping,
                has_flipped,
                has_flipped and state.flip_time < FLIP_SECONDS,  # is_flipping
                has_double_jumped,
                has_flip and not (on_ground or holds_jump),  # can_flip
                air_time,
                has_flip,
                True,  # present
            )
            rows[slot, BODY_ON_FLOOR] = has_body_on_floor(state)


@lru_cache(maxsize=8192)
def _car_controls(controls: bytes) -> Any:
    values: dict[str, float] = dict(zip(CONTROLS, _CONTROLS.unpack(controls), strict=True))
    for button in ("jump", "boost", "handbrake"):
        values[button] = bool(values[button])
    return load_rocketsim().CarControls(**values)


@lru_cache(maxsize=1024)  # several parts may ask in one tick, and a ball at rest stays so
def _path(ball: tuple[float, ...], physics: Physics, waits: tuple[int, ...]) -> list[tuple[float, ...]]:
    arena = _empty_arena(physics)
    arena.ball.set_state(ball_state(ball))
    path = []
    for wait in waits:
        arena.step(wait)
        later = arena.ball.get_state()
        path.append(later.pos.as_tuple() + later.vel.as_tuple())
    return path


@lru_cache(maxsize=16)
def _empty_arena(physics: Physics) -> Any:
    return physics.new_arena()


# RocketSim passes these their arguments by name.


def _note_touch(arena: Any, car: Any, data: Events) -> None:
    data.append((TOUCHES, car.id, arena.tick_count))


def _note_demolition(arena: Any, bumper: Any, victim: Any, data: Events) -> None:
    data.append((DEMOLITIONS, bumper.id, arena.tick_count))


def _note_bump(arena: Any, bumper: Any, victim: Any, is_demo: bool, data: Events) -> None:
    if not is_demo and bumper.team != victim.team:
        data.append((BUMPS, bumper.id, arena.tick_count))


def _note_pickup(arena: Any, car: Any, boost_pad: Any, data: Events) -> None:
    data.append((BIG_PADS if boost_pad.is_big else SMALL_PADS, car.id, arena.tick_count))
