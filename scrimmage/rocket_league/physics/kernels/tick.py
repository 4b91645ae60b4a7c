"""The order of events in a tick, and the kernel that plays ticks."""

import warp as wp

from scrimmage.rocket_league.physics.hitboxes import CAR_REACH
from scrimmage.rocket_league.physics.kernels.ball import (
    ball_meets_car,
    ball_meets_world,
    ball_radius,
    begin_balls_tick,
    drag,
    end_balls_tick,
    is_asleep,
)
from scrimmage.rocket_league.physics.kernels.bodies import accelerate, are_within, box_of, is_in_play
from scrimmage.rocket_league.physics.kernels.boost import pick_up, recharge_pads
from scrimmage.rocket_league.physics.kernels.bumps import bump_each_other, freeze, wait_for_respawn
from scrimmage.rocket_league.physics.kernels.car_car import car_meets_car
from scrimmage.rocket_league.physics.kernels.car_world import car_meets_world
from scrimmage.rocket_league.physics.kernels.cars import begin_cars_tick, drive, end_cars_tick
from scrimmage.rocket_league.physics.kernels.measures import CarRow, WorldRow, measure
from scrimmage.rocket_league.physics.kernels.solver import prepare_contacts, solve
from scrimmage.rocket_league.physics.kernels.structs import (
    Arena,
    Body,
    Car,
    Contact,
    Controls,
    Hitbox,
    Node,
    Scene,
    Stadium,
    Triangle,
)

wp.set_module_options({"enable_backward": False})


@wp.func
def play_tick(
    stadium: wp.ref[Stadium], arena: wp.ref[Arena], scene: wp.ref[Scene], controls: wp.array[Controls]
) -> None:
    slots = scene.ball
    recharge_pads(arena)
    begin_balls_tick(scene.bodies[scene.ball], arena.mutators)
    for slot in range(slots):
        if scene.cars[slot].respawn_timer > 0.0:
            wait_for_respawn(arena, slot, scene.cars[slot], scene.bodies[slot])
        if is_in_play(scene.cars[slot]):
            begin_cars_tick(stadium, scene.cars[slot], scene.bodies[slot], arena.mutators)
    for slot in range(slots - 1, -1, -1):  # RocketSim's order, which counts when one car's wheel is on another
        if is_in_play(scene.cars[slot]):
            drive(stadium, scene, slot, scene.cars[slot], scene.bodies[slot], controls[slot], arena.mutators)
    drag(scene.bodies[scene.ball])

    _find_contacts(stadium, arena, scene)
    prepare_contacts(scene)
    for body in range(scene.world):
        accelerate(scene.bodies[body])
    solve(scene)

    end_balls_tick(stadium, scene.bodies[scene.ball], arena.mutators)
    for slot in range(slots):
        if is_in_play(scene.cars[slot]):
            end_cars_tick(stadium, scene.cars[slot], scene.bodies[slot])
            pick_up(stadium, arena, scene.cars[slot], scene.bodies[slot])
        elif scene.bodies[slot].is_demolished:
            freeze(scene.bodies[slot])
    arena.tick += 1


@wp.func
def _find_contacts(stadium: wp.ref[Stadium], arena: wp.ref[Arena], scene: wp.ref[Scene]) -> None:
    scene.contact_count = 0
    for slot in range(scene.ball):
        if is_in_play(scene.cars[slot]):
            box = box_of(stadium, scene.cars[slot], scene.bodies[slot])
            car_meets_world(stadium, scene, slot, box)
            if are_within(scene.bodies[slot], scene.bodies[scene.ball], CAR_REACH + ball_radius(arena.mutators)):
                ball_meets_car(scene, arena, slot, box)
    if not is_asleep(scene.bodies[scene.ball]):
        ball_meets_world(stadium, scene, arena.mutators)

    start = scene.contact_count
    for second in range(scene.ball):
        for first in range(second + 1, scene.ball):  # RocketSim has the later car first
            is_near = are_within(scene.bodies[first], scene.bodies[second], 2.0 * CAR_REACH)
            if is_near and is_in_play(scene.cars[first]) and is_in_play(scene.cars[second]):
                a = box_of(stadium, scene.cars[first], scene.bodies[first])
                b = box_of(stadium, scene.cars[second], scene.bodies[second])
                car_meets_car(scene, first, second, a, b)
    for contact in range(start, scene.contact_count):
        bump_each_other(scene, contact, arena.mutators)


@wp.kernel
def advance(
    ticks: wp.array[int],
    controls: wp.array3d[Controls],  # [arenas, slots, ticks]; the last of them stay
    triangles: wp.array[Triangle],
    nodes: wp.array[Node],
    cells: wp.array3d[wp.vec2i],
    hitboxes: wp.array[Hitbox],
    pads: wp.array[wp.vec3],
    nearest_pad: wp.array2d[int],
    contacts: wp.array2d[Contact],
    arenas: wp.array[Arena],
    bodies: wp.array2d[Body],
    cars: wp.array2d[Car],
    world_rows: wp.array[WorldRow],
    car_rows: wp.array2d[CarRow],
) -> None:
    """Play each arena's ticks, and write its rows."""
    arena = wp.tid()
    slots = cars.shape[1]
    stadium = Stadium(triangles, nodes, cells, hitboxes, pads, nearest_pad)
    scene = Scene(bodies[arena], cars[arena], contacts[arena], 0, slots, slots + 1)
    for tick in range(ticks[arena]):
        play_tick(stadium, arenas[arena], scene, controls[arena, :, wp.min(tick, controls.shape[2] - 1)])
    measure(arenas[arena], bodies[arena], cars[arena], world_rows[arena], car_rows[arena])
