"""Envs that bend their APIs train right, or are refused with the cause. Nothing goes wrong in silence."""

import json
import os
import random
import subprocess

import numpy as np
import psutil
import pytest
import torch

import scrimmage
from tests.games.bent_games import ACTION_SPACES
from tests.support import (
    ROOT,
    answer,
    command,
    finish,
    inspect,
    is_alive,
    launch,
    logged_iterations,
    metrics,
    toy,
    wait_for,
    write_config,
)

BENT = (ROOT / "tests" / "games" / "bent_games.py").as_posix()
RLGYM = (ROOT / "tests" / "games" / "rlgym_games.py").as_posix()
SHORT = {"total_steps": 200, "coordinator.max_failures": 1}  # so that an env's assertion ends the run


@pytest.fixture
def config(tmp_path):
    def write(factory, settings=None, **kwargs):
        factory = factory if ":" in factory else f"{BENT}:{factory}"
        values = toy(settings={"game.factory": factory} | SHORT | (settings or {}), **kwargs)
        return write_config(tmp_path / "bent.toml", values)

    return write


@pytest.fixture
def trains(config, run):
    def check(*arguments, **kwargs):
        assert command("train", config(*arguments, **kwargs), "--run-dir", run) == 0
        assert not any(line["episodes_aborted"] for line in metrics(run))
        return metrics(run)[-1]

    return check


@pytest.fixture
def refusal(config, run, capfd):
    def check(*arguments, **kwargs):
        assert command("train", config(*arguments, **kwargs), "--run-dir", run) == 2
        return capfd.readouterr().err

    return check


