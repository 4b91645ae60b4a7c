import numpy as np
import pytest

import scrimmage
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.jobs.inspect import inspect
from tests.support import command, metrics, toy, train, write_config

WORKERS = {"coordinator.workers": 2, "coordinator.games_per_worker": 2, "coordinator.timeout": 1.5}
ACTING_WORKERS = WORKERS | {"coordinator.acting": "workers"}


@pytest.mark.parametrize(
    ("fault", "settings", "aborted", "warning"),
    [
        ("raise", {}, 1, 'raise RuntimeError("the wheels came off")'),
        ("nan_reward", {}, 1, "game 0 (1 so far), as seat 'orange-0' got the non-finite value nan as its reward"),
        ("inf_obs", {}, 1, "seat 'orange-0' got the non-finite value inf at index 2 of its observation"),
        ("die", WORKERS, 2, "died with exit code 7"),
        pytest.param("hang", WORKERS, 2, "hung for over 1.5 s", marks=pytest.mark.slow),
        pytest.param("raise", ACTING_WORKERS, 1, "says: Aborted an episode", marks=pytest.mark.slow),
        pytest.param("die", ACTING_WORKERS, 2, "died with exit code 7", marks=pytest.mark.slow),
        pytest.param("hang", ACTING_WORKERS, 2, "hung for over 1.5 s", marks=pytest.mark.slow),
    ],
)
def test_one_fault_costs_only_the_episodes_that_it_hit(run, tmp_path, caplog, fault, settings, aborted, warning):
    settings = settings | {"policy.normalize_observations": True, "total_steps": 1000}
    train(run, "Faulty", settings, fault=fault, marker=str(tmp_path / "once"))
    assert warning in caplog.text
    assert sum(line["episodes_aborted"] for line in metrics(run)) == aborted
    assert all(None not in line.values() and "update_discarded" not in line for line in metrics(run))
    saved = find_checkpoint(run).read("policy")["default"]
    assert np.isfinite([*saved["obs_moments"]["variance"], *saved["return_moments"]["variance"]]).all()
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("fault", "settings", "cause"),
    [
        ("raise", WORKERS, "toy_games.py"),
        ("die", WORKERS, "exit code 7"),
        pytest.param("raise", ACTING_WORKERS, "toy_games.py", marks=pytest.mark.slow),
    ],
)
def test_repeated_failure_saves_and_stops_with_the_cause(run, tmp_path, capfd, fault, settings, cause):
    config = toy("Faulty", settings | {"coordinator.max_failures": 2}, fault=fault)
    assert command("train", write_config(tmp_path / "config.toml", config), "--run-dir", run) == 1
    assert cause in capfd.readouterr().err.partition("error: Game")[2]
    assert inspect(run)["reason"] == "error" and inspect(run)["pending_steps"] > 0


def test_updates_that_are_never_finite_stop_the_run(run):
    with pytest.raises(scrimmage.ScrimmageError, match="10 updates in a row"):
        train(run, settings={"learner.lr": 1e30, "learner.steps_per_iteration": 40})
    assert np.isfinite(scrimmage.load_policy(run).probabilities(np.eye(3))).all()
