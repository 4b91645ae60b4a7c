"""Under rlgym-learn's own LearningCoordinator, with its own processes. pytest has captured standard input."""

import os
import sys
from functools import partial
from itertools import count

import numpy as np
import pytest
from rlgym_learn import BaseConfigModel, LearningCoordinator, LearningCoordinatorConfigModel, SerdeTypesModel
from rlgym_learn.pyany_serde import PyAnySerdeType as Serde

import scrimmage
from scrimmage.coordinators.rlgym_learn.supervisor import Supervisor
from scrimmage.jobs.inspect import inspect
from scrimmage.rocket_league.rlgym.stock import kickoffs
from tests import toy_games
from tests.support import ES, finish, launch, metrics, resume, toy, train


def settings(more=None):
    values = toy(settings=more)
    return values | {"game": {"shared": values["game"].get("shared", {})}}


def start(run, build_env, more=None, processes=3):
    config = scrimmage.rlgym_learn_config(build_env, settings(more), run, processes)
    LearningCoordinator(build_env, scrimmage.RLGymLearnController(), config).start()
    return inspect(run)


def test_learns_saves_at_the_limit_and_resumes_its_count(run, tmp_path):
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
    for limit in (1100, 3000):
        config = {
            "base_config": BaseConfigModel(serde_types=serdes, timestep_limit=limit, flinks_folder=str(flinks)),
            "process_config": {"n_proc": 3},
            "agent_controller_config": settings({"total_steps": None}),
            "agent_controller_save_folder": str(run),
        }
        LearningCoordinator(toy_games.Guess, scrimmage.RLGymLearnController(), config).start()
        assert limit <= inspect(run)["steps"] < limit + 50
    assert [line["iteration"] for line in metrics(run)] == list(range(1, len(metrics(run)) + 1))
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]
    assert [path.name for path in flinks.iterdir()] == ["of another run"]


def test_its_config_is_validated():
    config = {"base_config": {"serde_types": scrimmage.serde_types(toy_games.Guess)}}
    with pytest.raises(ValueError, match=r"learner\.gamma"):
        LearningCoordinatorConfigModel.model_validate(
            config | {"agent_controller_config": {"learner": {"gamma": 2}}}, context=scrimmage.RLGymLearnController()
        )


def test_masks_and_shared_values_pass_through_the_helpers_serdes(run):
    with pytest.raises(scrimmage.UserError, match="cannot send the action masks"):
        scrimmage.serde_types(toy_games.Masked)
    last = start(run, partial(toy_games.MaskInObservation, choices=6), {"game.shared": {"scale": 100}})["metrics"]
    assert last["episode_return"] > 400 and last["entropy"] < np.log(2)
    assert not any(line["episodes_aborted"] for line in metrics(run))


def test_the_helper_pickles_what_the_numpy_serde_would_scramble():
    class Grids(toy_games.Guess):
        def deal(self):
            return {agent: np.ones((3, 2)).T for agent in self.agents}

    assert isinstance(scrimmage.serde_types(Grids).obs_serde_type, Serde.PICKLE)
    assert isinstance(scrimmage.serde_types(toy_games.Guess).obs_serde_type, Serde.NUMPY)


def test_a_stop_on_rocketsim_loses_no_step(run, caplog):
    more = {"learner.batch_size": 1, "learner.epochs": 1}
    stopped = start(run, kickoffs, more | {"total_steps": 100}, processes=2)
    start(run, kickoffs, more | {"total_steps": 200}, processes=2)
    assert stopped["pending_steps"] == stopped["steps"] and "0 continued, 2 aborted" in caplog.text
    assert metrics(run)[0]["optimizer_steps"] == metrics(run)[0]["steps"]


@pytest.mark.parametrize(("fault", "warning"), [("raise", "raised an error"), ("die", "exit code 7"), ("hang", "hung")])
@pytest.mark.slow
def test_a_failing_game_is_replaced(run, tmp_path, caplog, fault, warning):
    build_env = partial(toy_games.Faulty, fault, str(tmp_path / "once"))
    assert start(run, build_env, {"coordinator.timeout": 1}, processes=1)["steps"] >= 2000
    assert warning in caplog.text and sum(line["episodes_aborted"] for line in metrics(run)) >= 1


@pytest.fixture
def games_take_the_trainers_core(monkeypatch):
    """All share one core at one priority, so a game often replies before the trainer has finished waking it."""
    if sys.platform != "linux":
        pytest.skip("it pins processes as Linux does")
    cores = os.sched_getaffinity(0)

    def share_a_core(pid):
        os.sched_setaffinity(pid, {min(cores)})
        os.sched_setaffinity(0, {min(cores)})

    monkeypatch.setattr("scrimmage.coordinators.rlgym_learn.supervisor.give_way_to_the_trainer", share_a_core)
    yield
    os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("kind", ["plug-in", pytest.param("hosted", marks=pytest.mark.slow)])
