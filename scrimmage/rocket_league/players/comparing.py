"""Tells whether two views are the same.

Views with the same `definition` are. Different code may mean the same too, so `compare` runs both in random play.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array
from scrimmage.games.factory import blamed_on_the_game
from scrimmage.games.generators import global_generators_restored
from scrimmage.rocket_league.game.setups import setup_of_start
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.actions import Actions, random_actions
from scrimmage.rocket_league.parts.starts import basic as starts
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_simulator import RocketSimSimulator
from scrimmage.rocket_league.physics.setups import Setup
from scrimmage.rocket_league.players.adapter import ViewAdapter
from scrimmage.rocket_league.players.guests import finder_for
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.game_states import game_state_of
from scrimmage.rocket_league.rlgym.parts import Parser

_ACTIONS_A_START = 15
_ACTIONS_WITH_READY_PARTS = 2  # which depend only on the moment


class Comparison(NamedTuple):
    """What two views showed the same cars, each [rows, size], and whether their actions and masks agreed."""

    first_obs: Array
    second_obs: Array
    act_alike: bool
    mask_alike: bool  # also true if only one has masks

    def share_seen_alike(self, columns: Array | slice = slice(None)) -> float:
        """The share of the rows in which the first view's observation is these columns of the second's."""
        second = self.second_obs[:, columns]
        if second.shape != self.first_obs.shape:
            return 0.0
        return float(np.isclose(self.first_obs, second, rtol=1e-4, atol=1e-4).all(axis=1).mean())


def definition(view: View) -> tuple[object, ...]:
    """Equal for two views whose parts have the same definitions, and that both mirror or both do not."""
    return [part_definition(view, key) for key in view.parts], view.mirror


def part_definition(view: View, key: str) -> tuple[object, ...] | None:
    """Equal for two parts that are the same code with the same arguments, wherever their files are."""
    spec = view.parts.get(key)
    return spec and (spec.function.rpartition("/")[2], spec.kwargs, view.code.get(spec.function))


def are_equivalent(first: View, second: View) -> bool:
    """Whether both give the same observations, masks and controls, as an RLGym env and its port do."""
    found = compare(first, second)
    return found is not None and found.act_alike and found.mask_alike and found.share_seen_alike() == 1


def act_alike(first: View, second: View) -> bool:
    """Whether each action means the same controls in the views of two saved policies."""
    if first.role.action != second.role.action or first.mirror != second.mirror:
        return False
    if part_definition(first, "actions") == part_definition(second, "actions"):
        return True
    found = compare(first, second)
    return found is not None and found.act_alike


def compare(first: View, second: View) -> Comparison | None:
    """Run both views in one arena, with the smaller one's teams or else the larger one's. None if neither size works.

    Both act at the second one's tick_skip, where their parts allow that.
    """
    if first.actions.is_ready:
        first = replace(first, tick_skip=second.tick_skip)
    for size in sorted({min(view.team_size, MOST_CARS_A_TEAM) for view in (first, second)}):
        with suppress(Exception), global_generators_restored():  # a user's part may fail in any way on other teams
            return _side_by_side(first, second, size)
    return None


def spaces_of(view: View) -> RoleSpec:
    """The spaces that the view's parts produce. They may differ from `view.role`, which its policy takes."""
    with blamed_on_the_game(), global_generators_restored():
        arena = _Arena([replace(view, spaces=None)], view.trial_team_size)
        next(arena.moments())
    return arena.adapters[0].loaded_view.role


def actions_of(view: View) -> Actions | Parser:
    """The view's loaded table or parser, which turns actions into controls."""
    return ViewAdapter(view, ArenaState(1, 1), finder_for(view)).loaded_view.actions


