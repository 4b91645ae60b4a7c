"""Gymnasium and PettingZoo games that only a network with the right part can win."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

ACTIONS = {
    "discrete": Discrete(3),
    "multi_discrete": MultiDiscrete([3, 2, 2]),
    "multi_binary": MultiBinary(3),
    "continuous": Box(np.float32([-1, 0, 0]), np.float32([1, 4, 4])),
}


class Cue(gymnasium.Env):
    """Shows one of four cues, and pays for naming it `delay` steps later. In between it shows noise."""

    observation_space = Box(-1, 1, (7,))
    action_space = Discrete(4)

    def __init__(self, delay=10):
        self.delay = delay

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(4)
        self.steps = 0
        return self._obs(), {}

    def step(self, action):
        is_over = self.steps == self.delay
        self.steps += 1
        return self._obs(), float(is_over and action == self.cue), is_over, False, {}

    def _obs(self):
        obs = np.zeros(7, np.float32)
        obs[self.cue] = self.steps == 0
        obs[4] = self.steps == self.delay
        obs[5:] = self.np_random.uniform(-1, 1, 2)
        return obs


class Marked(gymnasium.Env):
    """Between `fewest` and `slots` things, each of one of four colours. It pays for the colour of the marked one."""

    action_space = Discrete(4)

    def __init__(self, slots=4, fewest=2):
        self.slots = slots
        self.fewest = fewest
        self.observation_space = Dict({"me": Box(-1, 1, (2,)), "things": Box(-1, 1, (slots, 6))})

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        rng = self.np_random
        places = rng.permutation(self.slots)[: rng.integers(self.fewest, self.slots + 1)]
        colours = rng.integers(4, size=len(places))
        things = np.zeros((self.slots, 6), np.float32)
        things[places, colours] = 1
        things[places, 4] = rng.uniform(-1, 1, len(places))
        things[places[0], 5] = 1
        self.answer = colours[0]
        self.obs = {"me": rng.uniform(-1, 1, 2).astype(np.float32), "things": things}
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action == self.answer), True, False, {}


class Noise(gymnasium.Env):
    """Four random numbers, off centre, and a reward that favours one side."""

    observation_space = Box(-9, 9, (4,))

    def __init__(self, actions="discrete"):
        self.action_space = ACTIONS[actions]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 2, 4).astype(np.float32), {}

    def step(self, action):
        obs, _ = self.reset()
        return obs, float(np.ravel(action)[0]), self.np_random.random() < 0.2, False, {}


class Luck:
    """A PettingZoo game that pays a sum which only its `state()` shows. Its episodes end by a time limit."""

    possible_agents = ("a", "b")

    def observation_space(self, agent):
        return Box(0, 1, (2,))

    def action_space(self, agent):
        return Discrete(2)

    def state(self):
        return np.float32([[self.luck, 7]])

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.steps = 0
        return self._deal(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        rewards = dict.fromkeys(self.agents, self.luck)
        return self._deal(), rewards, {}, dict.fromkeys(self.agents, self.steps == 5), {}

    def _deal(self):
        self.luck = self.rng.normal()
        return {agent: self.rng.random(2, np.float32) for agent in self.agents}


class Stateless(Luck):
    def state(self):
        raise NotImplementedError


def blind_cartpole():
    """CartPole without its two velocities."""
    env = gymnasium.make("CartPole-v1", disable_env_checker=True)
    space = Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs[::2], space)


class Picture(gymnasium.Env):
    """A bar, upright or lying, somewhere in a noisy picture. It pays for saying which.

    With `with_sign`, a number beside the picture may turn the answer around.
    """

    action_space = Discrete(2)

    def __init__(self, side=7, length=1, with_sign=False, factor=1):
        self.side = side
        self.length = length
        self.with_sign = with_sign
        self.factor = factor
        pixels = Box(0, 255, (side, side, 3), np.uint8)
        self.observation_space = Dict(pixels=pixels, sign=Box(-9, 9, (1,))) if with_sign else pixels

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._obs(), {}

    def step(self, action):
        reward = float(action == self.answer)
        self.steps += 1
        return self._obs(), reward, self.steps == self.length, False, {}

    def _obs(self):
        rng = self.np_random
        pixels = rng.integers(40, size=(self.side, self.side, 3), dtype=np.uint8)
        self.answer = rng.integers(2)
        row, column = rng.integers(self.side - 2, size=2)
        (pixels.swapaxes(0, 1) if self.answer else pixels)[row, column : column + 3] = 255
        if not self.with_sign:
            return pixels * self.factor
        is_turned = rng.integers(2)
        self.answer ^= is_turned
        return {"pixels": pixels, "sign": np.float32([9 if is_turned else -9])}


def pictures(**kwargs):
    return gymnasium.vector.SyncVectorEnv([lambda: Picture(**kwargs)] * 8)
