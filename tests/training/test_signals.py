"""Real trainers, real signals."""

import os
import random
import signal
import time
from pathlib import Path

import psutil
import pytest

from scrimmage.jobs.inspect import inspect
from tests.support import (
    ES,
    command,
    finish,
    is_alive,
    launch,
    logged_iterations,
    metrics,
    posix_only,
    resume,
    toy,
    train,
    wait_for,
    write_config,
)

pytestmark = [posix_only, pytest.mark.slow]
WORKERS = {"coordinator.workers": 2, "coordinator.games_per_worker": 2}
ENDLESS = {"total_steps": "1B"}


@pytest.mark.parametrize(("kind", "name"), [("local", "SIGINT"), ("local", "SIGTERM"), ("rlgym_learn", "SIGINT")])
def test_a_signal_to_every_process_saves_and_loses_no_rocketsim_step(run, tmp_path, capfd, kind, name):
    game = {"game": {"factory": "scrimmage.games.rocket_league.stock:kickoffs"}, "coordinator.kind": kind}
    settings = WORKERS | ENDLESS | game | {"learner.batch_size": 10, "learner.epochs": 1}
    trainer = launch(
        "train", write_config(tmp_path / "config.toml", toy(settings=settings)), "--run-dir", run, process_group=0
    )
    wait_for(lambda: logged_iterations(run) >= 2)
    assert command("resume", run) == 2 and "Another trainer" in capfd.readouterr().err
    os.killpg(trainer.pid, getattr(signal, name))
    output = finish(trainer)
    saved = inspect(run)
    assert trainer.returncode == 0 and "Traceback" not in output
    assert f"Stopped at {saved['steps']:,} steps" in output
    assert saved["pending_steps"] == saved["steps"] - metrics(run)[-1]["steps"]

    resume(run, {"total_steps": saved["steps"] + 400, "learner.batch_size": 1})
    before, after = metrics(run)[saved["iteration"] - 1 : saved["iteration"] + 1]
    assert after["optimizer_steps"] == after["steps"] - before["steps"]  # every counted step was learned from


def test_a_second_interrupt_leaves_at_once_and_harms_nothing(run, tmp_path):
    before = train(run)
    marker = tmp_path / "hanging"
    hanging = [
        f"game.factory={toy('Faulty')['game']['factory']}",
        "game.kwargs.fault=hang",
        f"game.kwargs.marker={marker}",
    ]
    trainer = launch("resume", run, "--set", "total_steps=1B", *hanging)
    wait_for(marker.exists)
    for _ in range(2):
        trainer.send_signal(signal.SIGINT)
        time.sleep(0.3)
    assert "Left at once" in finish(trainer, timeout=10) and trainer.returncode == 1
    assert inspect(run)["weights_sha256"] == before["weights_sha256"]


def shared_memory_of(processes):
    paths = {entry.path for process in processes for entry in process.memory_maps()}
    return [Path(path) for path in paths if path.startswith("/dev/shm/")]


def kill_and_expect_no_leftovers(trainer):
    children = psutil.Process(trainer.pid).children(recursive=True)
    memory = shared_memory_of([psutil.Process(trainer.pid)]) if psutil.LINUX else []
    trainer.kill()
    wait_for(lambda: not any(map(is_alive, children)), timeout=10)
    finish(trainer)
    assert len(children) >= 2 and not any(path.exists() for path in memory)


@pytest.mark.parametrize("learner", [{"learner.buffer_size": 400}, ES], ids=["ppo", "es"])
def test_killed_many_times_it_ends_as_an_unbroken_run_does(run, tmp_path, learner):
    settings = WORKERS | learner | {"total_steps": 6000, "policy.normalize_observations": True}
    config = write_config(tmp_path / "config.toml", toy(settings=settings | {"checkpoint.every_steps": 70}))
    rng = random.Random(0)
    for kill in range(4):
        trainer = launch("train", config, "--run-dir", run)
        target = logged_iterations(run) + rng.randint(1, 3)
        wait_for(lambda target=target: logged_iterations(run) >= target)
        if kill % 2:
            wait_for(lambda: any((run / "checkpoints").glob(".incomplete-*")))
        kill_and_expect_no_leftovers(trainer)
    report, unbroken = resume(run), train(tmp_path / "unbroken", settings=settings)
    assert report["weights_sha256"] == unbroken["weights_sha256"]
    assert [line["iteration"] for line in metrics(run)] == list(range(1, unbroken["iteration"] + 1))


def test_rlgym_learns_games_go_away_with_a_killed_trainer(run, tmp_path):
    config = write_config(
        tmp_path / "config.toml", toy(settings=WORKERS | ENDLESS | {"coordinator.kind": "rlgym_learn"})
    )
    trainer = launch("train", config, "--run-dir", run)
    wait_for(lambda: logged_iterations(run) >= 1)
    kill_and_expect_no_leftovers(trainer)
