"""A car's springs, tyres, engine, brakes and steering."""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.geometry import GRAVITY
from scrimmage.rocket_league.physics.kernels.bodies import CAR_MASS, inverse_mass_at, velocity_at
from scrimmage.rocket_league.physics.kernels.rays import NOTHING, WHEELS, Rays
from scrimmage.rocket_league.physics.kernels.structs import DT, Body, Car, Controls, Hitbox, Scene, Wheels
from scrimmage.rocket_league.physics.kernels.vectors import across, column, curve

SPRING_TRAVEL = 12.0  # each way from its rest

_SPRING_SLACK = 2.5  # a ray is this much shorter than the spring's full travel, and a spring this short bottoms out
_STIFFNESS = 500.0
_DAMPING_IN = 25.0
_DAMPING_OUT = 40.0
_FRONT_SPRING_SCALE = 35.75
_BACK_SPRING_SCALE = 54.265
_LEAST_TILT = 0.1  # the cosine between the car's up and the ground's normal
_CORRECTION = 0.2  # the share of a wheel's sinking or sliding that one tick undoes

_GRIP_SCALE = CAR_MASS / 3.0
_ENGINE = 400.0 * CAR_MASS / _GRIP_SCALE
_BRAKE = (14.25 + 1.0 / 3.0) * CAR_MASS
_BRAKE_PER_SPEED = 113.73963
_COASTING_BRAKE = 0.15
_STOPPING_SPEED = 25.0
_THROTTLE_DEADZONE = 0.001
_LEAST_SKID = 5.0
_HANDBRAKE_RISE = 5.0  # each second
_HANDBRAKE_FALL = 2.0

_power_by_speed = curve((0, 1), (1400, 0.1), (1410, 0))
_steer_by_speed = curve((0, 0.53356), (500, 0.3193), (1000, 0.18203), (1500, 0.1057), (1750, 0.08507), (3000, 0.03454))
_handbrake_steer_by_speed = curve((0, 0.39235), (2500, 0.1261))
_side_grip_by_slip = curve((0, 1), (1, 0.2))
_handbrake_rolling_grip_by_slip = curve((0, 0.5), (1, 0.9))
_HANDBRAKE_SIDE_GRIP = 0.1
_idle_grip_by_normal_height = curve((0, 0.1), (0.7075, 0.5), (1, 1))  # with no throttle, a car slides off a wall


@wp.struct
class Support:
    """What the wheels have found in this tick, and the impulses that they give the car."""

    wheels: int  # with contact
    is_on_world: bool
    normal: vec3  # of the ground
    impulse: vec3
    angular_impulse: vec3


@wp.func
def wheel_rays(body: wp.ref[Body], hitbox: Hitbox) -> Rays:
    rays = Rays()
    rays.direction = -column(body.axes, 2)
    for wheel in range(WHEELS):
        rays.origins[wheel] = body.position + body.axes * _mount(hitbox, wheel)
        rays.lengths[wheel] = _reach(hitbox, wheel) + SPRING_TRAVEL - _SPRING_SLACK
    return rays


@wp.func
def roll(
    scene: wp.ref[Scene], car: wp.ref[Car], body: wp.ref[Body], hitbox: Hitbox, rays: wp.ref[Rays], controls: Controls
) -> Support:
    """Find the impulses of the wheels that touch something, and set the wheels for the next tick."""
    car.handbrake += wp.where(controls.handbrake != 0.0, _HANDBRAKE_RISE, -_HANDBRAKE_FALL) * DT
    car.handbrake = wp.clamp(car.handbrake, 0.0, 1.0)
    throttle = wp.where(controls.boost != 0.0 and car.boost > 0.0, 1.0, controls.throttle)
    up = column(body.axes, 2)
    back_axle = column(body.axes, 1)
    front_axle = back_axle * wp.cos(car.wheels.steer_angle) - column(body.axes, 0) * wp.sin(car.wheels.steer_angle)

    support = Support()
    for wheel in range(WHEELS):
        ground = rays.hits[wheel]
        car.wheels_with_contact[wheel] = wp.where(ground == NOTHING, 0.0, 1.0)
        if ground == NOTHING:
            car.wheels.pushback[wheel] = 0.0
        else:
            normal = rays.normals[wheel]
            mount = body.axes * _mount(hitbox, wheel)
            arm = mount - up * rays.lengths[wheel]
            axle = wp.where(wheel < 2, front_axle, back_axle)
            compression = _reach(hitbox, wheel) - rays.lengths[wheel]
            if ground == scene.world:
                support.is_on_world = True
                _bottom_out(car.wheels, wheel, body, arm, normal, compression)
            lift = normal * _spring_impulse(car.wheels, wheel, body, arm, normal, compression)
            grip = _tyre_impulse(car.wheels, wheel, body, scene.bodies[ground], arm, normal, axle)
            _set_grip(car, wheel, velocity_at(body, mount), normal, axle, throttle)
            support.wheels += 1
            support.normal += normal
            support.impulse += lift + grip
            # The tyres act at the height of the car's centre, so that it never rolls over in a turn.
            support.angular_impulse += wp.cross(arm, lift) + wp.cross(across(arm, up), grip)
    support.normal = wp.normalize(support.normal)
    car.on_ground = support.wheels >= 3

    speed = wp.dot(body.velocity, column(body.axes, 0))
    _set_pedals(car, throttle, controls.handbrake != 0.0, speed)
    steer_angle = wp.lerp(_steer_by_speed(wp.abs(speed)), _handbrake_steer_by_speed(wp.abs(speed)), car.handbrake)
    car.wheels.steer_angle = steer_angle * controls.steer
    if support.is_on_world:
        _stick(body, support.normal, throttle != 0.0 or wp.abs(speed) > _STOPPING_SPEED)
    return support


