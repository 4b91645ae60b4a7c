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


class FreeBatch:
    """`Free` as a batch of games, so that not even an adapter takes time. Its first episodes have every length."""

    def __init__(self):
        from scrimmage.core.spaces import ActionSpace, GameSpec, ObsSpace, RoleSpec

        self._role = RoleSpec(ObsSpace.vector(132), ActionSpace.discrete(90))
        self.spec = GameSpec({"default": self._role}, max_seats=4, teams=2, knows_winner=False)

    def start(self, count):
        from scrimmage.core.timesteps import Timesteps

        rng = np.random.default_rng(0)
        self._rows = Timesteps.zeros(self._role, 4 * count)
        self._rows.game[:], self._rows.seat[:] = np.divmod(np.arange(4 * count), 4)
        self._rows.team[:] = self._rows.seat // 2
        self._rows.reward[:] = rng.standard_normal(4 * count)
        self._rows.columns["obs"][:] = rng.standard_normal((4 * count, 132))
        self._next_length = rng.integers(1, 300, count)
        self._ticks_left = np.zeros(count, int)

    def play(self, commands):
        from scrimmage.core.timesteps import RESET, STEP, Ending, Tick

        is_reset = commands.kind == RESET
        self._ticks_left[is_reset] = self._next_length[is_reset]
        self._next_length[is_reset] = 300
        self._ticks_left -= commands.kind == STEP
        has_ended = (self._ticks_left == 0) & (commands.kind == STEP)
        self._rows.truncated[:] = has_ended.repeat(4)
        self._rows.acting[:] = ~self._rows.truncated
        rows = self._rows if commands.kind.all() else self._rows.take(commands.kind.repeat(4) > 0)
        endings = [Ending(game) for game in np.flatnonzero(has_ended).tolist()]
        return Tick(np.flatnonzero(commands.kind), {"default": rows}, endings)

    def close(self):
        pass
