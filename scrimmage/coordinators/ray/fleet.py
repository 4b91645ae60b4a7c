"""The collectors: starting them, and noticing when they come and go."""

import logging
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from scrimmage.config.run import CoordinatorConfig
from scrimmage.controller.remote import Account
from scrimmage.coordinators.ray.job import Job
from scrimmage.coordinators.ray.messages import CollectResult, program_version
from scrimmage.core.errors import GameError, UserError

log = logging.getLogger(__name__)

STARTING_SECONDS = 120.0
_WAITING_FOR_CPUS_SECONDS = 5.0
_SECONDS_BETWEEN_COUNTS = 2.0
_CLOSING_SECONDS = 2.0
_RESULTS_THAT_PROVE_HEALTH = 100  # for games whose episodes never end


@dataclass(eq=False)
class Member:
    """One collector, as Ray has it."""

    handle: Any
    call: Any  # the one that it has yet to answer, if any
    called_at: float = field(default_factory=time.monotonic)
    is_idle_for_good: bool = False
    results_given: int = 0
    editions: dict[str, Hashable] = field(default_factory=dict)  # of the actors that it has
    account: Account = field(default_factory=Account)


def _actor_class() -> type:
    """Made here so that Ray sends it whole, and it can speak up on a node that lacks Scrimmage."""

    class ScrimmageCollector:
        def open(self, wanted_version: str, stored_job: list[Any]) -> int | str:
            import ray

            try:
                from scrimmage.coordinators.ray import messages, remote

                if (own := messages.program_version()) != wanted_version:
                    raise RuntimeError(f"It has Scrimmage {own}, and the trainer has {wanted_version}.")
                job = ray.get(stored_job[0])
                self._collector = remote.RemoteCollector(job)
                return int(job.games)
            except Exception as error:
                return f"The collector on {ray.util.get_node_ip_address()} cannot start. {error}"

        def collect(self, request: Any) -> Any:
            return self._collector.collect(request)

        def close(self) -> None:
            self._collector.close()

        def stand_idle(self) -> None:
            time.sleep(1e9)

    return ScrimmageCollector


class Fleet:
    """With no number of workers given, it has a collector for each of the cluster's CPUs, as they come and go."""

    def __init__(self, ray: Any, config: CoordinatorConfig, job_for: Callable[[int], Job]) -> None:
        self._ray = ray
        self._config = config
        self._job_for = job_for
        self._version = program_version()
        self._class = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(_actor_class())
        self.members: list[Member] = []
        self._counted_at = 0.0
        self._deaths_in_a_row = 0
        self._largest = 0  # the most members that it has had

    @property
    def working(self) -> list[Member]:
        """Those that have opened their games."""
        return [member for member in self.members if member.account.games]

    def start(self, gives_up: Callable[[], bool]) -> None:
        """Any trouble with the first collectors is an error. With later ones, it is a warning."""
        needed = self._config.workers or 1
        deadline = time.monotonic() + _WAITING_FOR_CPUS_SECONDS
        while (free := int(self._ray.available_resources().get("CPU", 0))) < needed:
            if time.monotonic() > deadline:
                raise UserError(
                    f"The Ray cluster has {free} free CPU(s), and the run needs {needed}. "
                    "Add a node, or lower coordinator.workers."
                )
            time.sleep(0.2)
        self._grow_to(self._config.workers or free)
        deadline = time.monotonic() + STARTING_SECONDS
        while len(self.working) < len(self.members) and not gives_up():
            for member, answer in self._answers(0.1):
                if not isinstance(answer, int):
                    raise UserError(
                        f"{answer}\nEach node needs the same Scrimmage, and the packages that your game imports."
                    )
                member.account.games = answer
            if time.monotonic() > deadline:
                if self.working:
                    return
                raise UserError(
                    f"No collector started within {STARTING_SECONDS:.0f} s. See `ray status` for the reason."
                )

    def answers(self, timeout: float) -> list[tuple[Member, CollectResult | None]]:
        """Each result that is in; and None for each collector that is lost, and has left the fleet."""
        news: list[tuple[Member, CollectResult | None]] = []
        for member, answer in self._answers(timeout):
            if isinstance(answer, Exception):
                raised = isinstance(answer, self._ray.exceptions.RayTaskError)
                self._lose(member, str(answer) if raised else str(answer).strip().splitlines()[-1])
                news.append((member, None))
            elif isinstance(answer, str):
                log.warning("%s Training goes on without it.", answer)
                # It keeps its CPU, so that no other is tried there, until the call fails with its node.
                member.is_idle_for_good = True
                member.call = member.handle.stand_idle.remote()
            elif isinstance(answer, int):
                member.account.games = answer
                log.info("A collector has joined. There are now %d.", len(self.working))
            else:
                member.results_given += 1
                if answer.episodes or member.results_given > _RESULTS_THAT_PROVE_HEALTH:
                    self._deaths_in_a_row = 0
                news.append((member, answer))
        for member in self.working:
            limit = self._config.timeout if member.results_given else max(self._config.timeout, STARTING_SECONDS)
            if member.call is not None and time.monotonic() - member.called_at > limit:
                self._lose(member, f"It was silent for {limit:g} s (coordinator.timeout).")
                news.append((member, None))
        return news

    def keep_up_strength(self) -> None:
        """Replace the lost, and use any new CPUs. Raise if collectors do nothing but die."""
        self._largest = max(self._largest, len(self.members))
        if self._deaths_in_a_row > self._config.max_failures * self._largest:
            raise GameError(
                f"{self._deaths_in_a_row} collectors in a row were lost, and no episode ended. See the warnings."
            )
        if time.monotonic() - self._counted_at > _SECONDS_BETWEEN_COUNTS:
            self._counted_at = time.monotonic()
            workers = self._config.workers
            idle = sum(member.is_idle_for_good for member in self.members)
            self._grow_to(workers + idle if workers else int(self._ray.cluster_resources().get("CPU", 0)))

    def close(self) -> None:
        if calls := [member.handle.close.remote() for member in self.working]:
            self._ray.wait(calls, num_returns=len(calls), timeout=_CLOSING_SECONDS)
        for member in self.members:
            self._ray.kill(member.handle)

    def _grow_to(self, size: int) -> None:
        """Ray holds a collector back until a CPU is free for it."""
        while len(self.members) < size:
            handle = self._class.remote()
            stored_job = [self._ray.put(self._job_for(size))]  # in a list, so that Ray leaves the fetching to `open`
            self.members.append(Member(handle, handle.open.remote(self._version, stored_job)))

    def _answers(self, timeout: float) -> list[tuple[Member, Any]]:
        calls = {member.call: member for member in self.members if member.call is not None}
        if not calls:
            time.sleep(timeout / 10)
            return []
        self._ray.wait(list(calls), timeout=timeout)
        answers = []
        ready, _ = self._ray.wait(list(calls), num_returns=len(calls), timeout=0)
        for call in ready:
            calls[call].call = None
            try:
                answers.append((calls[call], self._ray.get(call)))
            except self._ray.exceptions.RayError as error:
                answers.append((calls[call], error))
        return answers

    def _lose(self, member: Member, cause: str) -> None:
        self._ray.kill(member.handle)
        self.members.remove(member)
        self._deaths_in_a_row += 1
        log.warning("A collector was lost, and %d are left. %s", len(self.working), cause)
