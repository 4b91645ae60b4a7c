"""Errors whose message is written for the user: it names the cause and the fix."""

import difflib
import traceback
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import ModuleType

_PACKAGE = Path(__file__).parents[1]


class ScrimmageError(Exception):
    """A failure that is not the input's fault. The commands exit with 1."""


class UserError(ScrimmageError):
    """The user's input is wrong. The commands exit with 2."""


class GameError(ScrimmageError):
    """The user's game failed. The message holds its traceback."""


def user_traceback(error: BaseException) -> str:
    """The traceback of an error from the user's code, without the frames that led into it."""
    frames = error.__traceback__
    while frames is not None and frames.tb_next is not None:
        if not _is_plumbing(frames.tb_frame.f_code.co_filename):
            break
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def _is_plumbing(filename: str) -> bool:
    return "importlib" in filename or filename.endswith("contextlib.py") or Path(filename).is_relative_to(_PACKAGE)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or else lists them all."""
    choices = list(choices)
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or tell the user which of Scrimmage's extras installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs {module}, which cannot be imported ({error}). "
            f'Install Scrimmage with its extra: pip install ".[{extra}]" in its folder.'
        ) from error
