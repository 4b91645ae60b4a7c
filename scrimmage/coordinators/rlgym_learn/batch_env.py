"""A batch of games dressed as an RLGym env with one agent. It runs in rlgym-learn's game processes."""

import logging
import pickle
from contextlib import ExitStack
from typing import Any

from scrimmage.core.errors import ScrimmageError
from scrimmage.core.streams import forgiving_output
from scrimmage.games.batch import Games
from scrimmage.games.factory import GameRecipe
from scrimmage.games.processes import leave_signals_to_the_trainer
from scrimmage.usercode.code import hold_for_good
from scrimmage.usercode.sources import Sources

AGENT = "batch"
GIVE_STATE = b"state"  # an action in place of commands
TOO_LARGE = "The games' state is too large for rlgym-learn's messages. Use coordinator.kind = \"local\"."

log = logging.getLogger(__name__)


class BatchEnvWrapper:
    """Its action is the batch's commands, and its observation is the batch's tick, both as bytes."""

    def __init__(self, recipe_json: str, code: Sources, games: int, message_bytes: int) -> None:
        leave_signals_to_the_trainer()
        hold_for_good(code)
        self._until_the_process_ends = ExitStack()
        self._until_the_process_ends.enter_context(forgiving_output())
        self._recipe = GameRecipe.model_validate_json(recipe_json)
        self._count = games
        self._message_bytes = message_bytes
        self._games: Games | None = None
        self.agents = [AGENT]
        self.observation_spaces = {AGENT: b""}
        self.action_spaces = {AGENT: b""}

    def reset(self) -> dict[str, bytes]:
        """An empty observation. The games themselves are reset by commands, through `step`."""
        return {AGENT: b""}

    def step(self, actions: dict[str, bytes]) -> tuple[dict[str, Any], ...]:
        """The observation is the answer to the action: a tick, or the games' state."""
        reply = self._state() if actions[AGENT] == GIVE_STATE else self._play(actions[AGENT])
        return {AGENT: reply}, {AGENT: 0.0}, {AGENT: False}, {AGENT: False}

    def close(self) -> None:
        """Close the games, if any were opened."""
        if self._games is not None:
            self._games.close()

    def _play(self, message: bytes) -> bytes:
        """From pickled commands to the pickled tick, or to an error for the trainer to raise."""
        first_game, commands = pickle.loads(message)
        reply: object
        try:
            if self._games is None:  # only the first commands say which of the run's games these are
                self._games = self._recipe.open(self._count, first_game)
            reply = self._games.play(commands)
        except ScrimmageError as error:
            reply = error
        return pickle.dumps(reply)

    def _state(self) -> bytes:
        state = pickle.dumps(self._games and self._games.state_dict())
        if len(state) <= self._message_bytes:
            return state
        log.warning("A save lacks some open episodes. %s", TOO_LARGE)
        return pickle.dumps(None)
