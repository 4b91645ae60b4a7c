"""How fast a population acts: beside one plain network, and beside EvoTorch's GymNE. One core each."""

import json
import os
import statistics
import sys
import tempfile
import time

import numpy as np
import torch

import scrimmage
from benchmarks.common import python
from benchmarks.contenders import HIDDEN, pace
from benchmarks.limit import seconds_each
from scrimmage.core.spaces import ActionSpace, ObsSpace, RoleSpec
from scrimmage.learners.es.actor import PopulationActor
from scrimmage.learners.es.noise import LowRankNoise
from scrimmage.policies.actors import NetworkActor
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.network import Network

POPULATION, GENERATIONS = 256, 8
TASK = {
    "total_steps": GENERATIONS * POPULATION * 200,
    "device": "cpu",
    "game": {"gymnasium": "MountainCar-v0"},
    "coordinator": {"workers": 0},
    "policy": {"hidden": [64, 64], "activation": "tanh"},
    "learner": {"kind": "es", "strategy": "pgpe", "population": POPULATION, "sigma": 0.05, "unperturbed_episodes": 1},
}


def low_rank_shares():
    """With the same rows at each tick, and with other rows at each, as when episodes end all the time."""
    network = Network(RoleSpec(ObsSpace.vector(132), ActionSpace.discrete(90)), PolicyConfig(hidden=HIDDEN))
    plain, population, rng = NetworkActor(network), PopulationActor(network), np.random.default_rng(0)
    population.perturb_with(LowRankNoise(population.genotype.layers, POPULATION, True, 0.02, 1, 0), 0)
    obs, mask = rng.standard_normal((POPULATION, 132), np.float32), np.zeros((POPULATION, 0), bool)
    variants = np.arange(POPULATION, dtype=np.int32)

    inputs = {"obs": obs, "mask": mask, "variant": variants}

    def with_a_new_episode():
        variants[rng.integers(POPULATION)] = rng.integers(POPULATION)
        population.act(inputs, {}, rng)

    works = lambda: plain.act(inputs, {}, rng), lambda: population.act(inputs, {}, rng), with_a_new_episode
    times = np.array([[seconds_each(work, 100) for work in works] for _ in range(15)])
    return np.median(times[:, :1] / times[:, 1:], axis=0)


def ours():
    with tempfile.TemporaryDirectory() as scratch:
        return pace(scrimmage.train(TASK, scratch))


def evotorch():
    from evotorch.algorithms import PGPE
    from evotorch.neuroevolution import GymNE

    layers = "Linear(obs_length, 64) >> Tanh() >> Linear(64, 64) >> Tanh() >> Linear(64, act_length)"
    problem = GymNE("MountainCar-v0", layers, num_actors=None)  # with no actors, it starts no Ray
    searcher = PGPE(problem, popsize=POPULATION, center_learning_rate=0.1, stdev_learning_rate=0.1, stdev_init=0.05)
    began = time.perf_counter()
    searcher.run(2)
    return problem.interaction_count / (time.perf_counter() - began)


if __name__ == "__main__":
    torch.set_num_threads(1)
    if sys.argv[1:]:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(json.dumps({"ours": ours, "evotorch": evotorch}[sys.argv[1]]()))
    else:
        print(
            "low-rank ES beside one network: {:.0%}, and {:.0%} if an episode ends at every tick".format(
                *low_rank_shares()
            )
        )
        pairs = [
            [
                float(python("benchmarks.evolution_speed", name, timeout=600).split()[-1])
                for name in ("ours", "evotorch")
            ]
            for _ in range(3)
        ]
        speeds = "{:,.0f} beside {:,.0f} steps/s".format(*np.median(pairs, axis=0))
        print(f"beside EvoTorch: {statistics.median(a / b for a, b in pairs):.1f}x, {speeds}")
