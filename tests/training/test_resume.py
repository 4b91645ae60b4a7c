"""A run that is stopped and resumed must be the run that was never stopped."""

import json
import os
import random
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import scrimmage
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.games.reaper import Reaper
from scrimmage.jobs.train import run as run_job
from scrimmage.learners.ppo import PPO
from tests.support import DUEL, ES, ROOT, TOYS, files_in, metrics, resume, train

EVERYTHING = {
    "policy.normalize_observations": True,
    "learner.buffer_size": 450,
    "learner.lr": [[0, 0.01], [2000, 0.001]],
    "learner.steps_per_iteration": [[0, 100], [2000, 300]],
    "game.shared": {"scale": [[0, 1], [2000, 3]]},
}
ROCKET = {"teams": ["1v1", "2v1"], "max_seconds": 4, "rewards": {"speed_toward_ball": [[0, 1], [2000, 2]]}}
LEAGUE = {
    "league.past": 2,
    "league.snapshot_every_steps": 150,
    "league.max_snapshots": 3,
    "league.episodes_per_pick": 2,
}
NOISY = {"policy.normalize_observations": True, "learner.action_noise": 0.1, "learner.sigma_decay": 0.9}
NOVELTY = {"behavior": f"{TOYS}:as_it_is", "members": 2, "patience": 0}
PPO_ROLE = {"kind": "ppo", "steps_per_iteration": 100}
EPO = {
    "learner.kind": "epo",
    "learner.population": 3,
    "learner.fitness_episodes": 2,
    "learner.min_spread": 0,
    "learner.min_standard_errors": 0,
}
OWN = {"kind": "custom", "factory": f"{ROOT}/examples/own_learner.py:VanillaPolicyGradient", "steps_per_iteration": 200}
CASES = {
    "ppo": ("Masked", EVERYTHING),
    "roles": ("Ragged", EVERYTHING),
    "overlap": ("Guess", EVERYTHING | LEAGUE | {"learner.overlap": True}),
    "league": (
        "Guess",
        EVERYTHING | LEAGUE | {"league.sampling": "quality", "evaluation": {"every_steps": 700, "episodes": 8}},
    ),
    "league_with_roles": ("Ragged", EVERYTHING | LEAGUE | {"league.sampling": "prioritized"}),
    "gymnasium": ("", {"game": {"gymnasium": "Pendulum-v1"}}),
    "rocket_league": ("", {"game": {"rocket_league": ROCKET}}),
    "es": ("Masked", ES | NOISY | {"coordinator.workers": 2, "coordinator.games_per_worker": 3}),
    "es_league": ("Duel", ES | DUEL | LEAGUE | {"learner.strategy": "low_rank", "learner.population": 6}),
    "es_novelty": ("Guess", ES | NOISY | {"learner.strategy": "pgpe", "learner.novelty": NOVELTY}),
    "es_cma": ("Guess", ES | {"learner.strategy": "cma", "learner.population": 7}),
    "es_against_ppo": ("Ragged", ES | {"learner.strategy": "cem", "roles.coach.learner": PPO_ROLE}),
    "a2c": ("Masked", LEAGUE | {"learner": {"kind": "a2c", "critic_ema": 0.9}, "policy.critic_bins": 11}),
    "averaged": ("Guess", EVERYTHING | LEAGUE | EPO | {"learner.actor_ema": 0.9, "learner.overlap": True}),
    "epo": ("Duel", EVERYTHING | DUEL | LEAGUE | EPO),
    "epo_overlap": ("Guess", EPO | {"learner.overlap": True, "learner.master": False, "learner.conditioning": "film"}),
    "custom": ("Guess", {"learner": OWN}),
    "workers": ("Guess", EVERYTHING | {"coordinator.workers": 2, "coordinator.games_per_worker": 3}),
}
WORKERS_ACT = {"coordinator.workers": 2, "coordinator.games_per_worker": 3, "coordinator.acting": "workers"}
# Each start of such workers takes seconds, so these cases have much in each.
WITH_WORKERS_THAT_ACT = {
    "league": ("Ragged", EVERYTHING | LEAGUE | {"policy.recurrent": "gru", "learner.overlap": True}),
    "es": ("Duel", ES | DUEL | LEAGUE | NOISY | {"learner.strategy": "pgpe", "learner.novelty": NOVELTY}),
    "epo": ("Duel", EVERYTHING | DUEL | LEAGUE | EPO),
}


