"""Gymnasium's and PettingZoo's own envs, with a check on each action before it is played."""

from importlib import import_module

import gymnasium
import numpy as np


def check(action, space, mask):
    assert space.contains(action), f"{action!r} is not in {space}"
    assert mask is None or mask[action], f"{action} is masked"


class CheckedGymnasium(gymnasium.Wrapper):
    def reset(self, **kwargs):
        obs, self.info = self.env.reset(**kwargs)
        return obs, self.info

    def step(self, action):
        check(action, self.action_space, self.info.get("action_mask"))
        *result, self.info = self.env.step(action)
        return *result, self.info


def from_gymnasium(name):
    return CheckedGymnasium(gymnasium.make(name))


def from_pettingzoo(module, api, **kwargs):
    env = getattr(import_module(module), api)(**kwargs)
    step = env.step

    def checked_turn(action):
        if action is not None:
            obs, *_, info = env.last()
            mask = obs.get("action_mask") if isinstance(obs, dict) else info.get("action_mask")
            check(action, env.action_space(env.agent_selection), None if mask is None else np.asarray(mask))
        return step(action)

    def checked_tick(actions):
        assert set(actions) == set(env.agents)
        for agent, action in actions.items():
            check(action, env.action_space(agent), None)
        return step(actions)

    env.step = checked_turn if api == "env" else checked_tick
    return env
