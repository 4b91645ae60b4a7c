"""The user's code imports as under plain Python, from one version of its files, and apart from other projects."""

import importlib
import pickle
import sys
from pathlib import Path, PureWindowsPath

import pytest

import scrimmage
from scrimmage.league.players import read_player
from scrimmage.rocket_league.players.saved_views import view_of
from scrimmage.usercode.code import holding_code
from scrimmage.usercode.references import files_needed, resolve, text_of, using_text
from scrimmage.usercode.sources import Sources
from tests.support import metrics, resume, toy, write_config


@pytest.fixture(autouse=True)
def _undo_what_the_files_do(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("helpers", "main", "package")]:
        del sys.modules[name]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    importlib.invalidate_caches()
    return f"{folder.as_posix()}/main.py:value"


def load(reference):
    return resolve(reference, "key")


def project(folder, top, value, number):
    """Its main.py gives `number` by way of the imports in `top`."""
    number_here = (
        f"import dataclasses\nVALUE = {number}\n@dataclasses.dataclass\nclass Note:\n    value: 'int' = VALUE\n"
    )
    files = dict.fromkeys(["helpers.py", "package/inner/deep.py", "plain/folder.py"], number_here)
    files |= {
        "package/__init__.py": "def late():\n    from .inner.deep import VALUE\n    return VALUE",
        "package/data.txt": str(number),
        "v2/helpers.py": f"VALUE = {number} + 100",
        "main.py": f"import pathlib, sys\nHERE = pathlib.Path(__file__).parent\n{top}\ndef value():\n    {value}\n",
    }
    return write(folder, files)


WAYS_TO_IMPORT = {
    "statement": ("import helpers", "return helpers.VALUE"),
    "star": ("from helpers import *", "return VALUE"),
    "in_a_function": ("", "import os, helpers as other; return other.VALUE"),
    "dotted": ("", "import package.inner.deep; return package.inner.deep.VALUE"),
    "dotted_as": ("", "import package.inner.deep as deep; return deep.VALUE"),
    "relative": ("import package", "return package.late()"),
    "plain_folder": ("", "from plain import folder; return folder.VALUE"),
    "import_module": ("import importlib", "return importlib.import_module('help' + 'ers').VALUE"),
    "import_module_by_keyword": ("from importlib import import_module as get", "return get(name='helpers').VALUE"),
    "relative_import_module": ("import importlib", "return importlib.import_module('.folder', 'plain').VALUE"),
    "dunder_import": ("", "return __import__('package.inner.deep').inner.deep.VALUE"),
    "beside_the_file": ("", "return int((HERE / 'package' / 'data.txt').read_text())"),
    "resources": (
        "import importlib.resources as r, package",
        "return int((r.files(package) / 'data.txt').read_text())",
    ),
    "pickle": ("import pickle, helpers", "return pickle.loads(pickle.dumps(helpers.Note))().value"),
    "type_hints": ("import typing, helpers", "return typing.get_type_hints(helpers.Note)['value'](helpers.VALUE)"),
    "search_path": ("sys.path.insert(0, str(HERE / 'v2'))\nimport helpers", "return helpers.VALUE - 100"),
    "thread": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "def load():\n    import helpers\n    return helpers.VALUE\n"
        "VALUE = ThreadPoolExecutor().submit(load).result(timeout=20)",
        "return VALUE",
    ),
}


@pytest.mark.parametrize("way", WAYS_TO_IMPORT)
def test_projects_in_a_job_and_outside_it_each_get_their_own(tmp_path, way):
    references = [project(tmp_path / str(number), *WAYS_TO_IMPORT[way], number) for number in range(4)]
    outside = load(references[0])
    with holding_code():
        first, second = load(references[1]), load(references[2])
        assert [second(), outside(), first(), second()] == [2, 0, 1, 2]
    with holding_code():
        assert load(references[3])() == 3
    assert outside() == 0


BY_NAME = {
    "resources": "from importlib.resources import files; VALUE = int((files('package') / 'data.txt').read_text())",
    "get_data": "import pkgutil; VALUE = int(pkgutil.get_data('package', 'data.txt'))",
    "old_pickle": "import pickle; VALUE = pickle.loads(b'chelpers\\nNote\\n.')().value",
}


@pytest.mark.parametrize("way", BY_NAME)
def test_a_library_finds_a_module_by_its_name(tmp_path, way):
    references = [project(tmp_path / str(number), BY_NAME[way], "return VALUE", number) for number in range(2)]
    for number, reference in enumerate(references):
        with holding_code():
            assert load(reference)() == number
    for number, reference in enumerate(references):  # as two saved networks are built
        with using_text(reference, text_of(reference)):
            assert load(reference)() == number


