"""Scouting: staged goals in the real simulator, the weaknesses that are named, and the page."""

import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from scrimmage.config.layers import combine, parse_setting, read_layer
from scrimmage.jobs.scout import _weights_of
from scrimmage.league.players import read_bot
from scrimmage.rocket_league.physics.rocketsim_simulator import RocketSimSimulator
from scrimmage.rocket_league.tools.scouting import weaknesses
from scrimmage.rocket_league.tools.scouting.goals import KINDS
from scrimmage.rocket_league.tools.scouting.habits import MINUTES, rate
from tests.jobs import staged
from tests.jobs.staged import GAME
from tests.pages import column, data_in
from tests.support import answer, command, train

NO_OVERTIME = f"{GAME}.max_overtime_seconds=0.1"


@pytest.fixture
def scout(capfd, tmp_path):
    return lambda *arguments: answer(capfd, "scout", *arguments, "--out", tmp_path / "scout.html")


def counted(goals):
    return {kind: count for kind, count in goals.items() if count}


# Goals and kickoffs.


@pytest.mark.parametrize("kind", KINDS)
def test_a_staged_goal_has_its_kind(scout, kind):
    report = scout(*staged.arguments(kind))
    assert counted(report["scored"]) == {kind: report["goals_for"]} and not counted(report["conceded"])


def test_a_failed_save_is_no_own_goal(scout):
    report = scout(*staged.arguments("failed_save"))
    assert report["opponents_per_match"]["touches"] and counted(report["scored"]) == {"close_shot": report["goals_for"]}


def test_all_is_told_from_the_first_players_side_in_either_colour(scout, tmp_path):
    """In the second match the colours change, and blue's goal is one that the first player concedes."""
    boost = f"{staged.__file__}:boost"
    report = scout(boost, "--vs", boost, "--matches", 2, *staged.arguments("kickoff")[5:])
    assert counted(report["scored"]) == counted(report["conceded"]) == {"kickoff": report["goals_for"]}
    outcomes = {place: (each["won"], each["even"], each["lost"]) for place, each in report["kickoffs"].items()}
    assert sum(won for won, _, _ in outcomes.values()) == sum(lost for _, _, lost in outcomes.values()) > 0
    scored, *_, conceded = data_in(tmp_path / "scout.html")["goals"]
    assert scored["entry"][1] > 5200 and conceded["entry"][1] < -5200 and scored["shot"][1] == -conceded["shot"][1]
    assert column(scored["clip"], "ball")[[0, -1], 1].tolist() == [0, scored["entry"][1]]


def test_a_kickoff_is_counted_at_its_place(scout, monkeypatch):
    """RLBot's wiki has the right corner at x = -2048, for blue."""
    monkeypatch.setattr("scrimmage.rocket_league.parts.starts.basic._KICKOFFS", np.array([(-2048, -2560, 0.8)] * 5))
    settings = ["--set", f"{GAME}.match_seconds=2.5", NO_OVERTIME]
    report = scout("ball_chaser", "--vs", f"{staged.__file__}:idle", "--matches", 1, *settings)
    assert {place for place, each in report["kickoffs"].items() if each["won"] + each["even"]} == {"right_corner"}


@pytest.mark.slow
def test_scout_plays_the_matches_of_eval_and_gives_each_goal_a_kind(scout, capfd):
    match = ["rookie", "--vs", "ball_chaser", "--matches", 4, "--sample", "--set", f"{GAME}.match_seconds=12"]
    report = scout(*match, NO_OVERTIME)
    result = answer(capfd, "eval", *match, NO_OVERTIME, "coordinator.workers=0")
    assert report["per_match"] == result["per_match"] and report["goals_against"] == result["goals_against"]
    assert sum(report["scored"].values()) == result["goals_for"] > 0
    assert not report["is_enough_to_tell"] and not report["weaknesses"]


def test_each_player_has_the_runs_own_statistics(scout, run, tmp_path):
    (tmp_path / "mine.py").write_text("def throttle(state, gain):\n    return gain * state.controls[..., 0]\n")
    mine = {"function": f"{tmp_path / 'mine.py'}:throttle", "kwargs": {"gain": 7}, "reduce": "max"}
    train(run, settings={"game": {"rocket_league": {"statistics": {"gas": mine}}}, "total_steps": 200})
    settings = [f"{GAME}.match_seconds=0.1", NO_OVERTIME, f"{GAME}.statistics.boost={{reduce='last'}}"]
    report = scout(run, "--vs", f"{staged.__file__}:idle", "--sample", "--matches", 2, "--set", *settings)
    assert report["statistics"]["gas"] == 7
    assert report["opponents_statistics"] == {"gas": 0, "boost": pytest.approx(33.3, abs=0.1)}


