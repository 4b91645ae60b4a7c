"""A run that is left alone on Windows."""

import ctypes
import json

import pytest

import scrimmage
from scrimmage.jobs.inspect import inspect
from tests.learners.support import after_each_optimizer_step
from tests.support import ROOT, finish, logged_iterations, resume, toy, train, wait_for, windows_only, write_config
from tests.terminals import at_the_console, launch_in_a_terminal

# Wine does not throttle, so this game notes what its process asks of Windows.
NOTING_GAME = f"""
import ctypes, json, multiprocessing, pathlib, runpy

def note(process, kind, state, size):
    pathlib.Path(__file__).with_name("asked").write_text(json.dumps([kind, *state]))

if multiprocessing.parent_process():
    ctypes.windll.kernel32.SetProcessInformation = note
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # Wine 8 ignores every event along with Ctrl-C
Guess = runpy.run_path({str(ROOT / "tests" / "toy_games.py")!a})["Guess"]
"""


@windows_only
@pytest.mark.windows
def test_the_pc_stays_awake_while_it_trains(run):
    def is_kept_awake():
        state = ctypes.windll.kernel32.SetThreadExecutionState(ctypes.c_uint(0x80000000))
        ctypes.windll.kernel32.SetThreadExecutionState(state)
        return bool(state & 1)

    ctypes.windll.kernel32.SetThreadExecutionState(ctypes.c_uint(0x80000000))  # Wine begins with every flag set
    seen = []
    scrimmage.train(toy(settings={"total_steps": 200}), run, callbacks=[lambda _: seen.append(is_kept_awake())])
    assert seen == [True] and not is_kept_awake()


@windows_only
@pytest.mark.parametrize("action", [pytest.param("close", marks=pytest.mark.windows), "log_off"])
def test_it_runs_at_full_speed_and_saves_when_windows_ends_it(run, tmp_path, action):
    (tmp_path / "game.py").write_text(NOTING_GAME)
    settings = {"game.factory": "game.py:Guess", "coordinator.workers": 1, "total_steps": "1B"}
    config = write_config(tmp_path / "bot.toml", toy(settings=settings))
    trainer = launch_in_a_terminal("train", config, "--run-dir", run)
    wait_for(lambda: logged_iterations(run) >= 1, timeout=280)
    at_the_console(trainer, action)
    output = finish(trainer)
    assert (run / "checkpoints").exists() and "Aborted" not in output, output
    assert inspect(run)["iteration"] == logged_iterations(run)
    power_throttling, version, execution_speed, off = 4, 1, 1, 0
    assert json.loads((tmp_path / "asked").read_text()) == [power_throttling, version, execution_speed, off]


def test_an_update_gives_way_to_the_save_when_windows_is_closing_the_program(run, tmp_path):
    from scrimmage.core.closing import is_closing

    settings = {"total_steps": 400}
    try:
        with (
            after_each_optimizer_step(is_closing.set),
            pytest.raises(scrimmage.ScrimmageError, match="Windows is closing"),
        ):
            train(run, settings=settings)
    finally:
        is_closing.clear()
    assert inspect(run)["iteration"] == 0 and inspect(run)["pending_steps"] >= 200
    assert resume(run)["weights_sha256"] == train(tmp_path / "unbroken", settings=settings)["weights_sha256"]
