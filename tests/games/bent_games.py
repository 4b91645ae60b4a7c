"""Envs that bend their APIs, as real ones do. Each asserts what a trainer owes it."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
from gymnasium import spaces


def note(file, value):
    with Path(file).open("a") as lines:
        lines.write(json.dumps(value) + "\n")


class Solo:
    """A Gymnasium env, with episodes of five steps."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.ticks = 0
        return self.show()

    def step(self, action):
        self.ticks += 1
        reward = self.judge(action)
        obs, info = self.show()
        return obs, reward, self.ticks >= 5, False, info

    def show(self):
        return self.rng.random(2, np.float32), {}

    def judge(self, action):
        return float(np.sum(action))


class Pair:
    """A PettingZoo parallel env, whose episodes are cut off after five ticks. Higher actions earn more."""

    def __init__(self):
        self.possible_agents = ["left", "right"]

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents = ["left", "right"]
        self.ticks = 0
        return self.show()

    def step(self, actions):
        self.ticks += 1
        rewards = self.judge(actions)
        obs, infos = self.show()
        return obs, rewards, dict.fromkeys(obs, False), dict.fromkeys(obs, self.ticks >= 5), infos

    def show(self):
        obs = {agent: self.rng.random(self.observation_space(agent).shape, np.float32) for agent in self.agents}
        return obs, {agent: {} for agent in self.agents}

    def judge(self, actions):
        return {agent: float(action) for agent, action in actions.items()}


def highest(obs, mask, rng):
    return np.full(len(obs), 3)


def lowest(obs, mask, rng):
    return np.zeros(len(obs), int)


def second_team(env):
    return 1


# Masks.

MASK_FORMS = {
    "bool": lambda legal: legal,
    "list": lambda legal: legal.astype(int).tolist(),
    "minus_infinity": lambda legal: np.where(legal, 0, -np.inf),
    "far_below": lambda legal: np.where(legal, 0, -1e9).astype(np.float32),
    "row": lambda legal: legal[None].astype(np.int8),
    "parts": lambda legal: (legal[:4].astype(np.int8), legal[4:].astype(np.int8)),
}


class Masked(Solo):
    """One value of each choice is legal at a time. `place` and `form` say where and how it shows that."""

    def __init__(self, place="info", form="bool", choices=(4,)):
        self.place, self.form, self.choices = place, MASK_FORMS[form], choices
        self.action_space = spaces.MultiDiscrete(choices) if len(choices) > 1 else spaces.Discrete(choices[0])
        if place == "inner_obs":
            inner = spaces.Dict({"action_mask": spaces.MultiBinary(sum(choices))})
            self.observation_space = spaces.Dict({"seen": Solo.observation_space, "rules": inner})

    def show(self):
        obs, _ = super().show()
        self.legal = [int(self.rng.integers(count)) for count in self.choices]
        rows = [np.arange(count) == legal for count, legal in zip(self.choices, self.legal, strict=True)]
        self.mask = self.form(np.concatenate(rows))
        self.is_shown = self.place != "late" or self.ticks > 0
        if self.place == "inner_obs":
            return {"seen": obs, "rules": {"action_mask": self.mask}}, {}
        infos = {
            "info": {"action_mask": self.mask},
            "plural": {"action_masks": self.mask},
            "inner_info": {"rules": {"action_mask": self.mask}},
            "late": {"action_mask": self.mask} if self.is_shown else {},
            "elsewhere": {},
        }
        return obs, infos[self.place]

    def judge(self, action):
        assert not self.is_shown or np.ravel(action).tolist() == self.legal, "an illegal action"
        return 0.0


class MaskedByMethod(Masked):
    def __init__(self, choices=(4,)):
        super().__init__("elsewhere", choices=choices)

    def action_masks(self):
        return self.mask


def wrapped_method():
    import gymnasium

    class Env(MaskedByMethod, gymnasium.Env):
        pass

    return gymnasium.wrappers.TimeLimit(Env(), 100)


class SecondRoleMasked(Pair):
    """Only the second agent has a mask. With `own_role`, its spaces differ too."""

    def __init__(self, own_role):
        super().__init__()
        self.own_role = own_role

    def observation_space(self, agent):
        return spaces.Box(0, 1, (3 if agent == "right" and self.own_role else 2,))

    def show(self):
        obs, infos = super().show()
        self.legal = int(self.rng.integers(4))
        return obs, infos | {"right": {"action_mask": np.arange(4) == self.legal}}

    def judge(self, actions):
        assert actions["right"] == self.legal, "an illegal action"
        return super().judge(actions)


class SecondMoverMasked:
    """Turn-based. The second player has other spaces and a mask, which is first seen when its turn comes."""

    def __init__(self):
        self.possible_agents = ["first", "second"]

    def observation_space(self, agent):
        if agent == "first":
            return spaces.Box(0, 1, (2,))
        return spaces.Dict({"observation": spaces.Box(0, 1, (3,)), "action_mask": spaces.MultiBinary(4)})

    def action_space(self, agent):
        return spaces.Discrete(4)

    def agent_iter(self):
        raise NotImplementedError

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.agent_selection = "first"
        self.moves = 0

    def last(self):
        obs = np.zeros(2, np.float32)
        if self.agent_selection == "second":
            obs = {"observation": np.zeros(3, np.float32), "action_mask": np.array([0, 0, 1, 0], np.int8)}
        return obs, 0.0, self.moves >= 6, False, {}

    def step(self, action):
        if action is None:
            self.agents.remove(self.agent_selection)
        else:
            assert self.agent_selection == "first" or action == 2, "an illegal action"
            self.moves += 1
        self.agent_selection = "second" if self.agent_selection == "first" else "first"


