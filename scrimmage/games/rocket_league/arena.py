"""One RocketSim arena, which writes its state into its row of the arrays."""

from functools import cache
from struct import Struct
from typing import Any

import numpy as np

from scrimmage.core.state import Array
from scrimmage.games.rocket_league.actions import CONTROLS, lookup_table
from scrimmage.games.rocket_league.simulator import load_rocketsim
from scrimmage.games.rocket_league.starts import Start
from scrimmage.games.rocket_league.state import BALL_COLUMNS, CAR_COLUMNS, PADS, ArenaState

# These pack Python numbers straight into a row of `ArenaState.world` and of `ArenaState.cars`.
_WORLD = Struct(f"{BALL_COLUMNS + PADS}f")
_CAR = Struct(f"{CAR_COLUMNS}f")

_FLIP_SECONDS = 0.65
_SECOND_JUMP_SECONDS = 1.25
_WHEELS_DOWN_HEIGHT = 30
_BUTTONS = ("jump", "boost", "handbrake")


@cache
def _controls() -> list[Any]:
    """RocketSim's `CarControls` for each of the 90 actions."""
    controls = []
    for row in lookup_table().tolist():
        values = dict(zip(CONTROLS, row, strict=True))
        for button in _BUTTONS:
            values[button] = bool(values[button])
        controls.append(load_rocketsim().CarControls(**values))
    return controls


class Arena:
    """The physics of one game. After each `reset` and `step`, row `row` of `state` holds its ball, pads and cars."""

    def __init__(self, state: ArenaState, row: int) -> None:
        sim = load_rocketsim()
        self._sim = sim
        # The light mode plays the same, in a quarter of the memory, so more arenas fit in the cache.
        self._arena = sim.Arena(sim.GameMode.SOCCAR, sim.MemoryWeightMode.LIGHT)
        rules = sim.MutatorConfig()
        rules.boost_used_per_second = 33.3  # RLGym's figure
        self._arena.set_mutator_config(rules)
        self._touches: dict[int, int] = {}  # by car id
        self._demolitions: dict[int, int] = {}
        self._arena.set_ball_touch_callback(_count_touch, self._touches)
        self._arena.set_car_demo_callback(_count_demolition, self._demolitions)
        self._ball = self._arena.ball
        self._pads = self._arena.get_boost_pads()
        self._controls = _controls()
        self._world_row = state.world[row]
        self._car_rows = state.cars[row]
        self._cars: list[tuple[int, Any]] = []  # each car's slot, and the car
        self._demolished: set[int] = set()  # the slots of cars that are waiting to respawn
        self._rng = np.random.default_rng(0)

    def reset(self, start: Start, rng: np.random.Generator) -> None:
        """Begin an episode from `start`. `rng` decides where its demolished cars respawn."""
        self._replace_cars(start.team.tolist())
        for index, (_, car) in enumerate(self._cars):
            car.set_state(self._car_state(start, index))
        ball = self._sim.BallState()
        self._set_motion(ball, start.ball_position, start.ball_velocity, start.ball_angular_velocity)
        self._ball.set_state(ball)
        for pad in self._pads:
            pad.set_state(self._sim.BoostPadState())
        self._rng = rng
        self._demolished.clear()
        self._car_rows[:] = 0
        self._read()

    def step(self, actions: list[int], ticks: int, delay: int) -> None:
        """Play `ticks` physics ticks with an action for each slot. The last controls hold for the first `delay`."""
        if delay:
            self._arena.step(delay)
        for slot, car in self._cars:
            car.set_controls(self._controls[actions[slot]])
        self._arena.step(ticks - delay)
        if self._demolished:
            self._respawn_by_seed()
        self._read()

    def _replace_cars(self, teams: list[int]) -> None:
        # Last in, first out keeps the order of collisions, so an episode plays the same in any arena.
        for _, car in reversed(self._cars):
            self._arena.remove_car(car)
        self._cars = []
        next_slot = [0, len(self._car_rows) // 2]  # by team
        for team in teams:
            self._cars.append((next_slot[team], self._arena.add_car(team)))
            next_slot[team] += 1

    def _car_state(self, start: Start, index: int) -> Any:
        state = self._sim.CarState()
        self._set_motion(state, start.position[index], start.velocity[index], start.angular_velocity[index])
        pitch, yaw, roll = start.angles[index].tolist()
        state.rot_mat = self._sim.Angle(yaw, pitch, roll).as_rot_mat()
        state.boost = float(start.boost[index])
        state.is_on_ground = bool(start.position[index][2] < _WHEELS_DOWN_HEIGHT)
        state.wheels_with_contact = (state.is_on_ground,) * 4
        return state

    def _respawn_by_seed(self) -> None:
        """Respawn once more, with a seed, each car that is back. RocketSim uses none, so no replay could follow it."""
        for slot, car in self._cars:
            if slot in self._demolished and not car.get_state().is_demoed:
                self._demolished.remove(slot)
                car.respawn(int(self._rng.integers(2**31)))

    def _set_motion(self, state: Any, position: Array, velocity: Array, angular_velocity: Array) -> None:
        state.pos = self._sim.Vec(*map(float, position))
        state.vel = self._sim.Vec(*map(float, velocity))
        state.ang_vel = self._sim.Vec(*map(float, angular_velocity))

    def _read(self) -> None:
        """Copy RocketSim's state into the arrays, in the order of `ArenaState`'s columns."""
        ball = self._ball.get_state()
        timers = [pad.get_state().cooldown for pad in self._pads]
        _WORLD.pack_into(
            self._world_row.data, 0, *ball.pos.as_tuple(), *ball.vel.as_tuple(), *ball.ang_vel.as_tuple(), *timers
        )
        rows = self._car_rows.data
        touches = self._touches
        demolitions = self._demolitions
        for slot, car in self._cars:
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
                self._demolished.add(slot)
            _CAR.pack_into(
                rows,
                slot * _CAR.size,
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
                touches.pop(car.id, 0) if touches else 0,
                demolitions.pop(car.id, 0) if demolitions else 0,
            )


def _count_touch(arena: Any, car: Any, data: dict[int, int]) -> None:
    data[car.id] = data.get(car.id, 0) + 1


def _count_demolition(arena: Any, bumper: Any, victim: Any, data: dict[int, int]) -> None:
    data[bumper.id] = data.get(bumper.id, 0) + 1