def test_a_stub_in_sys_modules_wins(tmp_path):
    stub = "import types\nsys.modules['helpers'] = types.SimpleNamespace(VALUE=7)\nimport helpers"
    with holding_code():
        assert load(project(tmp_path, stub, "return helpers.VALUE", 1))() == 7


def test_each_job_gives_modules_their_own_names_and_leaves_nothing_behind(tmp_path):
    search_path = list(sys.path)
    for number in range(2):
        with holding_code():
            note = load(project(tmp_path, "import helpers", "return helpers.Note()", number))()
            assert pickle.dumps(type(note), 0).startswith(b"chelpers\nNote\n") and note.value == number
        assert not {"main", "helpers"} & sys.modules.keys() and sys.path == search_path


def test_a_file_sees_what_is_added_to_the_builtins_later(tmp_path, monkeypatch):
    value = load(write(tmp_path, {"main.py": "def value(): return installed_later"}))
    monkeypatch.setattr("builtins.installed_later", 7, raising=False)
    assert value() == 7


@pytest.mark.parametrize("is_the_scripts", [False, True])
def test_a_late_import_gets_the_text_of_the_jobs_start(tmp_path, monkeypatch, is_the_scripts):
    reference = project(tmp_path, "import package", "return package.late()", 1)
    if is_the_scripts:
        monkeypatch.syspath_prepend(tmp_path)
        importlib.import_module("package")
    with holding_code():
        value = load(reference)
        write(tmp_path, {"package/inner/deep.py": "VALUE = 22"})
        assert value() == 1
    with holding_code():
        assert load(reference)() == 22


@pytest.mark.parametrize(("edited", "expected"), [("plain/folder.py", 5), ("helpers.py", 22)])
def test_the_scripts_module_is_shared_until_what_it_imports_is_edited(tmp_path, monkeypatch, edited, expected):
    reference = project(tmp_path, "from helpers import VALUE", "return VALUE", 1)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "plain", raising=False)
    importlib.import_module("plain.folder")
    importlib.import_module("main").VALUE = 5
    with holding_code():
        assert load(reference)() == 5
    write(tmp_path, {edited: "VALUE = 22"})
    with holding_code():
        assert load(reference)() == expected
    del sys.modules["plain"], sys.modules["plain.folder"]


def test_kept_text_runs_beside_the_edited_file(tmp_path):
    reference = project(tmp_path, "", "import helpers; return helpers.VALUE", 1)
    text = text_of(reference)
    write(tmp_path, {"helpers.py": "VALUE = 22"})
    with holding_code():
        with using_text(reference, text):
            kept = load(reference)
        assert (kept(), load(reference)(), kept()) == (1, 22, 1)
    assert kept() == 1


def test_text_with_two_files_of_one_name_cannot_be_kept(tmp_path):
    files = {"game.py": "import helpers", "helpers.py": "A = 1", "nets/helpers.py": "A = 2"}
    write(tmp_path, files | {"nets/net.py": "import helpers, game"})
    references = [f"{tmp_path}/game.py:build", f"{tmp_path}/nets/net.py:Net"]
    assert len(files_needed(references)) == 4
    with pytest.raises(scrimmage.UserError, match=r"needs both .*helpers\.py and .*helpers\.py.*Rename one"):
        text_of(references[1])


@pytest.mark.parametrize("name", ["random.py", "obs.v2.py", "my-game.py"])
def test_a_file_may_have_any_name(tmp_path, name):
    write(tmp_path, {name: "import random\ndef value(): return random.Random"})
    with holding_code():
        assert load(f"{tmp_path / name}:value")() is sys.modules["random"].Random


def test_a_package_does_not_answer_for_the_file_beside_it(tmp_path):
    with pytest.raises(scrimmage.UserError, match=r"in place of main\.py\. Rename one"):
        load(write(tmp_path, dict.fromkeys(["main.py", "main/__init__.py"], "def value(): pass")))


@pytest.mark.parametrize(("text", "error"), [("\n\n1 / 0", "ZeroDivisionError"), ("\n\ndef (", "SyntaxError")])
def test_a_traceback_names_the_real_file_and_line(tmp_path, text, error):
    with pytest.raises(scrimmage.UserError, match=error) as caught:
        load(write(tmp_path, {"main.py": "\nimport os, helpers", "helpers.py": text}))
    assert f'"{tmp_path / "main.py"}", line 2' in str(caught.value)
    assert f'"{tmp_path / "helpers.py"}", line 3' in str(caught.value)


