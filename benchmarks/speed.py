"""Scrimmage's steps per second beside other trainers', as medians over rounds of runs that follow one another.

Run it with nothing else going on. benchmarks/contenders.py describes the work.
"""

import argparse
import json
from functools import cache

import numpy as np

from benchmarks.common import python

# The title, our run, the run beside it, the ratio to reach, and the game whose limit applies.
CASES = {
    "stock": ("stock 2v2, local coordinator", ("local", "stock"), ("peer", "stock"), 1.7, "stock"),
    "plugin": ("stock 2v2, inside rlgym-learn", ("plugin", "stock"), ("peer", "stock"), 1.25, "stock"),
    "hosted": (
        'stock 2v2, coordinator.kind = "rlgym_learn"',
        ("local", "stock", "coordinator.kind=rlgym_learn"),
        ("peer", "stock"),
        1.25,
        "stock",
    ),
    "arrays": ("2v2 on arrays", ("local", "arrays"), ("peer", "stock"), 3.5, "arrays"),
    "free": ("free game", ("local", "free"), ("peer", "free"), 3.2, "free"),
    "cartpole": ("CartPole, beside Stable-Baselines3", ("local", "cartpole"), ("sb3", "cartpole"), 2.0, None),
    "games": (
        "free game, 1,024 games beside 16",
        ("local", "free", "coordinator.workers=2", "coordinator.games_per_worker=512"),
        ("local", "free", "coordinator.workers=2", "coordinator.games_per_worker=8"),
        1.0,
        None,
    ),
    "iteration": (
        "free game, 500k steps an iteration beside 50k",
        ("local", "free", "total_steps=500k", "learner.steps_per_iteration=500k", "learner.batch_size=500k"),
        ("local", "free", "total_steps=500k"),
        1.0,
        None,
    ),
}


@cache
def measure(module, arguments, round_number):
    """Cases that share a run within a round share its result."""
    return json.loads(python(f"benchmarks.{module}", *arguments, timeout=900).splitlines()[-1])


def one_round(case, number):
    _, ours, theirs, _, game = CASES[case]
    for arguments in (ours, theirs) if number % 2 else (theirs, ours):
        measure("contenders", arguments, number)
    ours, theirs = (measure("contenders", arguments, number) for arguments in (ours, theirs))
    limit = measure("limit", (game,), number)["steps_per_second"] if game else float("nan")
    speed, other = ours["steps_per_second"], theirs["steps_per_second"]
    return speed, other, speed / other, speed / limit, limit / other, ours["peak_mb"], theirs["peak_mb"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rounds = [{case: one_round(case, number) for case in options.cases} for number in range(options.rounds)]
    for case in options.cases:
        title, _, _, target, game = CASES[case]
        speed, other, ratio, share, most, memory, other_memory = np.median([each[case] for each in rounds], axis=0)
        ratios = ", ".join(f"{each[case][2]:.2f}" for each in rounds)
        print(f"{title}: {ratio:.2f}x ({ratios}; target {target}x), {speed:,.0f} beside {other:,.0f} steps/s", end="")
        print(f", peak {memory:.0f} beside {other_memory:.0f} MB", end="")
        print(f", {share:.0%} of the limit, which is {most:.1f}x" if game else "")


if __name__ == "__main__":
    main()