def test_a_strangers_statistics_do_not_run(run, tmp_path, monkeypatch, capfd):
    (tmp_path / "mine.py").write_text("def one(state):\n    return state.present\n")
    game = {"rocket_league": {"statistics": {"one": f"{tmp_path / 'mine.py'}:one"}}}
    train(run, settings={"game": game, "total_steps": 200})
    monkeypatch.setenv("SCRIMMAGE_HOME", str(tmp_path / "stranger"))
    assert command("scout", run, "--vs", "random", "--out", tmp_path / "scout.html") == 2
    assert "--trust" in capfd.readouterr().err


@pytest.mark.parametrize("settings", [{}, {"game": {"gymnasium": "CartPole-v1"}}], ids=["factory", "gymnasium"])
def test_another_game_is_told_what_it_can_have(run, tmp_path, capfd, settings):
    train(run, settings=settings | {"total_steps": 200})
    page = ["--out", tmp_path / "page.html"]
    for arguments in (["scout", run, "--vs", "random", *page], ["watch", run, *page], ["watch", run, "--matches", 1]):
        assert command(*arguments) == 2
        assert "`scrimmage eval A --vs B` has each player's statistics" in capfd.readouterr().err


# Weaknesses.


def evidence(goals, kickoffs=(0, 0), boost=(300, 300), matches=10):
    """Each match has these goals by kind, and these kickoffs."""
    noise = np.tile([0.9, 1.1], 20)
    habits = [{MINUTES: np.ones(40), "boost_picked_up_a_minute": amount * noise} for amount in boost]
    return weaknesses.Evidence(
        {kind: [goals.get(kind, (0, 0))] * matches for kind in KINDS}, [kickoffs] * matches, *habits
    )


@pytest.mark.parametrize(
    ("given", "kinds"),
    [
        (evidence({"kickoff": (0, 29)}, boost=(0, 300), matches=1), None),
        (evidence({"kickoff": (2, 2), "open_net": (3, 4)}), []),
        (evidence({"kickoff": (0, 2), "open_net": (2, 9), "dribble": (9, 0)}), ["open_net", "kickoff"]),
        (evidence({"open_net": (5, 5)}, kickoffs=(2, 8)), ["kickoff"]),
        (evidence({"open_net": (5, 5)}, boost=(150, 300)), ["out_of_boost"]),
        (evidence({"open_net": (5, 5)}, boost=(0, 0)), ["out_of_boost"]),
        (evidence(dict.fromkeys(KINDS, (0, 3)) | {"dribble": (0, 4)}), ["dribble", "kickoff", "own_goal"]),
    ],
)
def test_only_clear_weaknesses_are_named_and_the_costliest_first(given, kinds):
    found = weaknesses.weaknesses(given, {})
    assert (found and [each["kind"] for each in found]) == kinds


def test_equal_players_seldom_get_advice():
    rng = np.random.default_rng(0)
    even = evidence({})
    alarms = 0
    for _ in range(400):
        goals = {kind: rng.poisson(1, (20, 2)).tolist() for kind in KINDS}
        alarms += bool(weaknesses.weaknesses(even._replace(goals=goals, kickoffs=rng.poisson(5, (20, 2)).tolist()), {}))
    assert alarms < 0.06 * 400


def test_a_habits_interval_holds_the_true_rate_19_times_in_20():
    rng = np.random.default_rng(0)
    minutes = rng.exponential(0.3, (1000, 200))
    intervals = [rate({MINUTES: each, "pads": rng.poisson(20 * each)}, "pads")[1] for each in minutes]
    assert 930 < sum(low < 20 < high for low, high in intervals) < 970


@pytest.mark.parametrize("preset", ["rocket_1v1", "rocket_1v1_match", "rocket_1v1_gpu", "rocket_teams"])
def test_all_advice_is_a_valid_change(preset):
    layer = read_layer(preset)
    for kind in KINDS.keys() - {"untouched"}:
        (weakness,) = weaknesses.weaknesses(evidence({kind: (0, 5)}), {})
        assert combine([layer], dict(map(parse_setting, weakness["set"]))) != combine([layer])


