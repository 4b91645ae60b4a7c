"""Gathers a tick's rows from many games."""

from collections.abc import Sequence
from struct import Struct
from typing import Any

import numpy as np

from scrimmage.core import columns
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.timesteps import Timesteps
from scrimmage.games.masks import legal_actions

LABEL = Struct("6i")  # game, seat, team, terminated, truncated, acting


class RowWriter:
    """Gathers up to `capacity` rows of one role. Fill in `columns` from row `rows` on, and then `commit`."""

    def __init__(self, role: RoleSpec, capacity: int, *, masks_are_additive: bool = False) -> None:
        self.role = role
        self.columns = columns.allocate(role.columns, capacity)
        self.obs = self.columns["obs"]
        self.mask = np.ones(self.columns["mask"].shape)  # as the games give them, until `finish` reads them all at once
        self._masks_are_additive = masks_are_additive
        # The shape of an observation that needs no flattening. uint8 is always flattened, which checks its range.
        self.row_shape = (role.obs.size,) if role.obs.is_array and role.obs.dtype == "float32" else None
        self.rows = 0
        self._flat_obs = self.obs.reshape(-1)
        self._width = role.obs.size
        self._labels = bytearray()
        self._rewards: list[float] = []

    def put_vectors(self, vectors: Sequence[Any]) -> bool:
        """Fill in several observations with one call. False unless each is a vector of the right length."""
        start = self.rows * self._width
        end = start + len(vectors) * self._width
        try:
            np.concatenate(vectors, out=self._flat_obs[start:end])
        except (TypeError, ValueError):
            return False
        return min(map(len, vectors)) == self._width  # the total is right, so if none is short, none is long

    def commit(self, labels: bytes, rewards: list[float]) -> None:
        """Complete the rows that were just filled in, with a packed `LABEL` and a reward for each."""
        self._labels += labels
        self._rewards += rewards
        self.rows += len(rewards)

    def discard(self, game: int) -> None:
        """Remove this game's rows from the end."""
        while self.rows:
            last_game = LABEL.unpack_from(self._labels, -LABEL.size)[0]
            if last_game != game:
                break
            del self._labels[-LABEL.size :]
            del self._rewards[-1]
            self.rows -= 1

    def finish(self) -> Timesteps:
        """Return the rows, and clear the writer. Their columns are views, valid until the next row is filled in."""
        labels = np.frombuffer(self._labels, np.int32).reshape(self.rows, -1).T  # [6, rows]
        game, seat, team = labels[:3].copy()
        terminated, truncated, acting = labels[3:].astype(np.bool_, order="C")
        reward = np.array(self._rewards, np.float32)
        filled = columns.take(self.columns, slice(self.rows))
        if self.role.masked:
            filled["mask"] = legal_actions(self.mask[: self.rows], is_additive=self._masks_are_additive)

        self.rows = 0
        self._labels = bytearray()
        self._rewards = []
        return Timesteps(game, seat, team, reward, terminated, truncated, acting, filled)
