"""A card that fails in the middle of an update."""

import math
from itertools import count

import pytest

from scrimmage.jobs.inspect import inspect
from tests.gpu.test_training import MANY_GAMES
from tests.learners.support import after_each_optimizer_step
from tests.support import command, resume, toy, train, write_config

SETTINGS = MANY_GAMES | {"device": "cuda", "graphs": False, "total_steps": 600, "checkpoint.every_steps": 200}


@pytest.mark.parametrize(
    ("failures", "overlap"),
    [(math.inf, False), (math.inf, True), (1, False), (2, False)],
    ids=["for good", "for good, with overlap", "once", "again while the update is undone"],
)
def test_its_error_is_shown_and_a_resume_ends_as_an_unbroken_run(run, tmp_path, capfd, stand_in, failures, overlap):
    settings = SETTINGS | {"learner.overlap": overlap}
    steps = count(1)
    with after_each_optimizer_step(lambda: next(steps)):
        unbroken = train(tmp_path / "unbroken", settings=settings)
    last_but_one = next(steps) - 2
    steps = count(1)

    def fail_in_the_last_update():
        if next(steps) == last_but_one:
            stand_in.failures_left = failures

    with after_each_optimizer_step(fail_in_the_last_update):
        status = command("train", write_config(tmp_path / "bot.toml", toy(settings=settings)), "--run-dir", run)
    message = capfd.readouterr().err
    assert "do not fit" not in message and "CUDA error: an illegal memory access" in message
    assert status == 1 and f"scrimmage resume {run}" in message
    assert inspect(run)["reason"] == ("error" if failures == 1 else "steps")

    stand_in.reset()
    assert resume(run)["weights_sha256"] == unbroken["weights_sha256"]
