"""A run from elsewhere is data. The code here only leaves a mark, to show whether it has run."""

import json
import shutil
import sys
import typing

import numpy as np
import pydantic
import pytest

import scrimmage
from scrimmage.checkpoints.named import CODE_KEYS
from scrimmage.core.references import anchor
from tests.projects import OWN_NETWORK, edit, make_project
from tests.stored.editing import WITH_ANSWERS, rewrite
from tests.stored.make import newest
from tests.support import ROOT, TOYS, answer, command, files_in, inspect, metrics, resume, toy, write_config

MARKING = "\nimport os\nif 'MARK' in os.environ:\n    open(os.environ['MARK'], 'w').close()\n"


@pytest.fixture
def mark(tmp_path):
    return tmp_path / "mark"


@pytest.fixture
def received(tmp_path, monkeypatch, mark):
    """Trains a project as someone else, and returns the run as it arrives here."""

    def send(settings=None):
        config = make_project(tmp_path / "theirs", settings)
        with (tmp_path / "theirs" / "helpers.py").open("a") as helpers:
            helpers.write(MARKING)
        with monkeypatch.context() as elsewhere:
            elsewhere.setenv("SCRIMMAGE_HOME", str(tmp_path / "their home"))
            scrimmage.train(config, tmp_path / "theirs" / "runs" / "bot")
        monkeypatch.setenv("MARK", str(mark))
        return (tmp_path / "theirs").rename(tmp_path / "here") / "runs" / "bot"

    return send


def test_a_plain_policy_loads_and_plays_without_the_runs_code(received, tmp_path, mark, capfd):
    run = received()
    assert scrimmage.load_policy(run).act(np.eye(3)).shape == (3,)
    assert command("export", run, "--out", tmp_path / "bot.onnx") == 0
    assert command("report", run) == 0
    assert answer(capfd, "eval", run, "--episodes", 2, "--set", f"game.factory={TOYS}:Duel")["episodes"] == 2
    mine = toy("Duel", {"total_steps": 300, "league.opponents": {"theirs": str(run)}, "warm_start.bot": str(run)})
    assert command("train", write_config(tmp_path / "mine.toml", mine), "--run-dir", tmp_path / "mine") == 0
    assert not answer(capfd, "inspect", run)["trusted"]
    assert not mark.exists()


def test_a_strangers_network_is_refused_by_name_everywhere(received, tmp_path, mark, capfd):
    run = received(OWN_NETWORK)
    before = files_in(run)
    uses = [
        {"league.opponents": {"x": str(run)}},
        {"evaluation.opponents": {"x": str(run)}},
        {"warm_start.bot": str(run)},
    ]
    configs = [write_config(tmp_path / f"{index}.toml", toy("Duel", use)) for index, use in enumerate(uses)]
    for arguments in [
        ["export", run, "--out", tmp_path / "bot.onnx"],
        ["eval", "random", "--vs", run, "--set", f"game.factory={TOYS}:Duel"],
        ["eval", inspect(run)["path"]],
        ["watch", run, "--render"],
        ["resume", run],
        *(["train", config, "--run-dir", config.with_suffix("")] for config in configs),
    ]:
        assert command(*arguments) == 2
        message = capfd.readouterr().err
        assert "net.py:Net" in message and "game.py:Game" in message and "--trust" in message
    with pytest.raises(scrimmage.UserError, match="trust=True"):
        scrimmage.load_policy(run)
    assert not mark.exists() and files_in(run) == before


def test_trust_is_given_once_and_kept_outside_the_run(received, tmp_path, mark, monkeypatch):
    run = received(OWN_NETWORK)
    before = files_in(run)
    scrimmage.load_policy(run, trust=True)
    assert mark.exists() and files_in(run) == before
    moved = (tmp_path / "here").rename(tmp_path / "moved") / "runs" / "bot"
    assert resume(moved, {"total_steps": 900})["trusted"]
    monkeypatch.setenv("SCRIMMAGE_HOME", str(tmp_path / "a third home"))
    assert command("resume", moved) == 2


def test_a_strangers_game_needs_trust_to_be_played(received, mark, capfd):
    run = received()
    assert command("eval", run) == 2 and "game.py:Game" in capfd.readouterr().err and not mark.exists()
    assert command("eval", run, "--trust", "--episodes", 2) == 0 and mark.exists()
    assert command("eval", run, "--episodes", 2) == 0


def test_ones_own_checkpoint_that_another_has_changed_is_not_ones_own(tmp_path):
    run = scrimmage.train(make_project(tmp_path / "project"), tmp_path / "project" / "run")
    rewrite(newest(run), "manifest", lambda manifest: manifest["config"]["game"].update(factory="os:getcwd"))
    assert not inspect(run)["trusted"] and command("eval", run) == 2


def test_ones_own_run_needs_no_trust_after_its_config_is_edited(tmp_path):
    run = scrimmage.train(make_project(tmp_path / "project"), tmp_path / "project" / "run")
    edit(run / "config.toml", "game.py:Game", "toys.py:Duel")
    copy = shutil.copytree(tmp_path / "project", tmp_path / "copy") / "run"
    resume(copy, {"total_steps": 1000})
    assert "game/edition" not in metrics(copy)[-1]


