"""A model of the speed of `rocket_2v2` on any number of cores, from parts that are measured on one.

It is checked against real runs on one core and on two. All else that it prints is a projection. The check needs Linux
or Windows, where a process can be held to some of the cores.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import psutil

from benchmarks.common import metrics_of, python
from benchmarks.contenders import WORK, local

PROJECTED_CORES = (8, 16, 32)
IN_ONE_PROCESS = {"coordinator.workers": 0, "coordinator.games_per_worker": 64, "threads": 1}


def measure_parts():
    """Microseconds for a step, with one thread doing everything in turn."""
    import scrimmage
    from scrimmage.learners.slicing import Slicer

    seconds = Counter()

    def timed(name):
        real = getattr(Slicer, name)

        def method(slicer, function, batch):
            # A slice of a few rows takes only Python's time, which threads cannot share.
            began = time.perf_counter()
            real(slicer, function, batch.take(slice(16)))
            seconds["probe"] += (one_slice := time.perf_counter() - began)
            began = time.perf_counter()
            result = real(slicer, function, batch)
            seconds["in_threads"] += time.perf_counter() - began - one_slice * len(slicer._split(batch)[0])
            return result

        return mock.patch.object(Slicer, name, method)

    def leave_out_the_first(iteration):
        if iteration.metrics["iteration"] == 1:
            seconds.clear()

    with tempfile.TemporaryDirectory() as scratch, timed("infer"), timed("backward"):
        scrimmage.train("rocket_2v2", scratch, WORK | IN_ONE_PROCESS, [leave_out_the_first])
        first, *lines = metrics_of(scratch)
    for phase in ("games", "acting", "learning"):
        seconds[phase] = sum(line[f"seconds/{phase}"] for line in lines)
    parts = {
        "game": seconds["games"],
        "acting": seconds["acting"],
        "learning_in_threads": seconds["in_threads"],
        "learning_alone": seconds["learning"] - seconds["probe"] - seconds["in_threads"],
    }
    return {name: 1e6 * each / (lines[-1]["steps"] - first["steps"]) for name, each in parts.items()}


def measure_speed(cores):
    """Steps a second. The first iteration warms up, and is left out here as it is from the parts."""
    process = psutil.Process()
    process.cpu_affinity(process.cpu_affinity()[:cores])
    with tempfile.TemporaryDirectory() as scratch:
        local("arrays", Path(scratch), {})
        return statistics.harmonic_mean(line["steps_per_second"] for line in metrics_of(scratch)[1:])


def default_workers(cores):
    from scrimmage.config.layers import combine, read_layer

    with mock.patch("scrimmage.config.run.usable_cores", lambda: cores):
        return combine([read_layer("rocket_2v2")], WORK).workers


def on_the_cpu(parts, cores):
    """Steps a second, if the workers act. Collecting and learning take turns."""
    collecting = (parts["game"] + parts["acting"]) / default_workers(cores) + parts["controller_if_they_act"]
    learning = parts["learning_in_threads"] / cores + parts["learning_alone"]
    return 1e6 / (collecting + learning)


def with_a_gpu(parts, cores):
    """The most steps a second, if the card's work takes no time. The learner's Python shares the controller's."""
    games = parts["game"] / default_workers(cores)
    return 1e6 / max(games, parts["controller_if_it_acts"] + parts["learning_alone"])


def in_a_process(module, *arguments):
    return json.loads(python(f"benchmarks.{module}", *arguments, timeout=900).splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--controller",
        type=float,
        nargs=2,
        metavar="MICROSECONDS",
        help="the two results of `bench controller_cost`; by default each is measured once",
    )
    parser.add_argument("--once", help='"parts" or a number of cores: one run, in this process')
    options = parser.parse_args()
    if options.once:
        print(json.dumps(measure_parts() if options.once == "parts" else measure_speed(int(options.once))))
        return

    costs = options.controller or [in_a_process("controller_cost", "--once", who) for who in ("controller", "workers")]
    controller = dict(zip(("controller_if_it_acts", "controller_if_they_act"), costs, strict=True))
    # A machine's speed drifts, so each round's runs are set against the parts that were measured between them.
    rounds = []
    speeds = {1: [], 2: []}
    for _ in range(options.rounds):
        speeds[1].append(in_a_process("cores", "--once", 1))
        rounds.append(in_a_process("cores", "--once", "parts") | controller)
        speeds[2].append(in_a_process("cores", "--once", 2))
    parts = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}

    print("Microseconds a step:", ", ".join(f"{name} {cost:.2f}" for name, cost in parts.items()))
    for cores, measured in speeds.items():
        errors = [on_the_cpu(own, cores) / speed - 1 for own, speed in zip(rounds, measured, strict=True)]
        print(f"{cores} cores: {on_the_cpu(parts, cores):,.0f} predicted", end="")
        print(f", {statistics.median(measured):,.0f} measured, off by {statistics.median(errors):+.0%}", end="")
        print(f" ({', '.join(f'{error:+.0%}' for error in errors)})")
    for cores in PROJECTED_CORES:
        print(f"{cores} cores, projected: {on_the_cpu(parts, cores):,.0f}", end="")
        print(f"; with a GPU at most {with_a_gpu(parts, cores):,.0f}")


if __name__ == "__main__":
    main()
