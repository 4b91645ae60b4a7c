"""A game that can give its state goes on from it, and replays nothing."""

import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

import scrimmage
from scrimmage.checkpoints.store import CheckpointStore, find_checkpoint
from scrimmage.controller.acting import Acting
from scrimmage.jobs.inspect import inspect
from scrimmage.jobs.train import run as run_job
from scrimmage.learners.ppo import PPO
from scrimmage.training import session
from tests.support import ES, metrics, needs_rlgym_learn, resume, toy, train
from tests.training.test_resume import LEAGUE, WORKERS_ACT, untimed

WALK = {"game.factory": f"{Path(__file__).with_name('saving_game.py').as_posix()}:Walk"}
# The ball chaser is a guest, since it cannot read this observation. No episode could be replayed.
WARP = {
    "game": {
        "rocket_league": {"observation": "car_frame", "tick_skip": 12, "teams": ["1v1", "2v1"], "max_seconds": 1.5}
    },
    "league.opponents": {"ball_chaser": 1},
    "checkpoint.replay_ticks": 0,
}
WORKERS = {"coordinator.workers": 2, "coordinator.games_per_worker": 3}
HOSTED = {"coordinator.kind": "rlgym_learn", "coordinator.workers": 2, "coordinator.games_per_worker": 3}
ONE_HOSTED = HOSTED | {"coordinator.workers": 1}  # with more, the order of the replies differs from run to run
OFTEN = {"checkpoint.every_steps": 50, "checkpoint.keep_last": 99}
SHORT = {"total_steps": 120}


def slow(*values, id, marks=()):
    return pytest.param(*values, id=id, marks=[pytest.mark.slow, *marks])


def fail_once(monkeypatch, owner, name, call):
    real, calls = getattr(owner, name), iter(range(1, 10**9))

    def failing(*arguments, **keywords):
        if next(calls) == call:
            raise MemoryError
        return real(*arguments, **keywords)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize(
    "layout",
    [
        pytest.param(WALK | WORKERS | LEAGUE | {"policy.recurrent": "gru"}, id="workers"),
        slow(WALK | WORKERS | ES, id="es"),
        slow(WALK | WORKERS | {"learner.overlap": True}, id="overlap"),
        pytest.param(WARP, id="warp_in_process"),
        slow(WARP | WORKERS, id="warp_workers"),
        slow(WARP | WORKERS_ACT, id="warp_workers_act"),
        slow(WARP | ONE_HOSTED, id="warp_hosted", marks=[needs_rlgym_learn]),
    ],
)
def test_a_resume_from_any_save_gives_the_same_run(run, caplog, layout):
    unbroken = train(run, settings=layout | {"total_steps": 1000, "checkpoint.every_steps": 350})
    lines = untimed(run)
    resume(run, OFTEN | {"total_steps": 750}, CheckpointStore(run).paths()[0])
    broken = resume(run, {"total_steps": 1000})
    assert caplog.text.count(" continued, 0 aborted") == 2
    assert (broken["weights_sha256"], broken["steps"]) == (unbroken["weights_sha256"], unbroken["steps"])
    assert untimed(run) == lines
    pending = find_checkpoint(run).read("pending")
    assert pending["collector"]["games"]["log"]["shared_keys"].size == 0
    assert len(pending["saved_games"]["last_tick"]["roles"]) == 1 + ("league.opponents" in layout)  # with the guest


