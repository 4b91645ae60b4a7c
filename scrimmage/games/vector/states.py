"""Converts a vector env's `state_dict` for a checkpoint, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.games.vector.arrays import ArrayKind, copy_of, holds, is_array


class StateMismatchError(Exception):
    """A saved state has other names or shapes than the env has now."""


def snapshot(state: Any, path: str = "state_dict()") -> Any:
    """A copy that the env will not write to. Its arrays stay where they are. Refuses what cannot be saved."""
    if isinstance(state, Mapping) and all(isinstance(key, str) for key in state):
        return {key: snapshot(child, f"{path}[{key!r}]") for key, child in state.items()}
    if isinstance(state, list | tuple):
        return [snapshot(child, f"{path}[{index}]") for index, child in enumerate(state)]
    if is_array(state) and holds(state, "numbers"):
        is_bfloat = "bfloat" in str(state.dtype)  # numpy has no such type
        return state.detach().float() if is_bfloat else copy_of(state)
    if isinstance(state, np.number | np.bool_):
        return state.item()
    if state is None or isinstance(state, int | float | str):
        return state
    raise UserError(
        f"The vector env's {path} is of the type {type(state).__name__}, which cannot be saved. "
        "Give tensors, arrays of numbers and JSON values, in dicts by name."
    )


def in_kind(saved: Any, present: Any) -> Any:
    """Convert each numpy array of `saved` to the library, device and dtype of the same entry in `present`."""
    if is_array(present):
        if not isinstance(saved, np.ndarray) or saved.shape != tuple(present.shape):
            raise StateMismatchError
        kind = ArrayKind(present)
        return kind.xp.astype(kind.adopt(saved.copy()), present.dtype, copy=False)
    if isinstance(present, Mapping):
        if not isinstance(saved, Mapping) or saved.keys() != present.keys():
            raise StateMismatchError
        return {key: in_kind(saved[key], child) for key, child in present.items()}
    if isinstance(present, list | tuple) and isinstance(saved, list):
        # A list that has changed its length cannot be compared, and goes back as it was saved.
        children = list(map(in_kind, saved, present)) if len(saved) == len(present) else saved
        return tuple(children) if isinstance(present, tuple) else children
    return saved
