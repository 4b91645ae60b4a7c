"""One RocketSim arena, and the copying of its state into a row of the arrays."""

from bisect import insort
from functools import lru_cache
from operator import itemgetter
from struct import Struct
from typing import Any

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.game.setups import Setup
from scrimmage.rocket_league.game.state import (
    BALL_COLUMNS,
    BIG_PADS,
    BUMPS,
    CAR_COLUMNS,
    COUNTS,
    DEMOLITIONS,
    MEASURED_COLUMNS,
    SMALL_PADS,
    TOUCHED_AT,
    TOUCHES,
    ArenaState,
)
from scrimmage.rocket_league.parts.actions import CONTROLS
from scrimmage.rocket_league.physics.car_order import add_cars
from scrimmage.rocket_league.physics.geometry import PADS
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim

# These pack Python numbers straight into a row of `ArenaState.world` and of `ArenaState.cars`.
_WORLD = Struct(f"{BALL_COLUMNS + PADS}f")
_CAR = Struct(f"{MEASURED_COLUMNS}f")
_CAR_BYTES = 4 * CAR_COLUMNS
_CONTROLS = Struct(f"{len(CONTROLS)}f")

_FLIP_SECONDS = 0.65
_SECOND_JUMP_SECONDS = 1.25

Events = list[tuple[int, int, int]]  # the column that counts it, the car's id, and RocketSim's tick
Cars = list[tuple[int, Any]]  # each one's slot, and RocketSim's car

_DUE = itemgetter(0)


def packed(controls: Array) -> list[list[list[bytes]]]:
    """[arenas, cars, ticks, 8] -> by arena, tick and car: the controls as bytes, by which RocketSim's are looked up."""
    by_tick = np.ascontiguousarray(controls.swapaxes(1, 2), np.float32)
    nested: list[list[list[bytes]]] = by_tick.view(f"V{_CONTROLS.size}")[..., 0].tolist()
    return nested


class Arena:
    """The physics of one game, with slots for teams of `team_size`. A `Reader` copies its state into arrays."""

    def __init__(self, physics: Physics, team_size: int) -> None:
        self.ticks = 0
        self.cars: Cars = []
        self.hitboxes: dict[int, int] = {}  # by slot
        self.slots: dict[int, int] = {}  # by car id
        self.events: Events = []  # since the reset
        # The slots of cars that wait to respawn. A `Reader` finds them in time: no action is as long as that wait.
        self.demolished: set[int] = set()
        self._team_size = team_size
        self._orders: list[tuple[int, list[bytes], Cars]] = []  # when they take effect, controls by slot, and for whom
        self._rng = np.random.default_rng(0)
        self._simulate(physics)

    def reset(self, setup: Setup, rng: np.random.Generator) -> None:
        """Begin an episode. `rng` decides where its demolished cars respawn."""
        if setup.physics != self.physics:
            self._simulate(setup.physics)
        self._replace_cars(setup)
        for (_, car), car_state in zip(self.cars, setup.cars, strict=True):
            car.set_state(car_state)
        self.ball.set_state(setup.ball)
        for pad, timer in zip(self.pads, setup.pad_timers, strict=True):
            pad.set_state(load_rocketsim().BoostPadState(is_active=timer <= 0, cooldown=max(timer, 0)))
        self.ticks = 0
        self._rng = rng
        self._orders.clear()
        self.events.clear()
        self.demolished.clear()

    def give(self, controls: list[list[bytes]], delay: int, cars: Cars) -> None:
        """These cars get `controls`, by tick and slot, from `delay` ticks on. The last of them stay."""
        held = None
        for due, by_slot in enumerate(controls, self.ticks + delay):
            if by_slot != held:
                insort(self._orders, (due, by_slot, cars), key=_DUE)
            held = by_slot

    def advance(self, ticks: int) -> None:
        """Play this many physics ticks."""
        orders = self._orders
        end = self.ticks + ticks
        while orders and orders[0][0] < end:
            due, by_slot, cars = orders.pop(0)
            if due > self.ticks:
                self._play_until(due)
            for slot, car in cars:
                car.set_controls(_car_controls(by_slot[slot]))
        self._play_until(end)

    def _play_until(self, end: int) -> None:
        while self.demolished and self.ticks < end:
            self._respawn_by_seed()
            self.simulation.step(1)
            self.ticks += 1
        self.simulation.step(end - self.ticks)
        self.ticks = end

    def _simulate(self, physics: Physics) -> None:
        """In a new simulation, since a used one might not play the same after a change of mutators."""
        self.physics = physics
        self.simulation = physics.new_arena()
        self.simulation.set_ball_touch_callback(_note_touch, self.events)
        self.simulation.set_car_demo_callback(_note_demolition, self.events)
        self.simulation.set_car_bump_callback(_note_bump, self.events)
        self.simulation.set_boost_pickup_callback(_note_pickup, self.events)
        self.ball = self.simulation.ball
        self.pads = self.simulation.get_boost_pads()
        self.cars = []

    def _replace_cars(self, setup: Setup) -> None:
        # Last in, first out keeps the order of collisions, so an episode plays the same in any arena.
        for _, car in reversed(self.cars):
            self.simulation.remove_car(car)
        self.cars = []
        bodies = [load_rocketsim().CarConfig(hitbox) for hitbox in setup.hitboxes]
        for body in bodies:
            body.dodge_deadzone = self.physics.dodge_deadzone
        cars = add_cars(self.simulation, setup.teams, bodies)
        next_slot = [0, self._team_size]  # by team
        for car, team, hitbox in zip(cars, setup.teams, setup.hitboxes, strict=True):
            self.cars.append((next_slot[team], car))
            self.hitboxes[next_slot[team]] = hitbox
            next_slot[team] += 1
        self.slots = {car.id: slot for slot, car in self.cars}

    def _respawn_by_seed(self) -> None:
        """Bring back each car that is due in the next tick. RocketSim would use no seed, and no replay could follow."""
        for slot, car in self.cars:
            if slot in self.demolished and car.get_state().demo_respawn_timer <= self.simulation.tick_time:
                self.demolished.remove(slot)
                car.respawn(int(self._rng.integers(2**31)))


