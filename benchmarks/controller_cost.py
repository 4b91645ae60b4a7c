"""The CPU time that the controller's thread spends on a step, outside the networks, with games that cost nothing.

It is the thread's own time, so it can be measured with more workers than cores.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from unittest import mock

from benchmarks.common import python
from benchmarks.contenders import WORK

WARM_UP_ITERATIONS = 2
TIMED_ITERATIONS = 6


class ThreadClock:
    """This thread's CPU time, less what it has spent in the methods that are left out."""

    def __init__(self):
        self._left_out = 0.0

    def now(self):
        return time.thread_time() - self._left_out

    def leaving_out(self, owner, name):
        real = getattr(owner, name)

        def timed(*arguments, **keywords):
            began = time.thread_time()
            try:
                return real(*arguments, **keywords)
            finally:
                self._left_out += time.thread_time() - began

        return mock.patch.object(owner, name, timed)


def microseconds_a_step(acting, workers):
    import scrimmage
    from scrimmage.learners.gradient import GradientLearner
    from scrimmage.policies.actors import NetworkActor

    clock = ThreadClock()
    marks = []
    settings = WORK | {
        "total_steps": (WARM_UP_ITERATIONS + TIMED_ITERATIONS + 2) * WORK["learner.steps_per_iteration"],
        "game.factory": "benchmarks.workloads:FreeBatch",
        "coordinator.workers": workers,
        "coordinator.games_per_worker": 64,
        "coordinator.acting": acting,
    }
    with ExitStack() as stack:
        stack.enter_context(clock.leaving_out(NetworkActor, "policy"))
        stack.enter_context(clock.leaving_out(GradientLearner, "learn"))
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        scrimmage.train({}, scratch, settings, [lambda it: marks.append((clock.now(), it.metrics["steps"]))])
    (began, first_steps), (ended, last_steps) = marks[WARM_UP_ITERATIONS - 1], marks[-1]
    return 1e6 * (ended - began) / (last_steps - first_steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=31)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--once", choices=("controller", "workers"), help="one run, in this process")
    options = parser.parse_args()
    if options.once:
        print(json.dumps(microseconds_a_step(options.once, options.workers)))
        return
    costs = {"controller": [], "workers": []}
    for _ in range(options.rounds):
        for acting, rounds in costs.items():
            output = python("benchmarks.controller_cost", "--once", acting, "--workers", options.workers, timeout=900)
            rounds.append(json.loads(output.splitlines()[-1]))
            print(f"round {len(rounds)}, {acting}: {rounds[-1]:.2f}", file=sys.stderr)
    for acting, rounds in costs.items():
        each = ", ".join(f"{cost:.2f}" for cost in rounds)
        print(f'acting = "{acting}": {statistics.median(rounds):.2f} microseconds a step ({each})')


if __name__ == "__main__":
    main()
