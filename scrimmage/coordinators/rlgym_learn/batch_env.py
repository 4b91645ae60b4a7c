"""A batch of games dressed as an RLGym env with one agent. It runs in rlgym-learn's game processes."""

import pickle
from contextlib import ExitStack
from typing import Any

from scrimmage.core.code import hold_for_good
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.sources import Files
from scrimmage.core.streams import forgiving_output
from scrimmage.games.batch import Games
from scrimmage.games.factory import GameRecipe
from scrimmage.games.processes import leave_signals_to_the_trainer

AGENT = "batch"


class BatchEnvWrapper:
    """Its action is the batch's commands, and its observation is the batch's tick, both as bytes."""

    def __init__(self, recipe_json: str, code: Files, games: int) -> None:
        leave_signals_to_the_trainer()
        hold_for_good(code)
        self._until_the_process_ends = ExitStack()
        self._until_the_process_ends.enter_context(forgiving_output())
        self._recipe = GameRecipe.model_validate_json(recipe_json)
        self._count = games
        self._games: Games | None = None
        self.agents = [AGENT]
        self.observation_spaces = {AGENT: b""}
        self.action_spaces = {AGENT: b""}

    def reset(self) -> dict[str, bytes]:
        """An empty observation. The games themselves are reset by commands, through `step`."""
        return {AGENT: b""}

    def step(self, actions: dict[str, bytes]) -> tuple[dict[str, Any], ...]:
        """Play the pickled commands. The observation is the pickled tick, or an error for the trainer to raise."""
        first_game, commands = pickle.loads(actions[AGENT])
        reply: object
        try:
            if self._games is None:  # only the first commands say which of the run's games these are
                self._games = self._recipe.open(self._count, first_game)
            reply = self._games.play(commands)
        except ScrimmageError as error:
            reply = error
        return {AGENT: pickle.dumps(reply)}, {AGENT: 0.0}, {AGENT: False}, {AGENT: False}

    def close(self) -> None:
        """Close the games, if any were opened."""
        if self._games is not None:
            self._games.close()
