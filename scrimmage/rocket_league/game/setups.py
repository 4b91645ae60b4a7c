"""An arena's first state, in RocketSim's own terms."""

from typing import Any, NamedTuple

from scrimmage.core.state import Array
from scrimmage.rocket_league.parts.starts.basic import Start
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim

_WHEELS_DOWN_HEIGHT = 30
_FLIP_IS_OVER = 1.0  # seconds
_NUDGE = -0.001  # RocketSim lets a ball with no velocity sleep, even in the air


class Setup(NamedTuple):
    """The lists have an entry for each car, but for the pads'."""

    physics: Physics
    ball: Any
    teams: list[int]
    hitboxes: list[int]
    cars: list[Any]
    pad_timers: list[float]

    @classmethod
    def of_start(cls, start: Start, physics: Physics) -> "Setup":
        ball = ball_state(start.ball_position, start.ball_velocity, start.ball_angular_velocity, physics)
        cars = [_car_state(start, index) for index in range(len(start.team))]
        hitboxes = start.hitbox.astype(int).tolist()
        return cls(physics, ball, start.team.tolist(), hitboxes, cars, start.pad_timers.tolist())


def ball_state(position: Array, velocity: Array, spin: Array, physics: Physics) -> Any:
    """A ball that falls if it is in the air, and that stands on the floor however large it is."""
    ball = load_rocketsim().BallState()
    _set_motion(ball, position, velocity, spin)
    resting_height = physics.ball_resting_height
    if physics.ball_size > 1:
        ball.pos.z = max(ball.pos.z, resting_height)
    if ball.pos.z > resting_height + 1 and not velocity.any():
        ball.vel.z = _NUDGE
    return ball


def _car_state(start: Start, index: int) -> Any:
    sim = load_rocketsim()
    car = sim.CarState()
    _set_motion(car, start.position[index], start.velocity[index], start.angular_velocity[index])
    pitch, yaw, roll = start.angles[index].tolist()
    car.rot_mat = sim.Angle(yaw, pitch, roll).as_rot_mat()
    car.boost = float(start.boost[index])
    car.is_on_ground = bool(start.position[index][2] < _WHEELS_DOWN_HEIGHT)
    car.wheels_with_contact = (car.is_on_ground,) * 4
    if not start.has_flip[index] and not car.is_on_ground:
        car.has_jumped = True
        car.has_flipped = True
        car.flip_time = _FLIP_IS_OVER
    return car


def _set_motion(body: Any, position: Array, velocity: Array, spin: Array) -> None:
    sim = load_rocketsim()
    body.pos = sim.Vec(*map(float, position))
    body.vel = sim.Vec(*map(float, velocity))
    body.ang_vel = sim.Vec(*map(float, spin))
