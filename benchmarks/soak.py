"""Kills a Rocket League run with SIGKILL again and again, half of the time during a save. Linux only.

It counts runs that cannot resume, orphaned processes and leaked shared memory, and at the end compares the weights
and metrics with those of a run that was never killed.
"""

import argparse
import logging
import multiprocessing
import os
import random
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import scrimmage
from benchmarks.common import metrics_of
from scrimmage.jobs.inspect import inspect

SETTINGS = {
    "coordinator.workers": 2,
    "coordinator.games_per_worker": 4,
    "game.rocket_league.max_seconds": 5,
    "policy.hidden": [64, 64],
    "policy.normalize_observations": True,
    "learner.steps_per_iteration": 1000,
    "learner.buffer_size": 2000,
    "checkpoint.every_steps": 300,
}


def train(run_dir, total_steps, **more):
    logging.basicConfig(level=logging.WARNING)
    return scrimmage.train("rocket_1v1", run_dir, SETTINGS | {"total_steps": total_steps} | more)


def victim(run_dir):
    os.setsid()  # so that whatever it leaves behind can be found
    train(run_dir, "1B")


def survivors(session):
    found = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def kill_once(context, run_dir, rng, during_save):
    """Returns whether the trainer ran until the kill, whether that hit a save, and the number of orphans."""

    def saves():
        return {(path.name, path.stat().st_ino) for path in (run_dir / "checkpoints").glob(".incomplete-*")}

    def is_saving():
        with suppress(FileNotFoundError):
            return bool(saves() - leftovers)

    leftovers = saves()
    trainer = context.Process(target=victim, args=(run_dir,))
    trainer.start()
    time.sleep(rng.uniform(0, 1.6))
    deadline = time.monotonic() + 60
    while during_save and trainer.is_alive() and not is_saving() and time.monotonic() < deadline:
        time.sleep(0.0005)
    time.sleep(rng.uniform(0, 0.01))
    trainer.kill()
    trainer.join()
    deadline = time.monotonic() + 10
    while (orphans := survivors(trainer.pid)) and time.monotonic() < deadline:
        time.sleep(0.02)
    for orphan in orphans:
        orphan.kill()
    return trainer.exitcode == -signal.SIGKILL, bool(is_saving()), len(orphans)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    kills = parser.parse_args().kills
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["scrimmage.training.build"])  # or most kills would hit an import
    rng, shared_memory = random.Random(0), set(Path("/dev/shm").iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        run_dir, results = Path(scratch, "killed"), []
        for number in range(kills):
            is_behind = 2 * sum(hit for _, hit, _ in results) <= number
            results.append(kill_once(context, run_dir, rng, is_behind))
        ran, hits, orphans = map(sum, zip(*results, strict=True))
        leaked = len(set(Path("/dev/shm").iterdir()) - shared_memory)
        total_steps = inspect(run_dir)["steps"] + 2000
        killed = inspect(train(run_dir, total_steps))
        unbroken = inspect(train(Path(scratch, "unbroken"), total_steps, **{"checkpoint.every_steps": 0}))
        same_weights = killed["weights_sha256"] == unbroken["weights_sha256"]
        each_once = [line["iteration"] for line in metrics_of(run_dir)] == list(range(1, unbroken["iteration"] + 1))
    print(f"{kills} kills, {hits} during a save: {kills - ran} could not resume, {orphans} orphans, {leaked} leaks")
    print(f"after {total_steps:,} steps: same weights {same_weights}, each iteration logged once {each_once}")
    raise SystemExit(ran < kills or orphans > 0 or leaked > 0 or not (same_weights and each_once))


if __name__ == "__main__":
    main()
