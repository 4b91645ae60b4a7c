"""A custom learner's `state_dict` as arrays and JSON values, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array


def pack(node: Any, device: torch.device) -> Any:
    """A copy, with tags for what JSON would lose: tensors, tuples, and keys that are not text.

    If the network's `device` is a GPU, a tensor's tag also says whether it was there.
    """
    if isinstance(node, Tensor):
        tag = "tensor" if device.type == "cpu" else "cpu_tensor" if node.is_cpu else "gpu_tensor"
        return {tag: node.detach().to("cpu", copy=True).numpy()}
    if isinstance(node, Mapping):
        return {"items": [[pack(key, device), pack(value, device)] for key, value in node.items()]}
    if isinstance(node, list):
        return {"list": [pack(each, device) for each in node]}
    if isinstance(node, tuple):
        return {"tuple": [pack(each, device) for each in node]}
    if isinstance(node, np.ndarray | np.generic) and node.dtype.kind in "biuf":
        return node.copy() if isinstance(node, np.ndarray) else node.item()
    if node is None or isinstance(node, str | int | float):
        return node
    raise UserError(
        f"The learner's state_dict holds a {type(node).__name__}, which cannot be saved. "
        "Return tensors, arrays, numbers and text, in dicts and lists."
    )


def unpack(node: Any, device: torch.device, present: Any = None) -> Any:
    """A copy of what was packed, for a network on `device`. `present` is the same place in the learner's own state."""
    if isinstance(node, np.ndarray):
        return node.copy()
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag.endswith("tensor"):
        return torch.tensor(content, device=device if _belongs_on_the_gpu(tag, content, present) else "cpu")
    if tag == "items":
        entries = [(unpack(key, device), value) for key, value in content]
        return {key: unpack(value, device, _entry(present, key)) for key, value in entries}
    values = [unpack(each, device, _entry(present, place)) for place, each in enumerate(content)]
    return values if tag == "list" else tuple(values)


def _belongs_on_the_gpu(tag: str, array: Array, present: Any) -> bool:
    if tag != "tensor":
        return tag == "gpu_tensor"
    # It was saved by a run on the CPU, where all is in one place. So it goes where the new learner keeps its own.
    if isinstance(present, Tensor):
        return not present.is_cpu
    is_count_or_generator_state = array.ndim == 0 or array.dtype == np.uint8  # torch keeps those on the CPU
    return not is_count_or_generator_state


def _entry(container: Any, key: Any) -> Any:
    if isinstance(container, Mapping):
        return container.get(key)
    if isinstance(container, list | tuple) and isinstance(key, int) and key < len(container):
        return container[key]
    return None
