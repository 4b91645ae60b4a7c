"""One RocketSim arena, which writes its state into its row of the arrays."""

from functools import cache
from struct import Struct
from typing import Any

import numpy as np

from scrimmage.games.rocket_league.actions import CONTROLS, lookup_table
from scrimmage.games.rocket_league.simulator import load_rocketsim
from scrimmage.games.rocket_league.starts import Start
from scrimmage.games.rocket_league.state import BALL_COLUMNS, CAR_COLUMNS, PADS, ArenaState

_WORLD, _CAR = Struct(f"{BALL_COLUMNS + PADS}f"), Struct(f"{CAR_COLUMNS}f")
_FLIP_SECONDS, _SECOND_JUMP_SECONDS = 0.65, 1.25
_WHEELS_DOWN_HEIGHT = 30


@cache
def _controls() -> list[Any]:
    rows = [dict(zip(CONTROLS, row, strict=True)) for row in lookup_table().tolist()]
    return [load_rocketsim().CarControls(**row | {key: bool(row[key]) for key in CONTROLS[5:]}) for row in rows]


class Arena:
    def __init__(self, state: ArenaState, row: int) -> None:
        self._sim = sim = load_rocketsim()
        # The light mode plays the same, in a quarter of the memory, so more arenas fit in the cache.
        self._arena = sim.Arena(sim.GameMode.SOCCAR, sim.MemoryWeightMode.LIGHT)
        rules = sim.MutatorConfig()
        rules.boost_used_per_second = 33.3  # RLGym's figure
        self._arena.set_mutator_config(rules)
        self._touches: dict[int, int] = {}  # by car id
        self._demolitions: dict[int, int] = {}
        self._arena.set_ball_touch_callback(_count_touch, self._touches)
        self._arena.set_car_demo_callback(_count_demolition, self._demolitions)
        self._ball, self._pads, self._controls = self._arena.ball, self._arena.get_boost_pads(), _controls()
        self._world_row, self._car_rows = state.world[row], state.cars[row]
        self._cars: list[tuple[int, Any]] = []  # with their slots
        self._demolished: set[int] = set()
        self._rng = np.random.default_rng(0)

    def reset(self, start: Start, rng: np.random.Generator) -> None:
        sim, team_size = self._sim, len(self._car_rows) // 2
        # Last in, first out keeps the order of collisions, so an episode plays the same in any arena.
        for _, car in reversed(self._cars):
            self._arena.remove_car(car)
        teams = start.team.tolist()
        slots = [team * team_size + teams[:index].count(team) for index, team in enumerate(teams)]
        self._cars = [(slot, self._arena.add_car(team)) for slot, team in zip(slots, teams, strict=True)]
        for index, (_, car) in enumerate(self._cars):
            state = sim.CarState()
            self._set_motion(state, start.position[index], start.velocity[index], start.angular_velocity[index])
            pitch, yaw, roll = start.angles[index].tolist()
            state.rot_mat = sim.Angle(yaw, pitch, roll).as_rot_mat()
            state.boost = float(start.boost[index])
            state.is_on_ground = bool(start.position[index][2] < _WHEELS_DOWN_HEIGHT)
            state.wheels_with_contact = (state.is_on_ground,) * 4
            car.set_state(state)
        ball = sim.BallState()
        self._set_motion(ball, start.ball_position, start.ball_velocity, start.ball_angular_velocity)
        self._ball.set_state(ball)
        for pad in self._pads:
            pad.set_state(sim.BoostPadState())
        self._rng = rng
        self._demolished.clear()
        self._car_rows[:] = 0
        self._read()

    def step(self, actions: list[int], ticks: int, delay: int) -> None:
        """`actions` is by slot. The last controls hold for the first `delay` ticks."""
        if delay:
            self._arena.step(delay)
        for slot, car in self._cars:
            car.set_controls(self._controls[actions[slot]])
        self._arena.step(ticks - delay)
        if self._demolished:
            self._respawn_by_seed()
        self._read()

    def _respawn_by_seed(self) -> None:
        """RocketSim picks the place of a respawn with no seed, which no replay could follow."""
        for slot, car in self._cars:
            if slot in self._demolished and not car.get_state().is_demoed:
                self._demolished.remove(slot)
                car.respawn(int(self._rng.integers(2**31)))

    def _set_motion(self, state: Any, *vectors: Any) -> None:
        state.pos, state.vel, state.ang_vel = (self._sim.Vec(*map(float, vector)) for vector in vectors)

    def _read(self) -> None:
        ball, timers = self._ball.get_state(), [pad.get_state().cooldown for pad in self._pads]
        _WORLD.pack_into(
            self._world_row.data, 0, *ball.pos.as_tuple(), *ball.vel.as_tuple(), *ball.ang_vel.as_tuple(), *timers
        )
        rows, touches, demolitions = self._car_rows.data, self._touches, self._demolitions
        for slot, car in self._cars:
            state = car.get_state()
            axes, respawn_timer = state.rot_mat, state.demo_respawn_timer
            on_ground, holds_jump = sum(state.wheels_with_contact) >= 3, state.last_controls.jump
            has_flipped, has_double_jumped, air_time = (
                state.has_flipped,
                state.has_double_jumped,
                state.air_time_since_jump,
            )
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
                state.time_spent_boosting > 0,
                state.supersonic_time > 0,
                holds_jump,
                state.handbrake_val,
                state.has_jumped,
                state.is_jumping,
                has_flipped,
                has_flipped and state.flip_time < _FLIP_SECONDS,
                has_double_jumped,
                has_flip and not (on_ground or holds_jump),
                air_time,
                has_flip,
                True,
                touches.pop(car.id, 0) if touches else 0,
                demolitions.pop(car.id, 0) if demolitions else 0,
            )


def _count_touch(arena: Any, car: Any, data: dict[int, int]) -> None:
    data[car.id] = data.get(car.id, 0) + 1


def _count_demolition(arena: Any, bumper: Any, victim: Any, data: dict[int, int]) -> None:
    _count_touch(arena, bumper, data)
