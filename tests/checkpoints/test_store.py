import errno
import json
import os
import shutil
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scrimmage
from scrimmage.checkpoints import durable
from scrimmage.checkpoints import format as checkpoint_format
from scrimmage.checkpoints.config import CheckpointConfig
from scrimmage.checkpoints.format import Manifest
from scrimmage.checkpoints.retention import sequences_to_keep
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.jobs.inspect import inspect
from scrimmage.metrics.log import MetricsLog
from scrimmage.training.saver import Saver
from tests.support import command, files_in, logged_iterations, metrics, resume, toy, train, write_config

OFTEN = {"checkpoint.every_steps": 250, "total_steps": 650}


def manifest(sequence, steps=None, score=None):
    return Manifest("run", sequence, None, "", "", steps or sequence, 0, 0, {"episode_return": score}, {})


def parts(number):
    return {"policy": {"weights": np.full((2, 3), number).T, "nested": [{"empty": np.zeros((0, 2))}, 2**100, None]}}


class Killed(BaseException):
    """Nothing catches this to tidy up, just as after a kill."""


@pytest.mark.parametrize("failure", [Killed(), OSError(errno.ENOSPC, "No space left on device")], ids=["kill", "full"])
def test_a_failure_at_each_stage_of_a_save_leaves_a_whole_checkpoint(tmp_path, monkeypatch, failure):
    operations = [(os, "fsync"), (Path, "replace"), (Path, "write_bytes"), (Path, "mkdir"), (os, "unlink")]
    survivors = []
    for stage in count():
        store, calls = CheckpointStore(tmp_path / str(stage)), count()
        store.commit(manifest(1), parts(1))
        with monkeypatch.context() as patch:
            for owner, name in [*operations, (checkpoint_format, "save_file")]:

                def failing(*args, real=getattr(owner, name), stage=stage, calls=calls, **kwargs):  # noqa: B008
                    if next(calls) == stage:
                        raise failure
                    return real(*args, **kwargs)

                patch.setattr(owner, name, failing)
            with suppress(type(failure)):
                store.commit(manifest(2), parts(2))
                store.prune(CheckpointConfig(keep_last=1, keep_history=False))
        newest = store.newest_good()
        state = newest.read("policy")
        assert state["weights"].tolist() == [[newest.manifest.sequence] * 2] * 3 and state["nested"][1] == 2**100
        store.set_aside_after(newest)
        assert sorted(store.folder.iterdir()) == store.paths()
        survivors.append(newest.manifest.sequence)
        if next(calls) <= stage:
            break
    assert survivors == sorted(survivors) and survivors.count(1) >= 8 and survivors.count(2) >= 3


