"""Sends each seat's row to the actor that plays it, with that actor's recurrent state for the seat."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scrimmage.buffers.rollout import STATE_PREFIX
from scrimmage.core import columns
from scrimmage.core.columns import ALL, Columns, selection
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.lineups import Lineup
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import Timesteps
from scrimmage.policies.actors import Actor, ActorRows, Decisions, act_together


class Turn(NamedTuple):
    """One role's rows of a tick, with what the actors chose for them."""

    timesteps: Timesteps  # its columns have gained `variant`, and the live policy's state
    seats: Array  # [rows], numbered through all games
    learns: Array  # [rows]: a learner plays the seat
    acting_seats: Array  # [rows that act]
    action: Array  # [rows that act, action width]
    log_prob: Array  # [rows that act]
    next_states: list[tuple[str, Array, Columns]]  # an actor's name, its seats, and its new recurrent state for them


class _Batches(NamedTuple):
    """One role's rows of a tick, grouped by the actor that plays them."""

    timesteps: Timesteps
    seats: Array
    learns: Array
    acting_seats: Array
    rows_by_actor: dict[str, Array | slice]  # among the rows that act
    actor_rows: list[ActorRows]  # in the same order


class Acting:
    """Knows who plays each team of each game. It makes one forward pass for each actor in a tick."""

    def __init__(self, spec: GameSpec, games: int, actors: Mapping[str, Actor], rng: np.random.Generator) -> None:
        self.rng = rng
        self.states = SeatStates(actors, games * spec.max_seats)
        self._spec = spec
        self._actors = actors
        self._numbers: dict[str, int] = {}  # arrays hold an actor as a number
        self._names: list[str] = []
        # By role, [game, team]: the actor's number, its variant, and whether it learns.
        self._players = {role: np.zeros((games, spec.max_seats, 3), np.int32) for role in spec.roles}
        self._players |= dict.fromkeys(spec.guests, next(iter(self._players.values())))  # such a game has one role

    def assign(self, game: int, lineup: Lineup) -> None:
        """The lineup's players take the game's teams."""
        for role, players in lineup.players.items():
            for first, player in enumerate(players):
                teams = slice(first, None, len(players))  # a short tuple repeats
                self._players[role][game, teams] = self._number_of(player.actor), player.variant, player.learns

    def decide(self, roles: Mapping[str, Timesteps]) -> dict[str, Turn]:
        """Choose an action for each seat that must act. Only the generator changes."""
        batches = {role: self._group_by_actor(role, timesteps) for role, timesteps in roles.items()}
        position = self.rng.bit_generator.state
        try:
            decisions = act_together([each.actor_rows for each in batches.values()], self.rng)
        except BaseException:
            self.rng.bit_generator.state = position  # after a full GPU, say, the resume decides with the same draws
            raise
        return {role: self._turn(role, batches[role], own) for role, own in zip(batches, decisions, strict=True)}

    def keep_states(self, turn: Turn) -> None:
        """The turn's actions will be played, so its recurrent states replace the earlier ones."""
        for name, seats, state in turn.next_states:
            self.states.put(name, seats, state)
        if self.states.has_any:  # a seat that ends may come back within the episode
            self.states.clear(turn.seats[turn.timesteps.terminated | turn.timesteps.truncated])

    def _group_by_actor(self, role: str, timesteps: Timesteps) -> _Batches:
        seats = timesteps.game.astype(np.intp) * self._spec.max_seats + timesteps.seat
        teams = timesteps.game * self._spec.max_seats + timesteps.team
        numbers, variant, learns = self._players[role].reshape(-1, 3).take(teams, axis=0).T
        timesteps = timesteps._replace(columns=timesteps.columns | {"variant": variant})
        acting = selection(timesteps.acting)
        acting_seats = seats[acting]
        acting_inputs = columns.take(timesteps.columns, acting)

        rows_by_actor = self._rows_by_actor(numbers[acting])
        actor_rows = []
        for name, rows in rows_by_actor.items():
            actor = self._actor_named(name)
            states = self.states.get(name, acting_seats[rows])
            actor_rows.append(ActorRows(actor, columns.take(acting_inputs, rows), states))
        return _Batches(timesteps, seats, learns > 0, acting_seats, rows_by_actor, actor_rows)

    def _turn(self, role: str, batches: _Batches, by_actor: list[Decisions]) -> Turn:
        timesteps, seats, learns, acting_seats, rows_by_actor, _ = batches
        space = self._spec.views[role].action
        action = np.empty((len(acting_seats), space.width), space.dtype)
        log_prob = np.empty(len(acting_seats), np.float32)
        next_states = []
        for (name, rows), decisions in zip(rows_by_actor.items(), by_actor, strict=True):
            action[rows] = decisions.action
            log_prob[rows] = decisions.log_prob
            if decisions.state:
                next_states.append((name, acting_seats[rows], decisions.state))

        if role in self._actors and role in self._spec.roles:  # the live policy goes by its role's name
            state = {STATE_PREFIX + name: array for name, array in self.states.get(role, seats).items()}
            timesteps = timesteps._replace(columns=timesteps.columns | state)
        return Turn(timesteps, seats, learns, acting_seats, action, log_prob, next_states)

    def _rows_by_actor(self, numbers: Array) -> dict[str, Array | slice]:
        """In the order of their names, which unlike their numbers are the same after a resume."""
        names = sorted(self._names[number] for number in np.bincount(numbers).nonzero()[0].tolist())
        if len(names) == 1:
            return {names[0]: ALL}
        return {name: np.flatnonzero(numbers == self._numbers[name]) for name in names}

    def _actor_named(self, name: str) -> Actor:
        if name not in self._actors:
            known = ", ".join(sorted(self._actors))
            raise ScrimmageError(f"A lineup names the actor {name!r}, but this collector has only: {known}.")
        return self._actors[name]

    def _number_of(self, name: str) -> int:
        if name not in self._numbers:
            self._numbers[name] = len(self._names)
            self._names.append(name)
        return self._numbers[name]


class SeatStates:
    """The recurrent state of each actor that has one, with a row for every seat of the run."""

    def __init__(self, actors: Mapping[str, Actor], seats: int) -> None:
        self._actors = actors
        self._seats = seats
        self._by_actor: dict[str, Columns] = {}

    @property
    def has_any(self) -> bool:
        """Whether any actor has a recurrent state."""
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
