"""Under rlgym-learn's own LearningCoordinator, with its own processes. pytest has captured standard input."""

import os
import shutil
import sys
from functools import partial
from itertools import count

import numpy as np
import psutil
import pytest
from rlgym_learn import (
    BaseConfigModel,
    LearningCoordinator,
    LearningCoordinatorConfigModel,
    SerdeTypesModel,
)
from rlgym_learn.env_processing import EnvProcessInterface
from rlgym_learn.pyany_serde import PyAnySerdeType as Serde

import scrimmage
from scrimmage.coordinators.rlgym_learn import worker
from scrimmage.jobs.inspect import inspect
from scrimmage.rocket_league.rlgym.stock import kickoffs
from tests import toy_games
from tests.coordinators import scripted_games
from tests.stored.make import BASE, HERE
from tests.support import (
    DUEL,
    ES,
    answer,
    metrics,
    resume,
    toy,
    train,
)

LEAGUE = {"league": {"snapshot_every_steps": 200, "opponents": {"random": 0.2}}}


def settings(more=None):
    values = toy(settings=more)
    del values["game"]["factory"], values["game"]["kwargs"]
    return values


def start(run, build_env, more=None, processes=1, **process_config):
    config = scrimmage.rlgym_learn_config(build_env, settings(more), run, processes)
    config.process_config = config.process_config.model_copy(update=process_config)
    LearningCoordinator(build_env, scrimmage.RLGymLearnController(), config).start()
    return inspect(run)


def aborted(run):
    return sum(line["episodes_aborted"] for line in metrics(run))


def test_learns_saves_at_the_limit_and_resumes_its_count(run, tmp_path, capfd):
    """Configured by hand, as a script for rlgym-learn-algos is."""
    space = Serde.TUPLE((Serde.STRING(), Serde.INT()))
    serdes = SerdeTypesModel(
        agent_id_serde_type=Serde.STRING(),
        action_serde_type=Serde.NUMPY(np.int32),
        obs_serde_type=Serde.NUMPY(np.float64),
        reward_serde_type=Serde.FLOAT(),
        obs_space_serde_type=space,
        action_space_serde_type=space,
    )
    (flinks := tmp_path / "flinks").mkdir()
    (flinks / "of another run").touch()
    fading = settings({"total_steps": 100_000, "learner.lr": [[0, 0.01], ["100%", 0]]})
    unseeded = {key: value for key, value in fading.items() if key != "seed"}
    for limit in (1100, 3000):
        base = BaseConfigModel(serde_types=serdes, timestep_limit=limit, flinks_folder=str(flinks), random_seed=5)
        config = {
            "base_config": base,
            "process_config": {"n_proc": 1},
            "agent_controller_config": unseeded,
            "agent_controller_save_folder": str(run),
        }
        LearningCoordinator(toy_games.Guess, scrimmage.RLGymLearnController(), config).start()
        assert limit <= inspect(run)["steps"] < limit + 50
    assert [line["iteration"] for line in metrics(run)] == list(range(1, len(metrics(run)) + 1))
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]
    assert metrics(run)[-1]["actor_lr"] == pytest.approx(0.01 - metrics(run)[-1]["steps"] / 1e7)  # not of the limit
    assert [path.name for path in flinks.iterdir()] == ["of another run"]
    assert "\nseed = 5\n" in "\n" + (run / "config.toml").read_text()
    in_process = ["--set", "coordinator.kind=local", "coordinator.workers=0"]
    assert answer(capfd, "eval", run, "--episodes", 4, *in_process)["mean_return"] >= 7  # the run has named its game


def test_its_config_is_validated():
    config = {"base_config": {"serde_types": scrimmage.serde_types(toy_games.Guess)}}
    with pytest.raises(ValueError, match=r"learner\.gamma"):
        LearningCoordinatorConfigModel.model_validate(
            config | {"agent_controller_config": {"learner": {"gamma": 2}}}, context=scrimmage.RLGymLearnController()
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"agent_controller_config": BaseConfigModel.model_construct()}, "is a BaseConfigModel"),
        ({"process_config": {"n_proc": 0}}, "at least 1"),
        (
            {"agent_controller_config": {"stages": {"late": {"at_steps": 5, "set": {"game.kwargs.choices": 4}}}}},
            "A stage changes game.kwargs",
        ),
    ],
)
def test_what_a_script_cannot_have_is_refused(change, cause):
    config = {"base_config": {"serde_types": scrimmage.serde_types(toy_games.Guess)}} | change
    with pytest.raises(scrimmage.UserError, match=cause):
        LearningCoordinator(toy_games.Guess, scrimmage.RLGymLearnController(), config)


