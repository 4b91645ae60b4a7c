"""Projects are moved, copied and zipped, and their code is edited between resumes and during a run."""

import copy
import json
import pickle
import shlex
import shutil
import sys

import numpy as np
import pytest

import scrimmage
from tests.projects import LEAGUE, OWN_NETWORK, edit, make_project
from tests.support import (
    DUEL,
    ES,
    ROOT,
    answer,
    command,
    finish,
    inspect,
    launch,
    metrics,
    posix_only,
    resume,
    toy,
    train,
    write_config,
)


def trained_project(folder, settings=None, edition=1):
    return scrimmage.train(make_project(folder, settings, edition), folder / "runs" / "bot")


@pytest.fixture
def trained(once, tmp_path):
    """A run with its own network, in this test's own copy of its project."""
    return shutil.copytree(once(trained_project, OWN_NETWORK).parents[1], tmp_path / "project") / "runs" / "bot"


@pytest.fixture(scope="module")
def once(tmp_path_factory):
    """`once(function, *arguments)` is `function(folder, *arguments)`, worked out only once for all the tests."""
    results = {}

    def get(function, *arguments):
        key = repr((function, arguments))
        if key not in results:
            results[key] = function(tmp_path_factory.mktemp("once") / "folder", *arguments)
        return results[key]

    return get


def editions(run):
    return [line["game/edition"] for line in metrics(run)]


def probabilities(run):
    return scrimmage.load_policy(run).probabilities(np.eye(3)).tolist()


@pytest.mark.slow
def test_a_moved_project_resumes_evaluates_and_exports(tmp_path, capfd):
    run = trained_project(tmp_path / "first", OWN_NETWORK)
    (tmp_path / "deeper" / "in").mkdir(parents=True)
    for new_name, old_total in [("renamed", 500), ("deeper/in/a folder with spaces and é", 700)]:
        before = probabilities(run)
        run = run.parents[1].rename(tmp_path / new_name) / "runs" / "bot"
        assert probabilities(run) == before
        assert answer(capfd, "eval", run, "--episodes", 2)["game"]["edition"] == 1
        assert command("export", run, "--out", tmp_path / "bot.onnx") == 0
        assert resume(run, {"total_steps": old_total + 200})["steps"] >= old_total + 200
        changes = answer(capfd, "inspect", run)["changes"]
        assert changes[-1]["changes"] == [f"total_steps: {old_total} -> {old_total + 200}"]


@pytest.mark.parametrize("is_elsewhere", [False, True], ids=["same_machine", "another_machine"])
@pytest.mark.slow
def test_a_zipped_project_with_a_network_and_a_league_ends_as_the_unbroken_run(tmp_path, monkeypatch, is_elsewhere):
    settings = OWN_NETWORK | LEAGUE | {"coordinator.workers": 1}
    unbroken = inspect(trained_project(tmp_path / "unbroken", settings | {"total_steps": 1500}))
    trained_project(tmp_path / "first", settings | {"total_steps": 730})
    archive = shutil.make_archive(tmp_path / "bot", "zip", tmp_path / "first")
    shutil.rmtree(tmp_path / "first")
    shutil.unpack_archive(archive, tmp_path / "second")
    if is_elsewhere:
        monkeypatch.setenv("SCRIMMAGE_HOME", str(tmp_path / "their home"))
    run = tmp_path / "second" / "runs" / "bot"
    trainer = launch("resume", run, *["--trust"] * is_elsewhere, "--set", "total_steps=1500")
    output = finish(trainer)
    assert trainer.returncode == 0, output
    assert inspect(run)["weights_sha256"] == unbroken["weights_sha256"]
    assert unbroken["metrics"]["league/snapshots"] > 3


def test_no_file_of_a_run_names_the_folder_that_it_was_in(tmp_path):
    old = trained_project(tmp_path / "private_name" / "old", OWN_NETWORK)
    settings = OWN_NETWORK | LEAGUE | {"warm_start.bot": str(old), "evaluation.opponents": {"old": str(old)}}
    run = trained_project(tmp_path / "private_name" / "new", settings | {"league.opponents.old": str(old)})
    resume(run, {"total_steps": 700})
    assert [file for file in run.rglob("*") if file.is_file() and b"private_name" in file.read_bytes()] == []