# Format 1 has no signature, and full paths.


def format_1_run(run, game=None, module="tests.toy_modules:PartlyFrozen", kwargs=None):
    shutil.copytree(WITH_ANSWERS / "format_1" / "own_module", run)
    game = game or "tests.toy_games:Masked"

    def name_the_code(manifest):
        manifest["config"]["game"].update(factory=game, kwargs=kwargs or {})
        manifest["config"]["policy"]["module"] = module

    rewrite(newest(run), "policy", lambda policy: policy["default"]["config"].update(module=module))
    rewrite(newest(run), "manifest", name_the_code)
    edit(run / "config.toml", "tests.toy_games:Masked", game)
    edit(run / "config.toml", "tests.toy_modules:PartlyFrozen", module)
    return run


def format_1_project(folder):
    folder.mkdir()
    shutil.copy(TOYS, folder / "game.py")
    shutil.copy(ROOT / "tests" / "toy_modules.py", folder / "net.py")
    names = [f"{folder.as_posix()}/{name}" for name in ("game.py:Masked", "net.py:PartlyFrozen")]
    return format_1_run(folder / "runs" / "bot", *names)


def test_a_format_1_run_works_as_it_did_with_its_code_in_place(tmp_path):
    run = format_1_project(tmp_path / "project")
    assert command("eval", run, "--episodes", 2) == 0
    assert resume(run, {"total_steps": 500})["steps"] >= 500
    moved = (tmp_path / "project").rename(tmp_path / "moved") / "runs" / "bot"
    assert resume(moved, {"total_steps": 700})["steps"] >= 700


def test_a_copy_of_a_format_1_project_says_whose_code_it_runs(tmp_path, caplog):
    resume(format_1_project(tmp_path / "other"), {"total_steps": 400})
    assert "If you mean" not in caplog.text
    format_1_project(tmp_path / "project")
    resume(shutil.copytree(tmp_path / "project", tmp_path / "copy") / "runs" / "bot", {"total_steps": 400})
    assert f"If you mean {tmp_path / 'copy' / 'game.py'}" in caplog.text


def test_a_format_1_run_can_be_moved_with_its_project(tmp_path, capfd):
    in_place = resume(format_1_project(tmp_path / "in_place"), {"total_steps": 700})
    format_1_project(tmp_path / "project")
    run = (tmp_path / "project").rename(tmp_path / "moved") / "runs" / "bot"
    assert command("resume", run) == 2 and "moved/game.py:Masked" in capfd.readouterr().err
    assert command("resume", run, "--trust", "--set", "total_steps=700") == 0
    assert inspect(run)["weights_sha256"] == in_place["weights_sha256"]


def test_a_format_1_run_works_inside_a_project_that_is_installed_editable(tmp_path, monkeypatch):
    (tmp_path / "editable_bot").mkdir()
    shutil.copy(TOYS, tmp_path / "editable_bot" / "__init__.py")
    run = format_1_run(tmp_path / "runs" / "bot", "editable_bot:Masked")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    monkeypatch.chdir(tmp_path)
    assert command("resume", run, "--set", "total_steps=500") == 0


@pytest.mark.parametrize("factory", ["os:mkdir", "posix:mkdir", "{standard_library}/os.py:mkdir"])
def test_a_format_1_run_cannot_call_the_standard_library(run, mark, capfd, factory):
    factory = factory.format(standard_library=json.__file__.replace("\\", "/").rsplit("/", 2)[0])
    format_1_run(run, factory, kwargs={"path": str(mark)})
    assert command("eval", run) == 2
    assert factory in capfd.readouterr().err and not mark.exists()


@pytest.mark.parametrize("module", ["net.py:PartlyFrozen", "net:PartlyFrozen", "/no/such/place/net.py:PartlyFrozen"])
def test_a_format_1_run_cannot_bring_its_own_code(run, mark, monkeypatch, module):
    format_1_run(run, module=module)
    (run / "net.py").write_text((ROOT / "tests" / "toy_modules.py").read_text() + MARKING)
    monkeypatch.setenv("MARK", str(mark))
    monkeypatch.chdir(run)
    monkeypatch.syspath_prepend(run)
    with pytest.raises(scrimmage.UserError, match="--trust"):
        scrimmage.load_policy(run)
    assert not mark.exists()


def reference_keys(annotation, key=""):
    """The dotted patterns of the config's keys that name code."""
    if isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        for name, field in annotation.model_fields.items():
            yield from reference_keys(field.rebuild_annotation(), f"{key}.{name}".lstrip("."))
    elif getattr(annotation, "func", None) is anchor:
        yield key
    else:
        is_collection = typing.get_origin(annotation) in (list, dict)
        for argument in typing.get_args(annotation):
            yield from reference_keys(argument, f"{key}.*" if is_collection else key)


def test_every_key_that_names_code_is_known_to_be_one():
    from scrimmage.learners.kinds import KINDS, config_class

    keys = set(reference_keys(scrimmage.RunConfig))
    keys |= {key for kind in KINDS for key in reference_keys(config_class(kind), "learner")}
    assert {"game.factory", "callbacks.*", "learner.factory"} <= keys <= set(CODE_KEYS)
