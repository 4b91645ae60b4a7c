"""The user's objects that hear of each iteration."""

import inspect
import math
from collections.abc import Callable, Iterable
from numbers import Real
from pathlib import Path
from types import MappingProxyType
from typing import Any

from scrimmage.core.errors import ScrimmageError, UserError, user_traceback
from scrimmage.metrics.log import Metrics, as_json_numbers, warn_of_non_finite
from scrimmage.training.controls import Controls
from scrimmage.usercode.references import resolve


class Iteration:
    """What a callback is given, before the iteration's line of metrics is written."""

    def __init__(self, line: Metrics, run_dir: Path, controls: Controls) -> None:
        self.metrics = MappingProxyType(line)  # read-only; `log` adds to it
        self.run_dir = run_dir
        self._line = line
        self._controls = controls
        self._built_in_names = frozenset(line)

    def log(self, name: str, value: Any) -> None:
        """Add a metric of your own to this iteration's line."""
        number = value.item() if hasattr(value, "item") else value  # from numpy or torch
        is_new_name = isinstance(name, str) and name not in self._built_in_names
        if not is_new_name or not isinstance(number, Real):
            raise ValueError(f"log takes a new name and a number, and was given {name!r} and {value!r}")
        if not math.isfinite(number):
            warn_of_non_finite(name)
        self._line.update(as_json_numbers({name: float(number)}))

    def save(self) -> None:
        """Ask for a checkpoint after this iteration."""
        self._controls.save = True

    def stop(self) -> None:
        """Save, and end the run."""
        self._controls.stop = True


Callback = Callable[[Iteration], object]


def load_callbacks(given: Iterable[Any]) -> list[Callback]:
    """Each may be an object with `on_iteration`, a function, a class that takes no arguments, or a reference to one."""
    return [_load_callback(each) for each in given]


def _load_callback(given: Any) -> Callback:
    target = resolve(given, "callbacks") if isinstance(given, str) else given
    if isinstance(target, type):
        try:
            target = target()
        except Exception as error:
            raise UserError(f"The callback {given} could not be built:\n{user_traceback(error)}") from None
    callback: Callback = getattr(target, "on_iteration", target)
    try:
        inspect.signature(callback).bind("iteration")  # checks, without calling it, that it takes one argument
    except TypeError:
        raise UserError(f"The callback {given} needs a method on_iteration(self, iteration). Add it.") from None
    return callback


def call_all(callbacks: Iterable[Callback], iteration: Iteration) -> None:
    """Call each callback in turn. A failure is raised as a ScrimmageError with the user's traceback."""
    for callback in callbacks:
        try:
            callback(iteration)
        except Exception as error:
            raise ScrimmageError(f"A callback failed:\n{user_traceback(error)}") from None