def test_files_from_windows_arrive_on_any_system():
    sent = Sources({PureWindowsPath(r"C:\bot\game.py"): b"text"}, [PureWindowsPath(r"C:\bot")])
    arrived = pickle.loads(pickle.dumps(sent))
    assert arrived.read(Path("C:/bot/game.py").resolve()) == b"text" and arrived.roots == [Path("C:/bot").resolve()]


GAME = """
from tests.toy_games import Guess
import pathlib, sys
{top}

class Game(Guess):
    def step(self, actions):
        result = super().step(actions)
        {late}
        self.shared_info["metrics"] = {{"value": float({value})}}
        return result
"""


@pytest.mark.windows
def test_a_worker_imports_as_the_trainer_does(tmp_path, run):
    """The game is in a folder with no __init__.py. A callback with its own helpers.py spoils the files as it loads."""
    top = "sys.path.insert(0, str(pathlib.Path(__file__).parent / 'v2'))\nimport helpers"
    late = "import utils.names, borrowed"
    files = {
        "utils/env/build.py": GAME.format(top=top, late=late, value="helpers.A + utils.names.B + borrowed.C"),
        "utils/env/helpers.py": "A = 9",
        "utils/env/v2/helpers.py": "A = 1",
        "utils/names.py": "from constants import B",
        "constants.py": "B = 20",
        "tools/borrowed.py": "C = 300",
        "tools/helpers.py": "import pathlib\nPROJECT = pathlib.Path(__file__).parents[1]",
        "tools/callback.py": (
            "def spoil(iteration):\n"
            "    import helpers\n"
            "    for name in ('constants.py', 'utils/names.py', 'tools/borrowed.py'):\n"
            "        (helpers.PROJECT / name).write_text('1 / 0')\n"
            "    import multiprocessing\n"
            "    for worker in multiprocessing.active_children() if iteration.metrics['iteration'] == 1 else ():\n"
            "        worker.kill()\n"
        ),
    }
    write(tmp_path, files)
    settings = {"game.factory": "utils/env/build.py:Game", "callbacks": ["tools/callback.py:spoil"]}
    values = toy(settings=settings | {"total_steps": 800, "coordinator.workers": 1})
    scrimmage.train(write_config(tmp_path / "bot.toml", values), run)
    assert {line["game/value"] for line in metrics(run)} == {321} and len(metrics(run)) >= 3
    assert {file.name.partition(".")[0] for file in (run / "code").iterdir()} >= {"build", "names", "constants"}


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_a_gymnasium_id_may_name_a_module_beside_the_config(tmp_path):
    files = {
        "my_envs.py": "import gymnasium\ngymnasium.register('Pole-v0', 'poles:Pole', max_episode_steps=3)",
        "poles.py": "from gymnasium.envs.classic_control import CartPoleEnv as Pole",
    }
    write(tmp_path / "first", files)
    values = toy(settings={"game": {"gymnasium": "my_envs:Pole-v0"}, "total_steps": 200, "coordinator.workers": 1})
    scrimmage.train(write_config(tmp_path / "first" / "bot.toml", values), tmp_path / "first" / "run")
    run = (tmp_path / "first").rename(tmp_path / "moved") / "run"
    resume(run, {"total_steps": 400, "coordinator.workers": 0})
    assert [line["episode_length"] for line in metrics(run)] == [3, 3]


def test_a_saved_view_keeps_what_it_borrowed_from_another_folder(tmp_path, run):
    files = {
        "parts/eyes.py": "import helpers\nfrom scrimmage.rocket_league import default_obs as see",
        "reward.py": "def pay(state): return 0 * state.present",
        "helpers.py": "VALUE = 1",
    }
    write(tmp_path, files)
    game = {
        "simulator": "rocketsim",
        "observation": "parts/eyes.py:see",
        "rewards": {"a": {"function": "reward.py:pay"}},
    }
    values = toy(settings={"game": {"rocket_league": game}, "total_steps": 200})
    scrimmage.train(write_config(tmp_path / "bot.toml", values), run)
    write(tmp_path, {"helpers.py": "VALUE = 22"})
    (kept,) = view_of(read_player(str(run))).code.values()
    assert kept["files"]["helpers.py"] == "VALUE = 1"


def test_a_decorator_that_reads_source_gets_the_kept_text(tmp_path):
    code = "import inspect\ndef twice(x): return x * 2\nvalue = inspect.getsource(twice)\n"
    reference = write(tmp_path, {"main.py": code})
    text = text_of(reference)
    write(tmp_path, {"main.py": code.replace("2", "3")})
    with using_text(reference, text):
        assert "x * 2" in resolve(reference.replace(":value", ":twice"), "key").__globals__["value"]
