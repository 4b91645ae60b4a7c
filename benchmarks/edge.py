"""What the checks at the game's edge cost, beside a checkout that lacks them: `bench edge CHECKOUT`.

Whole runs vary by more than the checks cost. So the games are played in the trainer's process, where their time is
logged apart, and the quickest iteration of all rounds counts. The outlier guard runs in the collector, so it gets a
clock of its own.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest import mock

import scrimmage
from benchmarks.common import ROOT, metrics_of, python
from scrimmage.config.layers import parse_setting
from scrimmage.controller.outliers import OutlierGuard

ITERATION = 4096
GAMES = {
    "free": ["rocket_2v2", "game.factory=benchmarks.workloads:Free"],
    "stock": ["rocket_2v2", "game.factory=benchmarks.workloads:stock_2v2"],
    "cartpole": ["cartpole"],
    "simple_spread": ["simple_spread"],
}
WORK = [
    "coordinator.workers=0",
    "coordinator.games_per_worker=32",
    f"total_steps={6 * ITERATION}",
    f"learner.steps_per_iteration={ITERATION}",
]


def microseconds(game, checkout):
    """For each iteration: a step's time in the games, and in all."""
    preset, *settings = GAMES[game]
    with tempfile.TemporaryDirectory() as run:
        arguments = ["train", preset, "--run-dir", run, "--set", *settings, *WORK]
        python("scrimmage", *arguments, timeout=600, checkout=checkout)
        lines = metrics_of(run)[1:]
    times = []
    for line in lines:
        seconds = sum(value for key, value in line.items() if key.startswith("seconds/"))
        whole = 1e6 / line["steps_per_second"]
        times.append((whole * line["seconds/games"] / seconds, whole))
    return times


def guard_microseconds(game):
    screen = OutlierGuard.screen
    seconds = []

    def timed(*arguments):
        began = time.perf_counter()
        tick = screen(*arguments)
        seconds.append(time.perf_counter() - began)
        return tick

    preset, *settings = GAMES[game]
    with tempfile.TemporaryDirectory() as run, mock.patch.object(OutlierGuard, "screen", timed):
        scrimmage.train(preset, run, dict(map(parse_setting, [*settings, *WORK])))
        return 1e6 * sum(seconds) / metrics_of(run)[-1]["steps"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("games", nargs="*", default=list(GAMES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for game in options.games:
        times = {ROOT: [], options.checkout.resolve(): []}
        for _ in range(options.rounds):
            for checkout, found in times.items():
                found += microseconds(game, checkout)
        (ours, whole), (theirs, _) = (map(min, zip(*found, strict=True)) for found in times.values())
        guard = guard_microseconds(game)
        print(
            f"{game}: games {ours:.2f} beside {theirs:.2f} us a step, and the guard {guard:.2f}: "
            f"{(ours - theirs + guard) / whole:+.1%} of a step's {whole:.1f} us",
            flush=True,
        )


if __name__ == "__main__":
    main()