def untimed(run_dir):
    return [{key: value for key, value in line.items() if "second" not in key} for line in metrics(run_dir)]


def in_any_order(lines):
    """With overlap and two roles, the update that ends first is logged first."""
    return sorted(json.dumps(line | {"iteration": None}, sort_keys=True) for line in lines)


def with_tier(case):
    is_everyday = case in ("ppo", "league", "es_novelty", "custom")
    return case if is_everyday else pytest.param(case, marks=pytest.mark.slow)


@pytest.mark.parametrize("case", [with_tier(case) for case in CASES])
def test_resuming_from_any_save_gives_the_same_run(tmp_path, case):
    game, settings = CASES[case]
    settings = {"coordinator.games_per_worker": 8} | settings
    unbroken = train(tmp_path / "unbroken", game, settings | {"checkpoint.every_steps": 0})
    run, rng = tmp_path / "broken", random.Random(0)
    train(run, game, settings | {"checkpoint.every_steps": 90, "checkpoint.keep_last": 99, "total_steps": 500})
    for total_steps in (870, 1330, 2000):
        origin = rng.choice(CheckpointStore(run).paths()[-4:])  # as if the later ones had never been written
        broken = resume(run, {"total_steps": total_steps}, origin)
    assert broken["weights_sha256"] == unbroken["weights_sha256"]
    assert (broken["steps"], broken["pending_steps"]) == (unbroken["steps"], unbroken["pending_steps"])
    assert untimed(run) == untimed(tmp_path / "unbroken")
    assert (settings.get("learner.kind") == "epo") == any(line.get("genes_replaced") for line in metrics(run))


@pytest.mark.slow
@pytest.mark.parametrize("case", WITH_WORKERS_THAT_ACT)
def test_workers_that_act_resume_to_the_same_run(run, case):
    game, settings = WITH_WORKERS_THAT_ACT[case]
    unbroken = train(run, game, settings | WORKERS_ACT | {"checkpoint.every_steps": 1050})
    lines = untimed(run)
    broken = resume(run, {"checkpoint.every_steps": 90}, CheckpointStore(run).paths()[0])  # more saves change nothing
    assert broken["sequence"] > unbroken["sequence"] + 1
    assert broken["weights_sha256"] == unbroken["weights_sha256"]
    ordered = in_any_order if case == "league" else list
    assert ordered(untimed(run)) == ordered(lines)


def test_saving_at_every_step_changes_nothing_but_the_seed_does(tmp_path):
    settings = EVERYTHING | {"total_steps": 500}
    never, always, other = (
        train(tmp_path / str(index), settings=settings | {"checkpoint.every_steps": every, "seed": seed})
        for index, (every, seed) in enumerate([(0, 1), (1, 1), (0, 2)])
    )
    assert always["sequence"] > 50 and never["sequence"] == 1
    assert never["weights_sha256"] == always["weights_sha256"] != other["weights_sha256"]


@pytest.mark.windows
def test_a_run_leaves_its_process_as_it_found_it(run, monkeypatch):
    def globals_now():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return generators, os.environ.get("SCRIMMAGE_PROCESS_TAG")

    monkeypatch.setattr("scrimmage.training.job.Reaper", Reaper)
    children = set(psutil.Process().children())
    before = globals_now()
    train(run, settings={"total_steps": 300})
    assert globals_now() == before and set(psutil.Process().children()) <= children


