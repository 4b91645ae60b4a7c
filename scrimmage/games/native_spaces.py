"""Reads the spaces of RLGym (tuples such as `("real", 92)`) and of Gymnasium, without importing either."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace, ObsSpace, Part
from scrimmage.games.masks import MASK_KEY, find_mask

_MOST_CHOICES = 4096
_LARGEST = float(np.finfo(np.float32).max)  # stands for infinity, which JSON cannot hold


def read_obs_space(space: Any, example: Any) -> ObsSpace:
    """An env's observation space as an ObsSpace. `example`, one observation, gives any layout that it leaves open."""
    parts = tuple(_parts(space, example, ()))
    if not sum(part.size for part in parts):
        raise UserError(f"The observation space {space!r} is empty. A policy needs at least one number.")
    return ObsSpace(parts)


def _parts(space: Any, example: Any, path: tuple[str | int, ...]) -> Iterator[Part]:
    """The arrays and numbers inside an observation. `path` holds the keys and indices that lead to `space`."""
    kind = _gymnasium_kind(space)
    if kind == "Box" and space.dtype == np.uint8:
        yield Part(path, _ints(space.shape), uint8_high=int(space.high.max(initial=1)))
    elif kind in ("Box", "MultiBinary"):
        yield Part(path, _ints(space.shape))
    elif kind == "Discrete":
        yield Part(path, (), ((_starts(space)[0], int(space.n)),))
    elif kind == "MultiDiscrete":
        ranges = tuple(zip(_starts(space), _ints(space.nvec), strict=True))
        yield Part(path, _ints(space.shape), ranges)
    elif _is_named(space) and space[0] == "discrete":
        yield Part(path, (), ((0, int(space[1])),))
    elif _is_named(space) or isinstance(space, int):
        size = space if isinstance(space, int) else space[1]
        if isinstance(example, Mapping | tuple) and _is_nested(example):
            yield from _parts(None, example, path)
        elif any(length < 0 for length in _ints(size)):  # RLGym's way to say that it does not know
            yield Part(path, np.shape(example))
        else:
            yield Part(path, _ints(size))
    elif isinstance(space, Mapping | tuple | list) or kind == "Tuple":
        for key, child in _children(space):
            yield from _parts(child, _child(example, key), (*path, key))
    elif space is None and _is_nested(example):
        for key, child in _children(example):
            yield from _parts(None, child, (*path, key))
    elif space is None:
        yield Part(path, np.shape(example))
    else:
        raise UserError(
            f'The observation space {space!r} is not supported. Use ("real", size), or Gymnasium\'s '
            "Box, Discrete, MultiDiscrete or MultiBinary, alone or inside dicts and tuples."
        )


def _starts(space: Any) -> tuple[int, ...]:
    """The lowest value of each choice. The spaces of the old `gym`, which rlgym_sim uses, all start at 0."""
    return _ints(getattr(space, "start", np.zeros(space.shape)))


def declares_a_mask(obs_space: Any) -> bool:
    """Whether an observation space has an action mask among its parts."""
    return find_mask(_as_tables(obs_space)) is not None


def _as_tables(space: Any) -> Any:
    if isinstance(space, Mapping):
        return {key: _as_tables(child) for key, child in space.items()}
    return tuple(map(_as_tables, space)) if _gymnasium_kind(space) == "Tuple" else space


def read_action_space(space: Any) -> ActionSpace:
    """An env's action space as an ActionSpace."""
    dtype = getattr(space, "dtype", None)
    return replace(_action_space(space), native_dtype="" if dtype is None else np.dtype(dtype).name)


def _action_space(space: Any) -> ActionSpace:
    kind = _gymnasium_kind(space)
    if kind == "Discrete":
        return ActionSpace.discrete(int(space.n), _starts(space)[0])
    if kind == "MultiDiscrete":
        return ActionSpace("multi_discrete", _ints(space.shape), _ints(space.nvec), _starts(space))
    if kind == "MultiBinary":
        return ActionSpace("multi_binary", _ints(space.shape))
    if kind == "Box":
        return _box_actions(space)
    if _is_named(space):
        name = space[0].lower().replace("-", "").replace("_", "")
        sizes = _ints(space[1])
        if name == "discrete" and len(sizes) == 1:
            return ActionSpace.discrete(sizes[0])
        if name in ("discrete", "multidiscrete"):
            return ActionSpace("multi_discrete", (len(sizes),), sizes, (0,) * len(sizes))
        if name == "multibinary":
            return ActionSpace("multi_binary", sizes)
        if name in ("continuous", "real"):
            count = math.prod(sizes)
            return ActionSpace("continuous", sizes, (), (-1.0,) * count, (1.0,) * count)
    raise UserError(
        f'The action space {space!r} is not supported. Use ("discrete", n), ("multi_discrete", [n, ...]), '
        '("multi_binary", n), ("continuous", n), or Gymnasium\'s Discrete, MultiDiscrete, MultiBinary or Box.'
    )


def _box_actions(space: Any) -> ActionSpace:
    """A Box of whole numbers is a choice among them for each entry. Any other is continuous."""
    shape = _ints(space.shape)
    if np.dtype(space.dtype).kind in "biu":
        choices = _ints(space.high.astype(float) - space.low + 1)
        if max(choices) > _MOST_CHOICES:
            raise UserError(f"The action space {space!r} has too many whole numbers to choose from. Make it float32.")
        return ActionSpace("multi_discrete", shape, choices, _ints(space.low))
    return ActionSpace("continuous", shape, (), _finite(space.low), _finite(space.high))


def _finite(bounds: Any) -> tuple[float, ...]:
    return tuple(np.clip(np.asarray(bounds, np.float64), -_LARGEST, _LARGEST).ravel().tolist())


def _gymnasium_kind(space: Any) -> str | None:
    """The name of the Gymnasium class that the space is or derives from, if any."""
    for base in type(space).__mro__:
        if base.__name__ in ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Tuple"):
            return base.__name__
    return None


def _is_named(space: Any) -> bool:
    """Whether this is an RLGym space: a name and a size."""
    return isinstance(space, tuple | list) and len(space) == 2 and isinstance(space[0], str)


def _is_nested(example: Any) -> bool:
    if isinstance(example, tuple):
        return not all(map(np.isscalar, example))  # a tuple of plain numbers is one vector
    return isinstance(example, Mapping)


def _children(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, Mapping):
        return [(key, child) for key, child in node.items() if key != MASK_KEY]
    return list(enumerate(node))


def _child(example: Any, key: str | int) -> Any:
    try:
        return example[key]
    except (LookupError, TypeError):
        return None  # flattening the observation reports this, with the seat's name


def _ints(values: Any) -> tuple[int, ...]:
    return tuple(int(value) for value in np.ravel(values))
