"""Ticks per second of `rocket_1v1` with 32 snapshots and 20% of games against them, beside plain self-play.

One run fills the pool. Copies of it are then resumed with and without the league, in turns.
"""

import argparse
import logging
import shutil
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import scrimmage
from scrimmage.jobs.inspect import inspect
from scrimmage.jobs.train import run

FILLING = {"total_steps": 33 * 2048, "learner.steps_per_iteration": 2048, "league.snapshot_every_steps": 1}
FILLING |= {"coordinator.games_per_worker": 32}
TIMED = {"total_steps": "1B", "learner.steps_per_iteration": 8192, "league.snapshot_every_steps": "1B"}


def ticks_per_second(filled, scratch, settings, iterations):
    marks = []

    @contextmanager
    def timing(session):
        def mark(_):
            marks.append((session.controller.collector.ticks, time.perf_counter()))
            session.controls.stop = len(marks) > iterations + 2

        session.reporter.listeners.append(mark)
        yield

    run(None, shutil.copytree(filled, scratch), TIMED | settings, view=timing)
    (first_ticks, began), (last_ticks, ended) = marks[2], marks[-1]  # by then, the resumed episodes are over
    return (last_ticks - first_ticks) / (ended - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--iterations", type=int, default=10)
    options = parser.parse_args()
    logging.basicConfig(level=logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        filled, ratios = scrimmage.train("rocket_1v1", Path(scratch, "filled"), FILLING), []
        for number in range(options.rounds):
            cases = [("league", {}), ("plain", {"league": None})][:: 1 if number % 2 else -1]
            speeds = {
                name: ticks_per_second(filled, Path(scratch, f"{name}{number}"), settings, options.iterations)
                for name, settings in cases
            }
            ratios.append(speeds["league"] / speeds["plain"])
        snapshots = inspect(filled)["metrics"]["league/snapshots"]
    each = ", ".join(f"{ratio:.0%}" for ratio in ratios)
    print(f"{snapshots} snapshots: {statistics.median(ratios):.0%} of plain self-play's ticks per second ({each})")


if __name__ == "__main__":
    main()
