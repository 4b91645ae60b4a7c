"""The controller's side of workers that act: it lends each a range of its games, and they play in rounds.

Nothing here depends on a clock, or on which worker answers first, so a run is repeatable. Before a save the games
come home, so a checkpoint is the same as one of a controller that acts itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scrimmage.buffers.recording import Recording
from scrimmage.controller.agent_controller import AgentController
from scrimmage.controller.collector import Collector, Safeguards
from scrimmage.controller.game_states import join_games, take_games
from scrimmage.controller.remote import Assignment, actors_in
from scrimmage.core.lineups import EpisodeResult, Lineup, draw_seed
from scrimmage.core.state import State
from scrimmage.core.timesteps import DRAW

PART = "workers"  # of a checkpoint


@dataclass(eq=False)
class Loan:
    """The games of one worker."""

    games: range
    lineups: dict[int, Lineup] = field(default_factory=dict)  # by id: those being played and, in a round, the spares
    episodes_last_time: int = 0
    outliers: State = field(default_factory=dict)  # of its guard, when it was last heard of


class Round(NamedTuple):
    """What the workers are to play next. The lists have an entry for each."""

    assignments: list[Assignment]
    seeds: list[int]  # for sampling its actions
    quota: dict[str, int]  # by role: a worker stops when it has this many steps


class LentGames:
    """All that the coordinator of workers that act may ask of the controller. It knows no transport."""

    def __init__(self, controller: AgentController, workers: int, saved: State | None) -> None:
        self._controller = controller
        self._collector = controller.collector
        count = controller.games // workers
        outliers = self._collector.outliers.state_dict()
        self.loans = [
            Loan(range(first, first + count), outliers=outliers) for first in range(0, controller.games, count)
        ]
        if saved and len(saved["loans"]) == workers:
            for loan, state in zip(self.loans, saved["loans"], strict=True):
                loan.episodes_last_time = state["episodes_last_time"]
                loan.outliers = state["outliers"]

    def recordings(self) -> dict[str, Recording]:
        """What a worker must keep for each role."""
        return {role: updater.learner.recording for role, updater in self._controller.updaters.items()}

    def safeguards(self) -> Safeguards:
        return self._collector.safeguards

    def actor_names(self) -> set[str]:
        """A worker may forget any other actor."""
        return set(self._controller.actors)

    def hand_out(self) -> list[State]:
        """For each worker, the `state_dict` with which its collector begins. Call this once the replay is over."""
        games = self._collector.games_state()
        states = []
        for loan in self.loans:
            seated = self._collector.lineups[loan.games.start : loan.games.stop]
            loan.lineups = {lineup.id: lineup for lineup in seated if lineup}
            recorders = {role: each.lend(self._seats_of(loan)) for role, each in self._collector.recorders.items()}
            states.append({"recorders": recorders, "games": take_games(games, loan.games)})
        return states

    def next_round(self) -> Round:
        """A lineup for each game that has none, and then spares for the episodes that will end."""
        controller = self._controller
        new_lineups = [self._top_up(loan, len(loan.games)) for loan in self.loans]
        assignments = []
        for loan, lineups in zip(self.loans, new_lineups, strict=True):
            lineups += self._top_up(loan, len(loan.games) + self._spares(loan))
            actors = actors_in(loan.lineups.values(), controller)
            assignments.append(Assignment(lineups, actors, controller.shared_values))
        seeds = [draw_seed(self._collector.acting.rng) for _ in self.loans]

        quota = {}
        if not controller.matchmaker.in_rounds:  # a generation ends with its last episode, however many steps it has
            for role, wanted in controller.steps_wanted.items():
                lacking = wanted - self._collector.steps_recorded(role)
                quota[role] = max(math.ceil(lacking / len(self.loans)), 1)
        return Round(assignments, seeds, quota)

    def take_steps(self, loan: Loan, recorders: dict[str, State]) -> None:
        """Take in the `state_dict` of each of a worker's recorders."""
        for role, state in recorders.items():
            steps_before = self._collector.steps_recorded(role)
            self._collector.recorders[role].catch_up(self._seats_of(loan), state)
            self._controller.role_steps[role] += self._collector.steps_recorded(role) - steps_before
        self._collector.ticks += 1

    def take_episodes(self, loan: Loan, results: Sequence[EpisodeResult], unused: Sequence[int]) -> None:
        """Take in those that have ended. The spares that are `unused`, by id, go back to the matchmaker."""
        for lineup_id in reversed(unused):
            self._controller.matchmaker.take_back(loan.lineups.pop(lineup_id))
        loan.episodes_last_time = len(results)
        for result in results:
            del loan.lineups[result.lineup.id]
            self._controller.take_result(result)

    def lose(self, loan: Loan) -> None:
        """The worker is gone, and its open episodes with it."""
        for recorder in self._collector.recorders.values():
            recorder.abandon(self._seats_of(loan))
        lineups = list(loan.lineups.values())
        spares = [lineup.id for lineup in lineups[len(loan.games) :]]
        aborted = [EpisodeResult(lineup, [], DRAW, {}, aborted=True) for lineup in lineups[: len(loan.games)]]
        self.take_episodes(loan, aborted, spares)

    def bring_home(self, states: Sequence[State | None]) -> None:
        """Before a save: each worker's `games_state`, or None for one that has no episode."""
        whole = join_games([state or self._no_episodes(loan) for loan, state in zip(self.loans, states, strict=True)])
        self._collector.load_games(whole)

    def state_dict(self) -> State:
        """The little that a controller which acts itself does not have."""
        loans = [{"episodes_last_time": loan.episodes_last_time, "outliers": loan.outliers} for loan in self.loans]
        return {"loans": loans}

    def _seats_of(self, loan: Loan) -> slice:
        max_seats = self._controller.spec.max_seats
        return slice(loan.games.start * max_seats, loan.games.stop * max_seats)

    def _top_up(self, loan: Loan, count: int) -> list[Lineup]:
        """Returns the new lineups."""
        lineups = []
        while len(loan.lineups) < count and (lineup := self._controller.matchmaker.next_lineup()):
            loan.lineups[lineup.id] = lineup
            lineups.append(lineup)
        return lineups

    def _spares(self, loan: Loan) -> int:
        """A game that finds none left waits for the next round."""
        if self._controller.matchmaker.in_rounds:  # few, or one worker would be left with the generation's end
            return loan.episodes_last_time
        return len(loan.games) // 2 + 2 * loan.episodes_last_time

    def _no_episodes(self, loan: Loan) -> State:
        controller = self._controller
        new = Collector(
            controller.spec,
            len(loan.games),
            {},
            lambda: None,
            controller.shared_values,
            np.random.default_rng(0),
            self.recordings(),
            self.safeguards(),
        )
        return new.games_state()