def test_a_policy_loads_and_exports_from_its_run_folder_alone(tmp_path):
    run = trained_project(tmp_path / "project", OWN_NETWORK, edition=3)
    before = probabilities(run)
    shutil.copytree(run, tmp_path / "alone")
    shutil.rmtree(tmp_path / "project")
    assert probabilities(tmp_path / "alone") == before
    assert command("export", tmp_path / "alone", "--out", tmp_path / "bot.onnx") == 0
    resume(tmp_path / "alone", {"total_steps": 900})  # from the text that it has kept
    assert set(editions(tmp_path / "alone")) == {3}


@pytest.mark.parametrize(
    "statement",
    [
        "import helpers",
        "import importlib\nhelpers = importlib.import_module('late' + '_helpers')",
        "from nets import helpers",
    ],
    ids=["beside_the_game", "by_a_call", "through_the_top_folder"],
)
def test_a_network_in_a_subfolder_keeps_all_that_it_imports(tmp_path, statement):
    project = tmp_path / "project"
    config = make_project(project, {"policy.module": "nets/net.py:Net", "league.snapshot_every_steps": 150}, edition=3)
    (project / "nets").mkdir()
    edit((project / "net.py").rename(project / "nets" / "net.py"), "import helpers", statement)
    if statement != "import helpers":
        shutil.copy(project / "helpers.py", project / "nets" / "late_helpers.py")
        shutil.copy(project / "helpers.py", project / "nets" / "helpers.py")
    run = scrimmage.train(config, project / "run")
    resume(run, {"total_steps": 700})
    before = probabilities(run)
    shutil.copytree(inspect(run)["path"], tmp_path / "checkpoint")
    shutil.rmtree(project)
    assert probabilities(tmp_path / "checkpoint") == before


def test_a_project_that_is_a_package_may_get_a_dot_in_its_name(tmp_path):
    config = make_project(tmp_path / "bot", {"game.factory": "toys.py:Duel"})
    (tmp_path / "bot" / "__init__.py").touch()
    scrimmage.train(config, tmp_path / "bot" / "run")
    assert resume((tmp_path / "bot").rename(tmp_path / "bot-v1.1") / "run", {"total_steps": 700})["steps"] >= 700


def test_playing_on_other_code_than_the_bot_knew_is_mentioned(tmp_path, capfd, trained):
    assert command("eval", trained, "--episodes", 2) == 0 and not capfd.readouterr().err
    make_project(tmp_path / "two", edition=2)
    guest = shutil.copytree(trained, tmp_path / "two" / "runs" / "guest")
    assert command("eval", guest, "--episodes", 2) == 0
    assert str(tmp_path / "two" / "helpers.py") in capfd.readouterr().err


def test_a_module_that_the_script_has_imported_is_shared_until_it_is_edited(tmp_path, monkeypatch):
    config = make_project(tmp_path / "project")
    monkeypatch.syspath_prepend(tmp_path / "project")
    try:
        __import__("helpers").EDITION = 5
        run = scrimmage.train(config, tmp_path / "run")
        edit(tmp_path / "project" / "helpers.py", "1", "2")
        resume(run, {"total_steps": 1000})
    finally:
        sys.modules.pop("helpers", None)
    assert (editions(run)[0], editions(run)[-1]) == (5, 2)


def test_a_new_file_is_listed_with_its_text(tmp_path, capfd, trained):
    line = f"EDITION = 2  # {'a long line ' * 20}".strip()
    (tmp_path / "project" / "newer.py").write_text(line)
    edit(tmp_path / "project" / "game.py", "import helpers", "import newer as helpers")
    resume(trained, {"total_steps": 700})
    assert command("inspect", trained, "--diff") == 0 and f"+{line}" in capfd.readouterr().out.splitlines()


def test_a_policy_with_a_module_can_be_copied(trained):
    policy = scrimmage.load_policy(trained)
    for twin in (pickle.loads(pickle.dumps(policy)), copy.deepcopy(policy)):
        assert twin.probabilities(np.eye(3)).tolist() == probabilities(trained)


def test_a_run_that_is_moved_out_of_its_project_still_follows_it(tmp_path):
    run = trained_project(tmp_path / "project").rename(tmp_path / "archived")
    edit(tmp_path / "project" / "helpers.py", "1", "2")
    resume(run, {"total_steps": 1000})
    assert editions(run)[-1] == 2


@pytest.mark.parametrize(
    ("file", "old", "new", "workers"),
    [("game.py", "helpers.EDITION", "2", 0), ("helpers.py", "1", "2", 0), ("helpers.py", "1", "2", 1)],
)
def test_a_copied_project_runs_its_own_code(tmp_path, file, old, new, workers):
    original = trained_project(tmp_path / "original", {"total_steps": 40})
    copied = shutil.copytree(tmp_path / "original", tmp_path / "copy") / "runs" / "bot"
    edit(tmp_path / "copy" / file, old, new)
    for run in (copied, original):
        resume(run, {"total_steps": 400, "coordinator.workers": workers})
    assert (editions(copied)[-1], editions(original)[-1]) == (2, 1)


