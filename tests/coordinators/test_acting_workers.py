"""Workers that act for themselves. The tests of resuming, faults and signals run them too."""

from itertools import pairwise

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scrimmage
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.controller.game_states import join_games, take_games
from scrimmage.coordinators.acting_workers.shelf import Shelf
from scrimmage.core.errors import GameError
from scrimmage.jobs.inspect import inspect
from scrimmage.learners.ppo import PPO
from tests.support import metrics, resume, toy, train
from tests.training.test_resume import LEAGUE, WORKERS_ACT

LONG_EPISODES = {"total_steps": 120, "learner.steps_per_iteration": 600, "learner.epochs": 1}


def test_the_learner_gets_the_trajectories_that_were_played(run, monkeypatch):
    """An episode spans several rounds and iterations. `Guess` pays for naming the entry that it shows."""
    real = PPO.update
    seen = []

    def update(learner, rollout, hp):
        seen.append(rollout)
        return real(learner, rollout, hp)

    monkeypatch.setattr(PPO, "update", update)
    report = train(run, settings=WORKERS_ACT | {"learner.steps_per_iteration": 900, "total_steps": 4000}, length=50)
    assert sum(rollout.steps for rollout in seen) + report["pending_steps"] == report["steps"]
    steps_of_episodes = 0
    for version, rollout in enumerate(seen):
        steps = rollout.step_rows
        assert len(set(rollout["successor"][steps].tolist())) == len(steps)
        assert set(rollout["version"][steps].tolist()) == {version, max(version - 1, 0)}  # one action is in flight
        is_right = rollout["action"][steps, 0] == rollout["obs"][steps].argmax(axis=1)
        assert np.array_equal(rollout["reward"][steps] > 0, is_right)
        steps_of_episodes += 50 * np.count_nonzero(rollout["terminated"] | rollout["truncated"])
    assert 0 <= sum(rollout.steps for rollout in seen) - steps_of_episodes < 50 * 12  # each seat has one that is open
    assert metrics(run)[0]["kl"] > 0 and scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]


@pytest.mark.slow
def test_a_workers_faults_have_the_runs_numbers_of_its_games(run, caplog):
    settings = {"coordinator.workers": 2, "coordinator.games_per_worker": 1, "coordinator.acting": "workers"}
    with pytest.raises(GameError):
        scrimmage.train(toy("Faulty", settings | {"coordinator.max_failures": 2}, fault="raise"), run)
    assert "Worker 1 says: Aborted an episode in game 1 " in caplog.text


@pytest.mark.slow
def test_a_replacement_that_hangs_in_its_first_round_gets_the_usual_timeout(run):
    settings = {"coordinator.workers": 1, "coordinator.acting": "workers", "coordinator.timeout": 1.5}
    with pytest.raises(GameError, match=r"The last time, its worker hung for over 1\.5 s"):
        scrimmage.train(toy("Faulty", settings | {"coordinator.max_failures": 2}, fault="hang"), run)


@pytest.mark.slow
def test_open_episodes_move_between_the_two_ways_of_acting(run, caplog):
    settings = WORKERS_ACT | LONG_EPISODES | {"policy.recurrent": "gru"}
    steps = train(run, settings=settings, length=1000)["steps"]
    for change in ({"coordinator.acting": "controller"}, {"coordinator.acting": "workers", "coordinator.workers": 3}):
        caplog.clear()
        steps = resume(run, change | {"total_steps": steps + 100})["steps"]
        assert "6 continued, 0 aborted" in caplog.text
    assert metrics(run) and not any(line["episodes_aborted"] for line in metrics(run))


@pytest.mark.slow
def test_a_worker_that_dies_between_two_rounds_costs_a_save_only_its_episodes(run, caplog):
    def kill_one_and_stop(iteration):
        workers = [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]
        workers[0].kill()
        iteration.stop()

    config = toy(settings=WORKERS_ACT, length=1000)
    scrimmage.train(config, run, callbacks=[kill_one_and_stop])
    assert inspect(run)["steps"] == metrics(run)[0]["steps"] and "Aborted the episodes in games" in caplog.text
    resume(run, {"total_steps": 500})
    assert "3 continued, 0 aborted" in caplog.text
    assert sum(line["episodes_aborted"] for line in metrics(run)) == 3


@pytest.fixture(scope="module")
def saved_games(tmp_path_factory):
    """Of a league with memory, whose episodes have many lengths."""
    run = tmp_path_factory.mktemp("games")
    train(run, "Ragged", LEAGUE | {"policy.recurrent": "gru", "coordinator.games_per_worker": 7, "total_steps": 900})
    return find_checkpoint(run).read("pending")["collector"]["games"]


@given(cuts=st.sets(st.integers(1, 6), min_size=1))
def test_games_that_are_split_and_joined_are_as_they_were(saved_games, cuts):
    edges = [0, *sorted(cuts), 7]
    parts = [take_games(saved_games, range(start, end)) for start, end in pairwise(edges)]
    assert [len(part["log"]["shared_keys"]) for part in parts] == [part["log"]["length"].sum() for part in parts]
    joined = join_games(parts)
    joined["log"]["shared_rows"] = np.unique(joined["log"]["shared_rows"], axis=0)
    np.testing.assert_equal(joined, saved_games)


@given(room=st.integers(1, 400), sizes=st.lists(st.integers(0, 40), max_size=5))
def test_a_shelf_gives_back_what_was_put_whether_it_has_room_or_not(room, sizes):
    shelf = Shelf(room)
    values = [{"rows": np.arange(size * 2.0).reshape(size, 2), "flags": np.ones(size, bool)} for size in sizes]
    tickets = [shelf.put(value) for value in values]
    np.testing.assert_equal([shelf.get(ticket) for ticket in tickets], values)


def test_a_large_array_stays_out_of_the_pipe():
    assert len(Shelf(10**6).put(np.zeros(10**5)).pickled) < 1000
