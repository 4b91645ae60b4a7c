"""One timed run of one trainer, in a process of its own: `python -m benchmarks.contenders TRAINER GAME [KEY=VALUE]`.

The work is the same for all: an actor and a critic of 3 x 256 ReLU units in float32, 50,000 steps an iteration, one
epoch and one optimiser step. The clock runs from the moment that every game has made a step to the end
of the last update.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.common import metrics_of
from benchmarks.stalls import StallFreeClock
from benchmarks.workloads import ENVS

ITERATION = 50_000
ITERATIONS = 3
PEER_PROCESSES = 8
HIDDEN = (256, 256, 256)
WORK = {
    "total_steps": ITERATIONS * ITERATION,
    "device": "cpu",
    "policy.hidden": HIDDEN,
    "learner.steps_per_iteration": ITERATION,
    "learner.batch_size": ITERATION,
    "learner.epochs": 1,
}
# The default weights. Snapshots come sooner, so that two play at once, as in a long run.
LEAGUE = {"league.snapshot_every_steps": ITERATION, "league.episodes_per_pick": 4}


def pace(run_dir, untimed_iterations=0):
    lines = metrics_of(run_dir)[untimed_iterations:]
    seconds = [sum(value for key, value in line.items() if key.startswith("seconds/")) for line in lines]
    return sum(line["steps_per_second"] * spent for line, spent in zip(lines, seconds, strict=True)) / sum(seconds)


def local(game, scratch, settings):
    import scrimmage

    if game == "cartpole":
        return pace(scrimmage.train("cartpole", scratch, CARTPOLE | settings))
    source = {} if game == "arrays" else {"game.factory": f"benchmarks.workloads:{ENVS[game].__name__}"}
    return pace(scrimmage.train("rocket_2v2", scratch, WORK | source | settings))


def plugin(game, scratch, settings):
    """The documented script, with the default league. Its opponents' seats make no steps.

    A new league has no snapshots. So the timed run resumes a tiny one that has made some, and has no open episodes.
    """
    from rlgym_learn import LearningCoordinator

    import scrimmage
    from scrimmage.checkpoints.store import find_checkpoint
    from scrimmage.config.layers import combine

    def script(keys):
        config = scrimmage.rlgym_learn_config(ENVS[game], combine([], WORK | LEAGUE | settings | keys), scratch)
        LearningCoordinator(ENVS[game], scrimmage.RLGymLearnController(), config).start()

    tiny = {"learner.steps_per_iteration": 100, "league.snapshot_every_steps": 100, "checkpoint.save_pending": False}
    script(tiny | {"total_steps": 400})
    before = metrics_of(scratch)
    script({"total_steps": before[-1]["steps"] + WORK["total_steps"], "checkpoint.save_pending": True})

    # No episode of the stock game is as short as the timed run, so these opponents have played all through it.
    opponents = Counter(name for _, name in find_checkpoint(scratch).read("league")["playing"])
    print(f"Games by opponent: {dict(opponents)}", file=sys.stderr)
    assert len(opponents.keys() - {"random"}) == 2, "two snapshots should have played"
    return pace(scratch, len(before))


def env_that_never_preempts(game):
    """The peer's first repair: without it, rlgym-learn loses replies and stalls for seconds."""
    if hasattr(os, "SCHED_BATCH"):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    return ENVS[game]()


