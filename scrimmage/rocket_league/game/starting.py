"""Draws an episode's start, and checks what its function or its RLGym mutator has set."""

import time
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.state import Array
from scrimmage.games.generators import global_generators_restored
from scrimmage.rocket_league.game.config import RocketLeagueConfig
from scrimmage.rocket_league.game.setups import Setup
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.factory import TABLE, ArrayPart, Parts
from scrimmage.rocket_league.parts.starts.basic import Start
from scrimmage.rocket_league.physics.mutators import HITBOXES
from scrimmage.rocket_league.rlgym.env import Env
from scrimmage.rocket_league.rlgym.game_states import agent_names, game_state_for, setup_of
from scrimmage.rocket_league.rlgym.parts import Mutator


class Opening(NamedTuple):
    """How play begins."""

    setup: Setup
    agents: list[Any]  # what RLGym's parts call the cars
    score: Array  # these two count only at the first kickoff of a match
    clock: float


class Starter:
    """The starts of one stage."""

    def __init__(self, config: RocketLeagueConfig, parts: Parts) -> None:
        self._config = config
        self._team_size = len(parts.state.team) // 2
        self.physics = config.physics
        self.parts = {
            name: parts.load(kinds.START, start.spec(name), f"starts.{name}") for name, start in config.starts.items()
        }
        self.has_mutators = any(isinstance(part, Mutator) for part in self.parts.values())

    def draw_name(self, weights: Array, rng: np.random.Generator) -> str:
        """One of the starts, by their weights."""
        if not weights.any():  # their schedules may all be at 0 for a while
            weights = np.ones_like(weights)
        cumulative = np.cumsum(weights)
        drawn = int(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right"))
        return list(self.parts)[drawn]

    def draw_sizes(self, rng: np.random.Generator) -> tuple[int, int]:
        """Blue's and orange's number of cars."""
        team_sizes = self._config.team_sizes
        return team_sizes[rng.integers(len(team_sizes))]

    def open(self, name: str, sizes: tuple[int, int], rng: np.random.Generator, env: Env) -> Opening:
        """Set up the start of this name."""
        part = self.parts[name]
        began = time.perf_counter()
        start = Start.kickoff(*sizes, rng)
        start.clock[...] = self._config.match_seconds
        hitboxes = [HITBOXES.index(hitbox) for hitbox in self._config.hitboxes]
        start.hitbox[:] = rng.choice(hitboxes, sum(sizes)) if len(hitboxes) > 1 else hitboxes[0]
        if isinstance(part, ArrayPart):
            _apply_checked(part, name, start, rng)
        setup = Setup.of_start(start, self.physics)
        agents = agent_names(setup.teams)
        if isinstance(part, Mutator):
            setup, agents = self._mutated(part, setup, env)
        part.seconds += time.perf_counter() - began
        return Opening(setup, agents, start.score, float(start.clock))

    def _mutated(self, mutator: Mutator, kickoff: Setup, env: Env) -> tuple[Setup, list[Any]]:
        """A mutator is given a kickoff with the episode's cars, unless it is one that makes its own."""
        state = game_state_for(kickoff, with_cars=not mutator.makes_cars)
        mutator.instances[env.row].apply(state, env.shared_info)
        setup = setup_of(state, self.physics, mutator.name)
        blue = setup.teams.count(0)
        orange = setup.teams.count(1)
        if not setup.teams or max(blue, orange) > self._team_size:
            raise UserError(
                f'{TABLE}.{mutator.name} has made a {blue}v{orange}. Add "{blue}v{orange}" to {TABLE}.teams.'
            )
        return setup, list(state.cars)

    def find_out_who_makes_cars(self, env: Env) -> None:
        """Try each mutator on a field with no cars."""
        empty_field = Setup.of_start(Start.kickoff(0, 0, np.random.default_rng(0)), self.physics)
        for part in self.parts.values():
            if isinstance(part, Mutator) and part.makes_cars is None:
                state = game_state_for(empty_field, with_cars=False)
                with global_generators_restored(), suppress(Exception):  # one that needs cars may well fail here
                    part.instances[env.row].apply(state, dict(env.shared_info))
                part.makes_cars = bool(state.cars)


def _apply_checked(part: ArrayPart, name: str, start: Start, rng: np.random.Generator) -> None:
    shapes = {field: array.shape for field, array in vars(start).items()}
    part.function(start, rng)
    for field in vars(start).keys() - shapes.keys():
        raise UserError(f"The start {name!r} set {field}, which a start does not have. {suggestion(field, shapes)}")
    for field, value in list(vars(start).items()):
        if np.shape(value) != shapes.get(field) or not np.isfinite(value).all():
            raise UserError(f"The start {name!r} set {field} to {value!r}. Set finite values in: {shapes}.")
        setattr(start, field, np.asarray(value))
    if not 0 <= start.hitbox.min() <= start.hitbox.max() < len(HITBOXES):
        raise UserError(f"The start {name!r} set hitbox to {start.hitbox}. Number them from 0: {', '.join(HITBOXES)}.")
