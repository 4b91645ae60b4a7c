"""The one interface through which every game is played."""

from typing import Protocol, runtime_checkable

import numpy as np

from scrimmage.core.errors import ScrimmageError, UserError, user_traceback
from scrimmage.core.spaces import GameSpec
from scrimmage.core.timesteps import EnvCommands, Tick
from scrimmage.games.rocket_league.scenes import Scene
from scrimmage.games.screening import screen


@runtime_checkable
class GameBatch(Protocol):
    """Games numbered from 0 that advance together. They never reset themselves."""

    @property
    def spec(self) -> GameSpec: ...

    def start(self, count: int) -> None:
        """Make `count` games. Their first order is RESET or WAIT."""

    def play(self, commands: EnvCommands) -> Tick:
        """Carry out one order in each game. The tick is valid until the next call."""

    def close(self) -> None: ...


class Games:
    """A batch as one stretch of a run's games: numbered from `first`, and screened."""

    def __init__(self, batch: GameBatch, first: int) -> None:
        self._batch, self._first = batch, first

    def play(self, commands: EnvCommands) -> Tick:
        try:
            tick = self._batch.play(commands)
        except ScrimmageError:
            raise
        except Exception as error:
            tick = Tick.lost(
                np.arange(len(commands.kind)), commands.kind, f"it raised an error:\n{user_traceback(error)}"
            )
        return screen(tick.shifted(self._first) if self._first else tick, self._name_seat)

    def scene(self, game: int) -> Scene | None:
        """None unless the game is Rocket League."""
        return self._batch.scene(game - self._first) if hasattr(self._batch, "scene") else None

    def render(self, game: int) -> None:
        if not hasattr(self._batch, "render"):
            raise UserError("This game has no renderer. Leave --render out, or play the bot in an RLGym env with one.")
        self._batch.render(game - self._first)

    def close(self) -> None:
        self._batch.close()

    def _name_seat(self, game: int, seat: int) -> str:
        name_seat = getattr(self._batch, "name_seat", None)
        return str(name_seat(game - self._first, seat) if name_seat else seat)
