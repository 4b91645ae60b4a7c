"""The architecture page must describe the code as it is."""

import inspect
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

import scrimmage
from scrimmage.training.loop import run_loop
from tests.support import ROOT

PACKAGE = ROOT / "scrimmage"
PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
MARK = 0.12345


def files_in(text):
    return set(re.findall(r"`([\w/]+\.py)`", text))


def test_it_quotes_the_loop():
    assert inspect.getsource(run_loop) in PAGE


def test_each_file_that_it_names_exists():
    files = [
        path.relative_to(ROOT).as_posix()
        for name in ("scrimmage", "tests", "docs")
        for path in (ROOT / name).rglob("*.py")
    ]
    missing = [
        name for name in files_in(PAGE) - {"dev.py"} if not any(f"/{file}".endswith(f"/{name}") for file in files)
    ]
    assert not missing


class MarkedEnv:
    """An RLGym env whose observations are easy to recognise."""

    def __init__(self):
        self.agents = ["one"]
        self.observation_spaces = {"one": ("real", 3)}
        self.action_spaces = {"one": ("discrete", 2)}

    def reset(self):
        return {"one": np.full(3, MARK, np.float32)}

    def step(self, actions):
        return self.reset(), {"one": 1.0}, {"one": False}, {"one": False}

    def close(self):
        pass


def holds_the_mark(value, depth=5):
    if isinstance(value, np.ndarray | torch.Tensor):
        return value.dtype in (np.float32, torch.float32) and bool((value == MARK).any())
    if type(value).__name__ in ("Tick", "Timesteps", "Rollout", "Batch", "Turn"):
        value = (
            list(value)
            if isinstance(value, tuple)
            else [getattr(value, name, None) for name in ("roles", "columns", "_source", "_own")]
        )
    if isinstance(value, dict):
        value = list(value.values())
    return depth > 0 and isinstance(value, list | tuple) and any(holds_the_mark(each, depth - 1) for each in value)


def test_it_names_every_file_that_an_observation_passes_through(run):
    calls = defaultdict(int)

    def note(frame, event, result):
        file = Path(frame.f_code.co_filename)
        if event == "return" and file.is_relative_to(PACKAGE) and holds_the_mark([result, *frame.f_locals.values()]):
            calls[file.relative_to(PACKAGE).as_posix()] += 1

    config = {
        "total_steps": 48,
        "game": {"factory": f"{__name__}:MarkedEnv"},
        "coordinator": {"workers": 0, "games_per_worker": 2},
        "learner": {"steps_per_iteration": 4, "epochs": 1},
    }
    sys.setprofile(note)
    try:
        scrimmage.train(config, run)
    finally:
        sys.setprofile(None)

    in_every_iteration = {file for file, count in calls.items() if count >= 12}
    assert {"games/adapters/rlgym.py", "learners/ppo.py"} <= in_every_iteration
    named = files_in(PAGE[PAGE.index("## The loop") : PAGE.index("### Other routes")])
    assert in_every_iteration - named == set()