class Reader:
    """Copies an arena's ball, pads and cars into a row of a state, and counts its events between two reads."""

    def __init__(self, arena: Arena, state: ArenaState, row: int) -> None:
        self._arena = arena
        self._world_row = state.world[row]
        self._car_rows = state.cars[row]
        self._events_counted = 0
        self._shows_events = False

    def begin(self) -> None:
        """The arena has been reset."""
        self._car_rows[:] = 0
        self._events_counted = 0

    def read(self) -> None:
        """Bring the row up to date."""
        self._measure()
        if self._shows_events or len(self._arena.events) > self._events_counted:
            self._count_events()

    def _count_events(self) -> None:
        arena = self._arena
        rows = self._car_rows
        rows[:, COUNTS] = 0
        first_tick = arena.simulation.tick_count - arena.ticks
        new_events = arena.events[self._events_counted :]
        for column, car_id, tick in new_events:
            slot = arena.slots[car_id]
            rows[slot, column] += 1
            if column == TOUCHES:
                rows[slot, TOUCHED_AT] = tick - first_tick + 1
        self._shows_events = bool(new_events)
        self._events_counted = len(arena.events)

    def _measure(self) -> None:
        """Copy RocketSim's state into the arrays, in the order of `ArenaState`'s columns."""
        arena = self._arena
        ball = arena.ball.get_state()
        timers = [pad.get_state().cooldown for pad in arena.pads]
        _WORLD.pack_into(
            self._world_row.data, 0, *ball.pos.as_tuple(), *ball.vel.as_tuple(), *ball.ang_vel.as_tuple(), *timers
        )
        rows = self._car_rows.data
        for slot, car in arena.cars:
            state = car.get_state()
            axes = state.rot_mat
            respawn_timer = state.demo_respawn_timer
            on_ground = sum(state.wheels_with_contact) >= 3
            holds_jump = state.last_controls.jump
            has_flipped = state.has_flipped
            has_double_jumped = state.has_double_jumped
            air_time = state.air_time_since_jump
            has_flip = not (has_flipped or has_double_jumped) and air_time < _SECOND_JUMP_SECONDS
            if respawn_timer:
                arena.demolished.add(slot)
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
                has_flipped and state.flip_time < _FLIP_SECONDS,  # is_flipping
                has_double_jumped,
                has_flip and not (on_ground or holds_jump),  # can_flip
                air_time,
                has_flip,
                True,  # present
            )


@lru_cache(maxsize=8192)
def _car_controls(controls: bytes) -> Any:
    values: dict[str, float] = dict(zip(CONTROLS, _CONTROLS.unpack(controls), strict=True))
    for button in ("jump", "boost", "handbrake"):
        values[button] = bool(values[button])
    return load_rocketsim().CarControls(**values)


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
