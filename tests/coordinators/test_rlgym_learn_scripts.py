"""A user's rlgym-learn script, in a process and a terminal of its own."""

import json
import os
import re
import shutil
import time
from functools import partial

import numpy as np
import psutil
import pytest

import scrimmage
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.jobs.inspect import inspect
from scrimmage.rocket_league.rlgym.stock import kickoffs
from tests.coordinators import scripted_games
from tests.coordinators.test_rlgym_learn import LEAGUE, settings, start
from tests.support import (
    ROOT,
    answer,
    finish,
    launch,
    logged_iterations,
    metrics,
    posix_only,
    wait_for,
)
from tests.terminals import Pty, interrupt, launch_in_a_terminal

pytestmark = pytest.mark.slow

SCRIPT = """
import json, sys
{game}

if __name__ == "__main__":
    from rlgym_learn import LearningCoordinator
    import scrimmage

    config = scrimmage.rlgym_learn_config(build_env, json.loads(sys.argv[2]), sys.argv[1], 2)
    LearningCoordinator(build_env, scrimmage.RLGymLearnController(), config).start()
"""
GUESS = "from tests.toy_games import Guess\ndef build_env():\n    return Guess()"
# On its first start, the games stall in the third iteration, so that is where a signal finds the run.
KICKOFFS = """
import itertools, pathlib, time
from scrimmage.rocket_league.rlgym.stock import kickoffs

def build_env():
    env = kickoffs()
    real_step, ticks = env.step, itertools.count()
    marker = pathlib.Path(__file__).with_name("stalled")

    def step(actions):
        if next(ticks) == 220 and not marker.exists():
            marker.touch()
            time.sleep(600)
        return real_step(actions)

    env.step = step
    return env
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Writes a user's script, which `launch` finds as the module `script`."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    return lambda game: (tmp_path / "script.py").write_text(SCRIPT.format(game=game))


def test_ctrl_c_in_mid_iteration_and_a_second_start_give_the_weights_of_an_unbroken_run(run, tmp_path, script, capfd):
    script(KICKOFFS)
    more = LEAGUE | {"learner.steps_per_iteration": 1000, "coordinator.games_per_worker": 3}
    trainer = launch_in_a_terminal(run, json.dumps(settings(more | {"total_steps": "1B"})), module="script")
    wait_for((tmp_path / "stalled").exists)
    interrupt(trainer)
    output = finish(trainer)
    saved = inspect(run)
    assert trainer.returncode == 0 and "Traceback" not in output and "Hit timestep limit" not in output
    assert "Starting a new run" in output and "iteration 1  steps" in output
    assert output.splitlines()[-1].startswith(f"Stopped at {saved['steps']:,} steps")
    assert 0 < saved["pending_steps"] == saved["steps"] - metrics(run)[-1]["steps"]

    more["total_steps"] = saved["steps"] + 1500
    assert "6 continued, 0 aborted" in finish(launch(run, json.dumps(settings(more)), module="script"))
    assert inspect(run)["iteration"] > saved["iteration"]
    assert inspect(run)["weights_sha256"] == start(tmp_path / "unbroken", kickoffs, more, 2)["weights_sha256"]
    assert answer(capfd, "eval", run, "--episodes", 1, "--max-ticks", 5)["episodes"] == 1


def test_what_a_script_sets_in_the_module_of_its_env_holds(run, tmp_path, script):
    shutil.copy(scripted_games.__file__, tmp_path / "my_games.py")
    script("import my_games\nmy_games.CHOICES = 5\nbuild_env = my_games.adjustable")
    output = finish(launch(run, json.dumps(settings()), module="script"))
    assert scrimmage.load_policy(run).act(np.eye(5)).tolist() == [0, 1, 2, 3, 4], output


@posix_only
def test_rlgym_learns_keys_work(run, script, monkeypatch):
    def game_processes():
        return sum("spawn_main" in " ".join(child.cmdline()) for child in psutil.Process(trainer.pid).children())

    def press(key, then_shown):
        shown = terminal.screen().count(then_shown)
        terminal.press(key)
        wait_for(lambda: terminal.screen().count(then_shown) > shown)

    def train_a_little():
        iterations = logged_iterations(run)
        wait_for(lambda: logged_iterations(run) > iterations + 1)

    script(GUESS)
    monkeypatch.setattr("tests.terminals.launch", partial(launch, module="script"))
    terminal = Pty(run, json.dumps(settings({"total_steps": "1B"})))
    trainer = terminal.process
    try:
        train_a_little()
        press("p", "Paused")
        time.sleep(0.3)  # the tick that was under way may still end an iteration
        iterations = logged_iterations(run)
        time.sleep(0.5)
        assert logged_iterations(run) == iterations and not CheckpointStore(run).paths()
        press("x", "pause is over")
        press("c", "Saving")
        wait_for(CheckpointStore(run).paths)
        for key, processes in [("a", 3), ("d", 2), ("d", 1)]:
            press(key, f"Games: 8, shared by {processes} ")
            train_a_little()
            assert game_processes() == processes
        press("d", "so it keeps 1")
        terminal.press("q")
        assert trainer.wait(60) == 0 and inspect(run)["reason"] == "stop"
    finally:
        trainer.kill()
    assert not re.search("Traceback|Aborted an", terminal.screen())


def test_the_example_runs(run):
    example = launch("--run-dir", run, "--steps", 500, "--processes", 1, module="examples.rlgym_learn_script")
    output = finish(example)
    assert example.returncode == 0, output
    assert inspect(run)["steps"] >= 500
