"""EPO with 8 genes beside PPO, at equal steps and settings: `python -m benchmarks.epo [lander car rocket speed]`."""

import statistics

from benchmarks.common import evaluate, run_parts, scrimmage
from benchmarks.learning import score
from benchmarks.speed import measure

SEEDS = (1, 2, 3)
KINDS = ("ppo", "epo")


def beside(pool, preset, *settings):
    runs = {
        kind: [pool.submit(score, preset, seed, f"learner.kind={kind}", *settings) for seed in SEEDS] for kind in KINDS
    }
    for kind, futures in runs.items():
        scores = [round(future.result(), 1) for future in futures]
        print(f"{preset}, {kind}: {statistics.fmean(scores):.1f} {scores}", flush=True)


def lander(pool, scratch):
    beside(pool, "lunar_lander")


def car(pool, scratch):
    beside(pool, "mountain_car")


def rocket(pool, scratch):
    """The demo's game, with a reward for goals. The winner is who scores, or else nobody."""
    game = "game.rocket_league"
    settings = ["total_steps=1.5M", "coordinator.workers=0", "threads=1", "policy.hidden=[128,128]", "learner.lr=1e-3"]
    settings += [f"{game}.rewards.ball_speed_toward_goal=0.6", f"{game}.rewards.goal=10", f"{game}.rewards.touch=0.3"]

    def train(kind):
        scrimmage("train", "rocket_1v1", "--run-dir", scratch / kind, "--set", f"learner.kind={kind}", *settings)
        return scratch / kind

    ppo, epo = pool.map(train, KINDS)
    record = evaluate(epo, "--vs", ppo, "--sample", "--episodes", 600)
    print(f"Rocket League: EPO wins {record['wins']}, draws {record['draws']}, loses {record['losses']}", flush=True)


def speed(pool, scratch):
    plain, genes = ("local", "arrays"), ("local", "arrays", "learner.kind=epo", "learner.master=false")
    pairs = [
        [measure("contenders", each, number)["steps_per_second"] for each in (genes, plain)] for number in range(3)
    ]
    print(
        f"EPO without the master, on rocket_2v2: {statistics.median(a / b for a, b in pairs):.0%} of PPO's speed", pairs
    )


if __name__ == "__main__":
    run_parts(lander, car, rocket, speed)
