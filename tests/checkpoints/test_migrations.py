"""What a release stored opens, whole, in every later one."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import scrimmage
from scrimmage.checkpoints import format as checkpoint_format
from scrimmage.checkpoints.migrations import migrate_config
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.controller.agent_controller import AgentController
from scrimmage.jobs.inspect import inspect
from tests.stored import make
from tests.stored.editing import WITH_ANSWERS, rewrite
from tests.support import ROOT, TOYS, command, files_in, metrics, resume

STORED = [
    (version, case)
    for case in make.CASES
    for version in range(make.FIRST_FORMAT.get(case, 1), checkpoint_format.FORMAT + 1)
]


@pytest.mark.parametrize(("version", "case"), STORED)
def test_a_stored_run_plays_and_learns_on_as_in_the_release_that_made_it(run, version, case, caplog, monkeypatch):
    shutil.copytree(WITH_ANSWERS / f"format_{version}" / case, run)
    monkeypatch.chdir(run)
    assert command("inspect", run, "--trust") == 0  # this machine has not signed it
    if version < 3:  # those answers are from code that made a failed update one tick later than an unbroken run does
        monkeypatch.setattr(AgentController, "finish_failed_updates", lambda _: [])
    expected, before = load_file(run / "answers.safetensors"), inspect(run)
    saved_weights = load_file(make.newest(run) / "policy.safetensors")
    found = make.answers(run) | make.weights_after_resuming(case, run)

    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, rtol=0, atol=1e-5, err_msg=name)
    moved = [np.abs(found[f"weights{name}"] - array).max() for name, array in saved_weights.items() if "actor" in name]
    assert max(moved) > 1e-3
    assert (before["format"], inspect(run)["format"]) == (version, checkpoint_format.FORMAT)
    assert min(line["steps_per_second"] for line in metrics(run)) >= 0
    assert before["pending_steps"] > 0 and "anew" not in caplog.text
    assert not case.startswith("vector") or " continued, 0 aborted" in caplog.text
    assert [line["iteration"] for line in metrics(run)] == list(range(1, inspect(run)["iteration"] + 1))


def test_format_1s_pending_steps_learn_how_their_episodes_ended():
    pending = find_checkpoint(WITH_ANSWERS / "format_1" / "failed_update").read("pending")
    rows = pending["updaters"]["default"]["update"]["rollout"]
    is_step = rows["successor"] >= 0
    # In this game, only an episode's last observation has no action, and so no legal ones were kept for it.
    is_last = ~rows["mask"].any(axis=1)
    assert rows["truncated"].any() and rows["terminated"].any()
    assert (rows["truncated"] == is_step & is_last[rows["successor"]]).all()
    assert (rows["successor"][rows["successor"][rows["terminated"]]] == -1).all()


def test_no_reward_that_format_1_has_seen_becomes_an_outlier():
    training = find_checkpoint(WITH_ANSWERS / "format_1" / "ppo_league").read("training")
    assert 1 <= training["outliers"]["largest"]["default/reward"][0] < 100  # the game pays at most 1


def swap_the_moments(training):
    moments = training["learners"]["default"]["optimizer"]["moments"]
    moments["0"], moments["1"] = moments["1"], moments["0"]


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("training", lambda training: training.pop("dealer")),
        ("training", lambda training: training.pop("acting_generator")),  # which no migration reads
        ("training", swap_the_moments),
        ("pending", lambda pending: pending["collector"].update(recorders=None)),
    ],
)
def test_a_failed_migration_is_explained_and_touches_no_file(run, capsys, part, change):
    shutil.copytree(WITH_ANSWERS / "format_1" / "ppo_league", run)
    rewrite(make.newest(run), part, change)
    before = files_in(run)
    assert command("resume", run, "--trust", "--set", "total_steps=1000") == 2
    assert "has format 1, and its migration to format" in " ".join(capsys.readouterr().err.split())
    assert {path: data for path, data in files_in(run).items() if "lock" not in path.name} == before


@pytest.mark.parametrize("stored", sorted((ROOT / "tests" / "stored").glob("*_format_*")), ids=lambda path: path.name)
def test_a_stored_population_of_each_format_resumes_whole(run, stored, caplog):
    shutil.copytree(stored, run)
    assert command("inspect", run, "--trust") == 0
    before = len(metrics(run))
    resume(run, {"game.factory": f"{TOYS}:Masked", "total_steps": 4000})
    assert " 0 aborted" in caplog.text and "anew" not in caplog.text and len(metrics(run)) > before + 2
    assert scrimmage.load_policy(run).act(np.eye(3), np.eye(3) + np.roll(np.eye(3), 1, 1)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("stored", sorted((ROOT / "tests" / "stored").glob("format_*")), ids=lambda path: path.name)
@pytest.mark.windows  # they were all made on Linux
def test_a_stored_run_of_each_format_resumes_whole(run, stored, caplog):
    shutil.copytree(stored, run)
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]
    report = resume(run, {"game.factory": f"{TOYS}:Masked", "total_steps": 2000})
    assert "4 continued, 0 aborted" in caplog.text
    assert [line["iteration"] for line in metrics(run)] == list(range(1, report["iteration"] + 1))
    assert {line["optimizer_steps"] for line in metrics(run)[2:]} == {8}  # the buffer came along
    assert "league/rating" in metrics(run)[5] and "damaged" not in caplog.text and "lead up" not in caplog.text
    assert report["metrics"]["league/snapshots"] == 4  # two of them stored


def test_a_stored_roles_attention_still_replaces_the_shared_one():
    shared = {"entities": ["cars"], "width": 32, "layers": 2}
    saved = {"policy": {"attention": shared}, "roles": {"a": {"policy": {"attention": {"entities": ["pads"]}}}}}
    config = scrimmage.RunConfig(**migrate_config(saved, 3))
    assert (config.policy_of("a").attention.width, config.policy_of("a").attention.layers) == (64, 1)
    assert config.policy_of("b").attention.width == 32 == scrimmage.RunConfig(**saved).policy_of("a").attention.width
