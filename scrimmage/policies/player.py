"""A loaded policy in play, with what it remembers of the episode so far."""

from typing import TYPE_CHECKING, Any

import numpy as np

from scrimmage.core import columns
from scrimmage.core.columns import Columns, Layout
from scrimmage.core.errors import UserError
from scrimmage.core.state import Array

if TYPE_CHECKING:
    from scrimmage.policies.policy import Policy


class Player:
    """Plays one seat, or a batch of seats that keep their rows. Its methods take and give what the policy's do."""

    def __init__(self, policy: "Policy", state_columns: Layout, seed: int | None) -> None:
        self._policy = policy
        self._layout = state_columns
        self._state: Columns = {}  # empty until the first step after a reset
        self._rng = np.random.default_rng(seed)

    def reset(self, rows: Any = None) -> None:
        """A new episode begins: for all seats, or for some rows of the batch, given as numbers or as booleans."""
        if rows is None:
            self._state = {}
        for name, array in self._state.items():
            array[_chosen(rows, len(array))] = self._layout[name].default

    def act(self, obs: Any, mask: Any = None, deterministic: bool = True) -> Any:
        """The next action. Call this once for each decision: only this moves the memory on."""
        action, state = self._policy._act(obs, mask, deterministic, self._state_for, self._rng)
        self._state = {name: array.copy() for name, array in state.items()}
        return action

    def probabilities(self, obs: Any, mask: Any = None) -> Any:
        """Those with which `act` would now draw."""
        return self._policy._probabilities(obs, mask, self._state_for)

    def value(self, obs: Any, critic_obs: Any = None) -> Any:
        """The critic's estimate, if this is the next observation."""
        return self._policy._value(obs, critic_obs, self._state_for)

    def _state_for(self, rows: int) -> Columns:
        for array in self._state.values():
            if len(array) != rows:
                raise UserError(
                    f"This player remembers {len(array)} seat(s), and was given {rows}. Call reset() first, or make "
                    "a player for each seat."
                )
        return self._state or columns.allocate(self._layout, rows)


def _chosen(rows: Any, seats: int) -> Array:
    """An index for the seats that `rows` names. A repeated number gives away flags that came as 0 and 1."""
    index = np.ravel(rows)
    if index.dtype == bool and len(index) == seats:
        return index
    are_numbers = index.dtype.kind in "iu" or not len(index)
    if are_numbers and set(index.tolist()) <= set(range(seats)) and len(set(index.tolist())) == len(index):
        return index.astype(np.intp)
    raise UserError(f"reset takes different row numbers below {seats}, or {seats} booleans, and was given {rows!r}.")