def test_advice_raises_the_runs_own_weights_and_leaves_an_env_alone(run, tmp_path):
    game = {"rocket_league": {"starts": {"kickoff": [[0, 5], [10_000, 5], [20_000, 0]]}}}
    train(run, settings={"game": game, "total_steps": 200})
    train(tmp_path / "env", settings={"total_steps": 200})
    built_in, env = (
        weaknesses.weaknesses(evidence({"kickoff": (0, 5)}), _weights_of(read_bot(each)))
        for each in (run, tmp_path / "env")
    )
    assert (
        built_in[0]["set"][:2] == [f"{GAME}.starts.kickoff=10", f"{GAME}.rewards.kickoff=0.8"] and env[0]["set"] == []
    )


@pytest.mark.slow
def test_a_bot_that_never_picks_up_boost_is_found(scout, monkeypatch):
    """Both players are rookie, so the planted fault is the only difference."""
    advance = RocketSimSimulator.advance

    def with_empty_pads_for_the_first_player(simulator, controls, ticks):
        cars = [arena._cars[row % 2] for row, arena in enumerate(simulator._arenas) if len(arena._cars) == 2]
        before = [car.get_state().boost for car in cars]
        advance(simulator, controls, ticks)
        for row, (car, boost) in enumerate(zip(cars, before, strict=True)):
            if (state := car.get_state()).boost > boost:
                simulator.cars[row, row % 2, 15] = state.boost = boost
                car.set_state(state)

    monkeypatch.setattr(RocketSimSimulator, "advance", with_empty_pads_for_the_first_player)
    report = scout(
        "rookie", "--vs", "rookie", "--matches", 32, "--sample", "--set", f"{GAME}.match_seconds=45", NO_OVERTIME
    )
    assert report["habits"]["boost_picked_up_a_minute"] == 0 < report["opponents_habits"]["boost_picked_up_a_minute"]
    (boost,) = [each for each in report["weaknesses"] if each["kind"] == "out_of_boost"]
    assert "boost_picked_up" in boost["set"][0] and "picked up 0 boost" in boost["findings"][-1]["text"]


# The page.


@pytest.mark.slow
def test_the_page_has_the_report_and_a_clip_of_each_goal(scout, tmp_path, browse, capfd):
    name = "<img src=x onerror=alert(1)>" if os.name != "nt" else "it's &amp;"
    shutil.copy(staged.__file__, tmp_path / f"{name}.py")
    _, *rest = staged.arguments("in_the_air", seconds=15)
    report = scout(f"{tmp_path / name}.py:idle", *rest, f'{GAME}.statistics."<b>fast"={{function="speed"}}')
    page = browse(tmp_path / "scout.html", size=(320, 600), scheme="dark")
    assert page.title().startswith(name) and not page.locator("img").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert "<b>fast" in page.locator("#statistics").text_content()
    assert page.locator("#maps .ours .goal").count() == 2 * report["goals_for"] > 0
    assert f"{name}.py:idle picked up 0 boost" in page.locator("#weaknesses").text_content()

    button = page.get_by_title("in the air, scored")
    assert button.text_content() == str(report["scored"]["in_the_air"])
    button.click()
    page.select_option("#episode", "2")
    page.fill("#scrub", "0")
    assert (page.text_content("#score"), page.text_content("#height")) == ("2 : 0", "450")
    page.fill("#scrub", page.get_attribute("#scrub", "max"))
    assert page.text_content("#score") == "3 : 0" and page.text_content("#banner") == f"{name}.py:idle scores"
    page.keyboard.press("Escape")
    expect(page.locator("#clips")).to_be_hidden()


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "words"), [(1, "not enough to tell"), (15, "Play in the air.*0% .*starts.aerial")])
def test_the_page_and_the_terminal_end_alike(tmp_path, browse, capfd, seconds, words):
    arguments = [*staged.arguments("in_the_air", seconds), f"{GAME}.starts.staged.kwargs.for_orange=true"]
    assert command("scout", *arguments, "--out", tmp_path / "scout.html") == 0
    on_the_page = browse(tmp_path / "scout.html").locator("#weaknesses").text_content()
    for text in (capfd.readouterr().out, on_the_page):
        assert re.search(words, text, re.DOTALL) and ("--set" in text) == (seconds > 1)