def test_a_build_env_that_cannot_reach_another_process_is_refused(run):
    with pytest.raises(scrimmage.UserError, match="top level"):
        start(run, lambda: toy_games.Guess())


def test_another_controller_keeps_rlgym_learns_own_processes(monkeypatch):
    class Other:
        def set_space_types(self, spaces):
            pass

        load = set_space_types

    scrimmage.RLGymLearnController()
    monkeypatch.setattr(EnvProcessInterface, "init_processes", lambda *_, **__: {})
    monkeypatch.setattr(os, "makedirs", lambda *_, **__: None)
    coordinator = LearningCoordinator(toy_games.Guess, Other(), scrimmage.rlgym_learn_config(toy_games.Guess))
    assert type(coordinator.env_process_interface) is EnvProcessInterface


def test_a_script_has_the_league_evaluation_winners_and_game_metrics(run):
    """No reference can name a partial, so it must reach the evaluation's worker by itself."""
    more = DUEL | LEAGUE | {"evaluation": {"every_steps": 2500, "episodes": 8, "opponents": {"random": "random"}}}
    build_env = partial(scripted_games.Counted, length=20)
    last = start(run, build_env, more | {"total_steps": 3000, "coordinator.games_per_worker": 8})["metrics"]
    assert last["league/snapshots"] > 1 and 20 <= last["game/ticks"] <= 22
    assert [line["eval/random/win_rate"] for line in metrics(run) if "eval/random/win_rate" in line] == [1]


def test_a_partial_is_not_swapped_for_another_game_to_meet_a_bot_with_a_view(run):
    more = {"game.factory": "scrimmage.rocket_league.rlgym.stock:kickoffs", "league.opponents.rookie": 0.2}
    with pytest.raises(scrimmage.UserError, match=r"rookie has its own observations .* not a partial"):
        start(run, partial(kickoffs, seconds=1), more)


def test_masks_and_shared_values_reach_a_scripts_game(run):
    last = start(run, partial(toy_games.Masked, choices=6), {"game.shared": {"scale": 100}})["metrics"]
    assert last["episode_return"] > 400 and last["entropy"] < np.log(2) and not aborted(run)


@pytest.mark.parametrize(
    "room", [None, pytest.param(0, marks=pytest.mark.slow)], ids=["in shared memory", "too large for it"]
)
def test_a_script_learns_the_very_weights_of_the_local_coordinator(run, tmp_path, monkeypatch, room):
    if room is not None:
        monkeypatch.setattr(worker, "_ROOM", room)
    more = {"total_steps": 600, "coordinator.workers": 0}
    local = train(tmp_path / "local", settings=more)
    assert start(run, toy_games.Guess, more)["weights_sha256"] == local["weights_sha256"]


@pytest.mark.parametrize("stored", sorted(HERE.glob("with_answers/*/plug_in")), ids=lambda path: path.parent.name)
def test_a_stored_run_of_a_script_resumes(run, stored):
    shutil.copytree(stored, run)
    before = inspect(run)
    config = scrimmage.rlgym_learn_config(toy_games.Guess, BASE | {"game": {}, "total_steps": 500}, run, 1)
    LearningCoordinator(toy_games.Guess, scrimmage.RLGymLearnController(), config).start()
    last, first = metrics(run)[before["iteration"] - 1 : before["iteration"] + 1]
    assert before["pending_steps"] > 0 and 100 <= first["steps"] - last["steps"] < 110  # the pending steps counted


@pytest.mark.slow
def test_one_game_is_drawn_and_slows_no_other(run, tmp_path):
    drawings = tmp_path / "drawings"
    more = {"total_steps": "1B", "callbacks": [f"{scripted_games.__name__}:stop_after_drawings"]}
    steps = start(run, partial(scripted_games.Drawn, drawings), more, render=True, render_delay=0.3)["steps"]
    lines = drawings.read_text().splitlines()
    assert len(set(lines)) == 1 and steps > 10 * 8 * len(lines)  # a tick of all games has 8 steps


