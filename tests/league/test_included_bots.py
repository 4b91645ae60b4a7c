"""The bots that come with Scrimmage."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import scrimmage
from scrimmage.checkpoints.included import INCLUDED_BOTS, folder_of
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.core.timesteps import RESET
from scrimmage.rocket_league.parts.observations.foresight import foresight
from tests.rocket_league.support import Driver
from tests.support import answer, command, metrics, resume, train

GAME = "game.rocket_league"
TINY = {"coordinator.workers": 0, "coordinator.games_per_worker": 2, "total_steps": 20}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scattered_1v1(zero_padding):
    driver = Driver(4, simulator="rocketsim", starts={"random": 1}, zero_padding=zero_padding)
    driver.play(RESET, np.arange(4))
    return driver.state


@pytest.mark.parametrize("bot", INCLUDED_BOTS)
def test_it_is_small_and_whole_and_names_no_code(capfd, bot):
    assert sum(file.stat().st_size for file in folder_of(Path(bot)).iterdir()) < 4_000_000
    summary = answer(capfd, "inspect", bot)
    assert summary["code"] == {} and [each["problem"] for each in summary["checkpoints"]] == [None]


@pytest.mark.parametrize(("bot", "weaker"), [("Rookie", "ball_chaser"), ("veteran", "rookie")])
@pytest.mark.slow
def test_it_outscores_a_weaker_player(capfd, bot, weaker):
    """So no change to its observation, its actions or the game can break it unnoticed."""
    short = [f"{GAME}.match_seconds=20", f"{GAME}.max_overtime_seconds=1", "coordinator.workers=0"]
    result = answer(capfd, "eval", bot, "--vs", weaker, "--matches", 10, "--sample", "--set", *short)
    assert result["goals_for"] >= 10 and result["goal_share"] > 0.8


def test_a_run_begins_with_its_weights_and_can_be_moved(run, tmp_path):
    scrimmage.train("rocket_1v1_onward", run, TINY)
    assert 'bot = "@rookie"' in (run / "config.toml").read_text("utf-8")
    moved = shutil.move(run, tmp_path / "far" / "away")
    resume(moved, {"total_steps": 40})
    theirs, ours = scrimmage.load_policy("rookie"), scrimmage.load_policy(moved)
    obs = np.random.default_rng(0).normal(size=(20, 148)).astype(np.float32)
    mask = np.ones((20, 28), bool)
    np.testing.assert_allclose(ours.probabilities(obs, mask), theirs.probabilities(obs, mask), atol=1e-6)


def test_it_stays_itself_when_a_run_is_resumed_beside_another_of_its_name(run, tmp_path):
    scrimmage.train("rocket_1v1_onward", run, TINY | {"league.opponents.rookie": 1})
    train(tmp_path / "rookie", settings={"total_steps": 200})
    resume(run, {"total_steps": 40})
    config = find_checkpoint(run).config
    assert config["warm_start"]["bot"] == config["league"]["opponents"]["rookie"]["player"] == "@rookie"


@pytest.mark.parametrize(
    ("bot", "game"),
    [
        ("rookie", {"actions": "compact", "teams": ["2v2"]}),
        ("veteran", {"actions": "lookup", "teams": ["1v1", "2v2", "3v3"]}),
    ],
)
def test_a_run_of_teams_begins_with_its_weights_and_plays_singles_as_it_does(run, bot, game):
    view = {"simulator": "rocketsim", "observation": "foresight", "mirror": True, "mask_actions": True}
    warm_start = {"bot": bot, "inputs": "foresight"}
    scrimmage.train({"game": {"rocket_league": view | game}, "warm_start": warm_start}, run, TINY)
    team_size = int(game["teams"][-1][0])
    narrow, wide = (foresight(scattered_1v1(zero_padding)).reshape(8, -1) for zero_padding in (1, team_size))
    theirs, ours = scrimmage.load_policy(bot), scrimmage.load_policy(run)
    np.testing.assert_allclose(ours.probabilities(wide), theirs.probabilities(narrow), atol=1e-4)


def test_a_resume_adds_it_to_a_league_with_its_own_view(run):
    league = {"self_play": 0, "past": 0, "opponents": {"random": 1}}
    train(run, settings={"game": {"rocket_league": {"max_seconds": 1}}, "league": league, "total_steps": 200})
    resume(run, {"league.opponents.rookie": 9, "total_steps": 600})
    assert any("rookie" in key for line in metrics(run) for key in line)


def test_a_run_of_the_users_by_that_name_comes_first_but_no_other_folder_does(tmp_path, capfd):
    assert command("resume", "rookie") == 2 and 'warm_start.bot = "rookie"' in capfd.readouterr().err
    (tmp_path / "rookie").mkdir()
    assert answer(capfd, "inspect", "rookie")["steps"] > 1_000_000
    assert command("resume", "rookie") == 2 and 'warm_start.bot = "rookie"' in capfd.readouterr().err
    train(tmp_path / "rookie", settings={"total_steps": 200})
    assert answer(capfd, "inspect", "rookie")["steps"] < 1000
    assert scrimmage.RunConfig(warm_start={"bot": "rookie"}).warm_start.bot == (tmp_path / "rookie").as_posix()
