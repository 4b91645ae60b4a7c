"""Where the ball will be if no car touches it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array
from scrimmage.rocket_league.physics import rocketsim_simulator
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND
from scrimmage.rocket_league.physics.simulator import SimulatorName

MOST_SECONDS = 10


class BallPrediction(NamedTuple):
    """Each is [arenas, 3] for one time, and [arenas, times, 3] for a list of them."""

    position: Array
    velocity: Array


def ball_prediction(
    simulator: SimulatorName, balls: Array, physics: Array, seconds: float | Sequence[float]
) -> BallPrediction:
    """Play each ball on in an empty arena. `balls` is [arenas, 9]: position, velocity and spin.

    `physics` is packed, [arenas, 11]. Warp also takes tensors, and then answers on their device.
    """
    ticks = np.rint(np.atleast_1d(seconds) * TICKS_PER_SECOND).astype(int)
    if not len(ticks) or np.diff(ticks, prepend=0).min() < 0 or ticks[-1] > MOST_SECONDS * TICKS_PER_SECOND:
        raise UserError(f"The ball cannot be predicted for {seconds} s. Give rising times, from 0 to {MOST_SECONDS}.")
    if simulator == "rocketsim":
        motion = rocketsim_simulator.predict_ball(balls, physics, ticks)  # [arenas, times, 6]
    else:
        from scrimmage.rocket_league.physics import warp_simulator  # which an exported bot lacks

        motion = warp_simulator.predict_ball(balls, physics, ticks)
    if np.ndim(seconds) == 0:
        motion = motion[:, 0]
    return BallPrediction(motion[..., :3], motion[..., 3:])
