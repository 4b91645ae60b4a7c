"""The ball-chaser: a scripted yardstick that drives at the ball and never jumps. It reads `DefaultObs`."""

from functools import cache

import numpy as np

from scrimmage.core.spaces import ActionSpace, RoleSpec
from scrimmage.core.state import Array
from scrimmage.games.rocket_league.actions import ACTIONS, lookup_table
from scrimmage.games.rocket_league.observations import DISTANCE_SCALE, OWN_CAR
from scrimmage.games.rocket_league.state import VISIBLE_COLUMNS

_GOAL = 5120j * DISTANCE_SCALE  # points on the floor are x + iy; every car sees itself attacking +y
_AIM_BEHIND_BALL = 70 * DISTANCE_SCALE
_STRAIGHT, _BOOST, _SLIDE = 0.08, 0.35, 1.6  # angles to the target, in radians


def can_play(role: RoleSpec) -> bool:
    cars, rest = divmod(role.obs.size - OWN_CAR, VISIBLE_COLUMNS)
    return cars >= 1 and rest == 0 and role.action == ActionSpace.discrete(ACTIONS)


def chase(obs: Array, mask: Array | None, rng: np.random.Generator) -> Array:
    ball, car, nose = (obs[:, column] + 1j * obs[:, column + 1] for column in (0, OWN_CAR, OWN_CAR + 3))
    target = ball - _AIM_BEHIND_BALL * np.exp(1j * np.angle(_GOAL - ball))
    angle = np.angle((target - car) * nose.conj())
    steer = np.where(np.abs(angle) < _STRAIGHT, 0, np.sign(angle)).astype(np.intp)
    slides = (np.abs(angle) > _SLIDE).astype(np.intp)
    actions = _driving_actions()[steer + 1, (np.abs(angle) < _BOOST).astype(np.intp), slides]
    if mask is not None:
        actions = np.where(mask[np.arange(len(obs)), actions], actions, _driving_actions()[steer + 1, 0, slides])
    return np.asarray(actions)


@cache
def _driving_actions() -> Array:
    """The action at full throttle, by steer + 1, boost and handbrake."""
    rows = lookup_table().tolist()
    return np.array(
        [
            [[rows.index([1, steer, 0, steer, 0, 0, boost, slide]) for slide in (0, 1)] for boost in (0, 1)]
            for steer in (-1, 0, 1)
        ]
    )
