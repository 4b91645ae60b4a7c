"""The user's objects that hear of each iteration."""

import inspect
from collections.abc import Callable, Iterable
from numbers import Real
from pathlib import Path
from types import MappingProxyType
from typing import Any

from scrimmage.core.errors import ScrimmageError, UserError, user_traceback
from scrimmage.core.references import resolve
from scrimmage.metrics.log import Metrics, as_json_numbers
from scrimmage.training.controls import Controls


class Iteration:
    """What a callback is given, before the iteration's line of metrics is written."""

    def __init__(self, line: Metrics, run_dir: Path, controls: Controls) -> None:
        self._line, self._controls, self._own = line, controls, frozenset(line)
        self.metrics, self.run_dir = MappingProxyType(line), run_dir

    def log(self, name: str, value: Any) -> None:
        """Add a metric."""
        number = value.item() if hasattr(value, "item") else value
        if not isinstance(name, str) or name in self._own or not isinstance(number, Real):
            raise ValueError(f"log takes a new name and a number, and was given {name!r} and {value!r}")
        self._line.update(as_json_numbers({name: float(number)}))

    def save(self) -> None:
        self._controls.save = True

    def stop(self) -> None:
        """Save, and end the run."""
        self._controls.stop = True


Callback = Callable[[Iteration], object]


def load_callbacks(given: Any) -> list[Callback]:
    """Each is an object with `on_iteration`, a function, a class that takes no arguments, or a reference to one."""
    callbacks = []
    for each in given if isinstance(given, list | tuple) else [given]:
        target = resolve(each, "callbacks") if isinstance(each, str) else each
        try:
            target = target() if isinstance(target, type) else target
        except Exception as error:
            raise UserError(f"The callback {each} could not be built:\n{user_traceback(error)}") from None
        callback = getattr(target, "on_iteration", target)
        try:
            inspect.signature(callback).bind("iteration")
        except TypeError:
            raise UserError(f"The callback {each} needs a method on_iteration(self, iteration). Add it.") from None
        callbacks.append(callback)
    return callbacks


def call_all(callbacks: Iterable[Callback], iteration: Iteration) -> None:
    for callback in callbacks:
        try:
            callback(iteration)
        except Exception as error:
            raise ScrimmageError(f"A callback failed:\n{user_traceback(error)}") from None
