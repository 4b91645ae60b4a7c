"""The trainer as users start it, in a process of its own."""

import os
import signal
import socket
import time

import psutil

from scrimmage.jobs.inspect import inspect
from tests.league.test_views import WITH_THE_CHASER
from tests.policies.test_memory import GRU, LSTM, TO_RECALL
from tests.support import (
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


def test_an_address_that_does_not_answer_is_refused_in_time(run, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        coordinator = {"kind": "ray", "address": f"127.0.0.1:{unused.getsockname()[1]}"}
        began = time.monotonic()
        trainer = launch(
            "train", write_config(tmp_path / "c.toml", toy(settings={"coordinator": coordinator})), "--run-dir", run
        )
        output = finish(trainer)
    assert (
        trainer.returncode == 2 and "cannot be joined" in output and time.monotonic() - began < 40 and not run.exists()
    )


def test_collectors_keep_the_memories_of_a_policy_and_of_its_teacher(run, tmp_path):
    train(tmp_path / "teacher", "Recall", GRU | TO_RECALL)
    pupil = LSTM | {"warm_start": {"bot": str(tmp_path / "teacher"), "kl_weight": 1e4}, "learner.lr": 0.02}
    on_ray = {"coordinator.kind": "ray", "coordinator.workers": 2, "total_steps": 4000}
    trainer = launch("train", write_config(tmp_path / "bot.toml", toy("Recall", pupil | on_ray)), "--run-dir", run)
    output = finish(trainer)
    assert trainer.returncode == 0 and metrics(run)[-1]["episode_return"] > 0.9, output


def test_collectors_host_a_guest_and_a_teacher_with_a_view(run, tmp_path):
    on_ray = {"coordinator.kind": "ray", "coordinator.workers": 1, "total_steps": 1000}
    trainer = launch("train", write_config(tmp_path / "bot.toml", toy("", WITH_THE_CHASER | on_ray)), "--run-dir", run)
    output = finish(trainer)
    assert trainer.returncode == 0, output
    assert {"teacher_kl", "league/win_rate/ball_chaser"} <= {name for line in metrics(run) for name in line}
