"""RLGym's table of 90 actions, and the mask of those that can do nothing."""

from functools import cache

import numpy as np

from scrimmage.core.state import Array
from scrimmage.games.rocket_league.simulator import load_rocketsim
from scrimmage.games.rocket_league.state import ArenaState

ACTIONS = 90
CONTROLS = ("throttle", "steer", "pitch", "yaw", "roll", "jump", "boost", "handbrake")
_ON_ITS_ROOF_HEIGHT = 100  # below this, a jump can still turn a car over


@cache
def lookup_table() -> Array:
    """The controls of each action, [90, 8], in the order of `CONTROLS`."""
    load_rocketsim()
    from rlgym.rocket_league.action_parsers import LookupTableAction

    return np.array(LookupTableAction.make_lookup_table(), np.float32)


def useful_actions(state: ArenaState) -> Array:
    """The action mask, [arenas, cars, 90].

    It rules out boost with an empty tank, a jump with none left, and air control on the ground.
    """
    has_boost = (state.boost > 0) | (state.is_boosting > 0)
    has_jump = state.on_ground + state.has_flip + state.is_jumping > 0
    can_turn_over = state.position[..., 2] < _ON_ITS_ROOF_HEIGHT
    can_jump = has_jump | can_turn_over
    masks: Array = _masks()[state.on_ground.astype(np.intp), has_boost.astype(np.intp), can_jump.astype(np.intp)]
    return masks


@cache
def _masks() -> Array:
    """The mask for each situation, [on the ground, has boost, can jump, 90]."""
    pressed = dict(zip(CONTROLS, lookup_table().T != 0, strict=True))
    air_control = pressed["pitch"] | pressed["roll"]
    masks = np.ones((2, 2, 2, ACTIONS), np.bool_)
    masks[1, :, :] &= pressed["jump"] | ~air_control
    masks[:, 0, :] &= ~pressed["boost"]
    masks[:, :, 0] &= ~pressed["jump"]
    return masks
