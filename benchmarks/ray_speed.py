"""Ray beside the local coordinator, and what a step costs the trainer. Run it through .ci/isolated.

`python -m benchmarks.ray_speed [ratio costs]`
"""

import logging
import pickle
import statistics
import sys
import tempfile
import time
from collections import Counter
from unittest.mock import patch

import psutil

import scrimmage
from benchmarks.common import metrics_of
from benchmarks.contenders import ITERATION, WORK
from benchmarks.ray_nodes import cluster_of, refuse_a_real_network
from scrimmage.controller.workers import weights
from scrimmage.controller.workers.pool import WorkerPool
from scrimmage.learners.ppo import PPO


def train(overrides, callbacks=()):
    with tempfile.TemporaryDirectory() as scratch:
        return metrics_of(scrimmage.train("rocket_2v2", scratch, WORK | overrides, callbacks))


def ratio():
    """The first iteration, in which the arenas are set up, is left out."""

    def speed(kind):
        lines = train({"coordinator.kind": kind, "coordinator.workers": 2, "total_steps": 5 * ITERATION})[1:]
        return statistics.harmonic_mean(line["steps_per_second"] for line in lines)

    pairs = [(speed("ray"), speed("local")) for _ in range(3)]
    print(
        f"rocket_2v2 on Ray: {statistics.median(a / b for a, b in pairs):.0%} of the local coordinator's speed", pairs
    )


def costs():
    """On the free game. Times are the trainer's own CPU time, on one thread, so the collectors do not add to them."""
    tally, take, describe = Counter(), WorkerPool._take_steps, weights.describe_actor
    marks, learn = [], PPO.learn

    def counted_take(self, worker, result, max_lag):
        recorder = result.recorders["default"]
        tally["up"] += sum(column.nbytes for column in recorder["rows"].values()) + recorder["row_in_flight"].nbytes
        tally["up"] += len(pickle.dumps(result._replace(recorders={})))
        return take(self, worker, result, max_lag)

    def counted_describe(*arguments):
        tally["weights"] = len(pickle.dumps(description := describe(*arguments)))
        return description

    def timed_learn(*arguments):
        began, metrics = time.process_time(), learn(*arguments)
        tally["learning"] += time.process_time() - began
        return metrics

    def mark(iteration):
        marks.append(
            (
                iteration.metrics["steps"],
                time.process_time(),
                tally["up"],
                tally["learning"],
                iteration.metrics["collectors"],
            )
        )

    for collectors in (2, 8, 32):
        if psutil.virtual_memory().available < collectors * 200e6:
            print(f"{collectors} collectors do not fit in this machine's memory")
            continue
        marks.clear()
        with (
            cluster_of(collectors) as cluster,
            patch.object(WorkerPool, "_take_steps", counted_take),
            patch.object(weights, "describe_actor", counted_describe),
            patch.object(PPO, "learn", timed_learn),
        ):
            settings = {"kind": "ray", "address": cluster.address, "games_per_worker": 16}
            train(
                {
                    "coordinator": settings,
                    "game.factory": "benchmarks.workloads:Free",
                    "threads": 1,
                    "total_steps": 4 * ITERATION,
                },
                [mark],
            )
        steps, seconds, size, learning = (last - first for first, last in zip(marks[0][:4], marks[-1][:4], strict=True))
        print(
            f"{marks[-1][4]:.0f} collectors: {size / steps:.0f} bytes a step, {tally['weights']:,} bytes of weights; "
            f"{1e6 * (seconds - learning) / steps:.1f} us a step to take in, and {1e6 * learning / steps:.1f} to learn",
            flush=True,
        )


if __name__ == "__main__":
    refuse_a_real_network()
    logging.basicConfig(level=logging.WARNING)
    for name in sys.argv[1:] or ("ratio", "costs"):
        {"ratio": ratio, "costs": costs}[name]()