class Advised(Pair):
    """Its mask is advice: it takes any action."""

    def show(self):
        obs, _ = super().show()
        return obs, {agent: {"action_mask": np.array([1, 1, 0, 0])} for agent in self.agents}


# Agents.


class Respawning(Pair):
    """The second agent dies on tick 2, and is back `after` ticks later. It notes when that one acts."""

    def __init__(self, log, after, flag):
        super().__init__()
        self.log, self.after, self.flag = log, after, flag

    def step(self, actions):
        self.ticks += 1
        if "right" in actions:
            note(self.log, self.ticks)
        self.agents = ["left"] if 2 < self.ticks < 2 + self.after else ["left", "right"]
        obs, infos = self.show()
        ended = {agent: self.ticks == 8 or (agent == "right" and self.ticks == 2) for agent in obs}
        flags = [ended, dict.fromkeys(obs, False)]
        return obs, dict.fromkeys(obs, 1.0), *(flags if self.flag == "terminated" else flags[::-1]), infos


class ShowsTheDead(Pair):
    """The second agent leaves `agents` on tick 2, and is flagged only then. Its observations keep coming."""

    def step(self, actions):
        assert list(actions) == self.agents
        self.ticks += 1
        ended = {"left": self.ticks == 5, "right": self.ticks == 2}
        self.agents = [agent for agent in self.agents if not ended[agent]]
        return {agent: np.zeros(2, np.float32) for agent in ended}, {}, ended, {}, {}


class OtherMaskMethod(Pair):
    def action_masks(self, index):
        return [[1, 0, 0, 0]][index]


class Card:
    def apply(self, player):
        pass


JOKER = Card()


class HoldsACard(Solo):
    def __init__(self):
        self.deck = [JOKER]

    def judge(self, action):
        return float(self.deck[0] is JOKER)


class Unlisted(Pair):
    """It has no `possible_agents`, or an empty one."""

    def __init__(self, possible=None):
        if possible is not None:
            self.possible_agents = possible


# Spaces and values.

ACTION_SPACES = {
    "int8": spaces.Box(-3, 3, (2,), np.int8),
    "uint8": spaces.Box(250, 255, (1,), np.uint8),
    "float64": spaces.Box(0.1, 0.3, (2,), np.float64),
    "float16": spaces.Box(-0.3, 0.3, (2,), np.float16),
    "above_ten": spaces.Box(10, np.inf, (2,)),
    "below_minus_five": spaces.Box(-np.inf, -5, (1,)),
    "int8_choices": spaces.MultiDiscrete([3, 5], np.int8, start=[-1, 4]),
    "bits": spaces.MultiBinary([2, 2]),
}


class Picky(Solo):
    def __init__(self, space):
        self.action_space = ACTION_SPACES[space]

    def judge(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        return 0.0


class Misshapen(Solo):
    def __init__(self, declared, given, from_tick=0):
        self.observation_space = spaces.Box(0, 1, tuple(declared))
        self.declared, self.given, self.from_tick = declared, given, from_tick

    def show(self):
        return np.zeros(self.given if self.ticks >= self.from_tick else self.declared, np.float32), {}


class Malformed(Pair):
    """On the third tick, one part of its answer is `value`."""

    def __init__(self, part, value=None):
        super().__init__()
        self.part, self.value = part, value

    def step(self, actions):
        obs, rewards, terminated, truncated, infos = super().step(actions)
        if self.ticks == 3:
            if self.part == "reward":
                rewards["right"] = np.array(self.value) if isinstance(self.value, list) else self.value
            elif self.part == "flag":
                terminated["right"] = np.array(self.value)
            elif self.part == "infos":
                infos = self.value
            else:
                return obs, rewards, terminated, infos
        return obs, rewards, terminated, truncated, infos


class OldStyle(Solo):
    def reset(self):
        return super().reset()[0]


class NoInfo(Solo):
    def show(self):
        return super().show()[0], None


class DrawsAsItIsBuilt(Solo):
    def __init__(self, source):
        if source == "torch":
            import torch

            self.target = float(torch.rand(()))
        else:
            self.target = {"numpy": np.random.random, "random": random.random}[source]()

    def judge(self, action):
        return -abs(action / 3 - self.target)


class Unseeded(Solo):
    def show(self):
        return np.random.default_rng().random(2, np.float32), {}


# What games do to their process.


class Wandering(Solo):
    def __init__(self, to, when):
        self.to, self.when = to, when
        self.wander("build")

    def wander(self, now):
        if now == self.when:
            os.chdir(self.to)

    def show(self):
        self.wander("step" if self.ticks else "reset")
        return super().show()


class Chatty(Solo):
    def show(self):
        for stream in (sys.stdout, sys.stderr):
            print("tick", self.ticks, file=stream, flush=True)
        return super().show()


class WithHelper(Solo):
    """Starts processes, as an env does that talks to a simulator. One has a session of its own."""

    def __init__(self, log):
        command = [sys.executable, "-c", "import time; time.sleep(120)"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        for detached in (False, True):
            note(log, subprocess.Popen(command, start_new_session=detached, **quiet).pid)
