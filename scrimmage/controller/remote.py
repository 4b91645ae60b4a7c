"""The controller's side of collectors that run elsewhere: what each is asked for, and what becomes of its steps."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scrimmage.buffers.recorder import HostRollout
from scrimmage.buffers.recording import Collected, Recording
from scrimmage.controller.agent_controller import AgentController
from scrimmage.core.lineups import EpisodeResult, Lineup
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import DRAW
from scrimmage.policies.actors import Actor


class Link(NamedTuple):
    """How a collector's next rollout joins its last, which ended with some actions in flight."""

    rollout: int | None  # the number of the controller's rollout that the last went into; None if it was dropped
    rows: Array  # where those actions stand in it


@dataclass(eq=False)
class Account:
    """What one collector holds."""

    games: int = 0  # none until it has opened them
    lineups: dict[int, Lineup] = field(default_factory=dict)  # by id: those that it plays, and its spares
    quota: dict[str, int] = field(default_factory=dict)  # by role: the steps that it was last asked for
    versions: dict[str, int] = field(default_factory=dict)  # by role: the policies that it was given for them
    links: dict[str, Link] = field(default_factory=dict)
    episodes_last_time: int = 0


class Assignment(NamedTuple):
    """What a collector needs for its next stretch of play."""

    new_lineups: list[Lineup]
    actors: dict[str, tuple[Actor, str]]  # see `actors_in`
    shared: dict[str, float]


def actors_in(lineups: Iterable[Lineup], controller: AgentController) -> dict[str, tuple[Actor, str]]:
    """By name: each actor that these lineups name, and the role that it plays."""
    roles = {player.actor: role for lineup in lineups for role, teams in lineup.players.items() for player in teams}
    return {name: (controller.actors[name], role) for name, role in roles.items()}


class RemoteCollectors:
    """All that a coordinator with collectors of its own may ask of the controller. It knows no transport.

    A rollout is dropped if its policy is more than `max_lag` updates old.
    """

    def __init__(self, controller: AgentController, max_lag: int) -> None:
        self._controller = controller
        self._max_lag = max_lag
        self._first_steps = controller.steps
        controller.set_present(np.arange(controller.games), False)  # the controller's own collector plays none

    def recordings(self) -> dict[str, Recording]:
        """What a collector must keep for each role."""
        return {role: updater.learner.recording for role, updater in self._controller.updaters.items()}

    def league_snapshots(self) -> list[State]:
        """The stored networks that a collector may be asked to rebuild."""
        league = self._controller.league
        return [network for bot in league.snapshots.values() for network in bot.values()] if league else []

    def actor_names(self) -> set[str]:
        """A collector may forget any other actor."""
        return set(self._controller.actors)

    def has_enough(self) -> bool:
        """Whether a role's next update could begin."""
        wanted = self._controller.steps_wanted
        return any(self._controller.collector.steps_recorded(role) >= steps > 0 for role, steps in wanted.items())

    def quota(self, working: Collection[Account], awaited: Collection[Account], idle: int) -> dict[str, int] | None:
        """The steps to ask of each idle collector, by role, or None if they should wait. A round sets no limit."""
        controller = self._controller
        controller.games = sum(account.games for account in working)
        if not idle:
            return None
        if controller.matchmaker.in_rounds:
            return {}
        if self._max_lag:
            return {role: math.ceil(steps / len(working)) for role, steps in controller.steps_wanted.items()}

        # With no lag, the idle share what the iteration lacks and no other is at work on.
        least = int(controller.steps == self._first_steps)  # a resume may begin with a full iteration
        quota = {}
        for role, wanted in controller.steps_wanted.items():
            promised = sum(account.quota[role] for account in awaited)
            lacking = wanted - controller.collector.steps_recorded(role) - promised
            quota[role] = max(math.ceil(lacking / idle), least)
        return quota if all(quota.values()) else None

    def assign(self, account: Account, quota: dict[str, int]) -> Assignment | None:
        """A lineup for each of its games, and spares for those that will end. None if it has nothing to play."""
        controller = self._controller
        new_lineups = []
        wanted = account.games + self._spares(account)
        while len(account.lineups) < wanted and (lineup := controller.matchmaker.next_lineup()):
            account.lineups[lineup.id] = lineup
            new_lineups.append(lineup)
        if not account.lineups:
            return None
        account.quota = quota
        account.versions = {role: controller.actors[role].version for role in controller.spec.roles}
        return Assignment(new_lineups, actors_in(account.lineups.values(), controller), controller.shared_values)

    def take(
        self,
        account: Account,
        rollouts: Mapping[str, tuple[Collected, Array]],
        results: Collection[EpisodeResult],
        collectors: int,
    ) -> None:
        """Take in what a collector has played: each role's `Collector.take_rollout`, and the ended episodes."""
        controller = self._controller
        for role, (rollout, in_flight) in rollouts.items():
            steps_before = controller.role_steps[role]
            account.links[role] = self._absorb(account, role, rollout, in_flight)
            steps_kept = controller.role_steps[role] - steps_before
            controller.tally.add_up("steps_dropped", rollout.steps - steps_kept)
        controller.tally.add("collectors", collectors)
        account.episodes_last_time = len(results)
        for result in results:
            del account.lineups[result.lineup.id]
            controller.take_result(result)

    def lose(self, account: Account) -> None:
        """The collector is gone, and its episodes with it."""
        for lineup in account.lineups.values():
            aborted = EpisodeResult(lineup, [], DRAW, {}, aborted=True)
            if lineup.on_trial():  # through no fault of its own, so it keeps its seed and its retries
                self._controller.tally.add_episode(aborted)
                self._controller.matchmaker.take_back(lineup)
            else:
                self._controller.take_result(aborted)

    def _spares(self, account: Account) -> int:
        if not self._controller.matchmaker.in_rounds:
            return account.games // 4 + 2 * account.episodes_last_time
        if not account.lineups:
            return 0  # at a round's start, every collector should get its share
        return account.episodes_last_time // 2

    def _absorb(self, account: Account, role: str, rollout: Collected, in_flight: Array) -> Link:
        controller = self._controller
        if controller.actors[role].version - account.versions[role] > self._max_lag:
            return Link(None, in_flight)
        recorder = controller.collector.recorders[role]
        link = account.links.get(role)
        if link and link.rollout is None and isinstance(rollout, HostRollout):
            rollout = rollout.without_first_steps(len(link.rows))  # those actions are as old as the dropped rollout
        carried = link.rows if link and link.rollout == recorder.rollouts_taken else None
        places = recorder.absorb(rollout, carried)  # type: ignore[arg-type]  # both follow the role's Recording
        controller.role_steps[role] += rollout.steps
        controller.collector.ticks += 1
        return Link(recorder.rollouts_taken, places[in_flight])