def noted(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


# Winners.


@pytest.mark.parametrize(
    ("opponent", "more", "record"),
    [
        ("lowest", [], (6, 0, 0)),
        ("lowest", ["--max-ticks", 2], (6, 0, 0)),
        ("highest", [], (0, 6, 0)),
        ("lowest", ["--set", f"game.winner={BENT}:second_team"], (3, 0, 3)),
    ],
)
def test_the_higher_return_wins_a_game_that_ends_by_time(capfd, opponent, more, record):
    game = ["--set", f"game.factory={BENT}:Pair", "coordinator.workers=0"]
    result = answer(capfd, "eval", f"{BENT}:highest", "--vs", f"{BENT}:{opponent}", "--episodes", 6, *game, *more)
    assert (result["wins"], result["draws"], result["losses"]) == record


def test_rocket_league_is_won_by_goals_alone(capfd):
    game = ["game.rocket_league.max_seconds=1", "game.rocket_league.rewards.speed_toward_ball=1"]
    arguments = ["ball_chaser", "--vs", "random", "--episodes", 2, "--set", *game, "coordinator.workers=0"]
    assert answer(capfd, "eval", *arguments)["draws"] == 2


# Masks.


@pytest.mark.parametrize(
    ("factory", "kwargs"),
    [
        ("SecondRoleMasked", {"own_role": True}),
        ("SecondRoleMasked", {"own_role": False}),
        ("SecondMoverMasked", {}),
        ("Masked", {"choices": [4, 3]}),
        ("Masked", {"choices": [4, 3], "form": "parts"}),
        ("MaskedByMethod", {}),
        ("MaskedByMethod", {"choices": [4, 3]}),
        ("wrapped_method", {}),
        ("Masked", {"place": "plural"}),
        ("Masked", {"place": "inner_info"}),
        ("Masked", {"place": "inner_obs"}),
        ("Masked", {"form": "minus_infinity"}),
        ("Masked", {"form": "minus_infinity", "choices": [4, 3]}),
        ("Masked", {"form": "far_below"}),
        ("Masked", {"form": "list"}),
        ("Masked", {"form": "row"}),
    ],
    ids=str,
)
def test_a_mask_is_obeyed_in_any_usual_place_and_form(trains, factory, kwargs):
    settings = {"total_steps": 400, "coordinator.games_per_worker": 10}
    assert trains(factory, settings, **kwargs)["steps"] >= 400


def test_a_mask_that_the_reset_lacks_is_refused_until_the_config_expects_it(refusal, trains):
    message = refusal("Masked", place="late")
    assert "'agent'" in message and 'game.masks = "on"' in message
    trains("Masked", {"game.masks": "on"}, place="late")


@pytest.mark.parametrize(("first", "second"), [("off", "auto"), ("auto", "off")])
def test_masks_can_be_turned_on_or_off_in_a_resume(config, run, first, second):
    path = config("Advised", {"learner.buffer_size": 400})
    for masks, total_steps in [(first, 310), (second, 900)]:
        arguments = ["--set", f"game.masks={masks}", f"total_steps={total_steps}"]
        assert command("train", path, "--run-dir", run, *arguments) == 0
    returns = {first: metrics(run)[0]["episode_return"], second: metrics(run)[-1]["episode_return"]}
    assert returns["auto"] <= 5 < returns["off"]


def test_a_method_that_only_has_the_name_can_be_left_uncalled(config, trains, capfd):
    assert command("check", config("OtherMaskMethod")) == 1 and 'game.masks = "off"' in capfd.readouterr().err
    trains("OtherMaskMethod", {"game.masks": "off"})


def test_a_script_is_not_bound_by_the_learners_mask(trains, run, capfd):
    league = {"league.opponents": {"rogue": f"{BENT}:highest"}, "league.self_play": 0}
    assert trains("Advised", league)["episode_return"] <= 5  # it may pick only 0 and 1
    assert answer(capfd, "eval", f"{BENT}:highest", "--vs", run, "--episodes", 2)["mean_return"] == 15


# Agents that come and go.


@pytest.mark.parametrize(("after", "flag"), [(2, "terminated"), (1, "terminated"), (3, "truncated")])
def test_an_agent_that_comes_back_acts_in_a_new_trajectory(trains, tmp_path, after, flag):
    log = tmp_path / "log"
    line = trains("Respawning", {"coordinator.games_per_worker": 1}, log=str(log), after=after, flag=flag)
    episode = [1, 2, *range(3 + after, 9)]
    assert noted(log)[: len(episode)] == episode
    assert line["steps"] == pytest.approx(len(noted(log)) * (1 + 8 / len(episode)), abs=10)  # none spans its death


def test_an_agent_that_has_left_for_good_stays_out_though_it_is_shown(trains):
    assert trains("ShowsTheDead")["episode_length"] == pytest.approx(3.5, abs=0.1)


@pytest.mark.parametrize("kwargs", [{}, {"possible": []}], ids=str)
def test_a_pettingzoo_env_needs_no_possible_agents(trains, kwargs):
    assert trains("Unlisted", **kwargs)["episode_length"] == 5


@pytest.mark.parametrize("teams", [["1v0", "1v1"], ["1v1", "2v0"], ["3v0", "1v0", "1v0", "1v1"], None], ids=str)
def test_a_league_takes_the_episodes_that_have_an_opponent(trains, run, capfd, teams):
    game = {"rocket_league": {"teams": teams, "max_seconds": 1}}
    if teams is None:
        game = {"factory": f"{RLGYM}:sometimes_alone", "kwargs": {"share": 0.6}}
    settings = {"game": game, "league.opponents": {"random": 1, "ball_chaser": 1}, "total_steps": 900}
    settings |= {"league.self_play": 0, "league.snapshot_every_steps": 300}
    trains("Pair", settings)
    assert inspect(run)["metrics"]["league/win_rate/random"] == 0.5  # nobody scores in a second
    assert answer(capfd, "eval", run, "--vs", "random", "--episodes", 4)["draws"] == 4


# Spaces and values.


@pytest.mark.parametrize("space", ACTION_SPACES)
def test_every_action_is_inside_its_space(trains, run, capfd, space):
    trains("Picky", space=space)
    game = [f"game.factory={BENT}:Picky", *settings_of(space)]
    assert answer(capfd, "eval", "random", "--episodes", 20, "--set", *game)["episodes"]
    policy = scrimmage.load_policy(run)
    for deterministic in (True, False):
        assert all(map(ACTION_SPACES[space].contains, policy.act(np.eye(2), deterministic=deterministic)))


def settings_of(space):
    return [f"game.kwargs.space={space}", "coordinator.workers=0", "coordinator.max_failures=1"]


@pytest.mark.parametrize("space", ["above_ten", "below_minus_five"])
def test_an_action_with_one_bound_is_not_stuck_at_it(trains, run, space):
    trains("Picky", space=space)
    actions = scrimmage.load_policy(run).act(np.zeros((100, 2)), deterministic=False)
    assert len(np.unique(actions[:, 0])) > 40


@pytest.mark.parametrize(
    ("declared", "given", "from_tick"), [((2, 3), (3, 2), 0), ((3, 4, 4), (4, 4, 3), 0), ((2, 3), (3, 2), 3)]
)
def test_a_transposed_observation_is_refused_with_both_shapes(refusal, declared, given, from_tick):
    message = refusal("Misshapen", declared=list(declared), given=list(given), from_tick=from_tick)
    assert str(declared) in message and str(given) in message


@pytest.mark.parametrize(
    ("kwargs", "words"),
    [
        ({"part": "reward"}, ["'right'", "is None", "one number"]),
        ({"part": "reward", "value": [1.0, 2.0]}, ["'right'", "one number"]),
        ({"part": "reward", "value": {"goal": 1}}, ["'right'", "one number"]),
        ({"part": "flag", "value": [True, False]}, ["'right'", "True or False"]),
        ({"part": "infos"}, ["right", "None", "Return a dict"]),
        ({"part": "count"}, ["4 values", "terminations, truncations, infos"]),
    ],
    ids=str,
)
def test_a_malformed_answer_names_the_game_the_agent_and_the_fix(refusal, run, kwargs, words):
    message = refusal("Malformed", **kwargs)
    assert all(word in message for word in ["Malformed", *words]) and "Traceback" not in message
    assert inspect(run)["steps"] == 2 * 2 * 4  # every step before it is saved


def test_a_reset_that_takes_no_seed_is_told_the_fix(refusal):
    assert "def reset(self, seed=None, options=None)" in refusal("OldStyle")


def test_an_info_of_none_is_refused(refusal):
    message = refusal("NoInfo")
    assert "NoInfo" in message and "Return a dict" in message


# Games that would affect one another.


@pytest.mark.parametrize(("source", "workers"), [("numpy", 0), ("random", 0), ("torch", 0), ("numpy", 1)])
def test_what_an_env_draws_as_it_is_built_is_the_same_in_every_run(config, tmp_path, source, workers):
    path = config("DrawsAsItIsBuilt", {"coordinator.workers": workers}, source=source)
    for name in "ab":
        assert command("train", path, "--run-dir", tmp_path / name) == 0
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(ord(name))  # as in another process
    assert inspect(tmp_path / "a")["weights_sha256"] == inspect(tmp_path / "b")["weights_sha256"]


@pytest.mark.parametrize("what", ["reward", "inner_reward"])
def test_each_game_gets_its_own_copy_of_a_part_from_the_module_level(trains, what):
    assert trains(f"{RLGYM}:shared", what=what)["episode_return"] == sum(range(11))


@pytest.mark.parametrize("what", ["methods", "logbook"])
def test_a_shared_parts_methods_are_copied_too_and_a_logger_is_left_alone(trains, what):
    assert trains(f"{RLGYM}:shared_otherwise", what=what)["episode_return"] == sum(range(11))


def test_what_is_no_part_is_not_copied(trains):
    assert trains("HoldsACard")["episode_return"] == 5


def test_a_shared_engine_is_refused(refusal):
    assert "the same Engine object" in refusal(f"{RLGYM}:shared_otherwise", what="engine")


def test_the_copying_is_announced_and_can_be_turned_off(config, tmp_path, capfd):
    path = config(f"{RLGYM}:shared", what="reward")
    assert command("train", path, "--run-dir", tmp_path / "copied") == 0
    assert capfd.readouterr().out.count("the same CallsSoFar object") == 1
    assert command("train", path, "--run-dir", tmp_path / "shared", "--set", "game.copy_shared_parts=false") == 0
    assert metrics(tmp_path / "shared")[0]["episode_return"] > 3 * sum(range(11))


@pytest.mark.parametrize("what", ["env", "locked_reward"])
def test_what_is_shared_and_cannot_be_copied_is_refused(refusal, what):
    assert "top level of its module" in refusal(f"{RLGYM}:shared", what=what)


@pytest.mark.parametrize(
    "settings", [{}, {"coordinator.workers": 1}, {"evaluation": {"every_steps": 100, "episodes": 2}}], ids=str
)
def test_a_part_is_reset_once_for_each_episode(trains, tmp_path, settings):
    trains(f"{RLGYM}:counting", settings, log=str(tmp_path / "log"))
    assert {resets - episodes for resets, episodes in noted(tmp_path / "log")} == {0}


@pytest.mark.parametrize(
    ("function", "fix"),
    [
        ("flips_side", "Work on a copy"),
        ("clears_controls", "Work on a copy"),
        ("rewrites_the_past", "Work on a copy"),
        ("replaces_boost", "Work on a copy"),
        ("RewardClass", "write a function"),
    ],
)
def test_a_reward_that_misuses_the_arrays_is_told_the_fix(refusal, function, fix):
    message = refusal("Pair", {"game": {"rocket_league": {"rewards": {"mine": {"function": f"{RLGYM}:{function}"}}}}})
    assert function in message and fix in message


# What games do to their process.


@pytest.mark.parametrize("when", ["build", "reset", "step"])
def test_a_game_that_changes_directory_does_not_move_the_run(config, tmp_path, monkeypatch, when):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    monkeypatch.chdir(tmp_path)
    assert command("train", config("Wandering", to=str(elsewhere), when=when), "--run-dir", "runs/bot") == 0
    assert not list(elsewhere.iterdir())
    assert inspect(tmp_path / "runs" / "bot")["steps"] >= 200 and metrics(tmp_path / "runs" / "bot")


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_a_game_that_prints_to_a_closed_pipe_goes_on(config, run, workers):
    reading, writing = os.pipe()
    os.close(reading)
    path = config("Chatty", {"coordinator.workers": workers})
    trainer = launch("train", path, "--run-dir", run, stdout=writing, stderr=subprocess.STDOUT)
    os.close(writing)
    finish(trainer)
    assert trainer.returncode == 0 and metrics(run)[0]["episodes_aborted"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_a_games_helpers_end_with_a_killed_trainer(config, run, tmp_path, workers):
    settings = {"coordinator.workers": workers, "coordinator.games_per_worker": 2, "total_steps": "1B"}
    log = tmp_path / "log"
    trainer = launch("train", config("WithHelper", settings, log=str(log)), "--run-dir", run)
    wait_for(lambda: logged_iterations(run) >= 1)
    helpers = [psutil.Process(pid) for pid in noted(log) if psutil.pid_exists(pid)]
    trainer.kill()
    try:
        wait_for(lambda: not any(map(is_alive, helpers)), timeout=10)
    finally:
        for helper in filter(is_alive, helpers):
            helper.kill()
    finish(trainer)
    assert len(helpers) >= 4


# scrimmage check.


@pytest.fixture
def _short_check(monkeypatch):
    monkeypatch.setattr("scrimmage.jobs.check._MOST_TICKS", 200)


@pytest.mark.usefixtures("_short_check")
def test_check_reports_the_game(config, capfd):
    result = answer(capfd, "check", config("SecondRoleMasked", own_role=True))
    left, right = result["roles"].values()
    assert (result["teams"], result["mean_ticks"], result["repeats"], result["faults"]) == (2, 5, True, [])
    assert (left["legal_share"], right["legal_share"]) == (1, 0.25)
    assert left["reward_range"] == [0, 3] and left["mean_reward"] == pytest.approx(1.5, abs=0.1)
    assert "3" in right["observations"] and result["steps_per_second"] > 0


@pytest.mark.usefixtures("_short_check")
def test_check_finds_a_game_that_does_not_repeat(config, capfd):
    assert command("check", config("Unseeded")) == 0
    assert "strayed at tick 0" in " ".join(capfd.readouterr().out.split())


@pytest.mark.usefixtures("_short_check")
def test_check_refuses_what_training_would(config, capfd):
    assert command("check", config("Malformed", part="reward")) == 2
    assert "reward of seat 'right'" in capfd.readouterr().err
    assert command("check", config("Solo", {"league": {}})) == 2
    assert "opposing teams" in capfd.readouterr().err
    assert command("check", config("Masked", {"game.masks": "off"})) == 2
    assert "an illegal action" in capfd.readouterr().out
