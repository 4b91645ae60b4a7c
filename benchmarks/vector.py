"""Vector games: what they learn, their speed beside rsl_rl's, and how their cost grows with the number of games."""

import argparse
import json
import os
import statistics
import tempfile
import time
import tomllib
from contextlib import redirect_stdout
from pathlib import Path

import psutil
import torch

import scrimmage
from benchmarks import common
from benchmarks.common import ROOT, evaluate, metrics_of, python
from examples.chase import Chase

EXAMPLES = ROOT / "examples"
SOLVED_CARTPOLE = 475

# The update that both trainers make. It is rsl_rl's default, with a fixed learning rate.
TICKS, EPOCHS, BATCHES = 24, 5, 4
WARM_UP = 2  # iterations


def cartpole(options):
    """The final policy's mean return over 100 new episodes, with many envs and with make_vec's default of one."""
    returns = []
    for name, settings in {"32 envs": [], "1 env": ["game.kwargs.num_envs=none"]}.items():
        own = [_train_and_play(EXAMPLES / "vector_cartpole.toml", seed, options, *settings) for seed in options.seeds]
        print(f"CartPole-v1, {name}: {', '.join(f'{value:.1f}' for value in own)}", flush=True)
        returns += own
    return min(returns) >= SOLVED_CARTPOLE


def vmas(options):
    """The same for VMAS's navigation, beside random play. A return is one agent's."""
    config = EXAMPLES / "vmas_navigation.toml"
    returns = [_train_and_play(config, seed, options) for seed in options.seeds]
    kwargs = tomllib.loads(config.read_text())["game"]["kwargs"]
    game = [f"game.factory={EXAMPLES / 'vmas_env.py'}:Vmas", *(f"game.kwargs.{key}={kwargs[key]}" for key in kwargs)]
    at_random = evaluate("random", "--set", *game)
    print(f"navigation: {', '.join(f'{value:.2f}' for value in returns)}; random play: {at_random['mean_return']:.2f}")
    return min(returns) > at_random["mean_return"] + at_random["return_std"]


def _train_and_play(config, seed, options, *settings):
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        common.scrimmage("train", config, "--run-dir", run, "--set", f"seed={seed}", *settings, *options.set)
        return evaluate(run, "--seed", 1000 + seed)["mean_return"]


def rsl(options):
    """Steps a second of whole iterations on examples/chase.py, on the CPU. The trainers take turns."""
    ratios = []
    for number in range(options.rounds):
        order = ["rsl_rl", "scrimmage"][:: -1 if number % 2 else 1]
        speeds = {name: _in_a_process(name, options.games, options.iterations, options.hidden) for name in order}
        ratios.append(speeds["scrimmage"] / speeds["rsl_rl"])
        print(f"scrimmage {speeds['scrimmage']:9,.0f}   rsl_rl {speeds['rsl_rl']:9,.0f}   {ratios[-1]:.2f}", flush=True)
    print(f"The median ratio is {statistics.median(ratios):.2f}.")
    return statistics.median(ratios) >= 1


class TimedChase(Chase):
    """It holds the clock, so that both trainers are timed alike: from one iteration's first step to another's."""

    def __init__(self, num_envs, speed_file=None):
        super().__init__(num_envs)
        self._speed_file = speed_file
        self._times = []

    def step(self, actions):
        self._times.append(time.perf_counter())
        return super().step(actions)

    def steps_per_second(self):
        starts = self._times[WARM_UP * TICKS :: TICKS]
        return (len(starts) - 1) * TICKS * self.num_envs / (starts[-1] - starts[0])

    def close(self):
        if len(self._times) > (WARM_UP + 1) * TICKS:  # the run's own env is the last to close
            Path(self._speed_file).write_text(str(self.steps_per_second()))


def _time_scrimmage(folder, games, iterations, hidden):
    steps = games * TICKS
    speed_file = folder / "speed"
    config = scrimmage.RunConfig(
        device="cpu",
        total_steps=steps * (WARM_UP + iterations + 1),
        game={"factory": "benchmarks.vector:TimedChase", "kwargs": {"num_envs": games, "speed_file": str(speed_file)}},
        policy={"hidden": hidden, "activation": "elu"},
        learner={
            "steps_per_iteration": steps,
            "batch_size": steps // BATCHES,
            "epochs": EPOCHS,
            "lr": 1e-3,
            "value_clip": 0.2,
            "value_coef": 1.0,
            "max_grad_norm": 1.0,
        },
    )
    scrimmage.train(config, folder / "run")
    return float(speed_file.read_text())