@pytest.mark.usefixtures("games_take_the_trainers_core")
def test_no_reply_is_lost(run, caplog, kind):
    """A lost reply is heard only with its game's heartbeat, 5 s later, and by then the game counts as hung."""
    more = {"coordinator.timeout": 3, "coordinator.max_failures": 1, "total_steps": 1000}
    if kind == "plug-in":
        start(run, toy_games.Guess, more, processes=1)
    else:
        hosted = {"coordinator.kind": "rlgym_learn", "coordinator.workers": 1, "coordinator.games_per_worker": 1}
        train(run, settings=more | hosted)
    assert inspect(run)["steps"] >= 1000 and "hung" not in caplog.text


@pytest.mark.slow
def test_a_hosted_game_may_take_longer_than_the_timeout_to_build(run, tmp_path, caplog):
    source = tmp_path / "slow_start.py"
    source.write_text(
        "import multiprocessing, time\n"
        "from tests.toy_games import Guess\n"
        "def build():\n"
        "    if multiprocessing.parent_process():\n"
        "        time.sleep(2)\n"
        "    return Guess()\n"
    )
    hosted = {"kind": "rlgym_learn", "workers": 1, "games_per_worker": 1, "timeout": 1, "max_failures": 1}
    train(run, settings={"coordinator": hosted, "game.factory": f"{source.as_posix()}:build", "total_steps": 200})
    assert "hung" not in caplog.text


@pytest.mark.slow
def test_the_games_are_started_anew_after_a_panic(run, monkeypatch, caplog):
    real, calls = Supervisor._collect_into, count()

    def panics_once(*arguments):
        if next(calls) == 40:
            raise type("PanicException", (BaseException,), {})
        return real(*arguments)

    monkeypatch.setattr(Supervisor, "_collect_into", panics_once)
    assert start(run, toy_games.Guess, processes=2)["steps"] >= 2000
    assert "was restarted" in caplog.text and sum(line["episodes_aborted"] for line in metrics(run)) == 2


def test_an_error_is_raised_not_swallowed(run):
    with pytest.raises(scrimmage.ScrimmageError, match="failed 2 episodes in a row"):
        start(run, partial(toy_games.Faulty, "nan_reward"), {"coordinator.max_failures": 2})
    assert inspect(run)["reason"] == "error"


@pytest.mark.slow
def test_from_a_config_it_learns_and_continues_the_local_coordinators_episodes(run, caplog):
    train(run, "Ragged", {"total_steps": 300})
    hosted = {"coordinator.kind": "rlgym_learn", "coordinator.workers": 2, "coordinator.games_per_worker": 2}
    resume(run, hosted | {"total_steps": 10_000})
    assert "continued, 0 aborted" in caplog.text
    assert scrimmage.load_policy(run, "coach").act(np.eye(5)[:3]).tolist() == [0, 1, 2]


@pytest.mark.slow
def test_the_example_runs(run):
    example = launch("--run-dir", run, "--steps", 500, "--processes", 2, module="examples.rlgym_learn_script")
    output = finish(example)
    assert example.returncode == 0, output
    assert inspect(run)["steps"] >= 500


@pytest.mark.parametrize("kind", ["plug-in", "hosted"])
@pytest.mark.parametrize("learner", ["es", "a2c", "epo"])
@pytest.mark.slow
def test_the_other_learners_learn_too(run, learner, kind):
    more = {
        # These runs are not repeatable, and with less noise one in six settles on a wrong action.
        "es": ES | {"policy.hidden": [], "total_steps": 6000, "learner.sigma": 1.0, "learner.lr": 0.15},
        "a2c": {"learner": {"kind": "a2c", "lr": 0.01, "gamma": 0, "steps_per_iteration": 40}},
        "epo": {"learner.kind": "epo", "learner.population": 2, "learner.gene_size": 2},
    }[learner]
    if kind == "plug-in":
        start(run, toy_games.Guess, more, processes=2)
    else:
        hosted = {"coordinator": {"kind": "rlgym_learn", "workers": 2, "games_per_worker": 3}}
        train(run, settings=more | hosted | {"league.opponents.random": 0.2})
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]


def test_a_hosted_run_prints_none_of_rlgym_learns_key_hints_or_messages(run, capfd):
    train(run, settings={"coordinator": {"kind": "rlgym_learn", "workers": 1}, "total_steps": 300})
    output = "".join(capfd.readouterr()).lower()
    for words in ("press (p)", "processes...", "agent controllers", "initialized", "kbhit", "cleaning up", "it/s"):
        assert words not in output


def test_a_hosted_run_raises_an_error_from_rlgym_learns_side(run, monkeypatch):
    real, calls = Supervisor._collect_into, count()

    def fails_once(*arguments):
        if next(calls) == 40:
            raise OSError("no more sockets")
        return real(*arguments)

    monkeypatch.setattr(Supervisor, "_collect_into", fails_once)
    with pytest.raises(OSError, match="no more sockets"):
        train(run, settings={"coordinator": {"kind": "rlgym_learn", "workers": 1}, "total_steps": 10**6})
    assert inspect(run)["reason"] == "error"
