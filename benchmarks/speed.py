"""Scrimmage's steps per second beside other trainers', as medians over rounds of runs that follow one another.

Run it with nothing else going on. benchmarks/contenders.py describes the work.
"""

import argparse
import json
import sys
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.common import ROOT, python, watching_memory
from benchmarks.stalls import STALLED
from scrimmage.devices.precision import has_bf16

TRIES_OF_A_STALLED_PEER = 5

# The title, our run, the run beside it, and the game whose limit applies.
CASES = {
    "stock": ("stock 2v2, local coordinator", ("local", "stock"), ("peer", "stock"), "stock"),
    "plugin": ("stock 2v2, an rlgym-learn script with a league", ("plugin", "stock"), ("peer", "stock"), "stock"),
    "arrays": ("2v2 on arrays", ("local", "arrays"), ("peer", "stock"), "arrays"),
    "controller": (
        "2v2 on arrays, the controller acting",
        ("local", "arrays", "coordinator.acting=controller"),
        ("peer", "stock"),
        "arrays",
    ),
    "bf16": ("2v2 on arrays, bf16", ("local", "arrays", "bf16=true"), ("peer", "stock"), "arrays"),
    "free": ("free game", ("local", "free"), ("peer", "free"), "free"),
    "cartpole": ("CartPole, beside Stable-Baselines3", ("local", "cartpole"), ("sb3", "cartpole"), None),
    "games": (
        "free game, 1,024 games beside 16",
        ("local", "free", "coordinator.workers=2", "coordinator.games_per_worker=512"),
        ("local", "free", "coordinator.workers=2", "coordinator.games_per_worker=8"),
        None,
    ),
    "iteration": (
        "free game, 500k steps an iteration beside 50k",
        ("local", "free", "total_steps=500k", "learner.steps_per_iteration=500k", "learner.batch_size=500k"),
        ("local", "free", "total_steps=500k"),
        None,
    ),
}


@cache
def measure(checkout, module, arguments, round_number):
    """Cases that share a run within a round share its result."""
    for tries_left in reversed(range(TRIES_OF_A_STALLED_PEER)):
        try:
            with watching_memory() as megabytes:
                output = python(f"benchmarks.{module}", *arguments, timeout=900, checkout=checkout)
            break
        except SystemExit as failure:
            if STALLED not in str(failure) or not tries_left:
                raise
            print("The peer stalled, so it runs again.", file=sys.stderr)
    result = json.loads(output.splitlines()[-1]) | {"all_mb": max(megabytes)}
    print(f"round {round_number + 1}, {checkout.name}: {module} {' '.join(arguments)}: {result}", file=sys.stderr)
    return result


def one_round(case, number, other):
    """`other` is None for the case's own peer, another checkout's folder, or another trainer's program."""
    _, ours, theirs, game = CASES[case]
    runs = [(ROOT, ours), (ROOT, theirs)]
    if other:
        runs[1] = (other, ours) if other.is_dir() else (ROOT, ("program", str(other)))
    in_turn = runs if number % 2 else runs[::-1]
    results = {run: measure(run[0], "contenders", run[1], number) for run in in_turn}
    ours, theirs = (results[run] for run in runs)
    limit = measure(ROOT, "limit", (game,), number)["steps_per_second"] if game and not other else float("nan")
    speed, other = ours["steps_per_second"], theirs["steps_per_second"]
    return speed, other, speed / other, speed / limit, limit / other, ours["all_mb"], theirs["all_mb"]


def report(case, rounds, beside):
    title, _, _, game = CASES[case]
    speed, other, ratio, share, most, memory, other_memory = np.median(rounds, axis=0)
    ratios = ", ".join(f"{each[2]:.2f}" for each in rounds)
    if beside:
        title = f"{case}, beside {beside}"
    print(f"{title}: {ratio:.2f}x ({ratios}), {speed:,.0f} beside {other:,.0f} steps/s", end="")
    print(f", all processes {memory:.0f} beside {other_memory:.0f} MB", end="")
    print(f", {share:.0%} of the limit, which is {most:.1f}x" if game and not beside else "")


def main():
    usual = [case for case in CASES if case != "bf16" or has_bf16("cpu")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=usual, help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--beside",
        type=Path,
        action="append",
        help='another checkout of Scrimmage; or a program that trains, and ends by printing {"steps_per_second": N}',
    )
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
