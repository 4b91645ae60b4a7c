"""The user's code imports as it would under plain Python. Each case sets VALUE, which the game reports."""

import sys

import pytest

import scrimmage
from tests.support import metrics, toy, write_config

GAME = """
from tests.toy_games import Guess
import pathlib, sys
HERE = pathlib.Path(__file__).parent
{top}

class Game(Guess):
    def step(self, actions):
        result = super().step(actions)
        self.shared_info["metrics"] = {{"value": float({value})}}
        return result
"""
CALLBACK = """
from __future__ import annotations
import dataclasses, importlib, pickle, typing

Number = float

@dataclasses.dataclass
class Note:
    value: Number

def each_iteration(iteration):
    import plots  # the game then imports too, and each must keep its modules
    assert pickle.dumps(Note(1.0)) and typing.get_type_hints(Note) == {"value": float}
    assert importlib.import_module("charts").VALUE == 2
"""
FILES = {
    "rew.py": "VALUE = 1\ndef function(): pass",
    "v2/rew.py": "VALUE = 7",
    "other.py": "VALUE = 7",
    "package/__init__.py": "",
    "package/data.txt": "7",
    "tools/cb.py": CALLBACK,
    "tools/plots.py": "",
    "tools/charts.py": "VALUE = 2",
}
CASES = {
    "search_path": ("sys.path.insert(0, str(HERE / 'v2'))\nimport rew", "rew.VALUE"),
    "stub": ("import types\nsys.modules['rew'] = types.SimpleNamespace(VALUE=7)\nimport rew", "rew.VALUE"),
    "resources": ("from importlib.resources import files", "files('package').joinpath('data.txt').read_text()"),
    "get_data": ("import pkgutil", "pkgutil.get_data('package', 'data.txt')"),
    "import_module": ("import importlib", "importlib.import_module('other').VALUE"),
    "pickle": ("import pickle, rew", "7 * bool(pickle.dumps(rew.function))"),
    "thread": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "def load():\n    import other\n    return other.VALUE\n"
        "VALUE = ThreadPoolExecutor().submit(load).result(timeout=20)",
        "VALUE",
    ),
}


@pytest.mark.parametrize(("case", "workers"), [*((case, 0) for case in CASES), ("search_path", 1)])
def test_it_imports_as_python_would(tmp_path, run, monkeypatch, case, workers):
    top, value = CASES[case]
    for name, text in (FILES | {"game.py": GAME.format(top=top, value=value)}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    settings = {"game.factory": "game.py:Game", "callbacks": ["tools/cb.py:each_iteration"], "total_steps": 600}
    config = write_config(tmp_path / "bot.toml", toy(settings=settings | {"coordinator.workers": workers}))
    monkeypatch.setattr(sys, "path", list(sys.path))
    try:
        scrimmage.train(config, run)
    finally:
        sys.modules.pop("rew", None)
    assert [(line["game/value"], line["episodes_aborted"]) for line in metrics(run)] == [(7, 0)] * 3