def test_a_rename_waits_for_a_locked_file(tmp_path, monkeypatch):
    real, refusals = Path.replace, [PermissionError(), PermissionError()]

    def locked_twice(*paths):
        if refusals:
            raise refusals.pop()
        return real(*paths)

    monkeypatch.setattr(Path, "replace", locked_twice)
    durable.write_atomically(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"


def test_pruning_keeps_the_union():
    scores = {3: 9.0, 4: -5.0, 12: 8.0}
    manifests = [manifest(number, 100 * number, scores.get(number, 0.0)) for number in range(1, 21)]
    config = CheckpointConfig(keep_last=2, keep_history=False, keep_every_steps=1000, keep_best=2)
    assert sequences_to_keep(manifests, config) == {19, 20} | {1, 10, 20} | {3, 12}
    lowest = CheckpointConfig(keep_last=1, keep_history=False, keep_best=1, best_metric="-episode_return")
    assert sequences_to_keep(manifests, lowest) == {4, 20}


@given(st.integers(20, 600), st.integers(1, 10**6))
def test_the_default_history_is_small_and_has_no_gap_much_wider_than_its_age(saves, interval):
    kept = []
    for number in range(1, saves + 1):
        kept.append(manifest(number, number * interval))
        keep = sequences_to_keep(kept, CheckpointConfig())
        kept = [each for each in kept if each.sequence in keep]
    assert kept[0].sequence == 1 and len(kept) <= 5 + 2 * saves.bit_length()
    for older, newer in pairwise(kept):
        assert newer.sequence - older.sequence <= (saves - older.sequence) / 2 + 2


@pytest.fixture(scope="module")
def often_saved(tmp_path_factory):
    return scrimmage.train(toy(settings=OFTEN), tmp_path_factory.mktemp("often_saved") / "run")


@pytest.fixture
def trained(often_saved, run):
    """What `inspect` says of `run`, which is a copy of a run with three checkpoints."""
    return inspect(shutil.copytree(often_saved, run))


def test_pruning_deletes_only_what_it_wrote(run, trained, tmp_path):
    store = CheckpointStore(run)
    pinned, doomed, *_ = store.paths()
    (pinned / "pinned").touch()
    (doomed / ".DS_Store").touch()
    foreign = Path(train(tmp_path / "other", settings={"total_steps": 10})["path"])
    strays = [shutil.copytree(foreign, store.folder / name) for name in ("best", foreign.name)]
    (store.folder / ".DS_Store").touch()
    last = resume(run, {"total_steps": 800, "checkpoint.keep_last": 1, "checkpoint.keep_history": False})
    assert set(store.folder.iterdir()) == {pinned, *strays, store.folder / ".DS_Store", Path(last["path"])}


DAMAGE = {
    "flipped bit": lambda path: (path / "policy.safetensors").write_bytes(
        (data := (path / "policy.safetensors").read_bytes())[:-1] + bytes([data[-1] ^ 1])
    ),
    "truncated": lambda path: (path / "pending.safetensors").write_bytes(b""),
    "missing file": lambda path: (path / "training.json").unlink(),
    "no manifest": lambda path: (path / "manifest.json").unlink(),
    "edited manifest": lambda path: (path / "manifest.json").write_text(
        json.dumps(json.loads((path / "manifest.json").read_text()) | {"steps": 1})
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_named_set_aside_and_passed_over(run, trained, caplog, damage):
    DAMAGE[damage](newest := Path(trained["path"]))
    assert [entry["name"] for entry in inspect(run)["checkpoints"] if entry["problem"]] == [newest.name]
    caplog.clear()
    assert resume(run)["weights_sha256"] == trained["weights_sha256"]
    assert f"{newest} is damaged" in caplog.text and (run / "set_aside" / newest.name).is_dir()
    assert [line["iteration"] for line in metrics(run)] == list(range(1, trained["iteration"] + 1))


def test_with_no_good_checkpoint_the_run_refuses_to_start(run, trained, tmp_path, capfd):
    for path in CheckpointStore(run).paths():
        DAMAGE["truncated"](path)
    before = files_in(run)
    assert command("train", write_config(tmp_path / "config.toml", toy()), "--run-dir", run) == 1
    assert "No checkpoint" in capfd.readouterr().err and files_in(run) == before
    assert scrimmage.load_policy(run).act([0, 1, 0]) == 1  # the policy needs no pending data


def test_a_newer_format_is_refused(run, trained, capfd):
    Path(trained["path"], "manifest.json").write_text('{"format": 99}')
    before = files_in(run)
    assert command("resume", run) == 2
    assert "format 99, which is newer" in capfd.readouterr().err and files_in(run) == before


def test_a_failed_save_warns_and_is_tried_again(run, monkeypatch, caplog):
    real, failures = checkpoint_format.save_file, [OSError(errno.ENOSPC, "No space left on device")]

    def full_once(*arguments):
        if failures:
            raise failures.pop()
        real(*arguments)

    monkeypatch.setattr(checkpoint_format, "save_file", full_once)
    monkeypatch.setattr("scrimmage.training.saver._FIRST_RETRY_SECONDS", 0)
    save = Saver.save
    monkeypatch.setattr(Saver, "save", lambda self, *rest: (save(self, *rest), self.settle()))  # however slow the disk
    report = train(run, settings={"checkpoint.every_steps": 300, "total_steps": 500})
    assert [entry["reason"] for entry in report["checkpoints"]] == ["retry", "end"]
    assert "No space left" in caplog.text


def test_a_failed_last_save_exits_with_1(run, monkeypatch, capfd):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = train(run, settings={"total_steps": 200})
    monkeypatch.setattr(checkpoint_format, "save_file", full)
    assert command("resume", run, "--set", "total_steps=400") == 1
    assert "last checkpoint could not be saved" in capfd.readouterr().err
    assert list((run / "checkpoints").iterdir()) == [Path(before["path"])]


@pytest.mark.slow
def test_saves_come_by_seconds(run):
    report = train(run, settings={"checkpoint.every_seconds": 0.01, "total_steps": 800})
    assert report["checkpoints"][0]["reason"] == "seconds"


def test_another_runs_newer_checkpoint_does_not_take_over(run, tmp_path):
    own = train(run, settings={"total_steps": 100})
    foreign = train(tmp_path / "other", settings={"checkpoint.every_steps": 50, "total_steps": 200})
    stray = shutil.copytree(foreign["path"], run / "checkpoints" / foreign["name"])
    assert resume(run, {"total_steps": 300})["parent"] == own["name"] and stray.exists()


def test_a_run_whose_checkpoints_are_gone_does_not_start_afresh(run):
    train(run, settings={"total_steps": 300})
    (run / "checkpoints").rename(run / "elsewhere")
    with pytest.raises(scrimmage.UserError, match="has saved before"):
        resume(run)


def test_the_best_of_a_changed_game_is_kept_beside_the_old_best(run):
    keep = {"keep_last": 1, "keep_history": False, "keep_best": 1, "best_metric": "episode_length", "every_steps": 200}
    train(run, "Strict", {"checkpoint": keep, "total_steps": 200}, length=9)
    resume(run, {"game.kwargs.length": 3, "total_steps": 600})
    report = resume(run, {"total_steps": 1000})
    assert len(report["checkpoints"]) == 3  # each game's best, and the newest


def test_a_mistyped_best_metric_deletes_nothing(run, caplog):
    keep = {"keep_last": 1, "keep_history": False, "keep_best": 1, "best_metric": "episode_reward", "every_steps": 210}
    assert len(train(run, settings={"checkpoint": keep, "total_steps": 700})["checkpoints"]) == 4
    assert "Did you mean 'episode_return'?" in caplog.text


def test_lines_that_a_locked_metrics_file_refused_are_written_after_the_resume(run, monkeypatch, caplog):
    real = MetricsLog.flush

    def locked_after_two_lines(log):
        if logged_iterations(run) >= 2:
            raise PermissionError("in use")
        real(log)

    with monkeypatch.context() as patch:
        patch.setattr(MetricsLog, "flush", locked_after_two_lines)
        train(run, settings={"total_steps": 850})
    assert logged_iterations(run) == 2 and "cannot be written" in caplog.text
    last = resume(run, {"total_steps": 1050})["iteration"]
    assert [line["iteration"] for line in metrics(run)] == list(range(1, last + 1))
    assert "does not lead up" not in caplog.text
    (run / "metrics.jsonl").write_text("")
    resume(run, {"total_steps": 1100})
    assert "does not lead up" in caplog.text


def test_saves_happen_even_when_overlapping_updates_leave_no_gap(run):
    slow_updates = {"learner.overlap": True, "learner.epochs": 20, "total_steps": 1400}
    assert train(run, settings=slow_updates | {"checkpoint.every_steps": 300})["sequence"] >= 4
