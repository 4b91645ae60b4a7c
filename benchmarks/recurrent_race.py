"""The seconds and steps until 20 episodes in a row average over 450 on CartPole without velocities, on one core.

python -m benchmarks.recurrent_race scrimmage|sb3 SEED

Both trainers take RL Baselines3 Zoo's settings for RecurrentPPO on CartPoleNoVel-v1, with 64 units and normalised
observations. The clock starts after the imports.
"""

import logging
import sys
import tempfile
import time
from collections import deque

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import scrimmage
from benchmarks.common import ROOT
from tests.learners.puzzles import blind_cartpole

STEPS = 100_000
GOAL = 450
EPISODES = 20


def with_scrimmage(seed):
    returns = deque(maxlen=EPISODES)
    reached = []

    def watch(iteration):
        line = iteration.metrics
        returns.extend([line["episode_return"]] * int(line["episodes"] or 0))
        if sum(returns) > GOAL * EPISODES:
            reached.append(line["steps"])
            iteration.stop()

    config = {
        "seed": seed,
        "total_steps": STEPS,
        "threads": 1,
        "device": "cpu",
        "game": {"factory": f"{ROOT / 'tests' / 'learners' / 'puzzles.py'}:blind_cartpole"},
        "coordinator": {"workers": 0, "games_per_worker": 8},
        "policy": {"hidden": [64], "recurrent": "gru", "recurrent_size": 64, "normalize_observations": True},
        "learner": {
            "steps_per_iteration": 256,
            "batch_size": 256,
            "epochs": 20,
            "lr": [[0, 1e-3], [STEPS, 0]],
            "clip": [[0, 0.2], [STEPS, 0]],
            "gamma": 0.98,
            "gae_lambda": 0.8,
            "entropy_coef": 0,
        },
    }
    with tempfile.TemporaryDirectory() as run:
        scrimmage.train(config, run, callbacks=[watch])
    return reached[0] if reached else None


class StopAtTheGoal(BaseCallback):
    reached = None

    def _on_step(self):
        if sum(episode["r"] for episode in self.model.ep_info_buffer) > GOAL * EPISODES:
            self.reached = self.num_timesteps
        return self.reached is None


def with_sb3(seed):
    model = RecurrentPPO(
        "MlpLstmPolicy",
        VecNormalize(make_vec_env(blind_cartpole, 8, seed), gamma=0.98),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        learning_rate=lambda left: 1e-3 * left,
        clip_range=lambda left: 0.2 * left,
        gamma=0.98,
        gae_lambda=0.8,
        policy_kwargs={"ortho_init": False, "activation_fn": torch.nn.ReLU, "lstm_hidden_size": 64, "net_arch": [64]},
        stats_window_size=EPISODES,
        seed=seed,
        device="cpu",
    )
    watch = StopAtTheGoal()
    model.learn(STEPS, watch)
    return watch.reached


def main(trainer, seed):
    logging.basicConfig(level=logging.WARNING)
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # its first use imports more
    start = time.perf_counter()
    steps = {"scrimmage": with_scrimmage, "sb3": with_sb3}[trainer](int(seed))
    seconds = time.perf_counter() - start
    print(f"{seconds:.1f} s, " + (f"at {steps:,} steps" if steps else f"and not there after {STEPS:,} steps"))


if __name__ == "__main__":
    main(*sys.argv[1:])