def _side_by_side(first: View, second: View, size: int) -> Comparison:
    arena = _Arena([first, second], size)
    firsts, seconds = [], []
    acts_alike = masks_alike = True
    for seen, other_seen in arena.moments():
        firsts.append(seen["obs"])
        seconds.append(other_seen["obs"])
        if seen["mask"].size and other_seen["mask"].size:
            masks_alike &= np.array_equal(seen["mask"], other_seen["mask"])
        acts_alike &= arena.act()
    acts_alike = acts_alike and arena.have_the_same_choices()
    return Comparison(np.concatenate(firsts), np.concatenate(seconds), acts_alike, masks_alike)


class _Arena:
    """One arena, which all the views observe. The first one drives."""

    def __init__(self, views: list[View], size: int) -> None:
        self._size = size
        self._rng = np.random.default_rng(0)
        self._simulator = RocketSimSimulator(1, size)
        self._state = ArenaState(1, size)
        self._the_arena = np.ones(1, np.bool_)
        self._every_car = np.ones((1, 2 * size), np.bool_)
        self._ticks = views[0].tick_skip
        are_ready = all(view.has_only_ready_parts for view in views)
        self._actions_a_start = _ACTIONS_WITH_READY_PARTS if are_ready else _ACTIONS_A_START
        self.adapters = [ViewAdapter(view, self._state, finder_for(view)) for view in views]

    def moments(self) -> Iterator[list[Columns]]:
        """What each view shows. Call `act` between two moments."""
        state = self._state
        for setup in _starts(self._size, self._rng):
            self._simulator.set(0, setup, self._rng)
            for number in range(self._actions_a_start):
                state.read(self._simulator, self._the_arena)
                state.ticks[0] = number * self._ticks
                seen = []
                for adapter in self.adapters:
                    adapter.seed(0, number)
                    seen.append(adapter.observe(self._every_car, np.array([number == 0]), self._game_state))
                yield seen

    def act(self) -> bool:
        """Play a random action. Returns whether it means the same controls in both views."""
        actions = random_actions(self.adapters[0].loaded_view.role.action, 2 * self._size, self._rng)
        controls, are_alike = self._controls(actions)
        self._state.remember(self._the_arena)
        self._state.controls[0] = controls[:, -1]
        self._simulator.advance(controls[None, :, -1:].repeat(self._ticks, axis=2), np.array([self._ticks]))
        return are_alike

    def have_the_same_choices(self) -> bool:
        """Try every choice at the last moment, since two tables may differ in one row."""
        space = self.adapters[0].loaded_view.role.action
        shape = (2 * self._size, space.width)
        choices = range(max(space.choices, default=0))
        return all(self._controls((np.full(shape, each) % space.choices).astype(space.dtype))[1] for each in choices)

    def _game_state(self, row: int) -> object:
        return game_state_of(self._simulator.get(row), self._state, row)

    def _controls(self, actions: Array) -> tuple[Array, bool]:
        """The first view's controls for these actions, and whether the second's are the same."""
        first, second = self.adapters
        controls = first.controls(actions, self._every_car)
        if first.loaded_view.role.action != second.loaded_view.role.action:
            return controls, False
        ticks = slice(None) if first.view.tick_skip == second.view.tick_skip else slice(-1, None)
        return controls, np.allclose(controls[:, ticks], second.controls(actions, self._every_car)[:, ticks])


def _starts(size: int, rng: np.random.Generator) -> list[Setup]:
    """A kickoff and scattered cars. Random play would not come to a touch or a demolition, so they are set up."""
    kickoff, scattered, touch, demolition = (starts.Start.kickoff(size, size, rng) for _ in range(4))
    for start in (scattered, demolition):
        starts.random(start, rng)
        start.pad_timers[:] = rng.uniform(0, 4, len(start.pad_timers))
    touch.position[0, :2] = 20, -600
    touch.velocity[0, 1] = 2300
    touch.angles[0, 1] = np.pi / 2
    setups = [setup_of_start(start, Physics()) for start in (kickoff, scattered, touch, demolition)]
    setups[-1].cars["respawn_timer"][-1] = 0.5
    return setups
