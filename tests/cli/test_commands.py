import json
import re
import shutil
import subprocess
import sys
import time

import pytest

from scrimmage.jobs.inspect import inspect
from tests.support import TOYS, command, files_in, toy, train, wait_for, write_config
from tests.terminals import SPECIAL_KEYS, Terminal


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("learner.gama=0.9", "learner.gama is not a config key. Did you mean 'gamma'?"),
        ("lr=0.1", "It belongs in [learner]"),
        ("learner.gamma=1.5", "learner.gamma = 1.5: should be from 0 to 1"),
        ("learner.lr=nan", "learner.lr = nan: should be a number"),
        ("learner.buffer_size=10", "raise buffer_size to at least 200"),
        ("total_steps=lots", "should be a whole number"),
        ("policy.activation=sine", "'relu'"),
        ("roles.default.learner.epochs=0", "roles.default.learner.epochs = 0: should be at least 1"),
        ("roles.goalie.learner.epochs=1", "[roles.goalie] is not a role"),
        ("roles.goalie.agents=['green-*']", "matches none of the game's agents: blue-0, orange-0"),
        ("seed", "KEY=VALUE"),
        ("game.factory=nowhere.py:build", "game.factory: there is no file"),
        ("game.factory=no.such.module:build", "game.factory: there is no module"),
        ("game.factory=build", '"file.py:name"'),
        (f"game.factory={TOYS}:build", "has no function or class 'build'. It has: Guess"),
        ("game.factory=builtins:dict", "returned dict, which is not an env"),
        ("game.kwargs.colour=1", "game.kwargs do not fit"),
        ("game.gymnasium=CartPol-v1", "Did you mean: `CartPole`"),
        ("game.rocket_league.rewards.gaol=1", "Did you mean 'goal'?"),
        ("game.rocket_league.teams=['5v5']", 'from "1v0" to "4v4"'),
        (f"game.factory={TOYS}:WrongShape", "seat 'orange-0' does not match its space: it has shape (5,)"),
        (f"game.factory={TOYS}:NoLegalAction", "In game 0, seat 'orange-0' must act, but its action mask allows"),
    ],
)
def test_bad_input_exits_with_2_and_one_message_and_changes_no_file(tmp_path, capfd, setting, message):
    config = write_config(tmp_path / "config.toml", toy())
    assert command("train", config, "--run-dir", tmp_path / "runs" / "bot", "--set", setting) == 2
    error = capfd.readouterr().err
    assert message in error and error.count("\n") == 1
    assert list(tmp_path.iterdir()) == [config]


def test_a_wrong_observation_in_a_worker_changes_no_file_either(run, capfd):
    train(run, settings={"total_steps": 100})
    before = files_in(run)
    wrong = [f"game.factory={TOYS}:WrongShape", "game.kwargs.from_tick=1", "coordinator.workers=1", "total_steps=1k"]
    assert command("resume", run, "--set", *wrong) == 2
    assert "seat 'orange-0'" in capfd.readouterr().err and files_in(run) == before


def test_an_error_in_the_users_code_shows_their_own_traceback(run, tmp_path, capfd):
    assert command("train", write_config(tmp_path / "config.toml", toy("broken_factory")), "--run-dir", run) == 1
    error = capfd.readouterr().err
    assert re.findall(r'File ".*?(\w+\.py)"', error) == ["toy_games.py"] and "ZeroDivisionError" in error


def test_paths_are_relative_to_the_config_and_train_resumes(tmp_path, monkeypatch, capfd):
    (project := tmp_path / "my bøt").mkdir()
    shutil.copy(TOYS, project / "my_env.py")
    config = write_config(project / "bot.toml", toy(settings={"game.factory": "my_env.py:Guess", "total_steps": 300}))
    monkeypatch.chdir(tmp_path)
    assert command("train", config) == command("train", config, "--set", "total_steps=500") == 0
    assert "Resuming" in capfd.readouterr().out
    monkeypatch.chdir(tmp_path / "runs")
    assert command("resume", "bot", "--set", "total_steps=700") == 0
    assert [entry["steps"] // 100 for entry in inspect(tmp_path / "runs" / "bot")["checkpoints"]] == [3, 5, 7]


def test_inspect_and_eval_print_one_json_object(run, tmp_path, capfd):
    (tmp_path / "noisy.py").write_text(
        "import os\nfrom tests.toy_games import *\ndef build():\n    os.write(1, b'hi')\n    return Strict(length=6)"
    )
    trained = train(run, settings={"game.factory": f"{tmp_path}/noisy.py:build", "total_steps": 2100})
    untrained = train(tmp_path / "untrained", "Strict", {"total_steps": 1}, length=6)["path"]

    def report(*arguments):
        capfd.readouterr()
        assert command(*arguments, "--json") == 0
        return json.loads(capfd.readouterr().out)

    assert report("inspect", run) == report("inspect", trained["path"]) == trained
    alone = report("eval", run, "--episodes", 21)
    assert (alone["episodes"], alone["mean_return"], alone["mean_length"]) == (21, 6, 6)
    assert report("eval", run, "--vs", "random")["win_rate"] > 0.97
    assert report("eval", run, "--vs", run)["win_rate"] == 0.5
    assert report("eval", untrained, "--vs", run, "--sample")["win_rate"] < 0.03
    assert report("eval", run, "--max-ticks", 3)["mean_return"] == 3
    assert command("inspect", run) == 0 and trained["name"] in capfd.readouterr().out


def test_eval_alternates_sides_and_asks_the_winner_hook(run, tmp_path, capfd):
    (tmp_path / "hooks.py").write_text("def blue(env):\n    return 0")
    train(run, settings={"game.winner": f"{tmp_path}/hooks.py:blue", "total_steps": 1})
    capfd.readouterr()
    command("eval", run, "--vs", "random", "--episodes", 10, "--json")
    result = json.loads(capfd.readouterr().out)
    assert (result["wins"], result["draws"], result["losses"]) == (5, 0, 5)


def test_eval_refuses_a_match_that_cannot_be(run, tmp_path, capfd):
    train(run, settings={"total_steps": 1})
    train(tmp_path / "solo", settings={"total_steps": 1}, choices=5, agents=["me"])
    assert command("eval", run, "--vs", tmp_path / "solo") == 2 and "5 observations" in capfd.readouterr().err
    assert command("eval", tmp_path / "solo", "--vs", "random") == 2 and "opposing teams" in capfd.readouterr().err


def test_the_command_line_and_game_processes_load_no_torch():
    code = "import sys, scrimmage.cli.commands, scrimmage.games.serving; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


@pytest.mark.slow
@pytest.mark.windows
def test_the_live_view_shows_the_run_and_takes_its_own_keys_only(run, tmp_path):
    config = write_config(tmp_path / "config.toml", toy(settings={"total_steps": "1B", "checkpoint.every_steps": 0}))
    terminal = Terminal("train", config, "--run-dir", run)
    try:
        wait_for(lambda: all(map(terminal.screen().count, ("steps/s", " left", "clip fraction", "games "))))
        terminal.press(*SPECIAL_KEYS, "p")
        wait_for(lambda: "paused |" in terminal.screen(), 20)
        time.sleep(0.6)
        assert "saved: 0" not in terminal.screen() and terminal.process.poll() is None
        terminal.press("S")
        wait_for(lambda: "saved: 0" in terminal.screen(), 20)
        terminal.press("q")
        assert terminal.process.wait(20) == 0
    finally:
        terminal.process.kill()
    assert [entry["reason"] for entry in inspect(run)["checkpoints"]] == ["request"]  # the pause let no step in
