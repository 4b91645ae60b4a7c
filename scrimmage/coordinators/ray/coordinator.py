"""`coordinator.kind = "ray"`: hands out weights and lineups, and takes in what the collectors have played."""

import logging
import math
import re
import time
import zlib
from collections.abc import Hashable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from scrimmage.buffers.trajectories import OPEN, Trajectories
from scrimmage.config.run import RunConfig
from scrimmage.coordinators.ray.actors import describe, edition_of
from scrimmage.coordinators.ray.cluster import connected
from scrimmage.coordinators.ray.fleet import Fleet, Member
from scrimmage.coordinators.ray.messages import CollectRequest, CollectResult, Job
from scrimmage.core.lineups import EpisodeResult, Lineup, draw_seed
from scrimmage.core.shipping import pack
from scrimmage.core.state import make_generator
from scrimmage.core.timesteps import DRAW
from scrimmage.training.session import Session

log = logging.getLogger(__name__)

_CALL_SECONDS = 0.5  # a collector holds no more than this much play
_LATE_SECONDS = 3.0  # after this, training goes on without waiting for it
_GATHERING_SECONDS = 10.0
_DROPPED = -1  # in place of a cut's number


def coordinate(session: Session, config: RunConfig) -> None:
    session.controller.set_present(np.arange(config.games), False)
    if session.is_over:
        with session:
            return
    with connected(config.coordinator) as ray, closing(dispatcher := Dispatcher(ray, session, config)), session:
        dispatcher.run()