@pytest.mark.parametrize(
    ("game", "before", "after", "verdict"),
    [
        ("Guess", {}, {}, "4 continued, 0 aborted"),
        ("Unseedable", {}, {}, "0 continued, 4 aborted"),
        ("Guess", {"checkpoint.replay_ticks": 10}, {}, "0 continued, 4 aborted"),
        ("Guess", {}, {"coordinator.games_per_worker": 2}, "2 continued, 2 aborted"),
        ("Guess", {}, {"coordinator.games_per_worker": 8, "game.shared.unused": 2}, "4 continued, 0 aborted"),
        ("Guess", {}, {"game.shared.unused": 2}, "4 continued, 0 aborted"),
    ],
)
def test_open_episodes_go_on_or_are_aborted_and_no_step_is_lost(run, caplog, game, before, after, verdict):
    settings = {"total_steps": 88, "learner.steps_per_iteration": 120, "learner.batch_size": 1, "learner.epochs": 1}
    assert train(run, game, settings | before, length=50)["pending_steps"] == 88
    resume(run, after | {"total_steps": 120})
    assert verdict in caplog.text
    (line,) = metrics(run)
    assert line["steps"] == line["optimizer_steps"] == (128 if after.get("coordinator.games_per_worker") == 8 else 120)


def test_small_checkpoints_count_only_what_they_keep(run):
    small = {"checkpoint.save_pending": False, "checkpoint.save_buffer": False, "learner.buffer_size": 600}
    report = train(run, settings=small | {"total_steps": 700})
    assert (report["steps"], report["pending_steps"]) == (metrics(run)[-1]["steps"], 0) and report["steps"] < 700
    assert {path.stem for path in Path(report["path"]).iterdir()} == {"manifest", "policy", "training"}
    resume(run, {"total_steps": 1000})
    assert [line["optimizer_steps"] for line in metrics(run)][:5] == [4, 8, 12, 4, 8]


def test_going_back_sets_the_later_work_aside(run):
    train(run, settings={"checkpoint.every_steps": 500, "total_steps": 1100})
    first, *later = CheckpointStore(run).paths()
    contents, lines = [sorted(files_in(path).values()) for path in later], (run / "metrics.jsonl").read_text()
    assert resume(run, {"total_steps": 700, "learner.lr": 0}, first.name)["parent"] == first.name
    assert [sorted(files_in(run / "set_aside" / path.name).values()) for path in later] == contents
    assert lines.split("\n", 2)[2] == (run / "set_aside" / "metrics.jsonl").read_text()
    assert [line["iteration"] for line in metrics(run)] == [1, 2, 3]


def test_changes_are_listed_and_kept_and_impossible_ones_refused(run, caplog):
    train(run, settings={"total_steps": 500})
    before = files_in(run)
    for change in ({"policy.hidden": [32]}, {"game.kwargs.choices": 4}):
        with pytest.raises(scrimmage.UserError, match="new run folder"):
            resume(run, change)
    assert files_in(run) == before
    resume(run, {"learner.lr": 0.002, "learner.optimizer": "sgd", "total_steps": 900})
    assert "Changed learner.lr: 0.01 -> 0.002" in caplog.text
    assert resume(run, {"total_steps": 1300})["metrics"]["actor_lr"] == 0.002


@pytest.mark.parametrize("overlap", [False, True])
def test_an_error_in_an_update_saves_its_data_and_none_of_its_half(run, tmp_path, monkeypatch, overlap):
    real, batches = PPO.loss_terms, iter(range(10))

    def fails_in_the_third_update(*arguments, **keywords):
        if next(batches, None) is None:
            raise MemoryError
        return real(*arguments, **keywords)

    settings = {"learner.overlap": overlap, "total_steps": 1000}
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(PPO, "loss_terms", fails_in_the_third_update)
        train(run, settings=settings)
    saved = CheckpointStore(run).newest_good().manifest
    two_updates = train(tmp_path / "short", settings=settings | {"total_steps": 450})
    assert (saved.reason, saved.weights_sha256) == ("error", two_updates["weights_sha256"])
    assert saved.pending_steps == saved.steps - metrics(run)[1]["steps"] >= 200
    assert resume(run)["weights_sha256"] == train(tmp_path / "unbroken", settings=settings)["weights_sha256"]


def test_a_stop_during_start_up_changes_no_file(run):
    @contextmanager
    def stop_at_once(session):
        session.controls.stop = True
        yield

    first = train(run, settings={"checkpoint.every_steps": 200, "total_steps": 300})["checkpoints"][0]["name"]
    before = files_in(run)
    run_job(None, run, {"learner.lr": 0.5}, first, stop_at_once)
    assert files_in(run) == before
