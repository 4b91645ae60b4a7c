"""The actions that a trainer gives to the vector env: their space, and their checks."""

import reprlib
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace


def gymnasium_space(space: ActionSpace) -> spaces.Space[Any]:
    """The Gymnasium action space of one seat."""
    if space.kind == "continuous":
        low, high = (np.array(bound, np.float32).reshape(space.shape) for bound in (space.low, space.high))
        return spaces.Box(low, high)
    if space.kind == "multi_binary":
        return spaces.MultiBinary(space.shape)
    if space.kind == "discrete":
        return spaces.Discrete(space.choices[0])
    return spaces.MultiDiscrete(np.reshape(space.choices, space.shape))


class ActionReader:
    """Turns what `step` is given into rows, [games, seats, width]."""

    def __init__(self, space: ActionSpace, games: int, seats: int, device: torch.device) -> None:
        self._space = space
        self._shape = (games, seats, *space.shape)
        self._device = device
        choices = space.choices or (2,) * space.width
        self._highest = torch.tensor(choices, device=device) - 1

    def rows(self, given: Any) -> Tensor:
        """A tensor on the env's device is taken as it is. An array or a list is uploaded."""
        actions = given if isinstance(given, Tensor) else self._from_the_host(given)
        if actions.device != self._device:
            raise UserError(
                f"The actions are on {actions.device}, and the games are on {self._device}. "
                "Move them with actions.to(env.device)."
            )
        games, seats, *_ = self._shape
        as_rows = (games, seats, self._space.width)
        if tuple(actions.shape) not in (self._shape, as_rows):
            raise UserError(
                f"The actions have the shape {tuple(actions.shape)}. Give one for each game and seat: {self._shape}."
            )
        if self._space.kind == "continuous":
            return actions.detach().float().reshape(as_rows)
        if actions.is_floating_point() or actions.is_complex():
            raise UserError(
                f"The actions are {actions.dtype}, but they are choices. Give whole numbers, as torch.int64."
            )
        return actions.long().reshape(as_rows)

    def within_range(self, rows: Tensor, acts: Tensor) -> tuple[Tensor, Tensor | None]:
        """The actions clamped to their range, and the games where a seat that `acts`, [games, seats], was out of it.

        On a CPU that raises an error instead. On a GPU it cannot, since reading the result would wait for the device.
        """
        if self._space.kind == "continuous":
            return rows, None
        safe = torch.minimum(rows.clamp(min=0), self._highest)
        is_wrong = (safe != rows).any(dim=2) & acts
        if self._device.type != "cpu":
            return safe, is_wrong.any(dim=1)
        for game, seat in np.argwhere(is_wrong.numpy())[:1].tolist():
            given, highest = (each.squeeze().tolist() for each in (rows[game, seat], self._highest))
            raise UserError(f"Seat {seat} of game {game} was given the action {given}. Choose from 0 to {highest}.")
        return safe, None

    def _from_the_host(self, actions: Any) -> Tensor:
        try:
            return torch.from_numpy(np.array(actions, order="C")).to(self._device)
        except (TypeError, ValueError):
            raise UserError(f"The actions are {reprlib.repr(actions)}. Give a tensor of shape {self._shape}.") from None
