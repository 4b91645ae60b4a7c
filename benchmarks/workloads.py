"""The RLGym envs that speed is measured on. Both have four agents, 132 observations and 90 actions."""

import numpy as np


class Free:
    """Does no work, so that the trainer is all that is timed. Episodes last 300 ticks."""

    state = None

    def __init__(self):
        self.agents = [f"{colour}-{number}" for colour in ("blue", "orange") for number in range(2)]
        self.observation_spaces = {agent: self.observation_space(agent) for agent in self.agents}
        self.action_spaces = {agent: self.action_space(agent) for agent in self.agents}
        self.shared_info = {}
        noise = np.random.default_rng(0).standard_normal((4, 133))
        self._obs = {agent: row[1:].copy() for agent, row in zip(self.agents, noise, strict=True)}
        self._rewards = dict(zip(self.agents, noise[:, 0].tolist(), strict=True))
        self._flags = {value: dict.fromkeys(self.agents, value) for value in (False, True)}

    def observation_space(self, agent):
        return "real", 132

    def action_space(self, agent):
        return "discrete", 90

    def reset(self):
        self._ticks_left = 300
        return self._obs

    def step(self, actions):
        self._ticks_left -= 1
        return self._obs, self._rewards, self._flags[False], self._flags[self._ticks_left == 0]

    def close(self):
        pass


def stock_2v2():
    """The game of the preset `rocket_2v2`, from RLGym's stock parts."""
    from rlgym.api import RLGym
    from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
    from rlgym.rocket_league.done_conditions import (
        AnyCondition,
        GoalCondition,
        NoTouchTimeoutCondition,
        TimeoutCondition,
    )
    from rlgym.rocket_league.obs_builders import DefaultObs
    from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward, TouchReward
    from rlgym.rocket_league.sim import RocketSimEngine
    from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

    start = MutatorSequence(FixedTeamSizeMutator(blue_size=2, orange_size=2), KickoffMutator())
    reward = CombinedReward((GoalReward(), 10), (TouchReward(), 0.1))
    timeouts = AnyCondition(NoTouchTimeoutCondition(timeout_seconds=30), TimeoutCondition(timeout_seconds=300))
    actions = RepeatAction(LookupTableAction(), repeats=8)
    return RLGym(start, DefaultObs(zero_padding=2), actions, reward, RocketSimEngine(), GoalCondition(), timeouts)


ENVS = {"free": Free, "stock": stock_2v2}
