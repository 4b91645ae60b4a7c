"""Tells whether two calls of a factory have made the same parts. The pickles are only compared, and never loaded."""

import io
import pickle
import random
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


def digest(parts: Any) -> object:
    """Bytes that are equal for the same classes and values, whatever their generators and game states hold."""
    file = io.BytesIO()
    try:
        _Pickler(file).dump(parts)
    except Exception:  # a user's object may fail in any way
        return object()
    return file.getvalue()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._described: set[Any] = set()

    def persistent_id(self, node: Any) -> Any:
        """What is written in place of the node, or None for the node itself."""
        if isinstance(node, type | FunctionType):
            return self._describe(node)
        if isinstance(node, ModuleType):
            return node.__name__
        kind = type(node)
        if isinstance(node, _GENERATORS) or kind.__name__ == "GameState" or kind.__module__ == "RocketSim":
            return kind.__name__
        return None

    def _describe(self, code: type | FunctionType) -> Any:
        """Its name; or its contents, if the factory has defined it, since those may hold the factory's arguments."""
        if "<locals>" not in code.__qualname__ or code in self._described:
            return f"{code.__module__}.{code.__qualname__}"
        self._described.add(code)
        if isinstance(code, type):
            return code.__bases__, {name: each for name, each in vars(code).items() if not _is_internal(name, each)}
        return code.__code__.co_firstlineno, code.__defaults__, [cell.cell_contents for cell in code.__closure__ or ()]


def _is_internal(name: str, value: Any) -> bool:
    return name.startswith(("__", "_abc_")) and not isinstance(value, FunctionType)
