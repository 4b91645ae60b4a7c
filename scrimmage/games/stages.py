"""A run's game at each of its stages, and the row of shared values by which games follow the run."""

from collections.abc import Sequence

import numpy as np

from scrimmage.core.state import Array
from scrimmage.games.built_in import BuiltInConfig
from scrimmage.games.config import GameConfig

_STAGE = "stages/entered"


class GameStages:
    """`games[0]` is the game before any stage, and `games[n]` that of the nth.

    Every command carries the same columns, `names`: the step count, the schedules of all stages, and the run's stage.
    """

    def __init__(self, games: Sequence[GameConfig]) -> None:
        self.games = games
        schedules = dict.fromkeys(name for game in games for name in game.schedules())
        self.names = ["steps", *schedules]
        if len(games) > 1:
            self.names.append(_STAGE)

    def values(self, steps: int, stage: int = 0) -> dict[str, float]:
        """The columns of `EnvCommands.shared`. A schedule that this stage lacks is 0."""
        values = self.games[stage].shared_values(steps) | {_STAGE: stage}
        return {name: values.get(name, 0.0) for name in self.names}

    def stage_in(self, shared: Array) -> Array:
        """The run's stage in each row. One from before a resume may name a stage that has been deleted since."""
        if len(self.games) == 1:
            return np.zeros(shared.shape[:-1], np.intp)
        stages: Array = np.minimum(shared[..., -1], len(self.games) - 1).astype(np.intp)
        return stages

    def for_an_env(self, row: Sequence[float], stage: int) -> dict[str, float]:
        """What a row puts into the `shared_info` of an env in this stage."""
        values = dict(zip(self.names, row, strict=True))
        return {"steps": int(row[0])} | {name: values[name] for name in self.games[stage].shared}

    @property
    def built_in(self) -> list[BuiltInConfig]:
        """Each stage's table of the built-in game. Empty for any other game."""
        return [game.built_in for game in self.games if game.built_in is not None]
