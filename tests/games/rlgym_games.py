"""RLGym envs and array functions, with the mistakes that real projects have."""

import itertools
import random
import threading
from pathlib import Path

import numpy as np
from rlgym.api import RLGym


class Engine:
    """Counts ticks. The state is that count."""

    agents = ("blue-0",)
    state = 0

    def create_base_state(self):
        return 0

    def set_state(self, state, shared_info):
        self.state = state
        return state

    def step(self, actions, shared_info):
        self.state += 1
        return self.state

    def close(self):
        pass


class Part:
    """Serves as the mutator, the observation builder, the action parser and the ending."""

    def reset(self, agents, initial_state, shared_info):
        pass

    def apply(self, state, shared_info):
        pass

    def get_obs_space(self, agent):
        return "real", 1

    def build_obs(self, agents, state, shared_info):
        return {agent: np.array([state / 10]) for agent in agents}

    def get_action_space(self, agent):
        return "discrete", 2

    def parse_actions(self, actions, state, shared_info):
        return actions

    def is_done(self, agents, state, shared_info):
        return dict.fromkeys(agents, state >= 10)


class CallsSoFar(Part):
    """Pays the number of its calls in this episode, which makes a return of 1 + 2 + ... + 10."""

    def reset(self, agents, initial_state, shared_info):
        self.calls = 0

    def get_rewards(self, agents, state, is_terminated, is_truncated, shared_info):
        self.calls += 1
        return dict.fromkeys(agents, self.calls)


class Sum(Part):
    def __init__(self, *rewards):
        self.rewards = rewards

    def reset(self, *arguments):
        for reward in self.rewards:
            reward.reset(*arguments)

    def get_rewards(self, agents, *arguments):
        return {agents[0]: sum(reward.get_rewards(agents, *arguments)[agents[0]] for reward in self.rewards)}


def env_with(reward, mutator=None):
    return RLGym(mutator or Part(), Part(), Part(), reward, Engine(), termination_cond=Part())


REWARD = CallsSoFar()
LOCKED_REWARD = CallsSoFar()
LOCKED_REWARD.lock = threading.Lock()
ENV = env_with(CallsSoFar())


def shared(what):
    if what == "env":
        return ENV
    return env_with({"reward": REWARD, "inner_reward": Sum(REWARD), "locked_reward": LOCKED_REWARD}[what])


class EpisodeCounter(CallsSoFar):
    """At its first step in an episode, it notes how often it has been reset, and how many episodes it has seen."""

    def __init__(self, log):
        self.log, self.resets, self.episodes = log, 0, itertools.count(1)

    def reset(self, *arguments):
        super().reset(*arguments)
        self.resets += 1

    def get_rewards(self, *arguments):
        if not self.calls:
            with Path(self.log).open("a") as lines:
                lines.write(f"[{self.resets}, {next(self.episodes)}]\n")
        return super().get_rewards(*arguments)


def counting(log):
    return env_with(EpisodeCounter(log))


def sometimes_alone(share):
    """A stock Rocket League env, in which orange stays away from that share of the episodes."""
    from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

    from scrimmage.rocket_league.rlgym.stock import kickoffs

    class Teams(Part):
        def apply(self, state, shared_info):
            FixedTeamSizeMutator(1, int(random.random() >= share)).apply(state, shared_info)

    env = kickoffs()
    env.state_mutator = MutatorSequence(Teams(), KickoffMutator())
    env.obs_builder.zero_padding = 1
    env.truncation_cond = EverySecond()
    return env


class EverySecond(Part):
    def reset(self, agents, initial_state, shared_info):
        self.start = initial_state.tick_count

    def is_done(self, agents, state, shared_info):
        return dict.fromkeys(agents, state.tick_count - self.start >= 120)


# For the built-in game.


def flips_side(state):
    state.side *= -1
    return state.boost


def clears_controls(state):
    state.controls[:] = 0
    return state.boost


def rewrites_the_past(state):
    state.previous.boost[:] = 0
    return state.boost


def replaces_boost(state):
    state.boost = state.boost * 2
    return state.boost


class RewardClass:
    def __call__(self, state):
        return state.boost


def jerk(state):
    return -np.abs(state.controls - state.previous.controls).sum(axis=2)


class Forwarding(Part):
    """Holds only another reward's bound methods."""

    def __init__(self, reward):
        self.reset, self.get_rewards = reward.reset, reward.get_rewards


class Logbook:
    def __init__(self):
        self.lock = threading.Lock()

    def reset(self):
        pass


ENGINE = Engine()
LOGBOOK = Logbook()


def shared_otherwise(what):
    env = env_with(Forwarding(REWARD) if what == "methods" else CallsSoFar())
    if what == "engine":
        env.transition_engine = ENGINE
    if what == "logbook":
        env.logbook = LOGBOOK
    return env
