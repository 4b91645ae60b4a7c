"""A wrong start, or numbers that stop being finite, cost one episode."""

import logging

import numpy as np
import pytest

import scrimmage
from scrimmage.core.timesteps import RESET, STEP, WAIT
from scrimmage.rocket_league.physics.mutators import HITBOXES
from tests.rocket_league.support import FULL_BOOST, OWN, STOCK, Driver, scene
from tests.support import metrics, train

ARENAS = 6
SEEDS = np.arange(ARENAS)
FINITE = {"finite": {"function": f"{OWN}:insists_on_finite_numbers"}}


def sometimes(**values):
    return {"odd": {"function": f"{OWN}:sometimes", "kwargs": values}}


def mutator(height):
    return {"odd": {"function": f"{OWN}:SometimesLosesTheBall", "kwargs": {"height": height}}}


def faults_of(driver):
    return {ending.game: ending.fault for ending in driver.tick.endings if ending.fault}


def observations(driver, arena, kind=STEP):
    """Of that arena, in three actions."""
    return [
        rows.columns["obs"][rows.game == arena] for rows in (driver.play(kind, actions=FULL_BOOST) for _ in range(3))
    ]


def alone(seed, **settings):
    driver = Driver(**settings)
    driver.play(RESET, seed)
    return observations(driver, 0)


@pytest.mark.parametrize(
    ("starts", "cause"),
    [
        (sometimes(ball_position=(5000, 0, 200)), "the ball is outside the arena"),
        (sometimes(position=[(0, 900, 17), (0, 0, -500)]), "orange's car 0 is outside the arena"),
        (sometimes(position=(0, 900, 17)), "blue's car 0 is inside orange's car 0"),
        (sometimes(position=[(0, 0, 80), (0, 900, 17)]), "blue's car 0 is inside the ball"),
        (sometimes(angles=np.inf), "start.angles is not finite"),
        (sometimes(velocity=1e60), "a car's velocity is not finite"),
        (mutator(3000), "the ball is outside the arena"),
        (mutator(np.nan), "the ball's position, velocity or spin is not finite"),
    ],
)
def test_a_wrong_start_is_named_and_loses_only_its_episode(simulator, starts, cause):
    driver = Driver(ARENAS, starts=starts, rewards=FINITE)
    rows = driver.play(RESET, SEEDS)
    faults = faults_of(driver)
    assert 0 < len(faults) < ARENAS and set(rows.game) == set(SEEDS) - set(faults)
    assert all("'odd'" in fault and cause in fault for fault in faults.values())

    lost, sound = min(faults), rows.game[0]
    expected = alone(sound, starts=starts)
    kinds = np.where(np.isin(SEEDS, list(faults)), WAIT, STEP)
    np.testing.assert_array_equal(observations(driver, sound, kinds), expected)
    driver.play(np.where(lost == SEEDS, RESET, kinds), sound)
    np.testing.assert_array_equal(observations(driver, lost, np.where(lost == SEEDS, STEP, kinds)), expected)


def test_a_batch_whose_only_start_is_lost_still_answers():
    driver = Driver(starts=sometimes(share=0.9, boost=np.nan), observation=f"{STOCK}.obs_builders:DefaultObs")
    assert driver.play(RESET).rows == 0 and list(faults_of(driver)) == [0]
    assert driver.play(STEP).rows == 0 and list(faults_of(driver)) == [0]


def test_a_car_whose_respawn_timer_is_below_zero_plays(simulator):
    def starts(timer):
        return {"odd": {"function": f"{OWN}:SetsEachCar", "kwargs": {"demo_respawn_timer": timer}}}

    np.testing.assert_array_equal(alone(0, starts=starts(-1)), alone(0, starts=starts(0)))


def test_a_start_that_is_never_right_is_refused_before_the_run():
    starts = {"kickoff": 9} | scene(position=(0, 900, 17))
    assert Driver(teams=["1v0"], starts=starts).play(RESET).rows == 1
    with pytest.raises(
        scrimmage.UserError, match=r"'scene' could not .* for 2v0.* blue's car 0 is inside blue's car 1"
    ):
        Driver(teams=["1v0", "2v0"], starts=starts)


def test_a_wrong_start_at_a_later_kickoff_loses_the_match(simulator):
    driver = Driver(match_seconds=300, max_seconds=0.1, starts=sometimes(share=0.2, ball_position=(0, 0, -200)))
    lengths = []
    for seed in range(5):
        driver.play(RESET, seed)
        lengths.append(0)
        while not driver.tick.endings:
            rows = driver.play(STEP)
            lengths[-1] += 1
        assert "outside the arena" in faults_of(driver)[0]
    assert max(lengths) > 3 and rows.rows == 0 and not np.any(np.remainder(lengths, 3))


@pytest.mark.parametrize("cause", ["a car's state", "a car's controls"])
def test_numbers_that_stop_being_finite_lose_one_episode_and_reach_no_part(simulator, cause):
    starts = sometimes(angular_velocity=3e38)  # which overflows in the first tick
    settings = {"actions": "continuous", "starts": starts, "rewards": FINITE, "action_delay": 20}
    driver, sound = Driver(2, **settings), Driver(2, **settings)
    seeds = {}  # by whether the start spins
    for seed in SEEDS:
        sound.play(RESET, seed)
        seeds[bool(sound.state.angular_velocity.any())] = seed
    actions = np.ones((2, 2, 8))
    spoiled = actions.copy()
    spoiled[1, 0, 0] = np.nan if cause == "a car's controls" else 1
    driver.play(RESET, [seeds[False], seeds[cause == "a car's state"]])
    sound.play(RESET, seeds[False])

    rows = driver.play(STEP, actions=spoiled)
    assert faults_of(driver) == {1: f"{cause} stopped being finite, 0.0 s after the start 'odd'."}
    np.testing.assert_array_equal(rows.columns["obs"], sound.play(STEP, actions=actions).columns["obs"][:2])
    for kind in (RESET, *[STEP] * 5):
        ours, theirs = (each.play([STEP, kind], seeds[False], actions) for each in (driver, sound))
        np.testing.assert_array_equal(ours.columns["obs"], theirs.columns["obs"])


@pytest.mark.parametrize("ball_size", [0.25, 1, 1.6, 3])
def test_no_ready_start_is_ever_wrong(ball_size):
    starts = dict.fromkeys(("kickoff", "jittered_kickoff", "random", "attack", "defence", "aerial", "wall"), 1)
    settings = {"hitboxes": list(HITBOXES), "mutators": {"ball_size": ball_size}}
    driver = Driver(300, teams=["1v0", "1v4", "4v4", "4v4"], starts=starts, **settings)
    driver.play(RESET, np.arange(300))
    assert faults_of(driver) == {}


def test_a_run_goes_on_past_wrong_starts_and_names_them(run, caplog):
    game = {"max_seconds": 0.5, "starts": sometimes(share=0.3, ball_position=(0, 0, 2500))}
    with caplog.at_level(logging.WARNING):
        train(run, settings={"game": {"rocket_league": game}, "total_steps": 600})
    assert "as the start 'odd' could not be played: the ball is outside the arena" in caplog.text
    assert metrics(run)[-1]["steps"] >= 600 and metrics(run)[-1]["episodes_aborted"] > 0
