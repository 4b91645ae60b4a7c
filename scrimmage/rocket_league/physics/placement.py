"""Whether a setup's bodies are in places from which play can begin."""

import numpy as np

from scrimmage.rocket_league.physics.geometry import BACK_OF_NET, CEILING, SIDE_WALL
from scrimmage.rocket_league.physics.setups import Setup

_LOWEST = np.array([-SIDE_WALL, -BACK_OF_NET, 0])
_HIGHEST = np.array([SIDE_WALL, BACK_OF_NET, CEILING])


def what_is_wrong(setup: Setup) -> str | None:
    """A phrase such as "the ball is outside the arena", or None. All of the setup's numbers are finite."""
    positions = np.vstack([setup.ball[0], setup.cars["position"]])
    is_outside = ((positions < _LOWEST) | (positions > _HIGHEST)).any(axis=1)
    if not is_outside.any():
        return None
    return "the ball is outside the arena" if is_outside[0] else "a car is outside the arena"
