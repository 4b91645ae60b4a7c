"""Plays the built-in game beside the originals of its parts, and finds each part's first difference."""

from contextlib import closing

import numpy as np

from scrimmage.core.lineups import draw_seed
from scrimmage.core.state import State
from scrimmage.core.timesteps import RESET, STEP, EnvCommands
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import blamed_on_the_game
from scrimmage.games.generators import global_generators_restored
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.policies.actors import RandomActor
from scrimmage.rocket_league.game.game import RocketLeague
from scrimmage.rocket_league.game.part_config import StartConfig
from scrimmage.rocket_league.game.stages import RocketLeagueStages, table_of
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.actions import lookup
from scrimmage.rocket_league.parts.observations.default import default_obs
from scrimmage.rocket_league.players import chaser
from scrimmage.rocket_league.rlgym.originals import Comparison, Originals
from scrimmage.rocket_league.rlgym.parts import Parser

STATES = 10_000  # how many are compared, by default

# For each arena: how often its cars chase the ball, in place of acting at random. Those of the last stand still.
_CHASING = np.array([1.0, 1.0, 0.95, 0.9, 0.8, 0.6, 0.0, 0.0])
_MORE_STARTS = ("random", "attack", "defence", "aerial", "wall")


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


class VariedPlay:
    """Play in which goals, saves, flips, bumps and idling all happen in a short time.

    Half of the episodes begin from the config's starts, and half from the ready drills.
    """

    def __init__(self, config: GameConfig, rng: np.random.Generator) -> None:
        stages = RocketLeagueStages([_with_more_starts(config)])
        self.game = RocketLeague(stages)
        self.game.start(len(_CHASING))
        self.commands = EnvCommands.waiting(self.game.spec, len(_CHASING), len(stages.names))
        self.commands.shared[:] = list(stages.values(0).values())
        self._rng = rng
        self._at_random = RandomActor(self.game.spec.roles[DEFAULT_ROLE].action)
        for arena in range(len(_CHASING)):
            self._reset(arena)

    def play(self) -> None:
        """Carry out `commands`, and make the next."""
        tick = self.game.play(self.commands)
        self.commands.kind[:] = STEP
        for ending in tick.endings:
            self._reset(ending.game)
        self._choose_actions()

    def _reset(self, arena: int) -> None:
        self.commands.kind[arena] = RESET
        self.commands.seed[arena] = draw_seed(self._rng)

    def _choose_actions(self) -> None:
        arenas = self.game.arenas
        table = self.commands.actions[DEFAULT_ROLE]
        seats = table[..., 0].size
        seen = {name: array.reshape(seats, *array.shape[2:]) for name, array in self.game.outcome.columns.items()}
        table[:] = self._at_random.act(seen, {}, self._rng).action.reshape(table.shape)

        obs = default_obs(arenas.state)
        controls = (
            lookup().rows[chaser.chase(obs.reshape(-1, obs.shape[2]), None, self._rng)].reshape(*obs.shape[:2], -1)
        )
        controls[-1] = 0
        follows = self._rng.random(table.shape[:2]) < _CHASING[:, None]
        follows[-1] = True
        if not isinstance(arenas.loaded_view.actions, Parser):
            table[follows] = arenas.loaded_view.actions_for(controls)[follows]
        elif arenas.loaded_view.actions.space == lookup().space:  # most likely the usual table, inside some wrapper
            table[follows] = lookup().nearest(controls)[follows]


def _with_more_starts(config: GameConfig) -> GameConfig:
    game = table_of(config)
    assert game is not None
    starts = {name: start.model_copy(update={"weight": 1 / len(game.starts)}) for name, start in game.starts.items()}
    for name in _MORE_STARTS:
        starts[f"ready {name}"] = StartConfig(function=name, weight=1 / len(_MORE_STARTS))
    return config.model_copy(update={"rocket_league": game.model_copy(update={"starts": starts})})
