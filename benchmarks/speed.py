"""Scrimmage's steps per second beside other trainers', as medians over rounds of runs that follow one another.

Run it with nothing else going on. benchmarks/contenders.py describes the work.
"""

import argparse
import json
import sys
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.common import ROOT, python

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
def measure(checkout, module, arguments, round_number):
    """Cases that share a run within a round share its result."""
    result = json.loads(python(f"benchmarks.{module}", *arguments, timeout=900, checkout=checkout).splitlines()[-1])
    print(f"round {round_number + 1}, {checkout.name}: {module} {' '.join(arguments)}: {result}", file=sys.stderr)
    return result


def one_round(case, number, other_checkout):
    _, ours, theirs, _, game = CASES[case]
    runs = [(ROOT, ours), (other_checkout, ours) if other_checkout else (ROOT, theirs)]
    in_turn = runs if number % 2 else runs[::-1]
    results = {run: measure(run[0], "contenders", run[1], number) for run in in_turn}
    ours, theirs = (results[run] for run in runs)
    has_limit = game and not other_checkout
    limit = measure(ROOT, "limit", (game,), number)["steps_per_second"] if has_limit else float("nan")
    speed, other = ours["steps_per_second"], theirs["steps_per_second"]
    return speed, other, speed / other, speed / limit, limit / other, ours["peak_mb"], theirs["peak_mb"]


def report(case, rounds, other_checkout):
    title, _, _, target, game = CASES[case]
    speed, other, ratio, share, most, memory, other_memory = np.median(rounds, axis=0)
    ratios = ", ".join(f"{each[2]:.2f}" for each in rounds)
    if other_checkout:
        title = f"{case}, beside {other_checkout}"
    else:
        ratios += f"; target {target}x"
    print(f"{title}: {ratio:.2f}x ({ratios}), {speed:,.0f} beside {other:,.0f} steps/s", end="")
    print(f", peak {memory:.0f} beside {other_memory:.0f} MB", end="")
    print(f", {share:.0%} of the limit, which is {most:.1f}x" if game and not other_checkout else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--beside", type=Path, action="append", help="another checkout of Scrimmage to compare with")
    parser.add_argument("--peers", action="store_true", help="with --beside: compare with the peers too")
    options = parser.parse_args()
    others = [path.resolve() for path in options.beside or []]
    if options.peers or not others:
        others.append(None)
    results = {(case, other): [] for case in options.cases for other in others}
    for number in range(options.rounds):
        for (case, other), rounds in results.items():
            rounds.append(one_round(case, number, other))
    for (case, other), rounds in results.items():
        report(case, rounds, other)


if __name__ == "__main__":
    main()
