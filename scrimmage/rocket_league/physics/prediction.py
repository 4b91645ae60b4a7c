"""Where the ball will be if no car touches it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim

MOST_SECONDS = 10


class BallPrediction(NamedTuple):
    """Each is [arenas, 3] for one time, and [arenas, times, 3] for a list of them."""

    position: Array
    velocity: Array


def predict_ball(balls: Array, physics: Sequence[Physics], seconds: float | Sequence[float]) -> BallPrediction:
    """Play each ball on in an empty arena. `balls` is [arenas, 9]: position, velocity and spin."""
    ticks = np.rint(np.atleast_1d(seconds) * TICKS_PER_SECOND).astype(int)
    waits = np.diff(ticks, prepend=0).tolist()
    if min(waits, default=-1) < 0 or ticks[-1] > MOST_SECONDS * TICKS_PER_SECOND:
        raise UserError(f"The ball cannot be predicted for {seconds} s. Give rising times, from 0 to {MOST_SECONDS}.")
    paths = [_path(tuple(ball), rules, tuple(waits)) for ball, rules in zip(balls.tolist(), physics, strict=True)]
    motion = np.array(paths, np.float32)  # [arenas, times, 6]
    if np.ndim(seconds) == 0:
        motion = motion[:, 0]
    return BallPrediction(motion[..., :3], motion[..., 3:])


@lru_cache(maxsize=1024)  # several parts may ask in one tick, and a ball at rest stays so
def _path(ball: tuple[float, ...], physics: Physics, waits: tuple[int, ...]) -> list[tuple[float, ...]]:
    sim = load_rocketsim()
    arena = _empty_arena(physics)
    arena.ball.set_state(sim.BallState(pos=sim.Vec(*ball[:3]), vel=sim.Vec(*ball[3:6]), ang_vel=sim.Vec(*ball[6:])))
    path = []
    for wait in waits:
        arena.step(wait)
        later = arena.ball.get_state()
        path.append(later.pos.as_tuple() + later.vel.as_tuple())
    return path


@lru_cache(maxsize=16)
def _empty_arena(physics: Physics) -> Any:
    return physics.new_arena()
