"""Plays a config's game at random for a moment, through the same checks as training, and says what it is like."""

import hashlib
import time
from collections.abc import Mapping
from contextlib import closing
from copy import deepcopy
from typing import Any

import numpy as np

from scrimmage.config.layers import Layer, combine
from scrimmage.config.run import RunConfig
from scrimmage.controller.outliers import OutlierGuard
from scrimmage.core.lineups import draw_seed
from scrimmage.core.spaces import GameSpec, RoleSpec
from scrimmage.core.state import State, make_generator
from scrimmage.core.timesteps import RESET, STEP, EnvCommands, Tick, Timesteps
from scrimmage.games.batch import Games
from scrimmage.games.generators import global_generators_restored
from scrimmage.policies.actors import RandomActor
from scrimmage.rocket_league.rlgym.ports import compare_ports
from scrimmage.training.build import build_controller
from scrimmage.training.callbacks import load_callbacks
from scrimmage.training.matches import check_opposing_teams
from scrimmage.training.placement import check_it_suits_a_vector_env
from scrimmage.training.ram import check_ram
from scrimmage.training.stage_metrics import StageMetrics
from scrimmage.training.views import built_in_views

_GAMES = 8
_MOST_TICKS = 1000
_MOST_SECONDS = 5.0
_MOST_FAULTS = 3


def check(given: Layer, overrides: Mapping[str, Any]) -> State:
    """The game's spaces, masks, teams, rewards and speed, and whether it repeats. What training refuses is raised."""
    config = combine([given], overrides)
    spec = config.recipe.probe()
    if spec.vector_games:
        check_it_suits_a_vector_env(config, spec)
    if config.key_with_opponents:
        check_opposing_teams(spec, config.key_with_opponents)
    if config.league:
        built_in_views().of_run(config, config.recipe, spec, None, None)  # whether this game can host the opponents
    StageMetrics(config, spec, entered=0, logged={})
    with global_generators_restored():
        _check_learners(config, spec)
        play = _RandomPlay(config, spec)
        with closing(config.recipe.open(play.games)) as games:
            play.run(games)
            costs = games.costs()
        repeats, note = _judge_repeats(config, play)
    return {
        "game": config.game.name,
        "teams": spec.teams,
        "max_seats": spec.max_seats,
        "knows_winner": spec.knows_winner,
        "episodes": len(play.lengths),
        "mean_ticks": float(np.mean(play.lengths)) if play.lengths else None,
        "repeats": repeats,
        "repeats_note": note,
        "steps_per_second": play.steps / play.seconds_in_games,
        "roles": {name: role.summary() for name, role in play.roles.items()},
        "faults": list(play.faults),
        "microseconds": dict(sorted(costs.items(), key=lambda cost: -cost[1])),
        "ports": compare_ports(config.game, make_generator(config.seed, "ports")),
    }


def _check_learners(config: RunConfig, spec: GameSpec) -> None:
    """Build the networks, the learners and the callbacks once, and throw them away."""
    check_ram(config, spec)
    on_the_cpu = config.model_copy(update={"device": "cpu", "bf16": False, "league": None, "evaluation": None})
    build_controller(on_the_cpu, spec)
    load_callbacks(config.callbacks)


class _RoleTally:
    """Statistics of one role's observations, masks and rewards."""

    def __init__(self, role: RoleSpec) -> None:
        self._role = role
        self.steps = 0
        self.seats: dict[str, int] = {}  # the team, by the seat's name
        self._rewards: list[float] = []
        self._obs_extremes: list[float] = []
        self._legal_shares: list[float] = []

    def add(self, rows: Timesteps, commands: EnvCommands) -> None:
        self.steps += int(rows.acting.sum())
        self._rewards += rows.reward[commands.kind[rows.game] == STEP].tolist()
        self._obs_extremes += [float(rows.columns["obs"].min()), float(rows.columns["obs"].max())]
        if self._role.masked:
            self._legal_shares += rows.columns["mask"][rows.acting].mean(axis=1).tolist()

    def summary(self) -> State:
        return {
            "seats": [f"{name} in team {team}" for name, team in self.seats.items()],
            "observations": str(self._role.obs),
            "observation_range": _extremes(self._obs_extremes),
            "actions": str(self._role.action),
            "masked": self._role.masked,
            "legal_share": float(np.mean(self._legal_shares)) if self._legal_shares else None,
            "reward_range": _extremes(self._rewards),
            "mean_reward": float(np.mean(self._rewards)) if self._rewards else None,
        }


