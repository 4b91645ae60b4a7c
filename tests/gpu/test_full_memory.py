"""A GPU whose memory runs out."""

import random
import re

import pytest
import torch

import scrimmage
from scrimmage.controller.updates import Updater
from scrimmage.jobs.inspect import inspect
from tests.gpu.test_training import MANY_GAMES
from tests.support import command, files_in, resume, toy, train, write_config
from tests.training.test_resume import CASES

LARGE_BATCHES = MANY_GAMES | {
    "device": "cuda",
    "policy.hidden": [512],
    "learner.steps_per_iteration": 800,
    "learner.batch_size": 800,
    "total_steps": 1600,
}


@pytest.mark.parametrize("more", [{}, {"roles.default.learner.slice_size": 4096}], ids=str)
def test_the_run_is_saved_and_the_advice_works(run, tmp_path, capfd, stand_in, more):
    stand_in.largest_allocation = 500_000
    config = write_config(tmp_path / "bot.toml", toy(settings=LARGE_BATCHES | more))
    assert command("train", config, "--run-dir", run) == 2
    message = capfd.readouterr().err
    assert "The GPU's memory is full (CUDA out of memory. Tried" in message and "Traceback" not in message
    assert inspect(run)["pending_steps"] >= 800
    assert command("resume", run, "--set", *re.search(r"--set ([^,]+),", message)[1].split()) == 0
    assert inspect(run)["iteration"] == 2


def test_a_network_that_does_not_fit_changes_nothing(run, stand_in):
    train(run, settings=LARGE_BATCHES | {"device": "cpu", "total_steps": 10})
    before = files_in(run)
    stand_in.largest_allocation = 1000
    with pytest.raises(scrimmage.UserError, match=r"memory is full.*policy\.hidden"):
        resume(run, {"device": "cuda", "total_steps": 100})
    assert files_in(run) == before


@pytest.mark.parametrize("case", ["ppo", "league", "overlap", "epo", "a2c", "es_league", "custom"])
def test_whenever_another_program_takes_all_that_is_free_the_run_can_go_on(tmp_path, stand_in, case):
    game, settings = CASES[case]
    settings = {key: value for key, value in settings.items() if key != "evaluation"}
    settings |= {"device": "cuda", "total_steps": 600} | MANY_GAMES
    unbroken = train(tmp_path / "unbroken", game, settings)
    allocations = stand_in.counts["allocations"]
    rng = random.Random(0)
    for trial in range(3):
        run = tmp_path / str(trial)
        stand_in.allocations_left = rng.randrange(allocations // 4, allocations)
        with pytest.raises(scrimmage.UserError, match="memory is full"):
            train(run, game, settings)
        stand_in.allocations_left = None
        assert inspect(run)["reason"] == "error"
        assert resume(run)["weights_sha256"] == unbroken["weights_sha256"]


def test_an_overlapped_update_that_fails_as_the_next_is_due_costs_no_bit(tmp_path, run, stand_in, monkeypatch):
    game, settings = CASES["overlap"]
    settings = {key: value for key, value in settings.items() if key != "evaluation"}
    settings |= {"device": "cuda", "total_steps": 600} | MANY_GAMES
    unbroken = train(tmp_path / "unbroken", game, settings)

    def fail(updater, update):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    with monkeypatch.context() as patch, pytest.raises(scrimmage.UserError, match="memory is full"):
        patch.setattr(Updater, "_learn_beside_acting", fail)
        patch.setattr(Updater, "is_ready", False)  # so the failure shows only when the next iteration waits for it
        train(run, game, settings)
    assert resume(run)["weights_sha256"] == unbroken["weights_sha256"]


def test_a_real_card_says_so_too(run, card):
    if card is not torch.cuda:
        pytest.skip("needs a real card")
    card.empty_cache()
    card.set_per_process_memory_fraction(300e6 / card.get_device_properties(0).total_memory)
    large = {"policy.hidden": [8192], "learner.steps_per_iteration": 16_000, "learner.batch_size": 16_000}
    try:
        with pytest.raises(scrimmage.UserError, match="memory is full"):
            train(run, settings=LARGE_BATCHES | large | {"total_steps": 16_000})
    finally:
        card.set_per_process_memory_fraction(1.0)
    assert inspect(run)["pending_steps"] >= 16_000