@wp.func
def _mount(hitbox: Hitbox, wheel: int) -> vec3:
    mount = wp.where(wheel < 2, hitbox.front_mount, hitbox.back_mount)
    return vec3(mount[0], wp.where(wheel % 2 == 0, mount[1], -mount[1]), mount[2])


@wp.func
def _reach(hitbox: Hitbox, wheel: int) -> float:
    return wp.where(wheel < 2, hitbox.front_reach, hitbox.back_reach)


@wp.func
def _bottom_out(
    wheels: wp.ref[Wheels], wheel: int, body: wp.ref[Body], arm: vec3, normal: vec3, compression: float
) -> None:
    """The pushback then stays as it is until the wheel leaves the ground, or bottoms out again."""
    if compression > _SPRING_SLACK:
        change = _CORRECTION * (compression - _SPRING_SLACK) / DT - wp.dot(normal, velocity_at(body, arm))
        wheels.pushback[wheel] = wp.max(change / inverse_mass_at(body, arm, normal), 0.0) / float(WHEELS)


@wp.func
def _spring_impulse(
    wheels: wp.ref[Wheels], wheel: int, body: wp.ref[Body], arm: vec3, normal: vec3, compression: float
) -> float:
    tilt = wp.dot(normal, column(body.axes, 2))
    rise = wp.where(tilt > _LEAST_TILT, wp.dot(normal, velocity_at(body, arm)), 0.0)
    force = _STIFFNESS * wp.min(compression, SPRING_TRAVEL) - wp.where(rise < 0.0, _DAMPING_IN, _DAMPING_OUT) * rise
    if force <= 0.0:  # a spring never pulls
        return 0.0
    force *= wp.where(wheel < 2, _FRONT_SPRING_SCALE, _BACK_SPRING_SCALE) / wp.max(tilt, _LEAST_TILT)
    return force * DT + wheels.pushback[wheel]


@wp.func
def _tyre_impulse(
    wheels: wp.ref[Wheels], wheel: int, body: wp.ref[Body], ground: wp.ref[Body], arm: vec3, normal: vec3, axle: vec3
) -> vec3:
    """The ground may be the ball or a car, which feels nothing of it."""
    sideways = wp.normalize(across(axle, normal))
    ahead = wp.cross(sideways, normal)
    sliding = velocity_at(body, arm)
    rolling = sliding
    inverse_mass = inverse_mass_at(body, arm, sideways)
    if ground.inverse_mass > 0.0:
        grounds_arm = body.position + arm - ground.position
        sliding -= velocity_at(ground, grounds_arm)
        rolling -= velocity_at(ground, arm)  # RocketSim takes the car's own arm here
        inverse_mass += inverse_mass_at(ground, grounds_arm, sideways)
    side_force = -_CORRECTION * wp.dot(sliding, sideways) / inverse_mass
    braking = wp.clamp(_BRAKE_PER_SPEED * wp.dot(rolling, ahead), -wheels.brake, wheels.brake)
    force = ahead * ((wheels.engine - braking) * wheels.rolling_grip[wheel])
    force += sideways * (side_force * wheels.side_grip[wheel])
    return force * (_GRIP_SCALE * DT)


@wp.func
def _set_grip(car: wp.ref[Car], wheel: int, velocity: vec3, normal: vec3, axle: vec3, throttle: float) -> None:
    skid = wp.abs(wp.dot(velocity, axle))
    run = wp.abs(wp.dot(velocity, wp.cross(axle, normal)))
    slip = wp.where(skid > _LEAST_SKID, skid / (skid + run), 0.0)
    grip = wp.where(throttle == 0.0, _idle_grip_by_normal_height(normal[2]), 1.0)
    car.wheels.side_grip[wheel] = grip * _side_grip_by_slip(slip) * wp.lerp(1.0, _HANDBRAKE_SIDE_GRIP, car.handbrake)
    car.wheels.rolling_grip[wheel] = grip * wp.lerp(1.0, _handbrake_rolling_grip_by_slip(slip), car.handbrake)


@wp.func
def _set_pedals(car: wp.ref[Car], throttle: float, pulls_handbrake: bool, speed: float) -> None:
    """Sets the engine or the brake, and never both."""
    brake = float(0.0)
    if not pulls_handbrake:
        if wp.abs(throttle) < _THROTTLE_DEADZONE:
            brake = wp.where(wp.abs(speed) < _STOPPING_SPEED, 1.0, _COASTING_BRAKE)
        elif wp.abs(speed) > _STOPPING_SPEED and throttle * speed < 0.0:
            brake = 1.0
    power = _power_by_speed(wp.abs(speed)) * wp.where(car.on_ground, 1.0, 0.25)
    car.wheels.engine = wp.where(brake > 0.0, 0.0, _ENGINE * throttle * power)
    car.wheels.brake = _BRAKE * brake


@wp.func
def _stick(body: wp.ref[Body], normal: vec3, is_driving: bool) -> None:
    """The ground pulls the car, and a wall more so. The mutator of gravity does not change that."""
    steepness = wp.where(is_driving, 1.0 - wp.abs(normal[2]), 0.0)
    body.acceleration -= normal * (GRAVITY * (0.5 + steepness))
