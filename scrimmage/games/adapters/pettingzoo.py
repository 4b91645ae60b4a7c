"""PettingZoo envs, parallel and turn-based."""

from collections.abc import Mapping
from typing import Any

from scrimmage.games.adapters.base import COLUMNS_KEY, Adapter, Agent, Frame
from scrimmage.games.native_spaces import MASK_KEY


class ParallelAdapter(Adapter):
    """A PettingZoo `ParallelEnv`, in which all the agents act at once."""

    def reset(self, seed: int) -> Frame:
        obs, infos = self.env.reset(seed=seed)
        return Frame(obs, masks=_entries(infos, MASK_KEY), columns=_entries(infos, COLUMNS_KEY))

    def step(self, actions: dict[Agent, Any]) -> Frame:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        self._infos = infos.values()
        return Frame(obs, rewards, terminated, truncated, _entries(infos, MASK_KEY), _entries(infos, COLUMNS_KEY))

    def possible_agents(self) -> list[Agent]:
        return list(self.env.possible_agents)


class TurnBasedAdapter(Adapter):
    """A PettingZoo `AECEnv`. A tick is one move: its frame has the agents that it finished, and the next to play."""

    def reset(self, seed: int) -> Frame:
        self.env.reset(seed=seed)
        return self._until_next_move()

    def step(self, actions: dict[Agent, Any]) -> Frame:
        self.env.step(actions[self.env.agent_selection])
        return self._until_next_move()

    def possible_agents(self) -> list[Agent]:
        return list(self.env.possible_agents)

    def _until_next_move(self) -> Frame:
        obs = {}
        rewards = {}
        terminated = {}
        truncated = {}
        infos = {}
        while self.env.agents:
            agent = self.env.agent_selection
            obs[agent], rewards[agent], terminated[agent], truncated[agent], infos[agent] = self.env.last()
            if not (terminated[agent] or truncated[agent]):
                break
            self.env.step(None)  # PettingZoo's way to remove an agent that is done
        self._infos = infos.values()
        return Frame(obs, rewards, terminated, truncated, _entries(infos, MASK_KEY), _entries(infos, COLUMNS_KEY))


def _entries(infos: Mapping[Agent, Any], key: str) -> dict[Agent, Any]:
    """The value of `key` for each agent whose info has one."""
    return {agent: info[key] for agent, info in infos.items() if isinstance(info, Mapping) and key in info}
