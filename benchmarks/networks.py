"""What memory, attention, a central critic and Muon are worth. Name the parts to run, or none for all.

Each figure is the final policy's mean return over 100 new episodes, for seeds 1 to 3.
"""

import statistics
import sys
from functools import partial

from benchmarks.common import ROOT, evaluate, python, run_parts, scrimmage

SEEDS = (1, 2, 3)
PUZZLES = (ROOT / "tests" / "learners" / "puzzles.py").as_posix()
SMALL = """
total_steps = "{steps}"
threads = 1
game.factory = "{puzzles}:{game}"
coordinator = {{ workers = 0, games_per_worker = 32 }}
policy.hidden = [64]
learner = {{ steps_per_iteration = 1024, batch_size = 256, epochs = 4, lr = 2e-3 }}
"""


def small_config(scratch, game, steps):
    path = scratch / f"{game}.toml"
    path.write_text(SMALL.format(puzzles=PUZZLES, game=game, steps=steps))
    return path


def train(scratch, label, config, settings, seed):
    run = scratch / f"{label}-{seed}"
    scrimmage("train", config, "--run-dir", run, "--set", f"seed={seed}", "threads=1", *settings)
    return run


def show(label, values):
    each = ", ".join(f"{value:.3g}" for value in values)
    print(f"{label:40} {statistics.fmean(values):.3g} ({each})", flush=True)


def compare(pool, scratch, config, variants):
    """Train and judge each variant, a list of settings, with each seed. Returns the runs by variant."""

    def score(label, seed):
        run = train(scratch, label, config, variants[label], seed)
        return run, evaluate(run, "--seed", 1000 + seed)["mean_return"]

    results = {label: [pool.submit(score, label, seed) for seed in SEEDS] for label in variants}
    for label, futures in results.items():
        show(label, [future.result()[1] for future in futures])
    return {label: [future.result()[0] for future in futures] for label, futures in results.items()}


def cue(pool, scratch):
    memory = ["policy.recurrent_size=32"]
    variants = {f"cue, {kind}": [f"policy.recurrent={kind}", *memory] for kind in ("gru", "lstm")} | {"cue, MLP": []}
    compare(pool, scratch, small_config(scratch, "Cue", "120k"), variants)


def entities(pool, scratch):
    variants = {"2 to 4 things, attention": ["policy.attention.entities=things", "learner.lr=3e-4"]}
    (runs,) = compare(pool, scratch, small_config(scratch, "Marked", "60k"), variants).values()
    for count in (8, 16):
        more = ["--set", f"game.kwargs.slots={count}", f"game.kwargs.fewest={count}"]
        show(f"{count} things, the same policies", [evaluate(run, *more)["mean_return"] for run in runs])


def central(pool, scratch):
    compare(pool, scratch, "simple_spread", {"simple_spread, central critic": ["policy.central_critic=true"]})


def muon(pool, scratch):
    for preset, steps in (("pendulum", []), ("acrobot", ["total_steps=100k"])):
        compare(
            pool,
            scratch,
            preset,
            {f"{preset}, {name}": [f"learner.optimizer={name}", *steps] for name in ("adam", "muon")},
        )


def blind(pool, scratch):
    """One trainer at a time, each on one core."""
    race = partial(python, "benchmarks.recurrent_race", timeout=1800)
    for seed in SEEDS:
        for trainer in ("scrimmage", "sb3"):
            print(f"CartPole without velocities, seed {seed}, {trainer}:", race(trainer, seed).strip(), flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] in (["-h"], ["--help"]):
        sys.exit(__doc__)
    run_parts(cue, entities, central, muon, blind)
