"""The kind of array that a vector env uses: numpy arrays, or tensors on one device."""

import reprlib
from functools import cache
from typing import Any, Literal

import numpy as np
from array_api_compat import array_namespace, is_torch_array

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array

AnyArray = Any
Content = Literal["numbers", "whole numbers", "bool", "uint8"]

_DTYPE_PREFIXES: dict[Content, tuple[str, ...]] = {
    "numbers": ("float", "bfloat", "int", "uint", "bool"),
    "whole numbers": ("int", "uint", "bool"),
    "bool": ("bool",),
    "uint8": ("uint8",),
}


class ArrayKind:
    """The library and the device of `example`. Its methods and `xp` work alike on numpy arrays and on tensors."""

    def __init__(self, example: AnyArray) -> None:
        self.xp: Any = array_namespace(example)
        self.is_torch = is_torch_array(example)
        self.device: Any = example.device if self.is_torch else "cpu"
        self.is_on_host = not self.is_torch or example.is_cpu  # so its values can be read at no cost
        self._description = _describe(example)

    def require(self, value: Any, what: str, content: Content) -> AnyArray:
        """The value, if it is an array of this kind with such content. `what` names it in the refusal."""
        if self.is_torch:
            is_of_this_kind = is_torch_array(value) and value.device == self.device
        else:
            is_of_this_kind = isinstance(value, np.ndarray)
        if not is_of_this_kind:
            raise UserError(
                f"The vector env gave {_describe(value)} as {what}, but its first observation was {self._description}. "
                "Return all its arrays in that one kind, on one device."
            )
        if not holds(value, content):
            raise UserError(f"The vector env gave {what} as {_dtype_name(value.dtype)}. Return {content}.")
        return value.detach() if self.is_torch and value.requires_grad else value

    def cast(self, array: AnyArray, dtype: str, *, copy: bool = False) -> AnyArray:
        if not copy and _dtype_name(array.dtype) == dtype:
            return array
        return self.xp.astype(array, getattr(self.xp, dtype))

    def full(self, shape: tuple[int, ...], value: float, dtype: str) -> AnyArray:
        return self.xp.full(shape, value, dtype=getattr(self.xp, dtype), device=self.device)

    def adopt(self, value: Any) -> AnyArray:
        """Convert numbers or a numpy array to this kind of array."""
        return self.xp.asarray(value, device=self.device)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_torch_array(value)


def is_object_array(value: Any) -> bool:
    """Gymnasium batches non-numeric info values in an object array, with None for the games that gave nothing."""
    return isinstance(value, np.ndarray) and value.dtype.kind == "O"


def holds(array: AnyArray, content: Content) -> bool:
    return _dtype_name(array.dtype).startswith(_DTYPE_PREFIXES[content])


def to_numpy(array: AnyArray) -> Array:
    """The values as a numpy array, which may be a view of the original."""
    return np.asarray(array.detach().cpu() if is_torch_array(array) else array)


def copy_of(array: AnyArray) -> AnyArray:
    return array.detach().clone() if is_torch_array(array) else array.copy()


@cache
def _dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _describe(value: Any) -> str:
    if is_torch_array(value):
        return f"a tensor on {value.device}"
    return "a numpy array" if isinstance(value, np.ndarray) else f"the {type(value).__name__} {reprlib.repr(value)}"
