"""Steps per second with the networks on a CUDA card, beside the same machine's CPU, as medians over rounds.

The work is that of benchmarks/contenders.py, for ten iterations, so that the card's first kernels weigh little.
"""

import argparse
import json
import statistics

import torch

from benchmarks.common import python
from scrimmage.config.run import usable_cores

SETUPS = {
    "CPU": ["device=cpu"],
    "CUDA": ["device=cuda"],
    "CUDA, overlap": ["device=cuda", "learner.overlap=true"],
    "CUDA, bf16": ["device=cuda", "bf16=true"],
}


def steps_per_second(game, settings):
    output = python("benchmarks.contenders", "local", game, "total_steps=500k", *settings, timeout=900)
    return json.loads(output.splitlines()[-1])["steps_per_second"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=["arrays", "stock"], help="arrays, stock or free")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs an NVIDIA card and a CUDA build of torch.")
    print(f"{torch.cuda.get_device_name()}, {usable_cores()} cores, torch {torch.__version__}")
    for game in options.games:
        speeds = {name: [] for name in SETUPS}
        for _ in range(options.rounds):
            for name, settings in SETUPS.items():
                speeds[name].append(steps_per_second(game, settings))
        for name, rounds in speeds.items():
            each = ", ".join(f"{speed:,.0f}" for speed in rounds)
            print(f"{game}, {name}: {statistics.median(rounds):,.0f} steps/s ({each})", flush=True)


if __name__ == "__main__":
    main()
