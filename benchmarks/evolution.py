"""What evolution strategies learn: `python -m benchmarks.evolution [strategies maze tag rocket]`."""

import statistics
import time

from benchmarks.common import evaluate, metrics_of, run_parts, scrimmage
from benchmarks.learning import score
from scrimmage.learners.es.config import USUAL

SEEDS = (1, 2, 3)


def strategies(pool, scratch):
    """Each strategy with its own defaults, on CartPole, which counts as solved from 475."""
    common = ("total_steps=400k", "learner.population=32", "policy.hidden=[8]", "policy.activation=tanh")
    runs = {
        name: [pool.submit(score, "cartpole_es", seed, f"learner.strategy={name}", *common) for seed in SEEDS]
        for name in USUAL
    }
    for name, futures in runs.items():
        scores = [future.result() for future in futures]
        print(f"CartPole, {name}: {statistics.fmean(scores):.1f} {scores}", flush=True)


def maze(pool, scratch):
    """A run has reached the goal if its best unperturbed policy does."""

    def arrives(novelty, seed):
        run = scratch / f"maze-{novelty}-{seed}"
        settings = [f"seed={seed}"] + ["learner.novelty=none"] * (not novelty)
        scrimmage("train", "examples/maze.toml", "--run-dir", run, "--set", *settings)
        return evaluate(run, "--best", "--episodes", 1)["game"]["arrived"] == 1

    for novelty in (True, False):
        arrivals = list(pool.map(arrives, [novelty] * 5, range(1, 6)))
        print(f"maze, {'NSRA-ES' if novelty else 'plain ES'}: {sum(arrivals)} of 5 reach the goal", flush=True)


def tag(pool, scratch):
    """Each role's return against random play, before its first update and after its last."""

    def returns(seed):
        results = []
        for steps in ("total_steps=1", "checkpoint.every_steps=0"):
            run = scratch / f"tag-{seed}-{len(results)}"
            scrimmage(
                "train", "simple_tag_es", "--run-dir", run, "--set", f"seed={seed}", "coordinator.workers=0", steps
            )
            results.append(evaluate(run, "--vs", "random", "--episodes", 400)["role_returns"])
        return results

    for seed, (first, last) in zip(SEEDS, pool.map(returns, SEEDS), strict=True):
        print(
            f"simple_tag, seed {seed}:",
            *(f"{role} {first[role]:.1f} -> {last[role]:.1f};" for role in first),
            flush=True,
        )


def rocket(pool, scratch):
    began = time.monotonic()
    scrimmage("train", "rocket_1v1_es", "--run-dir", scratch / "rocket", timeout=900)
    seconds, first = time.monotonic() - began, metrics_of(scratch / "rocket")[0]["game/touch_rate"]
    last = evaluate(scratch / "rocket")["game"]["touch_rate"]
    print(f"rocket_1v1_es: touch rate {first:.0%} in the first generation, {last:.0%} after {seconds:.0f} s")


if __name__ == "__main__":
    run_parts(strategies, maze, tag, rocket)