@pytest.mark.parametrize("opponent", ["script", "inner_checkpoint", "sibling_run"])
def test_a_league_run_saves_after_its_folder_is_renamed(tmp_path, opponent):
    config = make_project(tmp_path / "project", LEAGUE)
    run = scrimmage.train(config, tmp_path / "project" / "runs" / "bot")
    if opponent != "script":
        player = inspect(run)["path"] if opponent == "inner_checkpoint" else shutil.copytree(run, run.with_name("old"))
        resume(run, {"total_steps": 700, "league.opponents.mine": str(player)})
    renamed = run.rename(run.with_name("renamed"))
    report = resume(renamed, {"total_steps": 1200})
    assert report["steps"] >= 1200 and not report["damaged_snapshots"] and not run.exists()


@posix_only  # there, the open lock file keeps its folder in place
@pytest.mark.parametrize("how", ["renamed", "deleted"])
def test_a_league_run_goes_on_saving_if_its_folder_is_taken_away(tmp_path, run, once, how):
    def take_away(iteration):
        if iteration.metrics["iteration"] == 3:
            run.rename(tmp_path / "renamed") if how == "renamed" else shutil.rmtree(run)

    settings = DUEL | {"league.snapshot_every_steps": 150, "checkpoint.every_steps": 0}
    unbroken = once(train, "Duel", settings | {"total_steps": 1400})
    scrimmage.train(toy("Duel", settings | {"total_steps": 1000}), run, callbacks=[take_away])
    assert resume(run, {"total_steps": 1400})["weights_sha256"] == unbroken["weights_sha256"]


def test_two_projects_each_have_their_own_helpers(tmp_path, capfd):
    runs = [trained_project(tmp_path / name, OWN_NETWORK, edition) for name, edition in (("one", 1), ("two", 2))]
    assert [set(editions(run)) for run in runs] == [{1}, {2}]
    scripts = [f"{tmp_path / name / 'script.py'}:play" for name in ("one", "two")]  # they import it as they play
    game = ["--set", f"game.factory={tmp_path / 'two' / 'game.py'}:Game", "coordinator.workers=0"]
    result = answer(capfd, "eval", scripts[0], "--vs", scripts[1], "--episodes", 4, *game)
    assert (result["wins"], result["game"]["edition"]) == (4, 2)


def test_a_project_leaves_the_programs_own_module_of_that_name_alone(tmp_path, monkeypatch):
    (tmp_path / "helpers.py").write_text("EDITION = 7\n")
    monkeypatch.syspath_prepend(tmp_path)
    own = __import__("helpers")
    try:
        assert set(editions(trained_project(tmp_path / "project"))) == {1}
        assert sys.modules["helpers"] is own
    finally:
        sys.modules.pop("helpers", None)


@pytest.mark.parametrize(("file", "old"), [("game.py", "helpers.EDITION"), ("helpers.py", "1")])
def test_an_edit_is_listed_and_each_version_is_kept(tmp_path, capfd, caplog, trained, file, old):
    texts = [(tmp_path / "project" / file).read_text()]
    for total_steps, before, after in [(900, old, "22"), (1300, "22", "33")]:
        edit(tmp_path / "project" / file, before, after)
        texts.append((tmp_path / "project" / file).read_text())
        caplog.clear()
        resume(trained, {"total_steps": total_steps})
        assert f"Changed the code in ../../{file}" in caplog.text
    assert set(texts) <= {kept.read_text() for kept in (trained / "code").iterdir()}
    changes = answer(capfd, "inspect", trained, "--diff")["changes"]
    assert [500 <= change["steps"] < 900 for change in changes] == [True, False]
    added = [line for line in changes[1]["diffs"][f"../../{file}"].splitlines()[2:] if line.startswith("+")]
    assert len(added) == 1 and "33" in added[0]


@pytest.mark.parametrize(
    ("file", "text"), [("net.py", "class Net(:"), ("helpers.py", "EDITION = 2"), ("net.py", None)], ids=str
)
def test_a_league_goes_on_with_the_code_that_it_started_with(tmp_path, once, file, text):
    settings = OWN_NETWORK | LEAGUE | {"total_steps": 1200, "evaluation": {"every_steps": 500, "episodes": 2}}
    untouched = inspect(once(trained_project, settings))
    path = tmp_path / "project" / file

    def meddle(iteration):
        path.unlink(missing_ok=True)
        if text:
            path.write_text(text)

    run = scrimmage.train(make_project(tmp_path / "project", settings), tmp_path / "run", callbacks=[meddle])
    assert inspect(run)["weights_sha256"] == untouched["weights_sha256"] and set(editions(run)) == {1}


