"""Whole runs that train on the built-in game as a vector env."""

import logging

import pytest

from tests.rocket_league.support import OWN
from tests.support import ES, metrics, train


def test_a_run_drives_the_env_of_a_factory(run):
    keys = {"num_envs": 4, "max_seconds": 0.2, "rewards": {"boost_kept": [[0, 1], [60, 0]]}}
    game = {"factory": "scrimmage.rocket_league:make_vec", "kwargs": keys}
    train(run, settings={"game": game, "total_steps": 144, "learner": {"steps_per_iteration": 48}})
    first, *_, last = (row["game/reward/boost_kept"] for row in metrics(run))
    assert first > 1 and last < 0.3 * first


def device_run(run, rules, settings):
    game = {"game": {"rocket_league": rules}, "coordinator": {"games": 16, "acting": "device"}}
    train(run, settings=game | {"learner.steps_per_iteration": 96, "total_steps": 1500} | settings)
    return metrics(run)


def test_a_run_staggers_its_games_and_counts_only_whole_episodes(run):
    lines = device_run(run, {"max_seconds": 1}, {"league": {"self_play": 0.01, "past": 0, "opponents": {"random": 1}}})
    ended = [line for line in lines if line["episodes"]]
    assert len(ended) > 8 and max(line["episodes"] for line in ended) <= 9
    assert {line[name] for line in ended for name in ("episode_length_min", "episode_length_max")} == {15}
    assert not any(line["episodes"] for line in lines[:2])  # though most games have ended one by then


def test_es_gets_whole_episodes(run):
    lines = device_run(run, {"max_seconds": 1}, ES | {"total_steps": 500})
    assert lines[0]["episode_length_min"] == 15


@pytest.mark.parametrize("time_parts", [False, True])
def test_a_run_says_what_its_numpy_parts_cost(run, caplog, time_parts):
    caplog.set_level(logging.INFO)
    rules = {"max_seconds": 0.2, "time_parts": time_parts, "rewards": {"count": {"function": f"{OWN}:count_actions"}}}
    last = device_run(run, rules, {"total_steps": 400})[-1]
    assert last["game/microseconds/rewards.count"] > 0 and "rewards.count " in caplog.text.partition("slowest")[2]
    assert ("game/microseconds/physics" in last) == time_parts
