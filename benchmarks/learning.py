"""Trains presets over several seeds and sets the results beside published scores.

A score is the mean return of the final policy over 100 new episodes, playing its most likely action.
The published scores are RL Baselines3 Zoo's (benchmark.md in DLR-RM/rl-baselines3-zoo).
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.common import evaluate, scrimmage

PUBLISHED = {
    "cartpole": 500.0,
    "acrobot": -73.5,
    "pendulum": -172.2,
    "lunar_lander": 242.1,
    "simple_spread": None,
    "cartpole_a2c": 500.0,
    "acrobot_a2c": -83.4,
    "cartpole_es": 500.0,
    "acrobot_es": -82.9,
}


def score(preset, seed, *settings):
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        scrimmage("train", preset, "--run-dir", run, "--set", f"seed={seed}", *settings)
        return evaluate(run, "--seed", 1000 + seed)["mean_return"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    options = parser.parse_args()
    shortfalls = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        seeds = range(1, options.seeds + 1)
        runs = {preset: [pool.submit(score, preset, seed) for seed in seeds] for preset in options.presets}
        for preset, futures in runs.items():
            scores = [future.result() for future in futures]
            mean, published = statistics.fmean(scores), PUBLISHED[preset]
            if published is None:
                untrained = statistics.fmean(score(preset, seed, "total_steps=1") for seed in seeds)
                reference, holds = f"untrained {untrained:.1f}", min(scores) > untrained
            else:
                reference, holds = f"published {published:.1f}", mean >= published - 0.1 * abs(published)
            shortfalls += not holds
            each = ", ".join(f"{value:.1f}" for value in scores)
            print(f"{preset:16} {mean:7.1f} ({each})  {reference}  {'ok' if holds else 'SHORT'}", flush=True)
    raise SystemExit(shortfalls > 0)


if __name__ == "__main__":
    main()
