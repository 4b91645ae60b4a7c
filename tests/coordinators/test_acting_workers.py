"""Workers that act for themselves. The tests of resuming, faults and signals run them too."""

from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import pairwise

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scrimmage
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.controller.game_states import join_games, take_games
from scrimmage.controller.workers.collector import WorkerCollector
from scrimmage.controller.workers.pool import WorkerPool
from scrimmage.controller.workers.weights import WeightCache
from scrimmage.coordinators.workers.shared_buffer import SharedBuffer
from scrimmage.core.errors import GameError
from scrimmage.jobs.inspect import inspect
from scrimmage.learners.ppo import PPO
from scrimmage.training.build import build_controller
from tests.support import metrics, resume, toy, train
from tests.training.test_resume import LEAGUE, WORKERS_ACT

LONG_EPISODES = {"total_steps": 120, "learner.steps_per_iteration": 600, "learner.epochs": 1}


@pytest.mark.slow
def test_the_learner_gets_the_trajectories_that_were_played(run, monkeypatch):
    """An episode spans several requests and iterations. `Guess` pays for naming the entry that it shows."""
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
def test_a_replacement_that_hangs_in_its_first_request_gets_the_usual_timeout(run):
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
def test_a_worker_that_dies_between_two_requests_costs_a_save_only_its_episodes(run, caplog):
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


@contextmanager
def pool_in_this_process(values, *games):
    """A controller, its pool, and for each range of games a function that plays one request of some ticks."""
    config = scrimmage.RunConfig(**values)
    controller = build_controller(config, config.recipe.probe())
    controller.start(can_replay=False, lends_games=True)
    pool = WorkerPool(controller, WeightCache(lambda description: description))

    def play(worker, collector, ticks):
        request = pool.requests([worker], {"default": 1000})[worker]
        return worker, collector.collect(request._replace(ticks=ticks))

    with ExitStack() as stack:
        players = []
        for worker in map(pool.add, games):
            collector = WorkerCollector(config.recipe, pool.setup(worker), lambda description: description)
            players.append(partial(play, worker, stack.enter_context(closing(collector))))
        yield controller, pool, players


def test_a_workers_faults_have_the_runs_numbers_of_its_games(caplog):
    values = toy("Faulty", {"coordinator.max_failures": 2}, fault="raise")
    with pool_in_this_process(values, range(1, 5), range(5, 6)) as (_, pool, (_, play)):
        pool.receive([play(100)])
        with pytest.raises(GameError, match="Game 5 failed 2 episodes in a row"):
            pool.receive([play(100)])
    assert "Worker 1 says: Aborted an episode in game 5 " in caplog.text


def test_a_late_workers_steps_are_dropped_and_all_others_join_up():
    """A `Ledger` shows its tick and its last action, and pays the tick's number."""
    game = {"factory": "tests.vector.ledger:Ledger", "kwargs": {"number": 2}}
    values = toy(settings={"game": game, "learner.steps_per_iteration": 20})
    with pool_in_this_process(values, range(1, 3), range(3, 6)) as (controller, pool, (early, late)):
        pool.receive([late(2)], max_lag=0)
        too_old = late(1)
        while controller.steps < 20:
            pool.receive([early(2)], max_lag=0)
        (_,) = controller.due_updates()
        steps = controller.steps
        pool.receive([too_old], max_lag=0)
        assert controller.steps == steps and controller.tally.take(5)["steps_dropped"] == 3
        for _ in range(8):
            pool.receive([late(1), early(3)], max_lag=0)

    rollout = controller.collector.take_rollout("default")
    rows, successors = rollout.step_rows, rollout["successor"][rollout.step_rows]
    assert len(rows) == len(set(successors.tolist())) == controller.steps - steps > 30
    assert (rollout["obs"][successors, 2] == rollout["obs"][rows, 2] + 1).all()
    assert (rollout["obs"][successors, 2] == rollout["reward"][rows]).all()
    assert (rollout["obs"][successors, 3] == rollout["action"][rows, 0]).all()
    assert np.count_nonzero(rollout["version"][rows] == 0) == 2  # only the early worker's actions in flight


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
def test_a_shared_buffer_gives_back_what_was_put_whether_it_has_room_or_not(room, sizes):
    buffer = SharedBuffer(room)
    values = [{"rows": np.arange(size * 2.0).reshape(size, 2), "flags": np.ones(size, bool)} for size in sizes]
    handles = [buffer.put(value) for value in values]
    np.testing.assert_equal([buffer.get(handle) for handle in handles], values)


def test_a_large_array_stays_out_of_the_pipe():
    assert len(SharedBuffer(10**6).put(np.zeros(10**5)).pickled) < 1000
