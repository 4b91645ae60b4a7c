"""`coordinator.kind = "ray"`: workers that act, on a Ray cluster. They come and go, and answer in any order."""

import time
from contextlib import closing
from typing import Any

from scrimmage.config.run import RunConfig
from scrimmage.controller.workers.pool import WorkerPool
from scrimmage.controller.workers.weights import WeightCache
from scrimmage.coordinators.ray.actors import RayActor, RayActors
from scrimmage.coordinators.ray.cluster import connected
from scrimmage.training.loop import run_loop
from scrimmage.training.session import HostSession

_REQUEST_SECONDS = 0.5  # a collector holds no more than this much play
_LATE_SECONDS = 3.0  # after this, training goes on without waiting for it
_GATHERING_SECONDS = 10.0
_POLL_SECONDS = 0.1


def coordinate(session: HostSession, config: RunConfig) -> None:
    """Run the session to its end."""
    if session.is_over:
        with session:
            return
    with connected(config.coordinator) as ray:
        workers = RayWorkers(ray, session, config)
        with closing(workers), session:  # the last save comes before the collectors close
            workers.start()
            run_loop(session, workers.collect)
            workers.gather()


class RayWorkers:
    """Carries the pool's messages through Ray, and decides when to wait for a collector."""

    def __init__(self, ray: Any, session: HostSession, config: RunConfig) -> None:
        self._session = session
        self._max_lag = config.coordinator.max_lag
        self._pool = WorkerPool(session.controller, WeightCache(ray.put))
        self._pool.release_own_games()
        self._actors = RayActors(ray, session, config, self._pool)

    def start(self) -> None:
        self._actors.start()
        self._session.begin_collecting()

    def collect(self) -> None:
        """Give work to the idle collectors, and take in the results that come soon."""
        self._actors.grow()
        self._send()
        self._receive()
        if self._max_lag and not self._is_ending():
            self._send()  # so that they play during the update
            return
        while self._awaited() and (self._is_ending() or self._has_enough_steps()):
            self._receive()  # the update would make their steps too old

    def gather(self) -> None:
        """Before the last save, wait a little for the results that are still to come, the late ones too."""
        deadline = time.monotonic() + _GATHERING_SECONDS
        while self._busy() and time.monotonic() < deadline:
            self._receive()

    def close(self) -> None:
        self._actors.close()

    def _send(self) -> None:
        self._session.stopwatch.enter("acting")
        working = self._actors.working
        idle = {actor.worker: actor for actor in working if actor.call is None}
        awaited = [actor.worker for actor in self._awaited()]
        steps = self._pool.steps_lacking(awaited)
        if self._max_lag and idle:  # each plays its share of a whole iteration
            steps = {role: count * len(idle) // len(working) for role, count in self._pool.steps_wanted().items()}
        elif awaited and any(count <= 0 for count in steps.values()):
            return
        for worker, request in self._pool.requests(idle, steps).items():
            idle[worker].collect(request._replace(seconds=_REQUEST_SECONDS))

    def _receive(self) -> None:
        session = self._session
        had_collectors = bool(self._actors.working)
        session.stopwatch.enter("games")
        results = self._actors.results(_POLL_SECONDS)
        session.stopwatch.enter("acting")
        if had_collectors and not self._actors.working:
            session.controls.save = True  # if the head is gone, Ray will end this process
        if results:
            self._pool.note_working([actor.worker for actor in self._actors.working])
        self._pool.receive(results, self._max_lag)

    def _busy(self) -> list[RayActor]:
        return [actor for actor in self._actors.working if actor.call is not None]

    def _awaited(self) -> list[RayActor]:
        """Those that are busy, and not yet late."""
        now = time.monotonic()
        return [actor for actor in self._busy() if now - actor.called_at < _LATE_SECONDS]

    def _has_enough_steps(self) -> bool:
        return any(count <= 0 for count in self._pool.steps_lacking().values())

    def _is_ending(self) -> bool:
        session = self._session
        has_all_steps = session.total_steps is not None and session.controller.steps >= session.total_steps
        return session.controls.stop or has_all_steps
