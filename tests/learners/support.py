"""Learners and rollouts that need no game."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from scrimmage.buffers.rollout import OPEN, Rollout, rollout_layout
from scrimmage.core import columns
from scrimmage.core.spaces import ActionSpace, GameSpec, ObsSpace, RoleSpec
from scrimmage.learners.base import Setup
from scrimmage.learners.factory import learner_class
from scrimmage.learners.kinds import config_class
from scrimmage.learners.optimizers import Optimizers
from scrimmage.policies.actors import NetworkActor
from scrimmage.policies.config import PolicyConfig

OWN_TERMS = Path(__file__).with_name("own_terms.py").as_posix()
DISCRETE = ActionSpace.discrete(4)


def setup_for(role, threads=1):
    return Setup(GameSpec({"default": role}, 1, 1), np.random.default_rng(0), threads)


def make(space=DISCRETE, policy=None, kind="ppo", threads=1, **keys):
    one_batch = {} if kind == "a2c" else {"batch_size": 64, "epochs": 1}
    config = config_class(kind)(**{"steps_per_iteration": 64} | one_batch | keys)
    role = RoleSpec(ObsSpace.vector(6), space)
    network = learner_class(config).make_network(
        config, role, PolicyConfig(**{"hidden": [16]} | (policy or {})), 1, bf16=False
    )
    return learner_class(config)(config, network, setup_for(role, threads))


def play(learner, seed=0, steps=64):
    """One-step episodes, acted by the learner's own network. One more row is the last observation of them all."""
    rng = np.random.default_rng(seed)
    data = columns.allocate(rollout_layout(learner.network.role, {}), steps + 1)
    data["obs"][:steps] = rng.normal(3, 5, (steps, 6))
    data["reward"][:steps] = rng.normal(size=steps)
    data["terminated"][:steps] = True
    data["successor"][:steps] = steps
    if learner.config.kind == "epo":
        data["variant"][:] = np.arange(steps + 1) % learner.config.population
    data["action"][:], data["log_prob"][:], _ = NetworkActor(learner.network).act(data, {}, rng)
    return Rollout.from_arrays(data)


def linked(rollout, seats=3):
    """The same rows as interleaved trajectories, with some endings of each kind."""
    rows = torch.arange(rollout.rows)
    rollout["successor"][:] = torch.where(rows + seats < len(rows), rows + seats, OPEN)
    rollout["terminated"][:] = (rows == 10) | (rows == 30)
    rollout["successor"][[13, 33, 14, 41]] = OPEN
    return rollout


def tensors(rollout, *names):
    """These columns of its steps."""
    return [rollout[name][rollout.step_rows] for name in names]


def movement(learner, rollout):
    """How one update changes each weight."""
    before = learner.network.snapshot()["weights"]
    learner.learn(rollout, 0)
    return {name: after - before[name] for name, after in learner.network.snapshot()["weights"].items()}


def after_each_optimizer_step(function):
    """A context in which the function is called after each step of any learner."""
    real_step = Optimizers.step

    def step(optimizers):
        real_step(optimizers)
        function()

    return patch.object(Optimizers, "step", step)
