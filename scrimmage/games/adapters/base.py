"""What an adapter makes of one env."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

Agent = Hashable
NOTHING: Mapping[Any, Any] = {}
COLUMNS_KEY = "rollout_columns"  # in an env's info, beside its action mask


class Frame(NamedTuple):
    """One env's news, by agent. An agent that has an observation and is not done must act."""

    obs: Mapping[Agent, Any]
    rewards: Mapping[Agent, Any] = NOTHING
    terminated: Mapping[Agent, Any] = NOTHING
    truncated: Mapping[Agent, Any] = NOTHING
    masks: Mapping[Agent, Any] = NOTHING
    columns: Mapping[Agent, Any] = NOTHING  # the game's own: for each agent, values by name


class Adapter(ABC):
    """Gives one env, of whichever API, the same few methods. Everything is by agent."""

    takes_action_arrays = False  # RLGym wants a discrete action as an array of shape (1,)

    def __init__(self, env: Any) -> None:
        self.env = env
        self._infos: Iterable[Any] = ()  # of the last step

    @abstractmethod
    def reset(self, seed: int) -> Frame:
        """Begin an episode, and return its first frame."""

    @abstractmethod
    def step(self, actions: dict[Agent, Any]) -> Frame:
        """Play an action for each agent that must act, and return the next frame."""

    def spaces(self, agent: Agent) -> tuple[Any, Any]:
        """The env's own observation space and action space."""
        return self.env.observation_space(agent), self.env.action_space(agent)

    def possible_agents(self) -> list[Agent] | None:
        """Every agent that can ever appear, if the env says."""
        return None

    def share(self, values: dict[str, float]) -> None:  # noqa: B027
        """Pass on the shared values, if the env has a place for them."""

    def stats(self) -> dict[str, float]:
        """Numbers about the episode that has just ended: those under "metrics" in the last step's infos."""
        stats = {}
        for info in self._infos:
            metrics = info.get("metrics") if isinstance(info, Mapping) else None
            if not isinstance(metrics, dict):
                continue
            for name, value in metrics.items():
                if isinstance(value, Real | np.bool_):
                    stats[str(name)] = float(value)
        return stats

    def close(self) -> None:
        """Close the env, if it has a way to."""
        if hasattr(self.env, "close"):
            self.env.close()
