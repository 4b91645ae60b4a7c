"""Converts between a simulator's `Setup` and RLGym's `GameState`."""

from functools import cache
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array, State
from scrimmage.rocket_league.game.setups import placed_ball
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.geometry import COLOURS, PADS
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim
from scrimmage.rocket_league.physics.setups import CAR, Setup, car_fields, slots_of

_MUTATORS = ("gravity", "boost_consumption", "dodge_deadzone")  # of `state.config`
_UNTURNED = np.eye(3, dtype=np.float32)  # the ball is round, so no simulator turns it

# A car's fields that are one attribute of RLGym's, with that attribute's name.
_NUMBERS = {
    "team": "team_num",
    "hitbox": "hitbox_type",
    "boost": "boost_amount",
    "respawn_timer": "demo_respawn_timer",
    "boosting_time": "boost_active_time",
    "supersonic_time": "supersonic_time",
    "handbrake": "handbrake",
    "jump_time": "jump_time",
    "air_time_since_jump": "air_time_since_jump",
    "flip_time": "flip_time",
    "autoflip_timer": "autoflip_timer",
    "autoflip_direction": "autoflip_direction",
}
_FLAGS = ("is_holding_jump", "has_jumped", "is_jumping", "has_double_jumped", "has_flipped", "is_autoflipping")
_DERIVED_FLAGS = ("on_ground", "is_flipping")  # RLGym computes these from the others


def agent_names(teams: list[int]) -> list[str]:
    """As RLGym names them: blue-0, blue-1, orange-0."""
    return [f"{COLOURS[team]}-{teams[:index].count(team)}" for index, team in enumerate(teams)]


def slots_in(state: Any, team_size: int) -> dict[Any, int]:
    """By agent: the slot of each car of a `GameState`."""
    teams = [car.team_num for car in state.cars.values()]
    return dict(zip(state.cars, slots_of(teams, team_size), strict=True))


def team_sizes(state: Any) -> tuple[int, int]:
    """Blue's and orange's number of cars in a `GameState`."""
    teams = [car.team_num for car in state.cars.values()]
    return teams.count(0), teams.count(1)


def game_state_of(now: Setup, read: ArenaState, row: int, slots: dict[Any, int] | None = None) -> Any:
    """An arena as RLGym's engine would show it. `read` must hold it in this row.

    `slots` is by agent. By default every slot has a car, with RLGym's name for it.
    """
    if slots is None:
        slots = {agent: slot for slot, agent in enumerate(agent_names(read.team.tolist()))}
    state = new_game_state(now, int(read.ticks[row]))
    touches = read.touches[row].tolist()
    by_slot = dict(zip(sorted(slots.values()), car_fields(now.cars), strict=True))
    for agent, slot in slots.items():
        fields = by_slot[slot]
        car = state.cars[agent] = new_car(fields)
        car.ball_touches = int(touches[slot])
        if fields["bump_timer"] > 0:
            car.bump_victim_id = next(other for other, place in slots.items() if place == fields["bump_victim"])
    return state


def game_state_for(setup: Setup, *, with_cars: bool) -> Any:
    """What a mutator is given to change. It shares the setup's arrays."""
    state = new_game_state(setup, 0)
    if with_cars:
        agents = agent_names(setup.cars["team"].tolist())
        state.cars = dict(zip(agents, map(new_car, car_fields(setup.cars)), strict=True))
    return state


@np.errstate(over="ignore")  # a number too large for float32 becomes infinite, and a later check reports it
def setup_of(state: Any, physics: Physics, name: str) -> Setup:
    """The setup for a `GameState` that a mutator has changed. `name` is the mutator's key, for messages."""
    try:
        physics = physics_in(state, physics)
        cars = np.array([_record(car) for car in state.cars.values()], CAR)
        cars["respawn_timer"] = np.maximum(cars["respawn_timer"], 0)  # for RLGym, a car with one below 0 is in play
        pad_timers = np.array(state.boost_pad_timers, np.float32).reshape(PADS)
        return Setup(physics, placed_ball(_motion(state.ball), physics), cars, pad_timers)
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(
            f"game.rocket_league.{name} left a state that cannot be played ({error}). "
            "Give the ball and each car a position, a velocity and a spin, and each car a rotation."
        ) from None


def physics_in(state: Any, physics: Physics) -> Physics:
    """These mutators, with the three that a `GameState` has in place of their own."""
    values: State = {key: float(getattr(state.config, key)) for key in _MUTATORS if state.config}
    return physics._replace(**values)


def new_game_state(setup: Setup, ticks: int) -> Any:
    """A `GameState` with the setup's ball, pads and mutators, and no cars."""
    state = _rlgym().GameState()
    state.tick_count = ticks
    state.config = _rlgym().GameConfig()
    state.config.gravity = setup.physics.gravity
    state.config.boost_consumption = setup.physics.boost_consumption
    state.config.dodge_deadzone = setup.physics.dodge_deadzone
    ball = setup.ball
    state.ball = _new_body(ball[0], ball[1], ball[2], _UNTURNED)
    state.goal_scored = abs(ball.item(0, 1)) > setup.physics.goal_line
    state.boost_pad_timers = setup.pad_timers
    state.cars = {}
    return state


def new_car(fields: dict[str, Any], body_on_floor: bool | None = None) -> Any:
    """RLGym's car, from one of `car_fields`. `body_on_floor`, if it is known, becomes one more attribute."""
    if body_on_floor is None:
        car = _rlgym().Car()
    else:
        car = _car_without_slots()()
        car.body_on_floor = body_on_floor
    car.ball_touches = 0
    car.physics = _new_body(fields["position"], fields["velocity"], fields["angular_velocity"], fields["axes"])
    car.flip_torque = fields["flip_torque"]
    car.wheels_with_contact = tuple(map(bool, fields["wheels_with_contact"].tolist()))
    for field, attribute in _NUMBERS.items():
        setattr(car, attribute, fields[field])
    for flag in _FLAGS:
        setattr(car, flag, bool(fields[flag]))
    return car


@cache
def _rlgym() -> Any:
    load_rocketsim()
    from rlgym.rocket_league import api

    return api


@cache
def _car_without_slots() -> type:
    return type("Car", (_rlgym().Car,), {})


def _new_body(position: Array, velocity: Array, spin: Array, axes: Array) -> Any:
    body = _rlgym().PhysicsObject()
    body.position = position
    body.linear_velocity = velocity
    body.angular_velocity = spin
    body.rotation_mtx = axes.copy("F")  # as in RLGym's engine, since a product's rounding depends on the order
    return body


def _motion(body: Any) -> Array:
    """[3, 3]: its position, velocity and spin."""
    vectors = (body.position, body.linear_velocity, body.angular_velocity)
    return np.array([np.reshape(vector, 3) for vector in vectors], float)


def _record(car: Any) -> tuple[Any, ...]:
    """One entry of an array of dtype CAR."""
    fields: dict[str, Any] = {field: float(getattr(car, attribute)) for field, attribute in _NUMBERS.items()}
    fields |= {flag: bool(getattr(car, flag)) for flag in (*_FLAGS, *_DERIVED_FLAGS)}
    fields["position"], fields["velocity"], fields["angular_velocity"] = _motion(car.physics)
    fields["axes"] = np.reshape(car.physics.rotation_mtx, (3, 3))
    fields["flip_torque"] = np.reshape(car.flip_torque, 3)
    fields["wheels_with_contact"] = np.reshape(car.wheels_with_contact, 4)
    return tuple(fields.get(name, 0) for name in CAR.names or ())
