"""Reads the spaces of RLGym (tuples such as `("real", 92)`) and of Gymnasium, without importing either."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace, ObsSpace, Part

MASK_KEY = "action_mask"
_MOST_CHOICES = 4096
_LARGEST = float(np.finfo(np.float32).max)  # stands for infinity, which JSON cannot hold


def read_obs_space(space: Any, example: Any) -> ObsSpace:
    """`example` is one observation; it gives the layout where the space leaves that open."""
    parts = tuple(_parts(space, example, ()))
    if not sum(part.size for part in parts):
        raise UserError(f"The observation space {space!r} is empty. A policy needs at least one number.")
    return ObsSpace(parts)


def _parts(space: Any, example: Any, path: tuple[str | int, ...]) -> Iterator[Part]:
    kind = _gymnasium_kind(space)
    if kind in ("Box", "MultiBinary"):
        yield Part(path, _ints(space.shape))
    elif kind == "Discrete":
        yield Part(path, (), ((int(space.start), int(space.n)),))
    elif kind == "MultiDiscrete":
        yield Part(path, _ints(space.shape), tuple(zip(_ints(space.start), _ints(space.nvec), strict=True)))
    elif _is_named(space) and space[0] == "discrete":
        yield Part(path, (), ((0, int(space[1])),))
    elif _is_named(space) or isinstance(space, int):
        size = space if isinstance(space, int) else space[1]
        if isinstance(example, Mapping | tuple) and _is_nested(example):
            yield from _parts(None, example, path)
        else:
            yield Part(path, np.shape(example) if min(_ints(size), default=0) < 0 else _ints(size))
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


def read_action_space(space: Any) -> ActionSpace:
    kind = _gymnasium_kind(space)
    if kind == "Discrete":
        return ActionSpace.discrete(int(space.n), int(space.start))
    if kind == "MultiDiscrete":
        return ActionSpace("multi_discrete", _ints(space.shape), _ints(space.nvec), _ints(space.start))
    if kind == "MultiBinary":
        return ActionSpace("multi_binary", _ints(space.shape))
    if kind == "Box" and np.issubdtype(space.dtype, np.integer):
        if max(choices := _ints(space.high.astype(float) - space.low + 1)) > _MOST_CHOICES:
            raise UserError(f"The action space {space!r} has too many whole numbers to choose from. Make it float32.")
        return ActionSpace("multi_discrete", _ints(space.shape), choices, _ints(space.low))
    if kind == "Box":
        low, high = (tuple(np.clip(side, -_LARGEST, _LARGEST).ravel().tolist()) for side in (space.low, space.high))
        return ActionSpace("continuous", _ints(space.shape), (), low, high)
    if _is_named(space):
        name, sizes = space[0].lower().replace("-", "").replace("_", ""), _ints(space[1])
        if name == "discrete" and len(sizes) == 1:
            return ActionSpace.discrete(sizes[0])
        if name in ("discrete", "multidiscrete"):
            return ActionSpace("multi_discrete", (len(sizes),), sizes, (0,) * len(sizes))
        if name == "multibinary":
            return ActionSpace("multi_binary", sizes)
        if name in ("continuous", "real"):
            return ActionSpace("continuous", sizes, (), (-1.0,) * math.prod(sizes), (1.0,) * math.prod(sizes))
    raise UserError(
        f'The action space {space!r} is not supported. Use ("discrete", n), ("multi_discrete", [n, ...]), '
        '("multi_binary", n), ("continuous", n), or Gymnasium\'s Discrete, MultiDiscrete, MultiBinary or Box.'
    )


def _gymnasium_kind(space: Any) -> str | None:
    kinds = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Tuple")
    return next((base.__name__ for base in type(space).__mro__ if base.__name__ in kinds), None)


def _is_named(space: Any) -> bool:
    return isinstance(space, tuple | list) and len(space) == 2 and isinstance(space[0], str)


def _is_nested(example: Any) -> bool:
    return isinstance(example, Mapping) or (isinstance(example, tuple) and not all(map(np.isscalar, example)))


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
