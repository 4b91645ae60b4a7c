"""A custom learner's `state_dict` as arrays and JSON values, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.errors import UserError


def pack(node: Any) -> Any:
    """A copy, with tags for what JSON would lose: tensors, tuples, and keys that are not text."""
    if isinstance(node, Tensor):
        return {"tensor": node.detach().to("cpu", copy=True).numpy()}
    if isinstance(node, Mapping):
        return {"items": [[pack(key), pack(value)] for key, value in node.items()]}
    if isinstance(node, list):
        return {"list": [pack(each) for each in node]}
    if isinstance(node, tuple):
        return {"tuple": [pack(each) for each in node]}
    if isinstance(node, np.ndarray | np.generic) and node.dtype.kind in "biuf":
        return node.copy() if isinstance(node, np.ndarray) else node.item()
    if node is None or isinstance(node, str | int | float):
        return node
    raise UserError(
        f"The learner's state_dict holds a {type(node).__name__}, which cannot be saved. "
        "Return tensors, arrays, numbers and text, in dicts and lists."
    )


def unpack(node: Any) -> Any:
    """A copy of what was packed."""
    if isinstance(node, np.ndarray):
        return node.copy()
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "tensor":
        return torch.tensor(content)
    if tag == "items":
        return {unpack(key): unpack(value) for key, value in content}
    entries = [unpack(each) for each in content]
    return entries if tag == "list" else tuple(entries)
