"""Real trainers, real signals."""

import os
import random
import time
from pathlib import Path

import psutil
import pytest

from scrimmage.jobs.inspect import inspect
from tests.support import (
    ES,
    ON_WINDOWS,
    UNDER_WINE,
    command,
    finish,
    is_alive,
    launch,
    logged_iterations,
    metrics,
    needs_rlgym_learn,
    resume,
    toy,
    train,
    wait_for,
    write_config,
)
from tests.terminals import interrupt, launch_in_a_terminal
from tests.training.test_saved_games import WARP

pytestmark = pytest.mark.slow
WORKERS = {"coordinator.workers": 2, "coordinator.games_per_worker": 2}
ENDLESS = {"total_steps": "1B"}


@pytest.mark.windows
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("local", "SIGINT"),
        pytest.param(
            "local",
            "SIGBREAK" if ON_WINDOWS else "SIGTERM",
            marks=pytest.mark.skipif(UNDER_WINE, reason="Wine's console cannot send Ctrl-Break"),
        ),
        pytest.param("rlgym_learn", "SIGINT", marks=needs_rlgym_learn),
    ],
)
def test_a_signal_to_every_process_saves_and_loses_no_rocketsim_step(run, tmp_path, capfd, kind, name):
    game = {"game": {"factory": "scrimmage.rocket_league.rlgym.stock:kickoffs"}, "coordinator.kind": kind}
    settings = WORKERS | ENDLESS | game | {"learner.batch_size": 10, "learner.epochs": 1}
    trainer = launch_in_a_terminal(
        "train", write_config(tmp_path / "config.toml", toy(settings=settings)), "--run-dir", run
    )
    wait_for(lambda: logged_iterations(run) >= 2)
    assert command("resume", run) == 2 and "Another trainer" in capfd.readouterr().err
    interrupt(trainer, name)
    output = finish(trainer)
    saved = inspect(run)
    assert trainer.returncode == 0 and "Traceback" not in output
    assert f"Stopped at {saved['steps']:,} steps" in output
    assert saved["pending_steps"] == saved["steps"] - metrics(run)[-1]["steps"]

    resume(run, {"total_steps": saved["steps"] + 400, "learner.batch_size": 1})
    before, after = metrics(run)[saved["iteration"] - 1 : saved["iteration"] + 1]
    assert after["optimizer_steps"] == after["steps"] - before["steps"]  # every counted step was learned from


@pytest.mark.windows
def test_ctrl_c_while_the_workers_load_prints_no_traceback(tmp_path):
    (tmp_path / "script.py").write_text(
        "import pathlib, sys, time\n"
        "here = pathlib.Path(__file__).parent\n"
        "if __name__ == '__main__':\n"
        "    import scrimmage\n"
        "    scrimmage.train(here / 'config.toml', here / 'run')\n"
        "else:\n"
        "    (here / 'loading').touch()\n"
        "    while not (here / 'interrupted').exists():\n"
        "        time.sleep(0.01)\n"
    )
    write_config(tmp_path / "config.toml", toy(settings=WORKERS | ENDLESS))
    trainer = launch_in_a_terminal(module="script", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    wait_for((tmp_path / "loading").exists)
    interrupt(trainer)
    time.sleep(0.5)  # the signal reaches the workers while they still load
    (tmp_path / "interrupted").touch()
    output = finish(trainer)
    assert trainer.returncode == 0 and "Traceback" not in output and "Stopped before the first step" in output


@pytest.mark.windows
def test_a_second_interrupt_leaves_at_once_and_harms_nothing(run, tmp_path):
    before = train(run, settings={"total_steps": 300})
    marker = tmp_path / "hanging"
    hanging = [
        f"game.factory={toy('Faulty')['game']['factory']}",
        "game.kwargs.fault=hang",
        f"game.kwargs.marker={marker}",
    ]
    trainer = launch_in_a_terminal("resume", run, "--set", "total_steps=1B", *hanging)
    wait_for(marker.exists)
    for _ in range(2):
        interrupt(trainer)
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


@pytest.mark.parametrize(
    ("more", "kills", "steps"),  # enough steps that no trainer finishes before it is killed
    [
        pytest.param({"learner.buffer_size": 400}, 3, 4000, marks=pytest.mark.windows),
        pytest.param(WARP, 2, 1800, marks=pytest.mark.windows),
        (ES, 2, 3500),
    ],
    ids=["ppo", "warp", "es"],
)
@pytest.mark.timeout(660)  # under Wine, each start takes over ten seconds
def test_killed_many_times_it_ends_as_an_unbroken_run_does(run, tmp_path, more, kills, steps):
    settings = WORKERS | more | {"total_steps": steps, "policy.normalize_observations": True}
    config = write_config(tmp_path / "config.toml", toy(settings=settings | {"checkpoint.every_steps": 70}))
    rng = random.Random(0)
    for kill in range(kills):
        trainer = launch("train", config, "--run-dir", run)
        target = logged_iterations(run) + rng.randint(1, 3)
        wait_for(lambda target=target: logged_iterations(run) >= target)
        if kill % 2:
            wait_for(lambda: any((run / "checkpoints").glob(".incomplete-*")))
        kill_and_expect_no_leftovers(trainer)
    report = resume(run, {"checkpoint.every_steps": 0})
    unbroken = train(tmp_path / "unbroken", settings=settings)
    assert report["weights_sha256"] == unbroken["weights_sha256"]
    assert [line["iteration"] for line in metrics(run)] == list(range(1, unbroken["iteration"] + 1))


@needs_rlgym_learn
def test_rlgym_learns_games_go_away_with_a_killed_trainer(run, tmp_path):
    config = write_config(
        tmp_path / "config.toml", toy(settings=WORKERS | ENDLESS | {"coordinator.kind": "rlgym_learn"})
    )
    trainer = launch("train", config, "--run-dir", run)
    wait_for(lambda: logged_iterations(run) >= 1)
    kill_and_expect_no_leftovers(trainer)