def _time_rsl_rl(folder, games, iterations, hidden):
    from rsl_rl.runners import OnPolicyRunner
    from tensordict import TensorDict

    class Adapter:
        num_envs, num_actions, device, cfg = games, 2, "cpu", None

        def __init__(self):
            self.env = TimedChase(games)

        def get_observations(self):
            return TensorDict({"policy": self.env.reset()[0]}, [games])

        def step(self, actions):
            obs, rewards, terminated, truncated, _ = self.env.step(actions.clamp(-1, 1))
            return TensorDict({"policy": obs}, [games]), rewards, terminated | truncated, {"time_outs": truncated}

    network = {"class_name": "MLPModel", "hidden_dims": hidden, "activation": "elu"}
    config = {
        "num_steps_per_env": TICKS,
        "save_interval": 10**9,
        "logger": "tensorboard",  # to a local file, as ours logs to one
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": EPOCHS,
            "num_mini_batches": BATCHES,
            "schedule": "fixed",
        },
    }
    adapter = Adapter()
    OnPolicyRunner(adapter, config, str(folder)).learn(WARM_UP + iterations + 1)
    return adapter.env.steps_per_second()


def scale(options):
    """Seconds for a tick of all games, learning included, and the memory that the run adds, at N games and at 10 N."""
    holds = True
    for game, games in {"chase": options.games, "rocket_league": options.arenas}.items():
        few, many = (_in_a_process("cost", game, count, options.device) for count in (games, 10 * games))
        for name, unit in {"tick": "ms", "memory": "MB"}.items():
            growth = many[name] / few[name]
            change = f"{few[name]:,.1f} -> {many[name]:,.1f} {unit}, {growth:.1f} times"
            print(f"{game}, {games:,} -> {10 * games:,} games: {name} {change}", flush=True)
            holds &= growth <= 10
    return holds


def _measure_cost(folder, game, games, device):
    import resource

    if game == "chase":
        seats = 1
        tables = {"game": {"factory": "examples.chase:Chase", "kwargs": {"num_envs": games, "device": device}}}
    else:
        seats = 2
        tables = {"game": {"rocket_league": {}}, "coordinator": {"acting": "device", "games": games}}
    steps = games * seats * TICKS
    learner = {"steps_per_iteration": steps, "batch_size": steps // BATCHES, "epochs": 1}
    config = scrimmage.RunConfig(device=device, total_steps=steps * (WARM_UP + 3), learner=learner, **tables)
    before = psutil.Process().memory_info().rss
    scrimmage.train(config, folder / "run")
    speed = statistics.median(line["steps_per_second"] for line in metrics_of(folder / "run")[WARM_UP:])
    if device == "cpu":
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024) - before
    else:
        peak = torch.cuda.max_memory_allocated()
    return {"tick": 1000 * games * seats / speed, "memory": peak / 1e6}


def _in_a_process(name, *arguments):
    return json.loads(python("benchmarks.vector", "measure", name, json.dumps(arguments), timeout=3600))


def measure(options):
    """One measurement, for the commands above."""
    work = {"scrimmage": _time_scrimmage, "rsl_rl": _time_rsl_rl, "cost": _measure_cost}[options.name]
    with tempfile.TemporaryDirectory() as scratch, Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        result = work(Path(scratch), *json.loads(options.arguments))
    print(json.dumps(result))
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def add(command):
        own = commands.add_parser(command.__name__, help=command.__doc__)
        own.set_defaults(command=command)
        return own

    for learning in map(add, (cartpole, vmas)):
        learning.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
        learning.add_argument("--set", nargs="+", default=[], help="changes to the config")
    race = add(rsl)
    race.add_argument("--rounds", type=int, default=5)
    race.add_argument("--games", type=int, default=1024)
    race.add_argument("--iterations", type=int, default=10)
    race.add_argument("--hidden", type=int, nargs="+", default=[64, 64])
    growth = add(scale)
    growth.add_argument("--games", type=int, default=1024, help="N for the torch env")
    growth.add_argument("--arenas", type=int, default=128, help="N for the built-in game")
    growth.add_argument("--device", default="cpu")
    single = add(measure)
    single.add_argument("name")
    single.add_argument("arguments")
    options = parser.parse_args()
    raise SystemExit(not options.command(options))


if __name__ == "__main__":
    main()
