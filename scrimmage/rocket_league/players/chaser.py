"""The ball-chaser: a scripted opponent that drives at the ball and never jumps. It reads `DefaultObs`."""

from functools import cache
from itertools import product

import numpy as np

from scrimmage.core.spaces import ActionSpace, RoleSpec
from scrimmage.core.state import Array
from scrimmage.rocket_league.parts.actions import ACTIONS, lookup_table
from scrimmage.rocket_league.parts.observations.default import DISTANCE_SCALE, OWN_CAR
from scrimmage.rocket_league.physics.columns import VISIBLE_COLUMNS

_GOAL = 5120j * DISTANCE_SCALE  # points on the floor are x + iy; every car sees itself attacking +y
_AIM_BEHIND_BALL = 70 * DISTANCE_SCALE

# Angles to the target, in radians.
_STRAIGHT = 0.08  # below this it does not steer
_BOOST = 0.35  # below this it boosts
_SLIDE = 1.6  # above this it uses the handbrake


def can_play(role: RoleSpec) -> bool:
    """Whether the role's spaces are those of `DefaultObs` and the table of 90 actions."""
    cars, rest = divmod(role.obs.size - OWN_CAR, VISIBLE_COLUMNS)
    return cars >= 1 and rest == 0 and role.action == ActionSpace.discrete(ACTIONS)


def chase(obs: Array, mask: Array | None, rng: np.random.Generator) -> Array:
    """An action for each row of `obs`, [rows]. It aims just behind the ball, as seen from the goal that it attacks."""
    ball = _on_the_floor(obs, 0)
    car = _on_the_floor(obs, OWN_CAR)
    nose = _on_the_floor(obs, OWN_CAR + 3)
    toward_goal = np.exp(1j * np.angle(_GOAL - ball))
    target = ball - _AIM_BEHIND_BALL * toward_goal
    angle = np.angle((target - car) * nose.conj())  # from the nose to the target

    steer = np.where(np.abs(angle) < _STRAIGHT, 0, np.sign(angle)).astype(np.intp)
    boosts = (np.abs(angle) < _BOOST).astype(np.intp)
    slides = (np.abs(angle) > _SLIDE).astype(np.intp)
    actions = _driving_actions()[steer + 1, boosts, slides]
    if mask is not None:
        is_allowed = mask[np.arange(len(obs)), actions]
        without_boost = _driving_actions()[steer + 1, 0, slides]
        actions = np.where(is_allowed, actions, without_boost)
    return np.asarray(actions)


def _on_the_floor(obs: Array, column: int) -> Array:
    """The vector that begins at this column, as x + iy."""
    point: Array = obs[:, column] + 1j * obs[:, column + 1]
    return point


@cache
def _driving_actions() -> Array:
    """The action at full throttle, by steer + 1, boost and handbrake."""
    rows = lookup_table().tolist()
    actions = np.zeros((3, 2, 2), int)
    for steer, boost, slide in product((-1, 0, 1), (0, 1), (0, 1)):
        controls = [1, steer, 0, steer, 0, 0, boost, slide]  # in the order of `CONTROLS`
        actions[steer + 1, boost, slide] = rows.index(controls)
    return actions
