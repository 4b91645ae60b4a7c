"""Loads the user's rewards, observations and starts, and explains the usual mistakes in them."""

import inspect
from collections.abc import Callable
from typing import Any

from scrimmage.core.errors import UserError, user_traceback
from scrimmage.core.references import resolve


def load_function(reference: str, key: str, arguments: tuple[str, ...] = ("state",)) -> Callable[..., Any]:
    """The function that a key of [game.rocket_league] names. It must take `arguments`."""
    key = f"game.rocket_league.{key}"
    function = resolve(reference, key)
    name = reference.rpartition(":")[2]
    wanted = f"def {name.lower()}({', '.join(arguments)})"
    if isinstance(function, type):
        raise UserError(
            f"{key} names the class {name}, and needs a function, as in `{wanted}`, that works on arrays. "
            "If the class has such a __call__, name an instance of it. RLGym's parts go in an env of game.factory."
        )
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError as error:
        raise UserError(f"{key}: {reference} cannot be called ({error}). Write it as `{wanted}`.") from None
    except ValueError:
        pass  # a compiled function has no signature to check

    def guarded(*given: Any) -> Any:
        try:
            return function(*given)
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise UserError(
                f"{key}: {reference} writes to the game's state, which is read-only. Work on a copy: write "
                f"`x = x * 2` in place of `x *= 2`, or begin with `x = x.copy()`.\n{user_traceback(error)}"
            ) from None

    return guarded
