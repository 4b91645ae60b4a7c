"""Stores runs in the format of the Scrimmage that is imported, each with what that release makes of it.

Run it once for each new format, from the project's root: python -m tests.stored.make
"""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
from safetensors.numpy import load_file, save_file

import scrimmage
from scrimmage.core.spaces import RoleSpec
from scrimmage.policies.statistics import RunningMoments
from tests.projects import LEAGUE, OWN_NETWORK, make_project

HERE = Path(__file__).resolve().parent
BASE = {
    "seed": 1,
    "total_steps": 350,  # three updates, and half of the next one's steps
    "device": "cpu",
    "game": {"factory": "tests.toy_games:Masked"},
    "coordinator": {"workers": 0, "games_per_worker": 4},
    "policy": {"hidden": [8], "normalize_observations": True},
    "learner": {"steps_per_iteration": 100, "batch_size": 50, "lr": 0.01, "gamma": 0.5},
}
NO_TIME_LIMIT = {"game.factory": "tests.toy_games:Strict", "game.kwargs.length": 6}
VECTOR = {"game.factory": "tests.vector_games:Duel", "game.kwargs.num_envs": 3, "game.kwargs.length": 9}
MEMORY = {"policy.recurrent": "gru", "policy.recurrent_size": 4}
CASES = {
    "ppo_league": {"learner.buffer_size": 200, "learner.critic_ema": 0.5, "league.snapshot_every_steps": 150},
    "overlap_roles": {"game.factory": "tests.toy_games:Ragged", "learner.overlap": True, "total_steps": 450},
    "own_module": {"policy.module": "tests.toy_modules:PartlyFrozen", "learner.optimizer": "rmsprop"}
    | {"learner.momentum": 0.5, "learner.lr": 0.001},
    "epo": NO_TIME_LIMIT | {"learner.kind": "epo", "learner.population": 3, "learner.buffer_size": 200},
    "epo_fixed_genes": NO_TIME_LIMIT | {"learner.kind": "epo", "learner.population": 3, "learner.train_genes": False},
    "es": {"learner.kind": "es", "learner.population": 8, "learner.noise_table": 20_000, "learner.sigma": 0.3}
    | {"learner.unperturbed_episodes": 2},
    "custom": {"learner.kind": "custom", "learner.factory": "examples.own_learner:VanillaPolicyGradient"}
    | {"learner.steps_per_iteration": 100},
    "failed_update": {},
    "plug_in": {},
    "project": OWN_NETWORK
    | LEAGUE
    | {"total_steps": 350, "learner.steps_per_iteration": 100},  # stored without its files
    "vector_league": VECTOR | {"league.snapshot_every_steps": 150, "league.past": 1} | MEMORY,
    "vector_es": VECTOR | {"learner.kind": "es", "learner.population": 8, "learner.noise_table": 20_000},
    "vector_rocket_league": {"game.rocket_league.max_seconds": 1, "coordinator.acting": "device"},
}
FIRST_FORMAT = {"project": 2} | {case: 4 for case in CASES if case.startswith("vector")}


def answers(run):
    """Each role's probabilities for fixed observations."""
    saved = json.loads(next(run.glob("checkpoints/*/policy.json")).read_bytes())
    found = {}
    for role, network in saved.items():
        obs = np.eye(RoleSpec.from_json(network["role"]).obs.size)[:5]
        found[f"probabilities/{role}"] = scrimmage.load_policy(run, role).player().probabilities(obs)
        assert network["version"] > 0
    return found


def weights_after_resuming(case, run):
    """The weights after at least one more update, with the value scale held where it was saved."""
    overrides = {"total_steps": int(newest(run).name.partition("-")[0]) + 130}
    if case == "plug_in":  # it goes on under the local coordinator, which is repeatable
        overrides["game.factory"] = "tests.toy_games:Guess"
    merge = RunningMoments.merge
    with mock.patch.object(RunningMoments, "merge", lambda own, *rest: len(own.mean) > 1 and merge(own, *rest)):
        scrimmage.resume(run, overrides=overrides)
    return {f"weights{name}": array for name, array in load_file(newest(run) / "policy.safetensors").items()}


def newest(run):
    return max(run.glob("checkpoints/*"))


def train(case, run):
    if case == "plug_in":
        from rlgym_learn import LearningCoordinator

        from tests.toy_games import Guess

        config = scrimmage.rlgym_learn_config(Guess, BASE | {"game": {}}, run, 2)
        LearningCoordinator(Guess, scrimmage.RLGymLearnController(), config).start()
    elif case == "project":
        scrimmage.train(make_project(run.with_name("project"), CASES[case]), run)
    elif case == "failed_update":
        scrimmage.train(BASE, run)
        with mock.patch.object(RunningMoments, "merge", side_effect=MemoryError):
            try:
                scrimmage.resume(run, overrides={"total_steps": 1000})
            except MemoryError:
                shutil.rmtree(min(run.glob("checkpoints/*")))
    else:
        scrimmage.train(BASE, run, CASES[case])


def main():
    for case in CASES:
        # From another folder, the configs name their code as modules, and not by this machine's paths.
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            run = Path(scratch, "run")
            train(case, run)
            format_ = json.loads((newest(run) / "manifest.json").read_bytes())["format"]
            stored = HERE / "with_answers" / f"format_{format_}" / case
            shutil.copytree(run, stored, ignore=shutil.ignore_patterns("*lock"))
            save_file(answers(run) | weights_after_resuming(case, run), stored / "answers.safetensors")


if __name__ == "__main__":
    main()
