"""Between RocketSim's states and RLGym's `GameState`."""

from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.rocket_league.game.setups import Setup, ball_state
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.arena import Arena
from scrimmage.rocket_league.physics.geometry import GOAL_LINE, PADS
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim

_COLOURS = ("blue", "orange")

# The numbers and flags of a car that the two libraries share: RLGym's name, and RocketSim's.
_CAR_FIELDS = {
    "demo_respawn_timer": "demo_respawn_timer",
    "wheels_with_contact": "wheels_with_contact",
    "supersonic_time": "supersonic_time",
    "boost_amount": "boost",
    "boost_active_time": "time_spent_boosting",
    "handbrake": "handbrake_val",
    "has_jumped": "has_jumped",
    "is_jumping": "is_jumping",
    "jump_time": "jump_time",
    "has_flipped": "has_flipped",
    "has_double_jumped": "has_double_jumped",
    "air_time_since_jump": "air_time_since_jump",
    "flip_time": "flip_time",
    "is_autoflipping": "is_auto_flipping",
    "autoflip_timer": "auto_flip_timer",
    "autoflip_direction": "auto_flip_torque_scale",
}
_read_car_fields = attrgetter(*_CAR_FIELDS.values())


def agent_names(teams: list[int]) -> list[str]:
    """As RLGym names them: blue-0, blue-1, orange-0."""
    return [f"{_COLOURS[team]}-{teams[:index].count(team)}" for index, team in enumerate(teams)]


def game_state_of(arena: Arena, slots: dict[Any, int], read: ArenaState, row: int) -> Any:
    """The arena as RLGym's engine would show it. It has just been read into this row. `slots` is by agent."""
    touches = read.touches[row].tolist()
    state = new_game_state(arena.physics, arena.ball.get_state())
    state.tick_count = arena.ticks
    state.boost_pad_timers = read.pad_timers[row].copy()
    cars = dict(arena.cars)
    for agent, slot in slots.items():
        simulated = cars[slot].get_state()
        car = new_car(simulated, cars[slot].team, arena.hitboxes[slot])
        car.ball_touches = int(touches[slot])
        if simulated.car_contact_cooldown_timer > 0:
            victims = [other for other, place in slots.items() if cars[place].id == simulated.car_contact_id]
            car.bump_victim_id = victims[0]
        state.cars[agent] = car
    return state


def game_state_for(setup: Setup, *, with_cars: bool) -> Any:
    """What a mutator is given to change."""
    state = new_game_state(setup.physics, setup.ball)
    state.tick_count = 0
    state.boost_pad_timers = np.zeros(PADS, np.float32)
    if with_cars:
        for agent, team, hitbox, car in zip(
            agent_names(setup.teams), setup.teams, setup.hitboxes, setup.cars, strict=True
        ):
            state.cars[agent] = new_car(car, team, hitbox)
    return state


def setup_of(state: Any, physics: Physics, name: str) -> Setup:
    """What the mutator of this name has made of it."""
    config = state.config
    physics = physics._replace(
        gravity=config.gravity, boost_consumption=config.boost_consumption, dodge_deadzone=config.dodge_deadzone
    )
    cars = list(state.cars.values())
    try:
        bodies = [state.ball, *(car.physics for car in cars)]
        motions = np.array([(body.position, body.linear_velocity, body.angular_velocity) for body in bodies], float)
        if not np.isfinite(motions).all():
            raise ValueError("a position or a velocity is not finite")
        position, velocity, spin = motions[0]
        return Setup(
            physics,
            ball_state(position, velocity, spin, physics),
            [int(car.team_num) for car in cars],
            [int(car.hitbox_type) for car in cars],
            [_simulated_car(car) for car in cars],
            np.asarray(state.boost_pad_timers, float).reshape(PADS).tolist(),
        )
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(
            f"game.rocket_league.{name} left a state that cannot be played ({error}). "
            "Give the ball and each car a position, a velocity and a spin, and each car a rotation."
        ) from None


@cache
def _rlgym() -> Any:
    load_rocketsim()
    from rlgym.rocket_league import api

    return api


def new_game_state(physics: Physics, ball: Any) -> Any:
    """With RocketSim's ball, and as yet no cars, pads or ticks."""
    state = _rlgym().GameState()
    state.config = _rlgym().GameConfig()
    state.config.gravity = physics.gravity
    state.config.boost_consumption = physics.boost_consumption
    state.config.dodge_deadzone = physics.dodge_deadzone
    state.ball = _new_body(ball)
    state.goal_scored = abs(ball.pos.y) > GOAL_LINE
    state.cars = {}
    return state


def _new_body(simulated: Any) -> Any:
    body = _rlgym().PhysicsObject()
    body.position = simulated.pos.as_numpy()
    body.linear_velocity = simulated.vel.as_numpy()
    body.angular_velocity = simulated.ang_vel.as_numpy()
    body.rotation_mtx = simulated.rot_mat.as_numpy().T  # RLGym has the axes as columns
    return body


def new_car(simulated: Any, team: int, hitbox: int) -> Any:
    """RLGym's car, from RocketSim's state of one."""
    car = _rlgym().Car()
    car.team_num = team
    car.hitbox_type = hitbox
    car.ball_touches = 0
    car.physics = _new_body(simulated)
    car.is_holding_jump = simulated.last_controls.jump
    car.flip_torque = simulated.flip_rel_torque.as_numpy()
    for name, value in zip(_CAR_FIELDS, _read_car_fields(simulated), strict=True):
        setattr(car, name, value)
    return car


def _simulated_car(car: Any) -> Any:
    sim = load_rocketsim()
    simulated = sim.CarState()
    simulated.pos = sim.Vec(*car.physics.position)
    simulated.vel = sim.Vec(*car.physics.linear_velocity)
    simulated.ang_vel = sim.Vec(*car.physics.angular_velocity)
    simulated.rot_mat = sim.RotMat(*car.physics.rotation_mtx.T.ravel())
    simulated.flip_rel_torque = sim.Vec(*car.flip_torque)
    simulated.last_controls.jump = bool(car.is_holding_jump)
    simulated.is_demoed = bool(car.is_demoed)
    simulated.is_on_ground = bool(car.on_ground)
    simulated.is_flipping = bool(car.is_flipping)
    for name, its_name in _CAR_FIELDS.items():
        value = getattr(car, name)
        setattr(simulated, its_name, value.item() if isinstance(value, np.generic) else value)
    return simulated
