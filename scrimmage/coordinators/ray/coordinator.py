"""`coordinator.kind = "ray"`: sends the collectors weights and lineups, and brings back what they have played."""

import logging
import time
from contextlib import closing
from typing import Any

from scrimmage.config.run import RunConfig
from scrimmage.controller.remote import RemoteCollectors
from scrimmage.coordinators.collectors.collector import CollectRequest
from scrimmage.coordinators.collectors.editions import Editions
from scrimmage.coordinators.ray.cluster import connected
from scrimmage.coordinators.ray.fleet import Fleet, Member
from scrimmage.coordinators.ray.job import Job, describe_job
from scrimmage.coordinators.ray.messages import CollectResult
from scrimmage.core.lineups import draw_seed
from scrimmage.core.state import make_generator
from scrimmage.training.session import HostSession

log = logging.getLogger(__name__)

_CALL_SECONDS = 0.5  # a collector holds no more than this much play
_LATE_SECONDS = 3.0  # after this, training goes on without waiting for it
_GATHERING_SECONDS = 10.0
_POLL_SECONDS = 0.1


def coordinate(session: HostSession, config: RunConfig) -> None:
    """Run the session to its end, with the games in Ray's collectors."""
    collectors = RemoteCollectors(session.controller, config.coordinator.max_lag)
    if session.is_over:
        with session:
            return
    with connected(config.coordinator) as ray:
        dispatcher = Dispatcher(ray, session, collectors, config)
        with closing(dispatcher), session:  # the last save comes before the collectors close
            dispatcher.run()


class Dispatcher:
    """Carries the messages. What they say is up to `RemoteCollectors`."""

    def __init__(self, ray: Any, session: HostSession, collectors: RemoteCollectors, config: RunConfig) -> None:
        self._session = session
        self._collectors = collectors
        self._config = config
        self._rng = make_generator(config.seed, f"collectors from step {session.controller.steps}")
        self._job = describe_job(config, session.recipe, session.controller.spec, collectors)
        self._editions = Editions(ray.put)
        self._fleet = Fleet(ray, config.coordinator, self._job_for)

    def run(self) -> None:
        session = self._session
        may_lag = self._config.coordinator.max_lag > 0
        self._fleet.start(lambda: session.controls.stop)
        session.stopwatch.restart(session.controller.steps)
        while not session.is_over or self._awaited():
            self._fleet.keep_up_strength()
            self._dispatch()
            self._receive()
            if may_lag:
                self._dispatch()  # so that they play during the update
            elif self._collectors.has_enough() and self._awaited():
                continue  # the update would make the others' steps too old
            session.advance()
        deadline = time.monotonic() + _GATHERING_SECONDS  # for the late ones too
        while self._busy() and time.monotonic() < deadline:
            self._receive()

    def close(self) -> None:
        self._fleet.close()

    def _busy(self) -> list[Member]:
        return [member for member in self._fleet.working if member.call is not None]

    def _awaited(self) -> list[Member]:
        """Those that are busy, and not yet late."""
        now = time.monotonic()
        return [member for member in self._busy() if now - member.called_at < _LATE_SECONDS]

    def _dispatch(self) -> None:
        """Give work to each idle collector."""
        if self._session.is_over:
            return
        self._session.stopwatch.enter("acting")
        working = self._fleet.working
        idle = [member for member in working if member.call is None]
        quota = self._collectors.quota(
            working=[member.account for member in working],
            awaited=[member.account for member in self._awaited()],
            idle=len(idle),
        )
        if quota is None:
            return
        for member in idle:
            assignment = self._collectors.assign(member.account, quota)
            if assignment is not None:
                actors = self._editions.changes(member.editions, assignment.actors, self._collectors.actor_names())
                request = CollectRequest(actors, assignment.new_lineups, assignment.shared, quota, _CALL_SECONDS)
                member.call = member.handle.collect.remote(request)
                member.called_at = time.monotonic()

    def _receive(self) -> None:
        """Take in the results that have come. A collector's error is raised only after all of them."""
        self._session.stopwatch.enter("games")
        answers = self._fleet.answers(_POLL_SECONDS)
        self._session.stopwatch.enter("acting")
        for member, result in answers:
            if result is None:
                self._lose(member)
            else:
                self._take(member, result)
        for _, result in answers:
            if result is not None and result.error is not None:
                raise result.error

    def _take(self, member: Member, result: CollectResult) -> None:
        self._collectors.take(member.account, result.rollouts, result.episodes, len(self._fleet.working))
        for warning in result.warnings:
            log.warning("A collector says: %s", warning)

    def _lose(self, member: Member) -> None:
        self._collectors.lose(member.account)
        if not self._fleet.working:
            self._session.controls.save = True  # if the head is gone, Ray will end this process

    def _job_for(self, collectors: int) -> Job:
        return self._job._replace(games=self._config.games_for_each_of(collectors), seed=draw_seed(self._rng))
