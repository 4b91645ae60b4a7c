"""The list of a tick's contacts. None is kept for the next tick."""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.kernels.structs import Contact, Scene

_MOST_WITH_A_PART = 4  # of the mesh


@wp.struct
class Touch:
    """Where two shapes meet."""

    point: vec3  # on the first
    normal: vec3  # toward the first
    depth: float  # below 0 if there is a gap


@wp.struct
class Material:
    friction: float
    restitution: float
    only_pushes: bool


@wp.struct
class Manifold:
    """A body's contacts with one part of the mesh. They are the last in the list."""

    part: int
    start: int


@wp.func
def add_contact(scene: wp.ref[Scene], first: int, second: int, touch: Touch, material: Material) -> None:
    """If the list is full, the contact waits for a later tick. There is room for all but those between cars."""
    if scene.contact_count < scene.contacts.shape[0]:
        _fill(scene.contacts[scene.contact_count], first, second, touch, material)
        scene.contact_count += 1


@wp.func
def add_mesh_contact(
    scene: wp.ref[Scene], manifold: wp.ref[Manifold], part: int, body: int, touch: Touch, material: Material
) -> None:
    """A manifold holds four contacts. A fifth takes the place of one."""
    if part != manifold.part:
        manifold.part = part
        manifold.start = scene.contact_count
    if scene.contact_count - manifold.start < _MOST_WITH_A_PART:
        add_contact(scene, body, scene.world, touch, material)
    else:
        _fill(scene.contacts[_least_needed(scene, manifold.start, touch)], body, scene.world, touch, material)
    scene.bodies[body].touches_mesh = True


@wp.func
def _fill(contact: wp.ref[Contact], first: int, second: int, touch: Touch, material: Material) -> None:
    contact.first = first
    contact.second = second
    contact.point = touch.point
    contact.normal = touch.normal
    contact.depth = touch.depth
    contact.friction = material.friction
    contact.restitution = material.restitution
    contact.only_pushes = material.only_pushes


@wp.func
def _least_needed(scene: wp.ref[Scene], start: int, touch: Touch) -> int:
    """The contact without which the others and the new one span the largest area. The deepest always stays."""
    deepest = int(-1)
    depth = touch.depth
    for each in range(_MOST_WITH_A_PART):
        if scene.contacts[start + each].depth > depth:
            deepest = each
            depth = scene.contacts[start + each].depth

    areas = wp.vec4()
    for left_out in range(_MOST_WITH_A_PART):
        a = scene.contacts[start + wp.where(left_out > 0, 0, 1)].point
        b = scene.contacts[start + wp.where(left_out > 1, 1, 2)].point
        c = scene.contacts[start + wp.where(left_out > 2, 2, 3)].point
        areas[left_out] = wp.where(left_out == deepest, 0.0, wp.length_sq(wp.cross(touch.point - a, c - b)))
    return start + int(wp.argmax(areas))
