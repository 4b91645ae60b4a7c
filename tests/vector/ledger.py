"""Envs whose observations say exactly what happened, so that a rollout can be checked row by row."""

import random
import signal

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from tests.vector_games import Duel, Match


class Ledger(gymnasium.Env):
    """It shows its number, episode, tick and last action. Even episodes terminate, and odd ones time out."""

    observation_space = spaces.Box(0, 1e5, (4,))
    action_space = spaces.Discrete(3)

    def __init__(self, number):
        self.number, self.episode = number, -1

    def reset(self, *, seed=None, options=None):
        self.episode = 0 if seed is not None else self.episode + 1
        self.tick = 0
        return self.observe(0), {}

    def step(self, action):
        self.tick += 1
        is_over = self.tick == length_of(self.number, self.episode)
        return (
            self.observe(action),
            float(self.tick),
            is_over and self.episode % 2 == 0,
            is_over and self.episode % 2 == 1,
            {},
        )

    def observe(self, action):
        return np.array([self.number, self.episode, self.tick, action], np.float32)


def length_of(number, episode):
    return 1 + (3 * number + episode) % 7


def ledgers(num_envs, same_step):
    mode = AutoresetMode.SAME_STEP if same_step else AutoresetMode.NEXT_STEP
    return SyncVectorEnv([lambda number=number: Ledger(number) for number in range(num_envs)], autoreset_mode=mode)


def illegal(obs, mask, rng):
    """A player of `Duel` that takes the one action which the live policy never can, so the env can tell them apart."""
    return (~mask).argmax(axis=1)


class NoisyMatch(Match):
    """Its rewards draw from the global generators."""

    def play(self, actions):
        reward, *rest = super().play(actions)
        return reward * np.random.rand(self.num_envs) + random.random() + torch.rand(()).item(), *rest


class InterruptedMatch(Match):
    """As in an AsyncVectorEnv whose processes were spawned, a Ctrl-C also breaks its step, its state and its close."""

    def __init__(self, breaks_in):
        super().__init__()
        self.breaks_in, self.is_broken = breaks_in, False

    def step(self, actions):
        answer = super().step(actions)
        if self.state["clock"][0] == 150:
            signal.raise_signal(signal.SIGINT)
            self.is_broken = True
            if self.breaks_in == "step":
                raise KeyboardInterrupt
        return answer

    def state_dict(self):
        self.close_extras()
        return super().state_dict()

    def close_extras(self):
        if self.is_broken:
            raise BrokenPipeError


class LeavingDuel(Duel):
    """Its episodes time out, and the second seat leaves with the last step."""

    def active(self):
        return (self.state["tick"] < self.length)[:, None] | (self.seats == 0)

    def play(self, actions):
        reward, is_over, never, results = super().play(actions)
        results["final_info"] = {"active": self.active()}
        return np.nan_to_num(reward), never, is_over, results


class WatchedDuel(Duel):
    """When it closes, it saves to `file` the share of illegal actions of each seat in each episode that has ended."""

    def __init__(self, file, num_envs):
        super().__init__(num_envs)
        self.file, self.episodes = file, []

    def close_extras(self):
        np.save(self.file, self.episodes)

    def begin(self, where):
        super().begin(where)
        self.illegal = np.where(where[:, None], 0, getattr(self, "illegal", np.zeros((self.num_envs, 2))))
        self.length = np.where(where, 3 + self.draw(20), self.length)

    def observe(self):
        lengths, self.length = self.length, 1
        obs = super().observe()
        self.length = lengths
        return obs

    def play(self, actions):
        self.illegal += actions == (self.cues() + 1) % 4
        answer = super().play(actions)
        for game in np.flatnonzero(answer[1] & (self.state["was_over"] == 0)):
            self.episodes.append((self.illegal[game] / self.length[game]).tolist())
        return answer
