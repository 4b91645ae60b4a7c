"""The time and the size of a report on 100,000 iterations, made from the lines of a short league run."""

import json
import random
import tempfile
import time
from pathlib import Path

from benchmarks.common import metrics_of, scrimmage

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run, rng = Path(scratch, "run"), random.Random(0)
        short = (
            "total_steps=40k",
            "coordinator.workers=0",
            "coordinator.games_per_worker=16",
            "learner.steps_per_iteration=4k",
        )
        scrimmage("train", "rocket_1v1_league", "--run-dir", run, "--set", *short)
        lines = metrics_of(run)
        with (run / "metrics.jsonl").open("w") as file:
            for number in range(1, 100_001):
                line = {name: value and value * rng.uniform(0.5, 1.5) for name, value in rng.choice(lines).items()}
                file.write(json.dumps(line | {"iteration": number, "steps": 50_000 * number}) + "\n")
        began = time.perf_counter()
        scrimmage("report", run)
        seconds, sizes = (
            time.perf_counter() - began,
            [(run / name).stat().st_size / 1e6 for name in ("metrics.jsonl", "report.html")],
        )
        print(f"{seconds:.1f} s; {sizes[0]:.0f} MB of metrics make a page of {sizes[1]:.2f} MB")
