"""Events, the ball's prediction and the scoreboard, in scenes whose outcome is known."""

import numpy as np
import pytest
from rlgym_tools.rocket_league.shared_info_providers.scoreboard_provider import ScoreboardInfo, ScoreboardProvider

import scrimmage
from scrimmage.core.timesteps import DRAW, RESET, STEP
from scrimmage.games.config import GameConfig
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.physics.geometry import is_big_pad, pad_positions
from scrimmage.rocket_league.rlgym.ports import VariedPlay
from tests.rocket_league.support import FULL_BOOST, IDLE, OWN, Driver, action, scene
from tests.support import metrics, train

NORTH = (0, np.pi / 2, 0)
ASIDE = (3000, -3000, 17)
EVENTS = ("shots", "saves", "scored", "assists", "bumps", "demolitions", "big_pads", "small_pads", "flip_resets")


def happened(driver, **how):
    return {name: counts for name, counts in driver.totals(EVENTS, **how).items() if any(counts)}


@pytest.mark.parametrize("side", [1, -1])
def test_a_shot_that_goes_in(simulator, side):
    order = slice(None, None, side)
    starts = scene(
        ball_position=(200, 3700 * side, 93.15),
        position=[(200, 3400 * side, 17), ASIDE][order],
        angles=[(0, side * np.pi / 2, 0)] * 2,
        velocity=[(0, 1500 * side, 0), (0, 0, 0)][order],
        boost=100,
    )
    driver = Driver(starts=starts)
    assert happened(driver) == {"shots": [1, 0][order], "scored": [1, 0][order]}
    assert driver.state.is_last_toucher[0].tolist() == [1, 0][order]


def test_a_hit_that_goes_wide_is_no_shot():
    cars = {"position": [(2500, 3400, 17), ASIDE], "angles": [NORTH] * 2, "velocity": [(0, 1500, 0), (0, 0, 0)]}
    driver = Driver(starts=scene(ball_position=(2500, 3700, 93.15), **cars))
    assert happened(driver, most=10) == {} and driver.state.is_last_toucher[0].tolist() == [1, 0]


def test_a_save(simulator):
    cars = {"position": [(300, -4700, 17), ASIDE], "angles": [NORTH] * 2, "velocity": [(0, 900, 0), (0, 0, 0)]}
    starts = scene(ball_position=(300, -3900, 93.15), ball_velocity=(0, -1200, 0), **cars)
    assert happened(Driver(starts=starts), most=12) == {"saves": [1, 0]}


def test_an_assist_needs_a_recent_pass_from_a_mate():
    state = Driver(teams=["3v3"]).state
    state.ball_position[0, 1] = 5300
    state.touched_at[0] = 1000, 500, 900, 1100, 0, 0
    assert (state.scored[0].tolist(), state.assists[0].tolist()) == ([1, 0, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0])
    state.touched_at[0, 1:3] = 399, 0
    assert not state.assists.any()
    state.ball_position[0, 1] = 5000
    assert not state.scored.any()


@pytest.mark.parametrize(("speed", "event"), [(1200, "bumps"), (2300, "demolitions")])
def test_a_bump_and_a_demolition(simulator, speed, event):
    cars = {"position": [(500, -2000, 17), (500, -1600, 17)], "angles": [NORTH] * 2}
    starts = scene(velocity=[(0, speed, 0), (0, 0, 0)], boost=100, **cars)
    actions = [FULL_BOOST if speed > 2000 else IDLE, IDLE]
    assert happened(Driver(starts=starts), actions=actions, most=6) == {event: [1, 0]}


def test_each_pad_is_where_rlgym_lists_it_and_counts_by_its_size(simulator, monkeypatch):
    def on_the_pad(start, rng):
        start.position[0, :2] = pad_positions()[pad, :2]
        start.boost[:] = 0

    pad = 0
    monkeypatch.setitem(kinds.STARTS, "on_the_pad", on_the_pad)
    driver = Driver(teams=["1v0"], starts={"on_the_pad": 1})
    for pad in range(34):
        assert happened(driver, most=2) == {"big_pads" if is_big_pad()[pad] else "small_pads": [1, 0]}, pad
        assert np.flatnonzero(driver.state.pad_timers).tolist() == [pad]


def test_a_flip_reset(simulator):
    driver = Driver(starts={"aloft": {"function": f"{OWN}:under_the_ball"}})
    assert happened(driver, most=8) == {"flip_resets": [1, 0]}


@pytest.mark.slow
def test_most_shots_would_go_in():
    play = VariedPlay(GameConfig(rocket_league={"max_seconds": 3, "starts": {"attack": 1}}), np.random.default_rng(0))
    state = play.game.state
    goes_in = []
    while len(goes_in) < 25:
        play.play()
        for arena, car in np.argwhere(state.shots * play.game.outcome.has_stepped[:, None]):
            path = state.ball_prediction(np.arange(0, 3, 0.05)).position[arena]
            goes_in.append((path[:, 1] * state.side[car] > 5215.5).any())
    assert np.mean(goes_in) > 0.8