class Dispatcher:
    def __init__(self, ray: Any, session: Session, config: RunConfig) -> None:
        self._ray, self._session, self._controller, self._config = ray, session, session.controller, config
        self._rng = make_generator(config.seed, f"collectors from step {self._controller.steps}")
        self._job, self._stored = self._describe_the_job(), dict[str, tuple[Hashable, Any]]()
        self._first_steps = self._controller.steps
        self._fleet = Fleet(ray, config.coordinator, self._job_for)

    def run(self) -> None:
        session = self._session
        self._fleet.start(lambda: session.controls.stop)
        session.stopwatch.restart(self._controller.steps)
        while not session.is_over or self._awaited():
            self._fleet.keep_up_strength()
            if not session.is_over:
                self._dispatch()
            self._receive()
            if self._config.coordinator.max_lag and not session.is_over:
                self._dispatch()  # so that they play during the update
            is_in_step = not self._config.coordinator.max_lag
            if not (is_in_step and self._controller.has_enough and self._awaited()):
                session.advance()
        deadline = time.monotonic() + _GATHERING_SECONDS  # for the late ones too
        while any(member.call is not None for member in self._fleet.working) and time.monotonic() < deadline:
            self._receive()

    def close(self) -> None:
        self._fleet.close()

    def _awaited(self) -> list[Member]:
        now = time.monotonic()
        return [each for each in self._fleet.working if each.call is not None and now - each.called_at < _LATE_SECONDS]

    def _dispatch(self) -> None:
        self._session.stopwatch.enter("acting")
        controller, working = self._controller, self._fleet.working
        controller.games = sum(member.games for member in working)
        idle = [member for member in working if member.call is None]
        if not idle or not all((quota := self._quota(len(idle))).values()):
            return
        for member in idle:
            lineups = self._deal_to(member)
            if member.lineups:
                request = CollectRequest(
                    self._actors_for(member), lineups, controller.shared_values, quota, _CALL_SECONDS
                )
                member.quota, member.versions = (
                    quota,
                    {role: controller.actors[role].version for role in controller.spec.roles},
                )
                member.call, member.called_at = member.handle.collect.remote(request), time.monotonic()

    def _quota(self, idle: int) -> dict[str, int]:
        """In step, the idle share what the iteration lacks and no other is at work on."""
        controller, awaited = self._controller, self._awaited()
        if controller.matchmaker.in_rounds:
            return {}
        if self._config.coordinator.max_lag:
            return {role: math.ceil(steps / len(self._fleet.working)) for role, steps in controller.wanted.items()}
        least = int(controller.steps == self._first_steps)  # a resume may begin with a full iteration
        lacking = {
            role: steps - controller.collector.recorders[role].steps - sum(member.quota[role] for member in awaited)
            for role, steps in controller.wanted.items()
        }
        return {role: max(math.ceil(steps / idle), least) for role, steps in lacking.items()}

    def _deal_to(self, member: Member) -> list[Lineup]:
        """A lineup for each game, and spares for those that end before the next call."""
        matchmaker, lineups = self._controller.matchmaker, list[Lineup]()
        spares = member.ended_last_time // 2 if matchmaker.in_rounds else member.games // 4 + 2 * member.ended_last_time
        if matchmaker.in_rounds and not member.lineups:
            spares = 0  # at a round's start, every collector should get its share
        while len(member.lineups) < member.games + spares and (lineup := matchmaker.next_lineup()):
            member.lineups[lineup.id] = lineup
            lineups.append(lineup)
        return lineups

    def _actors_for(self, member: Member) -> dict[str, Any]:
        """Each edition goes into Ray's store once, and to each collector once."""
        actors = self._controller.actors
        changes: dict[str, Any] = dict.fromkeys(member.editions.keys() - actors.keys())
        self._stored = {name: stored for name, stored in self._stored.items() if name in actors}
        member.editions = {name: edition for name, edition in member.editions.items() if name in actors}
        needed = {
            each.actor: role
            for lineup in member.lineups.values()
            for role, side in lineup.players.items()
            for each in side
        }
        for name, role in needed.items():
            edition = edition_of(actors[name])
            if name not in self._stored or self._stored[name][0] != edition:
                self._stored[name] = edition, self._ray.put(describe(actors[name], role))
            if name not in member.editions or member.editions[name] != edition:
                member.editions[name], changes[name] = self._stored[name]
        return changes

    def _receive(self) -> None:
        self._session.stopwatch.enter("games")
        answers = self._fleet.answers(0.1)
        self._session.stopwatch.enter("acting")
        for member, delivery in answers:
            if delivery is None:
                for lineup in member.lineups.values():
                    if lineup.on_trial():  # through no fault of its own, so it keeps its seed and its retries
                        self._controller.tally.count(aborted=True)
                        self._controller.matchmaker.take_back(lineup)
                    else:
                        self._controller.take_result(EpisodeResult(lineup, [], DRAW, {}, aborted=True))
                self._session.controls.save |= not self._fleet.working  # if the head is gone, Ray will end this process
            else:
                self._take(member, delivery)
        for _, delivery in answers:
            if delivery is not None and delivery.error is not None:
                raise delivery.error

    def _take(self, member: Member, delivery: CollectResult) -> None:
        controller = self._controller
        for role, collected in delivery.collected.items():
            cut, rows = member.links.get(role, (None, None))
            if controller.actors[role].version - member.versions[role] > self._config.coordinator.max_lag:
                controller.tally.add_up("steps_dropped", collected.steps)
                member.links[role] = _DROPPED, delivery.in_flight[role]
                continue
            if cut == _DROPPED and rows is not None and isinstance(collected, Trajectories):
                successor = collected.successor.copy()
                successor[: len(rows)] = OPEN  # the actions that were in flight are just as old
                controller.tally.add_up("steps_dropped", collected.steps - int((successor != OPEN).sum()))
                collected = collected._replace(successor=successor)
            recorder = controller.collector.recorders[role]
            places = controller.absorb(role, collected, rows if cut == recorder.cuts else None)
            member.links[role] = recorder.cuts, places[delivery.in_flight[role]]
        controller.tally.add_up("steps_dropped", 0)
        controller.tally.add("collectors", len(self._fleet.working))
        member.ended_last_time = len(delivery.results)
        for result in delivery.results:
            del member.lineups[result.lineup.id]
            controller.take_result(result)
        for warning in delivery.warnings:
            log.warning("A collector says: %s", warning)

    def _describe_the_job(self) -> Job:
        config, league = self._config, self._controller.league
        tables = [config.model_dump(mode="json", include={"game", "policy", "league"})]
        tables += [config.policy_of(role).model_dump() for role in config.roles]
        tables += [state["config"] for bot in (league.snapshots.values() if league else ()) for state in bot.values()]
        stand_ins, files = dict[str, str](), dict[str, bytes]()
        for reference in set(_references_in(tables)):
            relative, own = pack(reference)
            folder = f"{zlib.crc32(reference.removesuffix(relative).encode()):08x}"  # two folders may use one name
            stand_ins[reference] = f"{folder}/{relative}"
            files |= {f"{folder}/{name}": data for name, data in own.items()}
        recipe, recordings = config.recipe.model_dump_json(), dict(self._controller.collector.recordings)
        return Job(recipe, self._controller.spec, recordings, files, stand_ins, config.coordinator.max_failures)

    def _job_for(self, collectors: int) -> Job:
        return self._job._replace(games=self._config.games_for_each_of(collectors), seed=draw_seed(self._rng))


def _references_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _references_in(child)
    elif isinstance(node, str) and re.fullmatch(r".+\.py:\w+", node) and Path(node.rpartition(":")[0]).is_absolute():
        yield node
