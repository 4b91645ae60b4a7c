"""Gives each env its own rewards, mutators and other parts, where a factory hands the same objects to all.

Such an object is usually made at a module's top level. If shared, its state would mix the different games.
"""

import copy
import gc
import logging
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.notices import say_once

log = logging.getLogger(__name__)

_RLGYM_METHODS = ("get_rewards", "get_reward", "is_done", "build_obs", "parse_actions", "create_base_state")
_PART_METHODS = ("reset", *_RLGYM_METHODS)  # a part is known by any one of these
_NEVER_PARTS = ("torch", "pandas", "logging")  # their objects have such methods too, and are shared on purpose
_DEEPEST = 8
_LONGEST = 256  # a longer list is data
_LARGEST_COPIED_ARRAY = 1_000_000  # bytes; a larger one is a data set, which the copies go on sharing
_TO_SHARE = "If that is on purpose, set game.copy_shared_parts = false."


class PartCopier:
    """Finds the parts inside an example env, which is never played. Any other env that holds one gets a copy."""

    def __init__(self, unplayed: Any) -> None:
        objects = [each for each in _reachable(unplayed) if each is not unplayed]
        self._shared = {id(each): each for each in objects if _holds_a_part(each)}
        shared_info = getattr(unplayed, "__dict__", {}).get("shared_info")
        if isinstance(shared_info, dict):
            self._shared[id(shared_info)] = shared_info
        self._data = {id(each): each for each in objects if _is_data(each)}

    def separate(self, env: Any) -> None:
        """Put copies in place of the env's shared parts."""
        if any(id(each) in self._shared for each in _reachable(env)):
            self._replace_in(env, memo=self._data | {id(env): env}, seen=set(), depth=0)

    def _replace_in(self, node: Any, memo: dict[int, Any], seen: set[int], depth: int) -> Any:
        """Replace the shared parts below `node` with copies. Returns `node`, or a new tuple in place of a tuple."""
        if id(node) in seen or depth > _DEEPEST:
            return node
        seen.add(id(node))
        for key, child in _children(node):
            if id(_owner(child)) in self._shared:
                own = _copied(child, memo)
            else:
                own = self._replace_in(child, memo, seen, depth + 1)
            if own is not child:
                node = _with_child(node, key, own)
        return node


def _copied(part: Any, memo: dict[int, Any]) -> Any:
    owner = _owner(part)
    problem = f"Every env holds the same {type(owner).__name__} object"
    fix = f"Make it inside the factory, and not at the top level of its module. {_TO_SHARE}"
    if _has_any(owner, ["create_base_state"]):  # a copy of an engine would still drive the original's simulator
        raise UserError(f"{problem}, so all games would be one. {fix}")
    try:
        copy.deepcopy(part, dict(memo))  # a trial, since a failure would leave half-made copies in the memo
    except Exception as error:
        if _has_any(owner, ["step", "apply", *_RLGYM_METHODS]) or isinstance(owner, list | tuple | dict):
            raise UserError(f"{problem}, which cannot be copied ({error}). {fix}") from None
        return part  # it only has a `reset`, and holds something like a file: it is a logger or the like
    say_once(log, f"{problem}, so each game gets a copy, which changes to the original do not reach. {_TO_SHARE}")
    return copy.deepcopy(part, memo)


def _owner(node: Any) -> Any:
    """A bound method is a new object each time, so it is identified by the object that it is bound to."""
    return node.__self__ if isinstance(node, MethodType) else node


def _has_any(node: Any, methods: Iterable[str]) -> bool:
    return any(callable(getattr(type(node), name, None)) for name in methods)


def _with_child(node: Any, key: Any, child: Any) -> Any:
    if isinstance(node, tuple):
        items = [*node[:key], child, *node[key + 1 :]]
        return node._make(items) if hasattr(node, "_make") else tuple(items)
    table = node if isinstance(node, list | dict) else vars(node)
    table[key] = child
    return node


def _children(node: Any) -> list[tuple[Any, Any]]:
    if _is_opaque(node):
        return []
    if isinstance(node, list | tuple):
        return list(enumerate(node))
    table = node if isinstance(node, dict) else getattr(node, "__dict__", {})
    return list(table.items())


def _is_opaque(node: Any) -> bool:
    return isinstance(node, type | ModuleType | FunctionType | MethodType) or _is_data(node)


def _reachable(root: Any) -> Iterator[Any]:
    """The objects below `root`. This uses `gc`, since reading an object's `__dict__` slows that object permanently."""
    seen = {id(root)}
    level = [root]
    for _ in range(2 * _DEEPEST):  # an object's `__dict__` may count as a level
        yield from level
        found = [_owner(child) for node in level if not _is_opaque(node) for child in gc.get_referents(node)]
        children = {id(child): child for child in found if id(child) not in seen}
        seen.update(children)
        level = list(children.values())


def _holds_a_part(node: Any) -> bool:
    """Whether it is a part, or a plain list or dict of them."""
    if isinstance(node, list | tuple | dict):
        return any(_is_part(child) for _, child in _children(node))
    return _is_part(node)


def _is_part(node: Any) -> bool:
    node = _owner(node)
    if isinstance(node, type | ModuleType) or _is_data(node):
        return False
    return _has_any(node, _PART_METHODS) or _is_a_mutator(node)


def _is_a_mutator(node: Any) -> bool:
    """Whether it is a state mutator. Its only method is `apply`, which is too common a name to be enough."""
    apply = getattr(type(node), "apply", None)
    takes_shared_info = "shared_info" in getattr(getattr(apply, "__code__", None), "co_varnames", ())
    return takes_shared_info or any(base.__name__ == "StateMutator" for base in type(node).__mro__)


def _is_data(node: Any) -> bool:
    if isinstance(node, np.ndarray):
        return node.nbytes > _LARGEST_COPIED_ARRAY
    if isinstance(node, list | tuple | dict):
        return len(node) > _LONGEST
    modules = [str(getattr(base, "__module__", "")) for base in type(node).__mro__]  # a compiled class may have none
    return any(module.partition(".")[0] in _NEVER_PARTS for module in modules)
