"""Helpers for tests that run the real thing."""

import ctypes
import json
import subprocess
import sys
import time
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import tomli_w

import scrimmage
from scrimmage.cli.main import main
from scrimmage.jobs.inspect import inspect

ROOT = Path(__file__).parents[1]
TOYS = ROOT / "tests" / "toy_games.py"
ES = {
    "learner": {
        "kind": "es",
        "population": 16,
        "unperturbed_episodes": 2,
        "sigma": 0.3,
        "lr": 0.3,
        "noise_table": 20_000,
    }
}
DUEL = {"game.winner": f"{TOYS.as_posix()}:duel_winner"}
ON_WINDOWS = sys.platform == "win32"
UNDER_WINE = ON_WINDOWS and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")
posix_only = pytest.mark.skipif(ON_WINDOWS, reason="Windows has no such thing")
windows_only = pytest.mark.skipif(not ON_WINDOWS, reason="only Windows has such a thing")
RLGYM_LEARN_RUNS = find_spec("rlgym_learn") is not None and not UNDER_WINE
needs_rlgym_learn = pytest.mark.skipif(
    not RLGYM_LEARN_RUNS, reason="rlgym-learn has no build for macOS, and cannot start under Wine"
)


def toy(game="Guess", settings=None, **kwargs):
    """The values of a small config for one of the toy games. `settings` has dotted keys."""
    values = {
        "seed": 1,
        "total_steps": 2000,
        "device": "cpu",
        "game": {"factory": f"{TOYS.as_posix()}:{game}", "kwargs": kwargs},
        "coordinator": {"workers": 0, "games_per_worker": 4},
        "policy": {"hidden": [16]},
        "learner": {"steps_per_iteration": 200, "batch_size": 100, "epochs": 2, "lr": 0.01, "gamma": 0.5},
    }
    for dotted, value in (settings or {}).items():
        *tables, key = dotted.split(".")
        table = values
        for name in tables:
            table = table.setdefault(name, {})
        table[key] = deepcopy(value)
    return values


def train(run_dir, game="Guess", settings=None, **kwargs):
    """Train in this process, and return what `inspect` says."""
    return inspect(scrimmage.train(scrimmage.RunConfig(**toy(game, settings, **kwargs)), run_dir))


def resume(run_dir, settings=None, checkpoint=None):
    return inspect(scrimmage.resume(run_dir, checkpoint, settings))


def write_config(path, values):
    path.write_text(tomli_w.dumps(values))
    return path


def metrics(run_dir):
    return [json.loads(line) for line in (run_dir / "metrics.jsonl").read_text().splitlines()]


def files_in(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def command(*arguments):
    """Run the command line in this process, and return its exit status."""
    with pytest.raises(SystemExit) as exit_info:
        main(list(map(str, arguments)))
    return exit_info.value.code


def answer(capfd, *arguments):
    """What a command that succeeds prints with --json, which must be strict JSON."""
    capfd.readouterr()
    assert command(*arguments, "--json") == 0
    return json.loads(capfd.readouterr().out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def launch(*arguments, module="scrimmage", **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    return subprocess.Popen([sys.executable, "-m", module, *map(str, arguments)], text=True, cwd=ROOT, **options)


def finish(process, timeout=100):
    try:
        return process.communicate(timeout=timeout)[0]
    finally:
        process.kill()


def wait_for(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


def logged_iterations(run_dir):
    path = run_dir / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def puzzle(name, **kwargs):
    """The setting that makes `train` play one of tests/learners/puzzles.py."""
    return {"game": {"factory": f"{(ROOT / 'tests' / 'learners' / 'puzzles.py').as_posix()}:{name}", "kwargs": kwargs}}
