"""Gymnasium and PettingZoo envs for the adapters' tests."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo.classic.tictactoe import tictactoe

ACTIONS = {
    "offset": (spaces.Discrete(3, start=-1), lambda side: side * 2 - 1),
    "multi_discrete": (spaces.MultiDiscrete([3, 2]), lambda side: [2 * side, 1 - side]),
    "multi_binary": (spaces.MultiBinary(2), lambda side: [side, 1 - side]),
    "whole_numbers": (spaces.Box(3, 5, (1,), np.int64), lambda side: [3 + 2 * side]),
    "box": (spaces.Box(10, 14, (1, 2)), lambda side: [[11 + 2 * side, 13 - 2 * side]]),
}


class Nested(gymnasium.Env):
    """One step. The right action depends on a leaf deep in the observation."""

    observation_space = spaces.Dict(
        {"grid": spaces.Box(0, 1, (2, 2)), "pair": spaces.Tuple([spaces.MultiBinary(2), spaces.Discrete(2, start=5)])}
    )

    def __init__(self, action):
        self.action_space, self.answer = ACTIONS[action]

    @staticmethod
    def show(side):
        return {"grid": np.zeros((2, 2), np.float32), "pair": (np.array([1, 0], np.int8), 5 + side)}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.show(self.side), {}

    def step(self, action):
        assert action in self.action_space
        return self.show(0), -float(np.abs(action - np.array(self.answer(self.side))).sum()), True, False, {}


def noughts_and_crosses():
    return tictactoe.env()