@pytest.mark.parametrize(
    "layouts",
    [
        pytest.param([{"coordinator.workers": 0, "coordinator.games_per_worker": 6}], id="in_process"),
        slow([WORKERS_ACT, {"coordinator.acting": "controller", "coordinator.workers": 1}], id="workers_act"),
        slow([HOSTED, {"coordinator.kind": "local"}], id="hosted", marks=[needs_rlgym_learn]),
    ],
)
def test_episodes_move_between_coordinators_and_no_step_is_played_twice(run, tmp_path, caplog, layouts):
    (steps := tmp_path / "steps").mkdir()
    settings = WALK | WORKERS | SHORT | {"checkpoint.replay_ticks": 1}
    report = train(run, settings=settings, shortest=1000, steps=steps.as_posix())
    saved = find_checkpoint(run).read("pending")
    assert (saved["saved_games"]["lengths"] == saved["collector"]["games"]["log"]["length"] + 1).all()  # in flight
    for layout in layouts:
        caplog.clear()
        games = {"coordinator.games_per_worker": 6 // max(layout.get("coordinator.workers", 2), 1)}
        report = resume(run, layout | games | {"total_steps": report["steps"] + 250})
        assert "6 continued, 0 aborted" in caplog.text and "Aborted" not in caplog.text
    assert 0 <= len(list(steps.iterdir())) - report["steps"] // 2 <= 6  # each game may be one step ahead


@pytest.mark.parametrize(
    ("change", "fault", "verdict", "cause"),
    [
        ({"learner.lr": 0.5}, "", "4 continued, 0 aborted", ""),
        ({"coordinator.games_per_worker": 8}, "", "4 continued, 0 aborted", ""),
        ({"coordinator.games_per_worker": 3}, "", "3 continued, 1 aborted", ""),
        ({"game.kwargs.saves_state": False}, "", "0 continued, 4 aborted", "which this game cannot load"),
        ({}, "refuses_one", "3 continued, 1 aborted", "with its present config"),
        ({}, "cannot_load", "0 continued, 4 aborted", "does not fit the game: KeyError('velocity')"),
    ],
)
def test_episodes_go_on_or_are_aborted_and_no_step_is_lost(run, caplog, monkeypatch, change, fault, verdict, cause):
    one_by_one = {"learner.steps_per_iteration": 48, "learner.batch_size": 1, "learner.epochs": 1}
    train(run, settings=WALK | one_by_one | {"total_steps": 24}, shortest=50)
    monkeypatch.setenv("WALK_FAULT", fault)
    resume(run, change | {"total_steps": 48})
    assert verdict in caplog.text and cause in caplog.text
    (line,) = metrics(run)
    assert line["steps"] == line["optimizer_steps"]


@pytest.mark.parametrize(
    ("key", "value", "verdict"),
    [
        ("rewards.goal", 3, "4 continued, 0 aborted"),
        ("tick_skip", 4, "0 continued, 4 aborted"),
        ("simulator", "rocketsim", "0 continued, 4 aborted"),
    ],
)
def test_rocket_league_goes_on_after_an_edit_only_if_its_steps_mean_the_same(run, caplog, key, value, verdict):
    train(run, settings=SHORT | {"game": {"rocket_league": {}}})
    resume(run, {"total_steps": 200, f"game.rocket_league.{key}": value})
    assert verdict in caplog.text


@pytest.mark.parametrize("fault", ["", "cannot_save"])
def test_a_checkpoint_with_no_state_aborts_the_episodes_and_says_so(run, caplog, monkeypatch, fault):
    monkeypatch.setenv("WALK_FAULT", fault)
    assert train(run, settings=WALK | SHORT, shortest=50, saves_state=bool(fault))["steps"] == 120
    assert ("no state today" in caplog.text) == bool(fault)
    resume(run, {"total_steps": 200, "game.kwargs.saves_state": True})
    assert "0 continued, 4 aborted" in caplog.text and "the checkpoint has none" in caplog.text


@pytest.mark.parametrize(
    ("layout", "place"),
    [
        pytest.param({}, (Acting, "decide", 40), id="acting"),
        slow(WORKERS, (PPO, "loss_terms", 6), id="update"),
    ],
)
def test_the_save_after_an_error_resumes_to_the_same_run(run, tmp_path, monkeypatch, layout, place):
    settings = WALK | layout | {"total_steps": 700}
    fail_once(monkeypatch, *place)
    with pytest.raises(MemoryError):
        train(run, settings=settings)
    assert inspect(run)["reason"] == "error"
    assert resume(run)["weights_sha256"] == train(tmp_path / "unbroken", settings=settings)["weights_sha256"]


def test_a_save_before_the_first_tick_keeps_the_states(run, caplog):
    """First no game is opened, since the run is at its end. Then they are loaded, but have not played."""

    @contextmanager
    def saving_once_loaded(session):
        def receive(tick):
            real(tick)
            if not session.controller.is_replaying:
                session.controller.iteration += 1  # or the save would be skipped, as nothing has changed
                session.begin_writing()
                session.saver.save("request", {})
                session.controls.stop = True

        real, session.receive = session.receive, receive
        yield

    @contextmanager
    def saving_at_once(session):
        session.controller.iteration += 1
        yield

    first = train(run, settings=WALK | WORKERS | SHORT, shortest=50)
    before = find_checkpoint(run).read("pending")["saved_games"]
    run_job(None, run, {}, view=saving_at_once)
    run_job(
        None,
        run,
        {"total_steps": 300, "coordinator.workers": 0, "coordinator.games_per_worker": 6},
        view=saving_once_loaded,
    )
    assert inspect(run)["sequence"] == first["sequence"] + 2
    after = find_checkpoint(run).read("pending")["saved_games"]
    for state in (before, after):
        del state["last_tick"]["roles"]["default"]["game"]  # each batch numbers its own from 0
    np.testing.assert_equal(after, before)


@pytest.mark.parametrize("harm", ["kill", "suspend"])
@pytest.mark.parametrize("layout", [slow(WORKERS, id="workers"), slow(HOSTED, id="hosted", marks=[needs_rlgym_learn])])
def test_a_worker_that_is_dead_or_hung_costs_the_last_save_only_its_episodes(run, caplog, monkeypatch, layout, harm):
    def harm_one_and_fail(iteration):
        getattr(a_worker(), harm)()
        times.append(time.monotonic())
        raise MemoryError

    times = []
    monkeypatch.setattr(session, "STOPPING_SECONDS", 2)
    with pytest.raises((MemoryError, scrimmage.ScrimmageError)):
        scrimmage.train(toy(settings=WALK | layout, shortest=1000), run, callbacks=[harm_one_and_fail])
    assert time.monotonic() - times[0] < 30  # coordinator.timeout is 60
    assert inspect(run)["steps"] == metrics(run)[0]["steps"]
    resume(
        run,
        {"total_steps": 500, "coordinator.kind": "local", "coordinator.workers": 0, "coordinator.games_per_worker": 6},
    )
    assert "3 continued, 3 aborted" in caplog.text and "had failed at the save" in caplog.text


@pytest.mark.parametrize("layout", [slow(WORKERS, id="workers"), slow(HOSTED, id="hosted", marks=[needs_rlgym_learn])])
def test_a_worker_that_a_save_finds_dead_is_replaced(run, layout):
    def kill_one_and_save(iteration):
        """It stops once a save has all games again."""
        if iteration.metrics["iteration"] == 1:
            a_worker().kill()
        elif CheckpointStore(run).paths() and find_checkpoint(run).read("pending")["saved_games"]["lengths"].all():
            iteration.stop()
        iteration.save()

    settings = WALK | layout | {"total_steps": "1B", "checkpoint.keep_last": 10**6}
    scrimmage.train(toy(settings=settings, shortest=10**6), run, callbacks=[kill_one_and_save])
    assert sum(line["episodes_aborted"] for line in metrics(run)) == 3


def a_worker():
    """rlgym-learn's are the children of a fork server."""
    children = psutil.Process().children()
    spawned = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
    forked = [each for child in children if "forkserver" in " ".join(child.cmdline()) for each in child.children()]
    return (forked or spawned)[0]