def peer(game, scratch, settings):
    """rlgym-learn-algos 0.4.2, with the thread count that is fastest for it."""
    import numpy as np
    import rlgym_learn
    import torch
    from rlgym_learn.pyany_serde import PyAnySerdeType as Serde
    from rlgym_learn_algos import ppo
    from rlgym_learn_algos.util.circular_buffers import TensorCircularBuffer

    torch.set_num_threads(2 if game == "free" else 1)
    # Its second repair: pinning memory raises where there is no GPU.
    TensorCircularBuffer.pin_memory = property(lambda self: False, lambda self, value: None)
    clock, speeds = StallFreeClock(PEER_PROCESSES), []

    class Timed(ppo.PPOAgentController):
        def process_timestep_data(self, timestep_data):
            steps = sum(len(timesteps) for timesteps, *_ in timestep_data.values())
            clock.hear(timestep_data, self.cumulative_timesteps + steps)
            super().process_timestep_data(timestep_data)

        def _learn(self):
            with clock.learning():
                super()._learn()
            if self.cur_iteration == ITERATIONS - 1:
                speeds.append(clock.steps_per_second())

    def build_model(obs_space, action_space, dtype, device, _):
        actor = ppo.DiscreteFF(obs_space[1], action_space[1], HIDDEN, dtype, device)
        return ppo.SeparateActorCritic(actor, ppo.BasicCritic(obs_space[1], HIDDEN, dtype, device))

    def build_optimizers(model, options, _):
        parts = {"actor": model.actor, "critic": model.critic}
        return [torch.optim.Adam(part.parameters(), **options[name]) for name, part in parts.items()]

    serdes = {f"{name}_space_serde_type": Serde.TUPLE((Serde.STRING(), Serde.INT())) for name in ("obs", "action")}
    serdes |= {"agent_id_serde_type": Serde.STRING(), "reward_serde_type": Serde.FLOAT()}
    serdes |= {"obs_serde_type": Serde.NUMPY(np.float64), "action_serde_type": Serde.NUMPY(np.int64)}
    base = {"timestep_limit": ITERATIONS * (ITERATION + 100), "flinks_folder": str(scratch / "flinks")}
    buffer = ppo.ExperienceBufferConfigModel(
        max_size=ITERATION, device="cpu", trajectory_processor_config=ppo.GAETrajectoryProcessorConfigModel()
    )
    config = rlgym_learn.LearningCoordinatorConfigModel(
        base_config=rlgym_learn.BaseConfigModel(serde_types=rlgym_learn.SerdeTypesModel(**serdes), **base),
        process_config=rlgym_learn.ProcessConfigModel(n_proc=PEER_PROCESSES),
        agent_controller_save_folder=str(scratch),
        agent_controller_config=ppo.PPOAgentControllerConfigModel(
            timesteps_per_iteration=ITERATION,
            save_every_ts=10**12,
            experience_buffer_config=buffer,
            learner_config=ppo.PPOLearnerConfigModel(batch_size=ITERATION, n_minibatches=25),
        ),
    )
    controller = Timed(build_model, build_optimizers, ppo.NumpyExperienceBuffer(ppo.GAETrajectoryProcessor()))
    coordinator = rlgym_learn.LearningCoordinator(partial(env_that_never_preempts, game), controller, config)
    coordinator.start()
    return speeds[0]


# Stable-Baselines3's defaults, on eight envs in the trainer's own process.
CARTPOLE = {
    "total_steps": 3 * 8 * 2048,
    "device": "cpu",
    "learner.steps_per_iteration": 8 * 2048,
    "learner.batch_size": 64,
    "learner.epochs": 10,
    "learner.lr": 3e-4,
    "learner.clip": 0.2,
    "learner.gamma": 0.99,
    "learner.gae_lambda": 0.95,
    "learner.scale_returns": False,
}


def sb3(game, scratch, settings):
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)  # its faster setting, on a network this small
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 8), device="cpu", seed=0)
    began = time.perf_counter()
    model.learn(CARTPOLE["total_steps"])
    return model.num_timesteps / (time.perf_counter() - began)


def program(path, scratch, settings):
    """Another trainer, which its own program sets up for the same work."""
    done = subprocess.run([path], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True, timeout=800)
    return json.loads(done.stdout.splitlines()[-1])["steps_per_second"]


def main(trainer, game, *settings):
    from scrimmage.config.layers import parse_setting

    with tempfile.TemporaryDirectory() as scratch:
        run = {"local": local, "plugin": plugin, "peer": peer, "sb3": sb3, "program": program}[trainer]
        speed = run(game, Path(scratch), dict(map(parse_setting, settings)))
    print(json.dumps({"steps_per_second": speed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
