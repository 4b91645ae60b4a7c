"""Gathers a tick's rows from many games."""

from collections.abc import Sequence
from struct import Struct
from typing import Any

import numpy as np

from scrimmage.core import columns
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.timesteps import Timesteps

LABEL = Struct("6i")  # game, seat, team, terminated, truncated, acting


class RowWriter:
    """One role's rows. Fill in `columns` from row `rows` on, and then `commit`."""

    def __init__(self, role: RoleSpec, capacity: int) -> None:
        self.role = role
        self.columns = columns.allocate(role.columns, capacity)
        self.obs = self.columns["obs"]
        self.mask = self.columns["mask"]
        self.row_shape = (role.obs.size,) if role.obs.is_array else None
        self.rows = 0
        self._flat_obs, self._width = self.obs.reshape(-1), role.obs.size
        self._labels = bytearray()
        self._rewards: list[float] = []

    def put_vectors(self, vectors: Sequence[Any]) -> bool:
        """Fill in several observations with one call. False unless each is a vector of the right length."""
        start = self.rows * self._width
        try:
            np.concatenate(vectors, out=self._flat_obs[start : start + len(vectors) * self._width])
        except (TypeError, ValueError):
            return False
        return min(map(len, vectors)) == self._width

    def commit(self, labels: bytes, rewards: list[float]) -> None:
        self._labels += labels
        self._rewards += rewards
        self.rows += len(rewards)

    def discard(self, game: int) -> None:
        """Take back the last rows, as far as they are this game's."""
        while self.rows and LABEL.unpack_from(self._labels, -LABEL.size)[0] == game:
            del self._labels[-LABEL.size :], self._rewards[-1]
            self.rows -= 1

    def finish(self) -> Timesteps:
        labels, reward = np.frombuffer(self._labels, np.int32).reshape(self.rows, -1).T, np.array(self._rewards, "f4")
        rows, self.rows, self._labels, self._rewards = self.rows, 0, bytearray(), []
        game, seat, team = labels[:3].copy()
        terminated, truncated, acting = labels[3:].astype(np.bool_, order="C")
        return Timesteps(
            game, seat, team, reward, terminated, truncated, acting, columns.take(self.columns, slice(rows))
        )