@pytest.mark.parametrize(("fault", "warning"), [("raise", "raised an error"), ("die", "exit code 7"), ("hang", "hung")])
@pytest.mark.slow
def test_a_failing_game_is_replaced(run, tmp_path, caplog, fault, warning):
    build_env = partial(toy_games.Faulty, fault, str(tmp_path / "once"))
    assert start(run, build_env, {"coordinator.timeout": 1, "total_steps": 400})["steps"] >= 400
    assert warning in caplog.text and aborted(run) >= 1


@pytest.mark.skipif(sys.platform != "linux", reason="it pins processes as Linux does")
def test_no_reply_is_lost(run, caplog, monkeypatch):
    """rlgym-learn misses a reply that comes while it is still sending, and hears of it only 5 s later.

    That is common if a game takes the trainer's core.
    """
    cores = os.sched_getaffinity(0)
    real = worker.Channel.accept

    def accept_and_share_a_core(channel):
        real(channel)
        (game,) = [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]
        os.sched_setscheduler(game.pid, os.SCHED_OTHER, os.sched_param(0))
        for pid in (game.pid, 0):
            os.sched_setaffinity(pid, {min(cores)})

    monkeypatch.setattr(worker.Channel, "accept", accept_and_share_a_core)
    try:
        start(run, toy_games.Guess, {"coordinator.games_per_worker": 1, "total_steps": 1000})
    finally:
        os.sched_setaffinity(0, cores)
    assert max(line["seconds/games"] for line in metrics(run)) < 5


@pytest.mark.slow
def test_a_game_may_take_longer_than_the_timeout_to_build(run, tmp_path, caplog):
    source = tmp_path / "slow_start.py"
    source.write_text(
        "import multiprocessing, time\n"
        "from tests.toy_games import Guess\n"
        "def build():\n"
        "    if multiprocessing.parent_process():\n"
        "        time.sleep(1)\n"
        "    return Guess()\n"
    )
    coordinator = {"kind": "rlgym_learn", "workers": 1, "games_per_worker": 1, "timeout": 1, "max_failures": 1}
    train(run, settings={"coordinator": coordinator, "game.factory": f"{source.as_posix()}:build", "total_steps": 200})
    assert "hung" not in caplog.text


def test_an_error_is_raised_not_swallowed(run):
    with pytest.raises(scrimmage.ScrimmageError, match="failed 2 episodes in a row"):
        start(run, partial(toy_games.Faulty, "nan_reward"), {"coordinator.max_failures": 2})
    assert inspect(run)["reason"] == "error"


@pytest.mark.slow
def test_from_a_config_it_learns_and_continues_the_local_coordinators_episodes(run, caplog):
    train(run, "Ragged", {"total_steps": 300})
    coordinator = {"coordinator.kind": "rlgym_learn", "coordinator.workers": 2, "coordinator.games_per_worker": 2}
    resume(run, coordinator | {"total_steps": 10_000})
    assert "continued, 0 aborted" in caplog.text
    assert scrimmage.load_policy(run, "coach").act(np.eye(5)[:3]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("learner", ["es", "a2c", "epo"])
@pytest.mark.slow
def test_the_other_learners_learn_too(run, learner):
    more = {
        "es": ES | {"policy.hidden": [], "total_steps": 6000, "learner.sigma": 1.0, "learner.lr": 0.15},
        "a2c": {"learner": {"kind": "a2c", "lr": 0.01, "gamma": 0, "steps_per_iteration": 40}},
        "epo": {"learner.kind": "epo", "learner.population": 2, "learner.gene_size": 2},
    }[learner]
    start(run, toy_games.Guess, more | {"league.opponents.random": 0.2, "coordinator.games_per_worker": 3}, 2)
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]


def test_from_a_config_it_is_quiet_and_raises_an_error_from_rlgym_learns_side(run, monkeypatch, capfd):
    real, calls = worker.Channel.read, count()

    def fails_once(channel):
        if next(calls) == 40:
            raise OSError("no more sockets")
        return real(channel)

    monkeypatch.setattr(worker.Channel, "read", fails_once)
    with pytest.raises(OSError, match="no more sockets"):
        train(run, settings={"coordinator": {"kind": "rlgym_learn", "workers": 1}, "total_steps": 10**6})
    assert inspect(run)["reason"] == "error"
    output = "".join(capfd.readouterr()).lower()
    for words in ("press (p)", "processes...", "agent controllers", "initialized", "kbhit", "cleaning up", "it/s"):
        assert words not in output
