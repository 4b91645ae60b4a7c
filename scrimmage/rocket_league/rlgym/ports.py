"""Plays the built-in game beside the originals of its parts, and finds each part's first difference."""

from contextlib import closing

import numpy as np

from scrimmage.core.state import State
from scrimmage.core.timesteps import STEP
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import blamed_on_the_game
from scrimmage.games.generators import global_generators_restored
from scrimmage.games.roster import DEFAULT_ROLE
from scrimmage.rocket_league.game.game import RocketLeague
from scrimmage.rocket_league.game.stages import table_of
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.rlgym.originals import Comparison, Originals
from scrimmage.rocket_league.rlgym.varied_play import VariedPlay

STATES = 10_000  # how many are compared, by default


def compare_ports(config: GameConfig, rng: np.random.Generator, states: int | None = None) -> dict[str, State]:
    """By part: the `states` that were compared, in how many the original's answer was `not_zero`, how many had
    `differences`, and the `first_difference`.
    """
    table = table_of(config)
    if table is None or table.originals is None:
        return {}
    reports: dict[str, State] = {}
    with global_generators_restored(), blamed_on_the_game():
        play = VariedPlay(config, rng)
        with closing(play.game) as game:
            originals = Originals(table.originals, game.arenas)
            played = 0
            while played < (states or STATES):
                originals.before_playing(play.commands.actions[DEFAULT_ROLE], play.commands.kind == STEP)
                play.play()
                played += int(game.outcome.has_stepped.sum())
                for comparison in originals.comparisons(game.outcome):
                    empty = {"states": 0, "not_zero": 0, "differences": 0, "first_difference": None}
                    _add(reports.setdefault(comparison.name, empty), comparison, game)
    return reports


def _add(report: State, comparison: Comparison, game: RocketLeague) -> None:
    present = game.state.present
    theirs = comparison.theirs.reshape(*present.shape, -1)
    report["states"] += int(comparison.is_compared.sum())
    report["not_zero"] += int(((theirs.any(axis=2) * present).any(axis=1) & comparison.is_compared).sum())
    if comparison.ours.size != comparison.theirs.size:
        report["differences"] += int(comparison.is_compared.sum())
        sizes = f"yours has {comparison.ours.size // present.size} numbers, and the original {theirs.shape[2]}"
        report["first_difference"] = {"summary": sizes}
        return
    differences = comparison.differences(present)
    report["differences"] += len(set(differences[:, 0].tolist()))
    if len(differences) and report["first_difference"] is None:
        arena, car, entry = differences[0].tolist()
        ours = float(comparison.ours.reshape(theirs.shape)[arena, car, entry])
        original = float(theirs[arena, car, entry])
        where = f", {comparison.entry_names(entry)}" if comparison.entry_names else ""
        summary = f"for {game.name_seat(arena, car)}{where}, yours is {ours:.6g} and the original's {original:.6g}"
        report["first_difference"] = {"summary": summary, "state": _moment(game.state, arena, car)}


def _moment(state: ArenaState, arena: int, car: int) -> State:
    """What is most likely to explain a difference."""
    of_the_arena = ("ticks", "goal", "ball_position", "ball_velocity")
    of_the_car = ("position", "velocity", "boost", "on_ground", "has_flip", "touches", "respawn_timer")
    values = {name: getattr(state, name)[arena] for name in of_the_arena}
    values |= {name: getattr(state, name)[arena, car] for name in of_the_car}
    return {name: np.round(np.asarray(value, float), 2).tolist() for name, value in values.items()}
