"""What models with memory remember of each seat, from one of its decisions to the next."""

from collections.abc import Mapping

from scrimmage.core import columns
from scrimmage.core.columns import Columns
from scrimmage.core.state import Array, State
from scrimmage.policies.actors import Actor


class SeatStates:
    """Each actor has its own columns, with a row for every seat of the run. One with no state has none."""

    def __init__(self, actors: Mapping[str, Actor], seats: int) -> None:
        self._actors = actors
        self._seats = seats
        self._by_actor: dict[str, Columns] = {}

    @property
    def has_any(self) -> bool:
        """Whether any actor remembers anything."""
        return bool(self._by_actor)

    def get(self, actor: str, seats: Array) -> Columns:
        """A copy of the actor's state for these seats."""
        return {name: array[seats] for name, array in self._columns_of(actor).items()}

    def put(self, actor: str, seats: Array, state: Columns) -> None:
        for name, array in self._columns_of(actor).items():
            array[seats] = state[name]

    def clear(self, seats: Array | slice) -> None:
        """These seats' trajectories are over, so their next begins with the defaults."""
        for actor in list(self._by_actor):
            if actor not in self._actors:  # an opponent that has left the league
                del self._by_actor[actor]
                continue
            for name, column in self._actors[actor].state_columns.items():
                self._by_actor[actor][name][seats] = column.default

    def state_dict(self) -> State:
        return {actor: {name: array.copy() for name, array in own.items()} for actor, own in self._by_actor.items()}

    def load_state_dict(self, state: State) -> None:
        self._by_actor = {actor: {name: array.copy() for name, array in own.items()} for actor, own in state.items()}

    def _columns_of(self, actor: str) -> Columns:
        layout = self._actors[actor].state_columns
        if not layout:
            return {}
        if actor not in self._by_actor:
            self._by_actor[actor] = columns.allocate(layout, self._seats)
        return self._by_actor[actor]