def test_a_saved_policy_keeps_the_network_that_it_was_trained_with(tmp_path, trained):
    before = probabilities(trained)
    edit(tmp_path / "project" / "net.py", "obs * helpers.EDITION", "-obs")
    assert probabilities(trained) == before


@pytest.mark.parametrize("value", [None, [1, None], {"inner": None, "other": 1}], ids=str)
def test_a_null_in_kwargs_is_kept(tmp_path, run, value):
    (tmp_path / "game.py").write_text(
        "from tests.toy_games import Guess\n"
        f"def build(option='the default'):\n    assert option == {value!r}\n    return Guess()\n"
    )
    values = toy(settings={"game.factory": "game.py:build", "total_steps": 20}, option=value)
    (tmp_path / "bot.json").write_text(json.dumps(values))
    assert command("train", tmp_path / "bot.json", "--run-dir", run) == 0
    for total_steps in (40, 60):
        assert command("resume", run, "--set", f"total_steps={total_steps}") == 0


JERK = {"jerk": {"function": f"{(ROOT / 'tests' / 'games' / 'rlgym_games.py').as_posix()}:jerk"}}
RAGGED_ARENAS = {"max_seconds": 3, "no_touch_seconds": 2, "rewards": JERK, "starts": {"random": 1}, "teams": ["3v3"]}
NOISY_ES = ES | {"learner.action_noise": 0.5, "learner.unperturbed_episodes": 12}


@pytest.mark.parametrize(
    ("settings", "stops", "end"),
    [
        (NOISY_ES, [30, 480], 1400),
        (NOISY_ES | {"learner.strategy": "low_rank"}, [500], 1400),
        ({"game": {"rocket_league": RAGGED_ARENAS}, "coordinator.games_per_worker": 8}, [3300, 4700], 6000),
    ],
    ids=["action_noise", "action_noise_low_rank", "previous_controls"],
)
def test_these_resume_to_the_same_bits(tmp_path, run, settings, stops, end):
    settings = settings | {"learner.steps_per_iteration": 1000} if "game" in settings else settings
    unbroken = train(tmp_path / "unbroken", settings=settings | {"total_steps": end})
    for total_steps in [*stops, end]:
        broken = train(run, settings=settings | {"total_steps": total_steps})
    assert broken["weights_sha256"] == unbroken["weights_sha256"]


@pytest.mark.parametrize(
    "bad",
    [
        {"learner.lr": 5.0},
        {"learner.kl_limit": 1e-9},
        {"league": {}, "learner.epochs": 1, "stages.late": {"at_steps": 500, "set": {"learner.lr": 5.0}}},
    ],
)
def test_going_back_shows_how_to_undo_a_bad_setting(run, once, caplog, bad):
    unspoilt = once(train, "Duel", DUEL | {"total_steps": 900})
    good = train(run, "Duel", DUEL | {"total_steps": 400})["name"]
    resume(run, {"total_steps": 900} | bad)
    caplog.clear()
    assert command("resume", run, "--from", good) == 0
    (hint,) = [record.getMessage() for record in caplog.records if "To undo" in record.getMessage()]
    assert all(key in hint for key in bad)
    assert command("resume", run, "--from", good, *shlex.split(hint.partition("add: ")[2])) == 0
    assert inspect(run)["weights_sha256"] == unspoilt["weights_sha256"]


@pytest.mark.parametrize(
    ("key", "value"),
    [("league", {"past": 0.3}), ("evaluation", {"every_steps": 200, "episodes": 2}), ("learner.kl_limit", 0.5)],
)
def test_what_is_deleted_from_the_config_is_said_to_stay(tmp_path, run, capfd, key, value):
    config = tmp_path / "bot.toml"
    write_config(config, toy("Duel", DUEL | {"total_steps": 20, key: value}))
    assert command("train", config, "--run-dir", run) == 0
    write_config(config, toy("Duel", DUEL | {"total_steps": 40}))
    assert command("train", config, "--run-dir", run) == 0
    assert f"--set {key}=none" in " ".join(capfd.readouterr().err.split())
    assert command("train", config, "--run-dir", run, "--set", f"{key}=none", "total_steps=60") == 0
    assert "leaves out" not in capfd.readouterr().err