class _RandomPlay:
    """Several games side by side. It notes game 0's commands and answers, so that they can be played again."""

    def __init__(self, config: RunConfig, spec: GameSpec) -> None:
        self.games = min(_GAMES, spec.vector_games or _GAMES)
        self.is_vector = spec.vector_games > 0
        self._steps_in_a_tick = spec.vector_games * spec.max_seats
        shared = list(config.recipe.stages.values(0).values())
        self._rng = make_generator(config.seed, "check")
        self._actors = {name: RandomActor(role.action) for name, role in spec.roles.items()}
        self._outliers = OutlierGuard(config.game.outlier_factor, self.games)
        self._commands = EnvCommands.waiting(spec, self.games, len(shared))
        self._commands.shared[:] = shared
        self._began_at = np.zeros(self.games, np.int64)  # the tick of each game's reset
        self.roles = {name: _RoleTally(role) for name, role in spec.roles.items()}
        self.lengths: list[int] = []
        self.faults: dict[str, None] = {}
        self.seconds_in_games = 0.0
        self.script: list[EnvCommands] = []
        self.answers: list[bytes] = []

    @property
    def steps(self) -> int:
        """The steps played. For a vector env, that includes the games that are not checked."""
        if self.is_vector:
            return self._steps_in_a_tick * len(self.answers)
        return sum(role.steps for role in self.roles.values())

    def run(self, games: Games) -> None:
        for game in range(self.games):
            self._reset(game)
        for number in range(_MOST_TICKS):
            self.script.append(deepcopy(self._commands))
            began = time.perf_counter()
            tick = games.play(self._commands)
            self.seconds_in_games += time.perf_counter() - began
            self.answers.append(_answer_of_game_0(tick))
            self._take(self._outliers.screen(tick, number), number, games)
            if self.seconds_in_games > _MOST_SECONDS or len(self.faults) >= _MOST_FAULTS:
                break

    def _take(self, tick: Tick, number: int, games: Games) -> None:
        for name, rows in tick.roles.items():
            if not rows.rows:
                continue
            tally = self.roles[name]
            tally.add(rows, self._commands)
            for game, seat, team in zip(rows.game.tolist(), rows.seat.tolist(), rows.team.tolist(), strict=True):
                tally.seats.setdefault(games.name_seat(game, seat), team)
            acting = rows.take(rows.acting)
            if acting.rows:
                decisions = self._actors[name].act(acting.columns, {}, self._rng)
                self._commands.actions[name][acting.game, acting.seat] = decisions.action
        # A vector env leaves a game's reset waiting until the others' episodes are over too.
        self._began_at[tick.games[self._commands.kind[tick.games] == RESET]] = number
        self._commands.kind[tick.games] = STEP
        for ending in tick.endings:
            if ending.fault:
                self.faults[ending.fault] = None
            else:
                self.lengths.append(number - int(self._began_at[ending.game]))
            self._reset(ending.game)

    def _reset(self, game: int) -> None:
        self._commands.kind[game] = RESET
        self._commands.seed[game] = draw_seed(self._rng)


def _judge_repeats(config: RunConfig, play: _RandomPlay) -> tuple[bool, str]:
    """Whether game 0 comes out the same when it is played again by itself, and what that means."""
    alone = _first_difference(config, play, games=play.games if play.is_vector else 1)
    if alone is None:
        return True, f"yes: the same seeds and actions gave the same {len(play.answers):,} ticks"
    if play.is_vector:
        return False, f"no: it strayed at tick {alone:,}. It trains, but runs differ. Draw from reset's seed"
    if _first_difference(config, play, games=play.games) is None:
        return False, (
            f"no: from tick {alone:,}, a game depends on the others in its process. They share a variable or a random "
            "generator, so keep those in the env"
        )
    return False, (
        f"no: it strayed at tick {alone:,}. It trains, but a resume aborts its open episodes. "
        "Draw random numbers from reset's seed, or from `random` and `numpy.random`"
    )


def _first_difference(config: RunConfig, play: _RandomPlay, games: int) -> int | None:
    with closing(config.recipe.open(games)) as batch:
        for number, (commands, answer) in enumerate(zip(play.script, play.answers, strict=True)):
            if _answer_of_game_0(batch.play(commands.take(slice(games)))) != answer:
                return number
    return None


def _answer_of_game_0(tick: Tick) -> bytes:
    digest = hashlib.sha256()
    for _, rows in sorted(tick.roles.items()):
        for array in rows.take(rows.game == 0).arrays():
            digest.update(array.tobytes())
    return digest.digest()


def _extremes(values: list[float]) -> list[float] | None:
    return [min(values), max(values)] if values else None
