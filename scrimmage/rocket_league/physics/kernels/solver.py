"""Resolves a tick's contacts by sequential impulses. Overlaps are undone apart, so that they add no energy."""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.kernels.bodies import velocity_at
from scrimmage.rocket_league.physics.kernels.structs import DT, Body, Constraint, Contact, Scene
from scrimmage.rocket_league.physics.kernels.vectors import FAR, across

_ROUNDS = 10
_SETTLED = 0.01  # a round in which no speed changes by more than this is the last
_LEAST_BOUNCING_SPEED = 10.0
_OVERLAP_UNDONE = 0.8  # in one tick


@wp.func
def prepare_contacts(scene: wp.ref[Scene]) -> None:
    """Call this before the tick's accelerations have changed the velocities."""
    for index in range(scene.contact_count):
        first = scene.contacts[index].first
        second = scene.contacts[index].second
        _prepare(scene.contacts[index], scene.bodies[first], scene.bodies[second])


@wp.func
def solve(scene: wp.ref[Scene]) -> None:
    for _ in range(int(_ROUNDS)):
        change = float(0.0)
        for index in range(scene.contact_count):
            first = scene.contacts[index].first
            second = scene.contacts[index].second
            change = wp.max(change, _part(scene.contacts[index], scene.bodies[first], scene.bodies[second]))
        for index in range(scene.contact_count):
            first = scene.contacts[index].first
            second = scene.contacts[index].second
            change = wp.max(change, _rub(scene.contacts[index], scene.bodies[first], scene.bodies[second]))
        if change < _SETTLED:
            break


@wp.func
def _prepare(contact: wp.ref[Contact], a: wp.ref[Body], b: wp.ref[Body]) -> None:
    arm = contact.point - a.position
    other_arm = contact.point + contact.normal * contact.depth - b.position
    contact.push = _constraint(a, b, arm, other_arm, contact.normal)
    contact.push.target = _OVERLAP_UNDONE * contact.depth / DT
    if contact.only_pushes:
        return

    velocity = velocity_at(a, arm) - velocity_at(b, other_arm)
    closing = -wp.dot(velocity, contact.normal)
    contact.bounce = contact.push
    contact.bounce.target = wp.where(closing > _LEAST_BOUNCING_SPEED, contact.restitution * closing, 0.0)

    # Friction has one direction: the one in which the point is about to slide.
    by_torques = (wp.cross(a.angular_acceleration, arm) - wp.cross(b.angular_acceleration, other_arm)) * DT
    tangent = wp.normalize(across(velocity + (a.acceleration - b.acceleration) * DT + by_torques, contact.normal))
    contact.slide = _constraint(a, b, arm, other_arm, tangent)
    contact.slide.target = wp.dot(by_torques, tangent)  # Bullet's friction does not see this tick's torques


@wp.func
def _constraint(a: wp.ref[Body], b: wp.ref[Body], arm: vec3, other_arm: vec3, direction: vec3) -> Constraint:
    lever = wp.cross(arm, direction)
    other_lever = wp.cross(other_arm, direction)
    turn = a.inverse_inertia * lever
    other_turn = b.inverse_inertia * other_lever
    mass = 1.0 / (a.inverse_mass + b.inverse_mass + wp.dot(lever, turn) + wp.dot(other_lever, other_turn))
    return Constraint(direction, lever, other_lever, turn, other_turn, mass, 0.0, 0.0)


@wp.func
def _part(contact: wp.ref[Contact], a: wp.ref[Body], b: wp.ref[Body]) -> float:
    """Along the normal. Returns the change of speed."""
    change = float(0.0)
    inverse_masses = wp.vec2(a.inverse_mass, b.inverse_mass)
    if contact.depth > 0.0:
        change += _relax(contact.push, 0.0, FAR, inverse_masses, a.push, a.angular_push, b.push, b.angular_push)
    if not contact.only_pushes:
        change += _relax(
            contact.bounce, 0.0, FAR, inverse_masses, a.velocity, a.angular_velocity, b.velocity, b.angular_velocity
        )
    return change


@wp.func
def _rub(contact: wp.ref[Contact], a: wp.ref[Body], b: wp.ref[Body]) -> float:
    """Along the surface. Returns the change of speed."""
    if contact.only_pushes or contact.bounce.impulse <= 0.0:
        return 0.0
    most = contact.friction * contact.bounce.impulse
    inverse_masses = wp.vec2(a.inverse_mass, b.inverse_mass)
    return _relax(
        contact.slide, -most, most, inverse_masses, a.velocity, a.angular_velocity, b.velocity, b.angular_velocity
    )


@wp.func
def _relax(
    constraint: wp.ref[Constraint],
    least: float,
    most: float,
    inverse_masses: wp.vec2,
    velocity: wp.ref[vec3],
    spin: wp.ref[vec3],
    other_velocity: wp.ref[vec3],
    other_spin: wp.ref[vec3],
) -> float:
    """Bring the speed to its target, as far as a total impulse from `least` to `most` can."""
    speed = wp.dot(velocity - other_velocity, constraint.direction)
    speed += wp.dot(spin, constraint.lever) - wp.dot(other_spin, constraint.other_lever)
    total = wp.clamp(constraint.impulse + (constraint.target - speed) * constraint.mass, least, most)
    impulse = total - constraint.impulse
    constraint.impulse = total
    velocity += constraint.direction * (impulse * inverse_masses[0])
    spin += constraint.turn * impulse
    other_velocity -= constraint.direction * (impulse * inverse_masses[1])
    other_spin -= constraint.other_turn * impulse
    return wp.abs(impulse) / constraint.mass
