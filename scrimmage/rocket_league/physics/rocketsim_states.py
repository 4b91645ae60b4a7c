"""Converts between RocketSim's states and the plain data of a `Setup`."""

from collections.abc import Mapping, Sequence
from struct import Struct
from typing import Any

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics.geometry import FLOOR_NORMAL
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim
from scrimmage.rocket_league.physics.setups import CAR, car_fields

_RECORD = Struct(f"2i{CAR.itemsize // 4 - 3}fi")

# A car's fields that are one attribute of RocketSim's, with that attribute's name.
_NUMBERS = {
    "boost": "boost",
    "respawn_timer": "demo_respawn_timer",
    "boosting_time": "time_spent_boosting",
    "supersonic_time": "supersonic_time",
    "handbrake": "handbrake_val",
    "jump_time": "jump_time",
    "air_time_since_jump": "air_time_since_jump",
    "flip_time": "flip_time",
    "autoflip_timer": "auto_flip_timer",
    "autoflip_direction": "auto_flip_torque_scale",
}
_FLAGS = {
    "on_ground": "is_on_ground",
    "has_jumped": "has_jumped",
    "is_jumping": "is_jumping",
    "has_double_jumped": "has_double_jumped",
    "has_flipped": "has_flipped",
    "is_flipping": "is_flipping",
    "is_autoflipping": "is_auto_flipping",
}


def axes_of(angles: Array) -> Array:
    """Pitch, yaw and roll, [cars, 3] -> [cars, 3, 3]. Stored episodes are replayed with RocketSim's rounding."""
    angle = load_rocketsim().Angle
    by_row = [angle(yaw, pitch, roll).as_rot_mat().as_numpy() for pitch, yaw, roll in angles.tolist()]
    return np.reshape(by_row, (-1, 3, 3)).swapaxes(1, 2)


def ball_state(motion: Sequence[float]) -> Any:
    """From the nine numbers of its position, velocity and spin."""
    sim = load_rocketsim()
    return sim.BallState(pos=sim.Vec(*motion[:3]), vel=sim.Vec(*motion[3:6]), ang_vel=sim.Vec(*motion[6:]))


def car_states(cars: Array) -> list[Any]:
    """From an array of dtype CAR."""
    sim = load_rocketsim()
    states = []
    for car in car_fields(cars):
        state = sim.CarState()
        state.pos = sim.Vec(*car["position"].tolist())
        state.vel = sim.Vec(*car["velocity"].tolist())
        state.ang_vel = sim.Vec(*car["angular_velocity"].tolist())
        state.rot_mat = sim.RotMat(*car["axes"].T.ravel().tolist())
        state.flip_rel_torque = sim.Vec(*car["flip_torque"].tolist())
        state.wheels_with_contact = tuple(map(bool, car["wheels_with_contact"].tolist()))
        state.last_controls.jump = bool(car["is_holding_jump"])
        state.is_demoed = car["respawn_timer"] > 0
        for field, attribute in _NUMBERS.items():
            setattr(state, attribute, car[field])
        for field, attribute in _FLAGS.items():
            setattr(state, attribute, bool(car[field]))
        states.append(state)
    return states


def has_body_on_floor(state: Any) -> bool:
    """Whether this car's body touched the floor in the last tick."""
    return bool(state.has_world_contact and state.world_contact_normal.z > FLOOR_NORMAL)


def car_records(cars: Sequence[tuple[Any, int, int]], slots: Mapping[int, int]) -> Array:
    """An array of dtype CAR, from each car's state, team and hitbox. `slots` is by car id, for the victims of bumps."""
    return np.frombuffer(bytearray().join(_record(*car, slots) for car in cars), CAR)


def _record(state: Any, team: int, hitbox: int, slots: Mapping[int, int]) -> bytes:
    """In the order of CAR's fields. Packing is several times as fast as filling an array."""
    axes = state.rot_mat
    x, y, z = zip(axes.forward.as_tuple(), axes.right.as_tuple(), axes.up.as_tuple(), strict=True)
    return _RECORD.pack(
        team,
        hitbox,
        *state.pos.as_tuple(),
        *state.vel.as_tuple(),
        *state.ang_vel.as_tuple(),
        *x,
        *y,
        *z,
        state.boost,
        state.demo_respawn_timer,
        *state.wheels_with_contact,
        state.is_on_ground,
        state.time_spent_boosting,
        state.supersonic_time,
        state.handbrake_val,
        state.last_controls.jump,
        state.has_jumped,
        state.is_jumping,
        state.jump_time,
        state.has_double_jumped,
        state.air_time_since_jump,
        state.has_flipped,
        state.is_flipping,
        state.flip_time,
        *state.flip_rel_torque.as_tuple(),
        state.is_auto_flipping,
        state.auto_flip_timer,
        state.auto_flip_torque_scale,
        state.car_contact_cooldown_timer,
        slots.get(state.car_contact_id, 0),
    )
