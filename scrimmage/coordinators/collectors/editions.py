"""Which actors a collector must be sent."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

from scrimmage.coordinators.collectors.actors import describe, edition_of
from scrimmage.core.state import State
from scrimmage.policies.actors import Actor


class Editions:
    """Each edition of an actor is stored once, and each collector is told of it once.

    `store` puts a description where collectors can fetch it, and returns that place.
    """

    def __init__(self, store: Callable[[State], Any]) -> None:
        self._store = store
        self._stored: dict[str, tuple[Hashable, Any]] = {}  # by actor: its edition, and its place

    def changes(
        self, held: dict[str, Hashable], needed: Mapping[str, tuple[Actor, str]], existing: Collection[str]
    ) -> dict[str, Any]:
        """A request's `actors`, for a collector that has the editions `held`. Those are brought up to date."""
        for name in self._stored.keys() - existing:
            del self._stored[name]
        changes: dict[str, Any] = {}
        for name in held.keys() - existing:
            del held[name]
            changes[name] = None
        for name, (actor, role) in needed.items():
            edition = edition_of(actor)
            if held.get(name) == edition:
                continue
            if name not in self._stored or self._stored[name][0] != edition:
                self._stored[name] = edition, self._store(describe(actor, role))
            held[name], changes[name] = self._stored[name]
        return changes
