"""Gymnasium envs: one seat."""

from collections.abc import Mapping
from typing import Any

from scrimmage.games.adapters.base import COLUMNS_KEY, NOTHING, Adapter, Agent, Frame
from scrimmage.games.native_spaces import MASK_KEY

AGENT = "agent"


class GymnasiumAdapter(Adapter):
    """Shows a Gymnasium env as a game with one agent, named `AGENT`."""

    def reset(self, seed: int) -> Frame:
        obs, info = self.env.reset(seed=seed)
        return Frame({AGENT: obs}, masks=_entry(info, MASK_KEY), columns=_entry(info, COLUMNS_KEY))

    def step(self, actions: dict[Agent, Any]) -> Frame:
        action = actions[AGENT]
        if action.ndim == 0:
            action = action.item()  # a plain number is much quicker for Gymnasium's checks than numpy's
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._infos = (info,)
        masks = _entry(info, MASK_KEY)
        columns = _entry(info, COLUMNS_KEY)
        return Frame({AGENT: obs}, {AGENT: reward}, {AGENT: terminated}, {AGENT: truncated}, masks, columns)

    def spaces(self, agent: Agent) -> tuple[Any, Any]:
        return self.env.observation_space, self.env.action_space

    def possible_agents(self) -> list[Agent]:
        return [AGENT]


def _entry(info: Mapping[str, Any], key: str) -> Mapping[Agent, Any]:
    return {AGENT: info[key]} if key in info else NOTHING
