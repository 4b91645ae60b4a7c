"""Exploitability of self-play on poker, as OpenSpiel computes it, with a magnet and with the same settings but none."""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor

from benchmarks.poker import STEPS, config, train_and_judge

SHARED = {
    "total_steps": "3M",
    "checkpoint.every_steps": 0,
    "checkpoint.replay_ticks": 0,
    "coordinator.games_per_worker": 256,
}
LEARNER = {
    "steps_per_iteration": 4096,
    "batch_size": 2048,
    "epochs": 2,
    "optimizer": "muon",
    "lr": [[0, 1e-3], ["3M", 0]],
    "gamma": 1,
    "gae_lambda": 0.7,
    "magnet_coef": 0.5,
    "magnet_every": 20,
}
OWN = {
    "kuhn_poker": {"policy.hidden": [64, 64], "learner.entropy_coef": [[0, 0.1], ["2400k", 0.04]]},
    "leduc_poker": {"policy.hidden": [128, 128], "learner.entropy_coef": [[0, 0.12], ["3M", 0.07]]},
}


def exploitability(game, weight, seed):
    values = config(game, "self-play", seed).model_dump(include={"seed", "device", "threads", "game", "coordinator"})
    return train_and_judge(game, values | {"learner": LEARNER | {"magnet_coef": weight}}, SHARED | OWN[game])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", default=list(STEPS), choices=STEPS)
    parser.add_argument("--weights", nargs="+", type=float, default=[LEARNER["magnet_coef"], 0.0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs) as pool:
        runs = {}
        for weight in options.weights:
            for game in options.games:
                seeds = range(1, options.seeds + 1)
                runs[game, weight] = [pool.submit(exploitability, game, weight, seed) for seed in seeds]
        for (game, weight), futures in runs.items():
            values = [future.result() for future in futures]
            each = ", ".join(f"{value:.4f}" for value in values)
            print(f"{game:12} magnet_coef {weight}: {statistics.fmean(values):.4f} ({each})", flush=True)


if __name__ == "__main__":
    main()