@pytest.mark.parametrize("mutators", [None, {"gravity": 0.4, "ball_size": 1.5, "ball_bounciness": 1.3}])
def test_the_predicted_ball_is_the_ball_that_comes(simulator, mutators):
    starts = scene(ball_position=(3000, 0, 900), ball_velocity=(2000, 300, -900), ball_angular_velocity=(1, 2, 3))
    driver = Driver(starts=starts, mutators=mutators)
    driver.play(RESET)
    predicted = driver.state.ball_prediction([1, 2])
    assert np.array_equal(driver.state.ball_prediction(2).position, predicted.position[:, 1])
    balls = [driver.state.world[0, :6].copy() for _ in driver.episode(most=30)]
    np.testing.assert_allclose(np.concatenate(predicted, axis=2)[0], [balls[14], balls[29]], atol=0.5)
    assert predicted.velocity[0, 1, 0] < 0  # it has come off the wall
    with pytest.raises(scrimmage.UserError, match="rising times"):
        driver.state.ball_prediction([2, 1])


def test_the_scoreboard_is_rlgym_tools():
    config = GameConfig(rocket_league={"match_seconds": 8.03, "no_touch_seconds": 0})
    play = VariedPlay(config, np.random.default_rng(0))
    game = play.game
    providers = {}
    seen = set()
    for _ in range(1250):
        were_reset = play.commands.kind == RESET
        play.play()
        for arena in range(8):
            state = game.arenas.game_state(arena)
            if were_reset[arena]:
                providers[arena] = ScoreboardProvider(), {"scoreboard": ScoreboardInfo(8.03, 5, 0, 0, False, False)}
            provider, shared = providers[arena]
            if game.outcome.has_begun[arena]:
                shared["scoreboard"].kickoff_timer_seconds = 5  # as its GameMutator does
                shared["scoreboard"].go_to_kickoff = False
                provider.set_state([], state, shared)
                continue
            theirs = provider.step([], state, shared)["scoreboard"]
            clock = 0 if theirs.is_overtime else theirs.game_timer_seconds
            expected = [theirs.blue_score, theirs.orange_score, clock, float(theirs.is_overtime)]
            assert game.state.scoreboard[arena].tolist() == pytest.approx(expected)
            assert game.outcome.is_over[arena] == theirs.is_over
            assert game.state.terminated[arena] == (theirs.is_over or theirs.go_to_kickoff)
            seen.add((theirs.is_overtime, theirs.is_over, theirs.go_to_kickoff))
    assert {(True, True, True), (False, True, False), (False, False, True), (True, False, True)} <= seen


def test_a_match_goes_on_after_a_goal_and_its_score_names_the_winner():
    own_goal = scene(ball_position=(0, -4900, 93.15), ball_velocity=(0, -2000, 0), score=(9, 0))
    driver = Driver(match_seconds=1, starts=own_goal)
    rows = [(each.terminated[0], each.acting[0], each.reward[0]) for each in driver.episode()]
    assert rows[:4] == [(False, True, 0), (False, True, 0), (True, False, -10), (False, True, 0)]
    (ending,) = driver.tick.endings
    assert (ending.winner, ending.stats["goals/blue"], ending.stats["goals/orange"]) == (0, 9, 5)


def test_an_overtime_with_no_goal_is_called_off():
    driver = Driver(match_seconds=1, max_overtime_seconds=2)
    actions = len(list(driver.episode(actions=action(steer=1), most=200)))
    (ending,) = driver.tick.endings
    assert (ending.winner, ending.stats["overtime_rate"]) == (DRAW, 1)
    assert actions == pytest.approx(15 * (5 + 1 + 2), abs=4)  # the clock waits five seconds for a touch
    assert driver.play(RESET) and driver.state.scoreboard[0].tolist() == [0, 0, 1, 0]
    assert driver.play(STEP).acting.all()


@pytest.mark.parametrize("mutators", [{"ball_size": 1.5}, {"ball_size": 0.5}, {"gravity": 0}])
def test_a_match_ends_with_any_ball(simulator, mutators):
    driver = Driver(
        match_seconds=1, mutators=mutators, no_touch_seconds=0, starts=scene(ball_position=(0, 9, 400), score=(1, 0))
    )
    seconds = len(list(driver.episode(most=600))) / 15
    assert driver.tick.endings[0].winner == 0 and seconds == pytest.approx(31 if "gravity" in mutators else 2, abs=1)


def test_matches_train_with_memory(run):
    game = {"match_seconds": 2, "starts": scene(ball_position=(0, 4900, 93.15), ball_velocity=(0, 1000, 0))}
    train(run, settings={"game": {"rocket_league": game}, "total_steps": 800, "policy.recurrent": "gru"})
    assert next(line["game/goals/blue"] for line in metrics(run) if "game/goals/blue" in line) >= 5
