"""RLGym's `DefaultObs`, for every car of every arena at once."""

import math
from functools import cache

import numpy as np

from scrimmage.core.state import Array
from scrimmage.games.rocket_league.state import BALL_COLUMNS, PADS, PRIVATE_COLUMNS, VISIBLE_COLUMNS, ArenaState

DISTANCE_SCALE = 1 / 2300
OWN_CAR = BALL_COLUMNS + PADS + PRIVATE_COLUMNS  # the column where the observer's own car begins

_WORLD_SCALE = np.repeat([DISTANCE_SCALE, 1 / math.pi, 1 / 10], [6, 3, PADS]).astype(np.float32)
_CAR_SCALE = np.repeat([DISTANCE_SCALE, 1, DISTANCE_SCALE, 1 / math.pi, 1 / 100, 1], [3, 6, 3, 3, 1, 4]).astype("f4")
# Orange sees the field turned by half a circle: x and y change sign, and the pads come in reverse.
_WORLD_TURN = np.array([-1, -1, 1] * 3 + [1] * PADS, np.float32)
_WORLD_ORDER = np.r_[:BALL_COLUMNS, BALL_COLUMNS + PADS - 1 : BALL_COLUMNS - 1 : -1]
_CAR_TURN = np.array([-1, -1, 1] * 5 + [1] * 5, np.float32)


class DefaultObs:
    def __init__(self, team_size: int, zero_padding: int) -> None:
        self._team_size, self._size = team_size, OWN_CAR + 2 * zero_padding * VISIBLE_COLUMNS
        slots = 2 * team_size
        padding = [slots] * (zero_padding - team_size)  # the number of an extra, empty slot
        blue, orange = list(range(team_size)), list(range(team_size, slots))
        self._seen = np.array(
            [
                [own, *(mate for mate in team if mate != own), *padding, *others, *padding]
                for team, others in ((blue, orange), (orange, blue))
                for own in team
            ]
        )

    def __call__(self, state: ArenaState) -> Array:
        """[arenas, cars, 52 + 40 * zero_padding]"""
        (arenas, slots, _), half, world_end = state.cars.shape, self._team_size, BALL_COLUMNS + PADS
        obs = np.empty((arenas, slots, self._size), np.float32)
        world = state.world * _WORLD_SCALE
        obs[:, :half, :world_end] = world[:, None]
        obs[:, half:, :world_end] = (world[:, _WORLD_ORDER] * _WORLD_TURN)[:, None]
        obs[:, :, world_end:OWN_CAR] = state.cars[:, :, VISIBLE_COLUMNS : VISIBLE_COLUMNS + PRIVATE_COLUMNS]
        cars = np.zeros((arenas, slots + 1, VISIBLE_COLUMNS), np.float32)
        cars[:, :slots] = state.cars[:, :, :VISIBLE_COLUMNS] * _CAR_SCALE
        seen = cars.take(self._seen, axis=1)
        seen[:, half:] *= _CAR_TURN
        obs[:, :, OWN_CAR:] = seen.reshape(arenas, slots, -1)
        return obs


def default_obs(state: ArenaState, zero_padding: int | None = None) -> Array:
    """With the config's `zero_padding`, unless another is given."""
    return _builder(len(state.team) // 2, zero_padding or state.zero_padding)(state)


_builder = cache(DefaultObs)


def padding_of(obs_size: int) -> int | None:
    """The `zero_padding` with which `DefaultObs` has this size, if there is one."""
    padding, rest = divmod(obs_size - OWN_CAR, 2 * VISIBLE_COLUMNS)
    return padding if padding > 0 and not rest else None


def columns_with_more_padding(old_size: int, new_size: int) -> Array | None:
    """Where each entry of a `DefaultObs` stands in one with room for larger teams."""
    old, new = padding_of(old_size), padding_of(new_size)
    if not (old and new and old <= new):
        return None
    columns = np.arange(old_size)
    columns[OWN_CAR + old * VISIBLE_COLUMNS :] += (new - old) * VISIBLE_COLUMNS
    return columns
