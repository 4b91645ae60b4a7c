"""Gives each env its own rewards, mutators and other parts, where a factory hands the same objects to all.

Such an object is usually made at a module's top level. It would mix up what it remembers of the different games.
"""

import copy
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError

_PART_METHODS = ("reset", "get_rewards", "is_done", "build_obs", "parse_actions", "apply")
_NEVER_PARTS = ("torch", "pandas", "logging")  # their objects have such methods too, and are shared on purpose
_DEEPEST = 8
_LONGEST = 256  # a longer list is data
_LARGEST_COPIED_ARRAY = 1_000_000  # bytes; a larger one is a data set, which the copies go on sharing


class PartCopier:
    """Knows the objects inside one env that is never played. Any other env that holds one of them gets a copy."""

    def __init__(self, unplayed: Any) -> None:
        objects = [each for each in _reachable(unplayed) if each is not unplayed]
        self._shared = {id(each): each for each in objects if _holds_a_part(each)}
        shared_info = getattr(unplayed, "__dict__", {}).get("shared_info")
        if isinstance(shared_info, dict):
            self._shared[id(shared_info)] = shared_info
        self._data = {id(each): each for each in objects if _is_data(each)}

    def separate(self, env: Any) -> None:
        """Put copies in place of the env's shared parts."""
        self._replace_in(env, memo=self._data | {id(env): env}, seen=set(), depth=0)

    def _replace_in(self, node: Any, memo: dict[int, Any], seen: set[int], depth: int) -> Any:
        """Returns the node, or for a tuple a new one."""
        if id(node) in seen or depth > _DEEPEST:
            return node
        seen.add(id(node))
        for key, child in _children(node):
            own = _copied(child, memo) if id(child) in self._shared else self._replace_in(child, memo, seen, depth + 1)
            if own is not child:
                node = _with_child(node, key, own)
        return node


def _copied(part: Any, memo: dict[int, Any]) -> Any:
    try:
        return copy.deepcopy(part, memo)
    except Exception as error:
        raise UserError(
            f"Every env holds the same {type(part).__name__} object, so the games would disturb one another, and it "
            f"cannot be copied ({error}). Make it inside the factory, and not at the top level of its module."
        ) from None


def _with_child(node: Any, key: Any, child: Any) -> Any:
    if isinstance(node, tuple):
        items = [*node[:key], child, *node[key + 1 :]]
        return node._make(items) if hasattr(node, "_make") else tuple(items)
    table = node if isinstance(node, list | dict) else vars(node)
    table[key] = child
    return node


def _children(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, type | ModuleType | FunctionType | MethodType) or _is_data(node):
        return []
    if isinstance(node, list | tuple):
        return list(enumerate(node))
    table = node if isinstance(node, dict) else getattr(node, "__dict__", {})
    return list(table.items())


def _reachable(root: Any) -> Iterator[Any]:
    seen = {id(root)}
    level = [root]
    for _ in range(_DEEPEST):
        yield from level
        children = {id(child): child for node in level for _, child in _children(node) if id(child) not in seen}
        seen.update(children)
        level = list(children.values())


def _holds_a_part(node: Any) -> bool:
    """Whether it is a part, or a plain list or dict of them."""
    if isinstance(node, list | tuple | dict):
        return any(_is_part(child) for _, child in _children(node))
    return _is_part(node)


def _is_part(node: Any) -> bool:
    if isinstance(node, MethodType):
        node = node.__self__
    if isinstance(node, type | ModuleType) or _is_data(node):
        return False
    return any(callable(getattr(type(node), name, None)) for name in _PART_METHODS)


def _is_data(node: Any) -> bool:
    if isinstance(node, np.ndarray):
        return node.nbytes > _LARGEST_COPIED_ARRAY
    if isinstance(node, list | tuple | dict):
        return len(node) > _LONGEST
    modules = [str(getattr(base, "__module__", "")) for base in type(node).__mro__]  # a compiled class may have none
    return any(module.partition(".")[0] in _NEVER_PARTS for module in modules)
