"""Exploitability, computed by OpenSpiel, after plain self-play and after each way of picking past opponents.

Within a game, every run has the same PPO settings and length. Lower is better, and 0 is an equilibrium.
"""

import argparse
import logging
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor

import scrimmage
from scrimmage.config.layers import parse_setting

STEPS = {"kuhn_poker": 600_000, "leduc_poker": 300_000}
RULES = ("self-play", "uniform", "quality", "prioritized")


def config(game, rule, seed):
    steps = STEPS[game]
    league = {"sampling": rule, "snapshot_every_steps": steps // 50}
    return scrimmage.RunConfig(
        seed=seed,
        total_steps=steps,
        device="cpu",
        threads=1,
        game={
            "factory": "benchmarks.poker_env:Poker",
            "kwargs": {"name": game},
            "winner": "benchmarks.poker_env:winner",
        },
        coordinator={"workers": 0, "games_per_worker": 128},
        policy={"hidden": [64, 64]},
        learner={
            "steps_per_iteration": 2048,
            "batch_size": 2048,
            "epochs": 2,
            "optimizer": "sgd",
            "actor_lr": [[0, 2.0], [steps // 3, 0.7], [steps, 0]],
            "critic_lr": 0.1,
            "entropy_coef": [[0, 0.25], [steps // 3, 0.115]],
            "gamma": 1,
        },
        league=None if rule == "self-play" else league,
    )


def exploitability(game_name, rule, seed, settings):
    return train_and_judge(game_name, config(game_name, rule, seed), settings)


def train_and_judge(game_name, run_config, settings):
    import pyspiel
    from open_spiel.python.algorithms import exploitability as oracle
    from open_spiel.python.policy import TabularPolicy

    logging.basicConfig(level=logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        policy = scrimmage.load_policy(scrimmage.train(run_config, scratch, settings))
    game = pyspiel.load_game(game_name)
    table = TabularPolicy(game)
    obs = [state.information_state_tensor() for state in table.states]
    table.action_probability_array = policy.probabilities(obs, table.legal_actions_mask).astype(float)
    return oracle.exploitability(game, table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", default=list(STEPS), choices=STEPS)
    parser.add_argument("--rules", nargs="+", default=RULES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    settings, seeds = dict(map(parse_setting, options.set)), range(1, options.seeds + 1)
    with ProcessPoolExecutor(options.jobs) as pool:
        runs = {
            (game, rule): [pool.submit(exploitability, game, rule, seed, settings) for seed in seeds]
            for game in options.games
            for rule in options.rules
        }
        for (game, rule), futures in runs.items():
            values = [future.result() for future in futures]
            each = ", ".join(f"{value:.3f}" for value in values)
            print(f"{game:12} {rule:12} {statistics.fmean(values):.3f} ({each})", flush=True)


if __name__ == "__main__":
    main()
