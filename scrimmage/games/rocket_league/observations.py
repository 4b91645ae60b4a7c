"""RLGym's `DefaultObs`, for every car of every arena at once."""

import math
from functools import cache

import numpy as np

from scrimmage.core.state import Array
from scrimmage.games.rocket_league.state import BALL_COLUMNS, PADS, PRIVATE_COLUMNS, VISIBLE_COLUMNS, ArenaState

DISTANCE_SCALE = 1 / 2300
OWN_CAR = BALL_COLUMNS + PADS + PRIVATE_COLUMNS  # the column where the observer's own car begins

_WORLD_COLUMNS = BALL_COLUMNS + PADS
_WORLD_SCALE = np.array(
    [DISTANCE_SCALE] * 6  # the ball's position and velocity
    + [1 / math.pi] * 3  # its angular velocity
    + [1 / 10] * PADS,  # the pads' timers
    np.float32,
)
_CAR_SCALE = np.array(
    [DISTANCE_SCALE] * 3  # position
    + [1] * 6  # forward and up
    + [DISTANCE_SCALE] * 3  # velocity
    + [1 / math.pi] * 3  # angular velocity
    + [1 / 100]  # boost
    + [1] * 4,  # the respawn timer and three flags
    np.float32,
)

# Orange sees the field turned by half a circle: x and y change sign, and the pads come in reverse.
_WORLD_TURN = np.array([-1, -1, 1] * 3 + [1] * PADS, np.float32)
_WORLD_ORDER = np.array([*range(BALL_COLUMNS), *reversed(range(BALL_COLUMNS, _WORLD_COLUMNS))])
_CAR_TURN = np.array([-1, -1, 1] * 5 + [1] * 5, np.float32)


class DefaultObs:
    """Builds each car's observation: the ball, the pads, its private columns, itself, its mates and its opponents.

    Each team is padded with zeros to `zero_padding` cars.
    """

    def __init__(self, team_size: int, zero_padding: int) -> None:
        self._team_size = team_size
        self._size = OWN_CAR + 2 * zero_padding * VISIBLE_COLUMNS
        slots = 2 * team_size
        padding = [slots] * (zero_padding - team_size)  # the number of an extra, empty slot
        blue = list(range(team_size))
        orange = list(range(team_size, slots))
        seen = []
        for team, opponents in ((blue, orange), (orange, blue)):
            for own in team:
                mates = [slot for slot in team if slot != own]
                seen.append([own, *mates, *padding, *opponents, *padding])
        self._seen = np.array(seen)  # [cars, 2 * zero_padding]: the slots that each car sees, in order

    def __call__(self, state: ArenaState) -> Array:
        """The observations, [arenas, cars, 52 + 40 * zero_padding]."""
        arenas, slots, _ = state.cars.shape
        half = self._team_size  # blue's slots are below this, and orange's from it on
        obs = np.empty((arenas, slots, self._size), np.float32)

        world = state.world * _WORLD_SCALE
        turned_world = world[:, _WORLD_ORDER] * _WORLD_TURN
        obs[:, :half, :_WORLD_COLUMNS] = world[:, None]
        obs[:, half:, :_WORLD_COLUMNS] = turned_world[:, None]

        obs[:, :, _WORLD_COLUMNS:OWN_CAR] = state.cars[:, :, VISIBLE_COLUMNS : VISIBLE_COLUMNS + PRIVATE_COLUMNS]

        cars = np.zeros((arenas, slots + 1, VISIBLE_COLUMNS), np.float32)  # the last slot stays empty, for padding
        cars[:, :slots] = state.cars[:, :, :VISIBLE_COLUMNS] * _CAR_SCALE
        seen = cars.take(self._seen, axis=1)  # [arenas, observer, car seen, columns]
        seen[:, half:] *= _CAR_TURN
        obs[:, :, OWN_CAR:] = seen.reshape(arenas, slots, -1)
        return obs


def default_obs(state: ArenaState, zero_padding: int | None = None) -> Array:
    """RLGym's `DefaultObs`, [arenas, cars, size], with the config's `zero_padding` unless another is given."""
    team_size = len(state.team) // 2
    build = _builder(team_size, zero_padding or state.zero_padding)
    return build(state)


_builder = cache(DefaultObs)


def padding_of(obs_size: int) -> int | None:
    """The `zero_padding` with which `DefaultObs` has this size, if there is one."""
    padding, rest = divmod(obs_size - OWN_CAR, 2 * VISIBLE_COLUMNS)
    if padding <= 0 or rest:
        return None
    return padding


def columns_with_more_padding(old_size: int, new_size: int) -> Array | None:
    """Where each entry of a `DefaultObs` stands in one with room for larger teams. None if the sizes are not such."""
    old = padding_of(old_size)
    new = padding_of(new_size)
    if old is None or new is None or old > new:
        return None
    columns = np.arange(old_size)
    first_opponent = OWN_CAR + old * VISIBLE_COLUMNS
    columns[first_opponent:] += (new - old) * VISIBLE_COLUMNS  # past the room for more mates
    return columns
