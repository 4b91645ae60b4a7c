"""A state as JSON and arrays: in the JSON, {"$array": name} stands for an array."""

import hashlib
import json
from typing import Any

import numpy as np

from scrimmage.core.state import Array, PendingArray, State

_ARRAY_TAG = "$array"


def split_tree(state: Any) -> tuple[bytes, dict[str, Array]]:
    """Take a state apart into JSON and its arrays, each named by its path in the state."""
    arrays: dict[str, Array] = {}
    tree = _without_arrays(state, "", arrays)
    return json.dumps(tree).encode(), arrays


def join_tree(tree: str | bytes, arrays: dict[str, Array]) -> State:
    """Put together the state that `split_tree` took apart."""

    def restore_array(node: State) -> Any:
        if node.keys() == {_ARRAY_TAG}:
            return arrays[node[_ARRAY_TAG]]
        return node

    state: State = json.loads(tree, object_hook=restore_array)
    return state


def arrays_sha256(state: Any) -> str:
    """A hash of the name, type, shape and bytes of every array in the state."""
    _, arrays = split_tree(state)
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _without_arrays(node: Any, path: str, arrays: dict[str, Array]) -> Any:
    """A copy of `node` with a tag in place of each array. The arrays are added to `arrays`."""
    if isinstance(node, np.ndarray | PendingArray):
        arrays[path] = np.require(node.fetch() if isinstance(node, PendingArray) else node, requirements="C")
        return {_ARRAY_TAG: path}
    if isinstance(node, dict):
        return {key: _without_arrays(child, f"{path}/{key}", arrays) for key, child in node.items()}
    if isinstance(node, list | tuple):
        return [_without_arrays(child, f"{path}/{index}", arrays) for index, child in enumerate(node)]
    return node
