"""A state as JSON and arrays: in the JSON, {"$array": name} stands for an array."""

import hashlib
import json
from typing import Any

import numpy as np

from scrimmage.core.state import Array, State

_ARRAY_TAG = "$array"


def split_tree(state: Any) -> tuple[bytes, dict[str, Array]]:
    arrays: dict[str, Array] = {}
    return json.dumps(_without_arrays(state, "", arrays)).encode(), arrays


def join_tree(tree: str | bytes, arrays: dict[str, Array]) -> State:
    state: State = json.loads(
        tree, object_hook=lambda node: arrays[node[_ARRAY_TAG]] if node.keys() == {_ARRAY_TAG} else node
    )
    return state


def arrays_sha256(state: Any) -> str:
    """Over the name, type, shape and bytes of every array."""
    digest = hashlib.sha256()
    for name, array in sorted(split_tree(state)[1].items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _without_arrays(node: Any, path: str, arrays: dict[str, Array]) -> Any:
    if isinstance(node, np.ndarray):
        arrays[path] = np.require(node, requirements="C")
        return {_ARRAY_TAG: path}
    if isinstance(node, dict):
        return {key: _without_arrays(child, f"{path}/{key}", arrays) for key, child in node.items()}
    if isinstance(node, list | tuple):
        return [_without_arrays(child, f"{path}/{index}", arrays) for index, child in enumerate(node)]
    return node
