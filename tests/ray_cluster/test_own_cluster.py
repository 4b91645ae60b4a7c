"""A trainer that starts Ray, or joins it, by itself."""

import os
import signal
import socket
import time

import psutil

from scrimmage.coordinators.ray import cluster
from scrimmage.jobs.inspect import inspect
from tests.support import (
    command,
    finish,
    is_alive,
    launch,
    logged_iterations,
    metrics,
    resume,
    toy,
    train,
    wait_for,
    write_config,
)


def test_a_run_moves_to_ray_and_back_and_a_clean_stop_loses_no_step(run, tmp_path):
    counting = {"learner.batch_size": 1, "learner.epochs": 1, "learner.lr": 0, "learner.steps_per_iteration": 150}
    assert train(run, "Counted", counting | {"total_steps": 400}, tally=str(tmp_path / "tally"))["pending_steps"]
    trainer = launch(
        "resume", run, "--set", "coordinator.kind=ray", "coordinator.workers=2", "total_steps=1B", process_group=0
    )
    wait_for(lambda: logged_iterations(run) >= 5 or trainer.poll() is not None)
    family = psutil.Process(trainer.pid).children(recursive=True)
    listening = {each.laddr.ip for each in psutil.net_connections() if each.status == "LISTEN"}
    os.killpg(trainer.pid, signal.SIGINT)
    output = finish(trainer)
    saved = inspect(run)
    assert trainer.returncode == 0 and f"Stopped at {saved['steps']:,} steps" in output, output
    assert saved["steps"] == (tmp_path / "tally").stat().st_size
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    wait_for(lambda: not any(map(is_alive, family)), 20)

    resume(run, {"coordinator.kind": "local", "coordinator.workers": 0, "total_steps": saved["steps"] + 400})
    lines = metrics(run)
    assert sum(line["optimizer_steps"] for line in lines) == lines[-1]["steps"]  # each was learned from once
    assert lines[3]["collectors"] == 2 and lines[3]["steps_dropped"] == 0 and "collectors" not in lines[-1]


def test_an_address_that_does_not_answer_is_refused_in_time(run, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(cluster, "CONNECTING_SECONDS", 3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        coordinator = {"kind": "ray", "address": f"127.0.0.1:{unused.getsockname()[1]}"}
        config = write_config(tmp_path / "c.toml", toy(settings={"coordinator": coordinator}))
        began = time.monotonic()
        assert command("train", config, "--run-dir", run) == 2
    assert "cannot be joined" in capfd.readouterr().err and time.monotonic() - began < 20 and not run.exists()
