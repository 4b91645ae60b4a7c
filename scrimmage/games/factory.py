"""From a config to a batch of games."""

import inspect
import random
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from scrimmage.core.errors import GameError, ScrimmageError, UserError, import_extra, user_traceback
from scrimmage.core.references import resolve
from scrimmage.core.settings import Settings
from scrimmage.core.spaces import GameSpec
from scrimmage.games.batch import GameBatch, Games
from scrimmage.games.config import GameConfig
from scrimmage.games.env_batch import EnvBatch
from scrimmage.games.rocket_league.game import RocketLeague


class GameRecipe(Settings):
    """All that a process needs to make games. It travels as JSON."""

    game: GameConfig
    role_patterns: dict[str, list[str]]

    def open(self, count: int, first: int = 0) -> Games:
        """Make `count` games, which the run numbers from `first`."""
        with blamed_on_the_game():
            batch = self._make()
            batch.start(count)
        return Games(batch, first)

    def probe(self) -> GameSpec:
        """Build one game and throw it away, to learn its spaces and to fail early."""
        with global_generators_restored(), blamed_on_the_game(), closing(self._make()) as batch:
            return batch.spec

    def _make(self) -> GameBatch:
        random.seed(0)  # what an env draws while it is built is then the same in every run
        np.random.seed(0)
        build = self._builder()
        game = build()
        if not isinstance(game, GameBatch):  # a single env, of which a batch needs one for each game
            return EnvBatch(game, build, self.game, self.role_patterns)
        if self.role_patterns:
            raise UserError("This game has one role for all its seats. Remove the agents keys from [roles].")
        return game

    def _builder(self) -> Callable[[], Any]:
        """The function that makes what the config names: one env, or a whole batch."""
        if self.game.rocket_league is not None:
            return partial(RocketLeague, self.game.rocket_league)
        if self.game.gymnasium is not None:
            return partial(_make_gymnasium, self.game.gymnasium, self.game.kwargs)
        if self.game.factory is None:
            raise UserError('The config names no game. Add a [game] table with factory = "my_env.py:build".')
        factory = resolve(self.game.factory, "game.factory")
        try:
            inspect.signature(factory).bind(**self.game.kwargs)
        except TypeError as error:
            raise UserError(f"game.kwargs do not fit {self.game.factory}: {error}. Correct game.kwargs.") from None
        except ValueError:
            pass  # a compiled function has no signature to check
        return partial(factory, **self.game.kwargs)


def _make_gymnasium(name: str, kwargs: dict[str, Any]) -> Any:
    gymnasium = import_extra("gymnasium", "gymnasium")
    try:
        return gymnasium.make(name, **{"disable_env_checker": True, **kwargs})
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise UserError(f"game.gymnasium = {name!r}: {error}") from None
    except TypeError as error:
        raise UserError(f"game.kwargs do not fit {name}: {error}. Correct game.kwargs.") from None


@contextmanager
def blamed_on_the_game() -> Iterator[None]:
    """Turn an error from the user's code into a GameError that shows their part of the traceback."""
    try:
        yield
    except ScrimmageError:
        raise
    except Exception as error:
        raise GameError(f"The game could not be started:\n{user_traceback(error)}") from None


@contextmanager
def global_generators_restored() -> Iterator[None]:
    """Put `random` and `numpy.random` back as they were, since the games in this block seed them."""
    python_state = random.getstate()
    numpy_bits = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.MT19937(0))
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_bit_generator(numpy_bits)
