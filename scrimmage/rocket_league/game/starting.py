"""Draws an episode's start, and checks what its function or its RLGym mutator has set."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.state import Array
from scrimmage.games.generators import global_generators_restored
from scrimmage.rocket_league.arrays import AnyArray
from scrimmage.rocket_league.game.config import RocketLeagueConfig
from scrimmage.rocket_league.game.fingerprints import fingerprint
from scrimmage.rocket_league.game.setups import setup_of_start
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.calling import TABLE, ArrayPart
from scrimmage.rocket_league.parts.factory import Parts
from scrimmage.rocket_league.parts.starts.basic import Start
from scrimmage.rocket_league.physics.mutators import HITBOXES
from scrimmage.rocket_league.physics.placement import what_is_wrong
from scrimmage.rocket_league.physics.setups import Setup, what_is_not_finite
from scrimmage.rocket_league.rlgym.env import ArenaEnv
from scrimmage.rocket_league.rlgym.game_states import agent_names, game_state_for, setup_of
from scrimmage.rocket_league.rlgym.parts import Mutator

_MOST_DRAWS = 200  # after this many invalid draws in a row, the start is refused


class BadStartError(Exception):
    """One draw of a start is invalid; the next draw may be valid. The message is a phrase that says why."""

    def explain(self, name: str) -> str:
        return f"the start {name!r} could not be played: {self}. Correct {TABLE}.starts.{name}."


class StartRequest(NamedTuple):
    """Which start to draw, and with which generator."""

    name: str
    sizes: tuple[int, int]  # blue's and orange's number of cars
    rng: np.random.Generator
    # If set, an invalid draw is skipped and this is called with the reason. If not, the draw raises BadStartError.
    on_skip: Callable[[str], None] | None = None


class PreparedStart(NamedTuple):
    """A start that has been drawn and checked."""

    name: int  # the fingerprint of the start's name
    setup: Setup
    agents: list[Any]  # what RLGym's parts call the cars
    scoreboard: Array  # a row of `state.scoreboard`, used only at the first kickoff of a match


def pick(weights: AnyArray, uniform: AnyArray) -> AnyArray:
    """Draw indexes by their `weights`, [choices, ...], given uniform numbers in [0, 1) of shape [...]."""
    weights = weights + (weights == 0).all(axis=0)  # their schedules may all be at 0 for a while
    cumulative = weights.cumsum(axis=0)
    return (cumulative[:-1] <= uniform * cumulative[-1]).sum(axis=0)


class StartSampler:
    """Draws the starts of one stage."""

    def __init__(self, config: RocketLeagueConfig, parts: Parts) -> None:
        self._config = config
        self._team_size = len(parts.state.team) // 2
        self.physics = config.physics
        self.parts = {
            name: parts.load(kinds.START, start.spec(name), f"starts.{name}") for name, start in config.starts.items()
        }
        self._fingerprints = {name: fingerprint(name) for name in config.starts}

    def draw_name(self, weights: Array, rng: np.random.Generator) -> str:
        """One of the starts, by their weights."""
        return list(self.parts)[int(pick(weights, rng.random()))]

    def draw_sizes(self, rng: np.random.Generator) -> tuple[int, int]:
        """Blue's and orange's number of cars."""
        team_sizes = self._config.team_sizes
        return team_sizes[rng.integers(len(team_sizes))]

    def prepare(self, request: StartRequest, env: ArenaEnv, own_hitboxes: dict[int, int]) -> PreparedStart:
        """Draw and check a start. `own_hitboxes` has the hitbox of each team that a guest plays."""
        name, (blue, orange), rng, on_skip = request
        for _ in range(_MOST_DRAWS):
            try:
                return self._draw(name, (blue, orange), rng, env, own_hitboxes)
            except BadStartError as error:
                if on_skip is None:
                    raise
                on_skip(error.explain(name))
                problem = str(error)
        raise UserError(
            f"The start {name!r} could not be played in any of {_MOST_DRAWS} draws for {blue}v{orange}. "
            f"In the last, {problem}. Correct {TABLE}.starts.{name}."
        )

    def find_out_who_makes_cars(self, env: ArenaEnv) -> None:
        """Find out which mutators create cars, by applying each to an empty field."""
        for part in self.parts.values():
            if isinstance(part, Mutator) and part.makes_cars is None:
                empty_field = setup_of_start(Start.kickoff(0, 0, np.random.default_rng(0)), self.physics)
                state = game_state_for(empty_field, with_cars=False)
                with global_generators_restored(), suppress(Exception):  # one that needs cars may fail here
                    part.instances[env.row].apply(state, dict(env.shared_info))
                part.makes_cars = bool(state.cars)

    def _draw(
        self, name: str, sizes: tuple[int, int], rng: np.random.Generator, env: ArenaEnv, own_hitboxes: dict[int, int]
    ) -> PreparedStart:
        part = self.parts[name]
        began = time.perf_counter()
        start = Start.kickoff(*sizes, rng)
        start.clock[...] = self._config.match_seconds
        start.follow(self.physics)
        hitboxes = [HITBOXES.index(hitbox) for hitbox in self._config.hitboxes]
        start.hitbox[:] = rng.choice(hitboxes, sum(sizes)) if len(hitboxes) > 1 else hitboxes[0]
        if isinstance(part, ArrayPart):
            _apply_checked(part, name, start, rng)
        setup = setup_of_start(start, self.physics)
        if isinstance(part, Mutator):  # it is given a kickoff with the episode's cars, unless it makes its own
            state = game_state_for(setup, with_cars=not part.makes_cars)
            part.instances[env.row].apply(state, env.shared_info)
            setup = setup_of(state, self.physics, part.name)
        self._check_cars(setup, name)
        teams = setup.cars["team"]
        agents = list(state.cars) if isinstance(part, Mutator) else agent_names(teams.tolist())
        for team, hitbox in own_hitboxes.items():
            setup.cars["hitbox"][teams == team] = hitbox
        problem = what_is_not_finite(setup) or what_is_wrong(setup)
        part.seconds += time.perf_counter() - began
        if problem:
            raise BadStartError(problem)
        scoreboard = np.array([*start.score, start.clock, 0], np.float64) * (self._config.match_seconds > 0)
        return PreparedStart(self._fingerprints[name], setup, agents, scoreboard)

    def _check_cars(self, setup: Setup, name: str) -> None:
        teams = setup.cars["team"].tolist()
        hitboxes = setup.cars["hitbox"].tolist()
        blue = teams.count(0)
        orange = teams.count(1)
        if blue + orange < len(teams):
            raise UserError(f"The start {name!r} set the teams to {teams}. Use 0 for blue and 1 for orange.")
        if not teams or max(blue, orange) > self._team_size:
            raise UserError(
                f'{TABLE}.starts.{name} has made a {blue}v{orange}. Add "{blue}v{orange}" to {TABLE}.teams.'
            )
        if not 0 <= min(hitboxes) <= max(hitboxes) < len(HITBOXES):
            raise UserError(f"The start {name!r} set hitbox to {hitboxes}. Number them from 0: {', '.join(HITBOXES)}.")


def _apply_checked(part: ArrayPart, name: str, start: Start, rng: np.random.Generator) -> None:
    given = dict(vars(start))
    part.function(start, rng)
    for field, value in list(vars(start).items()):
        if field not in given:
            raise UserError(f"The start {name!r} set {field}, which a start does not have. {suggestion(field, given)}")
        if value is not given[field]:
            if np.shape(value) != given[field].shape:
                shapes = {each: array.shape for each, array in given.items()}
                raise UserError(f"The start {name!r} set {field} to {value!r}. Keep these shapes: {shapes}.")
            setattr(start, field, np.asarray(value))
    if not np.isfinite(np.concatenate(list(vars(start).values()), axis=None)).all():
        field = next(field for field, value in vars(start).items() if not np.isfinite(value).all())
        raise BadStartError(f"start.{field} is not finite")
