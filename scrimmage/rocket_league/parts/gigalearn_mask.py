"""GigaLearn's mask for the 90 actions of `lookup`. Its quirks are kept, since its bots have trained with them."""

from functools import cache

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.arrays import AnyArray
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.actions import controls_pressed, lookup_table, mask_by_situation

_GROUND_ACTIONS = 24  # the table begins with them


def gigalearn_mask(state: ArenaState) -> AnyArray:
    """[arenas, cars, 90]"""
    can_jump = state.on_ground + state.has_flip + state.body_on_floor > 0
    return mask_by_situation(state, _masks_by_situation(), state.boost > 0, can_jump)


@cache
def _masks_by_situation() -> Array:
    """[on the ground, has boost, can jump, 90]"""
    rows = lookup_table()
    pressed = controls_pressed(rows)
    index = np.arange(len(rows))
    is_for_the_ground = index < _GROUND_ACTIONS
    is_for_the_air = (index > _GROUND_ACTIONS) & ~pressed["jump"]  # so the first action for the air is never allowed
    throttle = rows[:, 0]
    only_yaws = is_for_the_ground & (throttle == pressed["boost"]) & (pressed["yaw"] == pressed["handbrake"])

    masks = np.zeros((2, 2, 2, len(rows)), np.bool_)
    masks[0] = is_for_the_air | only_yaws
    masks[1] = is_for_the_ground
    masks[:, 0] &= ~pressed["boost"]
    masks[:, :, 1] |= pressed["jump"]  # even a jump with boost, on an empty tank
    return masks
