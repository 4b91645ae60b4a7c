"""The teams and the winner of an episode. The APIs of RLGym, Gymnasium and PettingZoo define neither."""

from collections.abc import Sequence
from typing import Any

from scrimmage.core.timesteps import BY_RETURNS, DRAW
from scrimmage.games.adapters.base import Agent
from scrimmage.games.built_in import referee_of
from scrimmage.games.config import GameConfig
from scrimmage.games.roles import family
from scrimmage.usercode.references import resolve


class Referee:
    """Decides teams and winners: by the user's hooks, or else the built-in game's rules, or else names and returns."""

    def __init__(self, config: GameConfig, agents: Sequence[Agent]) -> None:
        self._team_hook = resolve(config.team, "game.team") if config.team else None
        self._winner_hook = resolve(config.winner, "game.winner") if config.winner else None
        self._agents = list(agents)
        self._families = list(dict.fromkeys(map(family, agents)))  # such as ["blue", "orange"]

    def team(self, env: Any, agent: Agent, seat: int) -> int:
        """The number of the agent's team. With nothing else to go by, each agent is a team of its own."""
        if self._team_hook:
            return int(self._team_hook(env, agent))
        if (referee := referee_of(env)) and (team := referee.team(agent)) is not None:
            return team
        if len(self._families) > 1 and family(agent) in self._families:
            return self._families.index(family(agent))
        if agent in self._agents:
            return self._agents.index(agent)
        return seat

    def knows_winner(self, env: Any) -> bool:
        """Whether the game itself says who won, so that returns need not be compared."""
        return self._winner_hook is not None or referee_of(env) is not None

    def winner(self, env: Any) -> int:
        """The team that won the episode that has just ended, or DRAW, or BY_RETURNS."""
        if self._winner_hook:
            team = self._winner_hook(env)
        elif referee := referee_of(env):
            team = referee.winner()
        else:
            return BY_RETURNS
        return DRAW if team is None else int(team)
