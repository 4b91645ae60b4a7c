"""The Warp simulator beside RocketSim. Name the parts to run: agreement, matches, speed, escapes."""

import statistics
import time
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.common import evaluate, run_parts
from benchmarks.escapes import TRIALS, count_escapes
from benchmarks.twins import TICKS, Rookies, Twins, repeat_rookies
from scrimmage.rocket_league.physics import rocketsim_simulator
from scrimmage.rocket_league.physics.rocketsim_simulator import RocketSimSimulator
from scrimmage.rocket_league.physics.warp_simulator import WarpSimulator

TEAM_SIZES = (1, 2, 3)


def agreement(pool, scratch):
    """Five minutes of play in 32 arenas of each size."""
    whole = Twins(1, 1)
    for size in TEAM_SIZES:
        whole.take_in(repeat_rookies(32, size, 3000, seed=size))
    print(f"After {TICKS} ticks: the error's 90th and 99th percentile, in position and in velocity")
    for name, errors in whole.errors.items():
        position, velocity, _ = np.percentile(errors, [90, 99], axis=0).T
        cells = f"{position[0]:.3f}, {position[1]:.3f} | {velocity[0]:.2f}, {velocity[1]:.2f}"
        print(f"| {name} | {len(errors):,} | {cells} |")
    for name, agree in whole.agreements.items():
        print(f"The same {name}: {np.mean(agree):.3%}")


def matches(pool, scratch):
    """`rookie` against itself through `scrimmage eval`. The 95% intervals are from ten rounds of 20 matches."""
    names = ("goals", "touches", "boost", "time_in_air", "demolitions")
    for size in TEAM_SIZES:
        for simulator in ("rocketsim", "warp"):
            options = ["--vs", "rookie", "--matches", 20, "--sample", "--teams", f"{size}v{size}"]
            options += ["--set", f"game.rocket_league.simulator={simulator}", "coordinator.workers=0"]
            rounds = list(
                pool.map(lambda seed, options=options: evaluate("rookie", "--seed", seed, *options), range(10))
            )
            cells = []
            for name in names:
                means = [(each["per_match"][name] + each["opponents_per_match"][name]) / 2 for each in rounds]
                cells.append(f"{name} {statistics.fmean(means):.4g} ± {2.262 * statistics.stdev(means) / 10**0.5:.2g}")
            print(f"| {size}v{size} | {simulator} | {' | '.join(cells)} |", flush=True)


def speed(pool, scratch):
    """On one core, in turns. Warp's time is its whole call, and RocketSim's only its steps."""
    arenas, actions = 64, 600
    play = rocketsim_simulator._Arena._play
    seconds = {}

    def timed(name, function, *arguments):
        began = time.perf_counter()
        function(*arguments)
        seconds[name] += time.perf_counter() - began

    for size in TEAM_SIZES:
        seconds.update(steps=0, rocketsim=0, warp=0)
        simulators = {"rocketsim": RocketSimSimulator(arenas, size), "warp": WarpSimulator(arenas, size)}
        players = {name: Rookies(simulator, seed=0) for name, simulator in simulators.items()}
        with patch.object(rocketsim_simulator._Arena, "_play", lambda *arguments: timed("steps", play, *arguments)):
            for _ in range(actions):
                for name, rookies in players.items():
                    rookies.restart()
                    timed(name, simulators[name].advance, rookies.controls(), np.full(arenas, TICKS))
        rates = {name: arenas * actions * TICKS / spent for name, spent in seconds.items()}
        print(f"{size}v{size}: RocketSim {rates['steps']:,.0f} ticks/s, Warp {rates['warp']:,.0f}:", end=" ")
        print(f"{rates['warp'] / rates['steps']:.1f} times; {rates['warp'] / rates['rocketsim']:.1f} with its reading")


def card(pool, scratch):
    """8 ticks on an NVIDIA card. The arenas are copies of moments of rookie's play, in a random order."""
    if not torch.cuda.is_available():
        print("There is no NVIDIA card.")
        return
    for size in TEAM_SIZES:
        on_the_cpu, moments = WarpSimulator(256, size), []
        rookies = Rookies(on_the_cpu, seed=0, hitboxes=["octane"])
        for action in range(200):
            rookies.restart()
            controls = rookies.controls()
            if action >= 40 and action % 20 == 19:
                moments.append(on_the_cpu.state_dict() | {"controls": controls[:, :, :8].astype(np.float32)})
            on_the_cpu.advance(controls, np.full(256, TICKS))
        moments = {name: torch.tensor(np.concatenate([each[name] for each in moments])).cuda() for name in moments[0]}

        for arenas in (2_048, 8_192, 32_768, 65_536):
            rows = torch.randint(len(moments["controls"]), (arenas,), device="cuda")
            state = {name: field[rows] for name, field in moments.items()}
            simulator, ticks = WarpSimulator(arenas, size, rows.device), torch.full_like(rows, 8, dtype=torch.int32)
            times = []
            for _ in range(3):
                simulator.load_state_dict(state)
                began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                began.record()
                simulator.advance(state["controls"], ticks)
                ended.record()
                ended.synchronize()
                times.append(began.elapsed_time(ended))
            print(f"{size}v{size}, {arenas:,} arenas: {min(times):.1f} ms on {torch.cuda.get_device_name()}")


def escapes(pool, scratch):
    """How often a body that is thrown or squeezed at the arena's surface ends up outside it."""
    for name, trial in TRIALS.items():
        counts = [count_escapes(simulator, trial, 2_000, seed=0) for simulator in (RocketSimSimulator, WarpSimulator)]
        print(f"| {name} | RocketSim {counts[0]} | Warp {counts[1]} | of 2,000", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    run_parts(agreement, matches, speed, card, escapes)
