"""Flattens a vector env's observations, and converts actions to the env's form. Works on arrays and on tensors."""

from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace, ObsSpace, Part
from scrimmage.games.vector.arrays import AnyArray, ArrayKind, Content, is_array

Shape = tuple[int, ...]


def leaf_of(observations: Any, part: Part) -> Any:
    """The array at the part's path in nested observations."""
    for key in part.path:
        try:
            if is_array(observations):
                raise KeyError(key)
            observations = observations[key]
        except (LookupError, TypeError):
            raise UserError(
                f"The vector env's observations have no part {part.name!r}. "
                "Nest them as single_observation_space does, with all the games' values in each array."
            ) from None
    return observations


def wrong_shape(what: str, array: AnyArray, leading: Shape, rest: Shape = ()) -> UserError:
    """The error for an array of the wrong shape. `leading` is (games,), (games, seats) or ()."""
    axes = ", ".join([*("games", "seats")[: len(leading)], *map(str, rest)])
    return UserError(
        f"The vector env gave {what} in the shape {tuple(array.shape)}. Return the shape {(*leading, *rest)}, "
        f"which is [{axes}]. Only an env with `teams` has an axis for the seats."
    )


class ObsFlattener:
    """Lays observations out as `ObsSpace.flatten` does, for all games at once."""

    def __init__(self, space: ObsSpace, dtype: str, kind: ArrayKind) -> None:
        self._parts = space.parts
        self._dtype = dtype
        self._kind = kind
        # For each part that is one-hot encoded, and each of its entries: the values that the entry can take.
        self._values = {
            part.path: [kind.adopt(np.arange(first, first + count)) for first, count in part.categories]
            for part in space.parts
        }

    def __call__(self, observations: Any, leading: Shape, what: str = "its observations") -> AnyArray:
        """Arrays of [*leading, ...] -> [*leading, size]."""
        pieces = []
        for part in self._parts:
            label = f"the part {part.name!r} of {what}" if part.path else what
            leaf = leaf_of(observations, part)
            values = self._kind.require(leaf if leading else self._kind.adopt(leaf), label, self._content(part))
            shape = tuple(values.shape)
            rest = shape[len(leading) :]
            if shape[: len(leading)] != leading or not (rest == part.shape or part.takes(rest)):
                raise wrong_shape(label, values, leading, part.shape)
            if len(rest) != 1:
                values = values.reshape(*leading, -1)
            pieces += self._one_hot(part, values) if part.categories else [self._kind.cast(values, self._dtype)]
        return pieces[0] if len(pieces) == 1 else self._kind.xp.concat(pieces, axis=-1)

    def _content(self, part: Part) -> Content:
        if part.categories:
            return "whole numbers"
        return "uint8" if self._dtype == "uint8" else "numbers"

    def _one_hot(self, part: Part, values: AnyArray) -> list[AnyArray]:
        """One-hot blocks. A value out of range becomes NaN, and aborts its episode. Raising would wait for the GPU."""
        blocks = []
        for entry, possible in enumerate(self._values[part.path]):
            is_equal = values[..., entry : entry + 1] == possible
            is_in_range = is_equal.any(-1)[..., None]
            blocks.append(self._kind.xp.where(is_in_range, self._kind.cast(is_equal, self._dtype), np.nan))
        return blocks


class ActionConverter:
    """Does what `ActionSpace.to_game` does, in the env's kind of array."""

    def __init__(self, space: ActionSpace, leading: Shape, kind: ArrayKind) -> None:
        self._space = space
        self._shape = (*leading, *space.shape)
        self._kind = kind
        self._dtype = space.native_dtype or np.dtype(space.dtype).name
        self._low = kind.adopt(np.array(space.low, space.dtype))
        self._high = kind.adopt(np.array(space.high, space.dtype))

    def __call__(self, actions: AnyArray) -> AnyArray:
        """[games, seats, width] -> a new array, which the env may keep or change."""
        if self._space.kind == "continuous":
            values = self._kind.cast(actions.clip(self._low, self._high), self._dtype)
        elif any(self._space.low):
            values = self._kind.cast(actions + self._low, self._dtype)
        else:
            values = self._kind.cast(actions, self._dtype, copy=True)
        return values.reshape(self._shape)
