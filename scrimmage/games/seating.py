"""The game's edge: dicts by agent become rows of arrays, and rows of actions become dicts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import Timesteps
from scrimmage.games.adapters.base import Agent, Frame
from scrimmage.games.extra_columns import write_columns
from scrimmage.games.native_spaces import MASK_KEY
from scrimmage.games.referee import Referee
from scrimmage.games.roster import Roster, read_seat
from scrimmage.games.rows import LABEL, RowWriter

_MOST_IDLE_TICKS = 1000


@dataclass(slots=True)
class _Seat:
    index: int
    team: int
    role: str
    writer: RowWriter
    obs: Any = None
    ended: bool = False


@dataclass(slots=True)
class _Routine:
    """The usual tick, which takes a shorter way: every seat acts, in one role, on a vector with no mask."""

    agents: list[Agent]
    role: str
    writer: RowWriter
    labels: bytes
    observations: list[Any]  # the newest


class Table:
    """The seats of one episode. They are given out as agents appear."""

    def __init__(self, seating: "Seating", game: int, env: Any, spaces: Callable[[Agent], tuple[Any, Any]]) -> None:
        self._seating, self._game, self._env, self._spaces = seating, game, env, spaces
        self._seats: dict[Agent, _Seat] = {}
        self._acting: list[tuple[Agent, str, int]] = []
        self._routine: _Routine | None = None
        self._playing = self._idle_ticks = 0
        self.timed_out = True

    @property
    def is_over(self) -> bool:
        return self._playing == 0

    def actions(self, tables: Mapping[str, Array], row: int) -> dict[Agent, Any]:
        """The action of each seat that must act, from `Seating.native_actions`."""
        if routine := self._routine:
            return dict(zip(routine.agents, tables[routine.role][row], strict=False))
        return {agent: tables[role][row, index] for agent, role, index in self._acting}

    def name_seat(self, seat: int) -> str:
        return repr(list(self._seats)[seat])

    def write(self, frame: Frame) -> None:
        if routine := self._routine:
            if self._write_routine(routine, frame):
                return
            for seat, obs in zip(self._seats.values(), routine.observations, strict=True):
                seat.obs = obs
        # Looking for one at every tick would slow the games that have none.
        self._routine, may_become_routine = None, not self._seats
        self._write_seat_by_seat(frame)
        if may_become_routine and len(self._acting) == len(self._seats):
            self._routine = self._find_routine()

    @staticmethod
    def _write_routine(routine: _Routine, frame: Frame) -> bool:
        observations, rewards, terminations, truncations, _, columns = frame
        if (
            not [*observations] == [*rewards] == routine.agents
            or any(terminations.values())
            or any(truncations.values())
            or columns
        ):
            return False
        if not routine.writer.put_vectors(vectors := [*observations.values()]):
            return False
        routine.writer.commit(routine.labels, [*map(float, rewards.values())])
        routine.observations = vectors
        return True

    def _find_routine(self) -> _Routine | None:
        seats = [*self._seats.values()]
        role, writer = seats[0].role, seats[0].writer
        if (
            writer.role.masked
            or writer.role.extra_columns
            or not writer.role.obs.is_vector
            or any(seat.role != role for seat in seats)
        ):
            return None
        labels = b"".join([LABEL.pack(self._game, seat.index, seat.team, False, False, True) for seat in seats])
        return _Routine([*self._seats], role, writer, labels, [seat.obs for seat in seats])

    def _write_seat_by_seat(self, frame: Frame) -> None:
        observations, rewards, terminations, truncations, _, columns = frame
        acting_seats = self._acting = []
        agents, shown = observations, observations.keys()
        if not (rewards.keys() <= shown and terminations.keys() <= shown and truncations.keys() <= shown):
            agents = {**observations, **rewards, **{a: None for a in (*terminations, *truncations) if a in self._seats}}
        for agent in agents:
            seat = self._seats.get(agent) or self._add_seat(agent, frame)
            if seat.ended:
                continue
            terminated, truncated = terminations.get(agent, False), truncations.get(agent, False)
            if acting := agent in observations:
                seat.obs = observations[agent]
            if terminated or truncated:
                seat.ended, acting = True, False
                self._playing -= 1
                self.timed_out = self.timed_out and not terminated
            elif acting:
                acting_seats.append((agent, seat.role, seat.index))

            writer, obs, row = seat.writer, seat.obs, seat.writer.rows
            if type(obs) is np.ndarray and obs.shape == writer.row_shape:
                writer.obs[row] = obs
            else:
                writer.obs[row] = self._flatten(agent, seat) if obs is not None or acting else 0
            if writer.role.masked:
                writer.mask[row] = self._mask(agent, seat, frame) if acting else True
            if columns or writer.role.extra_columns:
                write_columns(writer, agent, frame, is_needed=acting)
            label = LABEL.pack(self._game, seat.index, seat.team, bool(terminated), bool(truncated), acting)
            writer.commit(label, [float(rewards.get(agent, 0.0))])
        if not self._seats:
            raise UserError("An episode began with no agents. The reset must return an observation for each.")
        self._idle_ticks = 0 if acting_seats else self._idle_ticks + 1
        if self._idle_ticks and self._playing:
            self._dismiss_the_departed()

    def _dismiss_the_departed(self) -> None:
        """Agents may leave with no done flag, and the episode must end all the same."""
        waiting = [agent for agent, seat in self._seats.items() if not seat.ended]
        for agent in set(waiting) - set(getattr(self._env, "agents", waiting)):
            self._seats[agent].ended = True
            self._playing -= 1
        if self._idle_ticks > _MOST_IDLE_TICKS:
            raise UserError(
                f"No agent has had an observation for {_MOST_IDLE_TICKS} ticks, but {waiting} were never done. "
                "Mark an agent as terminated or truncated when it leaves."
            )

    def _add_seat(self, agent: Agent, frame: Frame) -> _Seat:
        seating, index = self._seating, len(self._seats)
        if not seating.roster.knows(agent):
            seating.roster.add(agent, read_seat(agent, self._spaces(agent), frame))
        team = seating.referee.team(self._env, agent, index)
        if max(index, team) >= seating.spec.max_seats or team < 0:
            raise UserError(
                f"The game gave {agent!r} seat {index} in team {team}, but both must be from 0 to "
                f"{seating.spec.max_seats - 1}. Raise game.max_seats."
            )
        role = seating.roster.role_of(agent)
        self._seats[agent] = _Seat(index, team, role, seating.writers[role])
        self._playing += 1
        return self._seats[agent]

    def _flatten(self, agent: Agent, seat: _Seat) -> Array:
        try:
            return seat.writer.role.obs.flatten(seat.obs)
        except ValueError as error:
            raise UserError(
                f"The observation of seat {agent!r} does not match its space: {error}. "
                "Correct the observation or the space; if team sizes vary, pad to the largest."
            ) from None

    def _mask(self, agent: Agent, seat: _Seat, frame: Frame) -> Any:
        mask = seat.obs.get(MASK_KEY) if isinstance(seat.obs, Mapping) else None
        if mask is None and (mask := frame.masks.get(agent)) is None:
            return True
        if np.shape(mask) != seat.writer.mask.shape[1:]:
            raise UserError(
                f"The action mask of seat {agent!r} has shape {np.shape(mask)}, but the seat has "
                f"{seat.writer.role.action}. Give one entry for each action."
            )
        return mask


class Seating:
    """Builds the ticks of up to `games` games."""

    def __init__(self, spec: GameSpec, roster: Roster, referee: Referee, games: int) -> None:
        self.spec, self.roster, self.referee = spec, roster, referee
        self.writers = {name: RowWriter(role, games * spec.max_seats) for name, role in spec.roles.items()}

    def native_actions(self, actions: Mapping[str, Array], *, as_arrays: bool) -> dict[str, Array]:
        """Fresh arrays, since an env may keep the actions that it is given."""
        tables = {name: role.action.to_game(actions[name]) for name, role in self.spec.roles.items()}
        return {name: table[..., None] if as_arrays and table.ndim == 2 else table for name, table in tables.items()}

    def discard(self, game: int) -> None:
        """Take back the rows of the game that was written last."""
        for writer in self.writers.values():
            writer.discard(game)

    def finish(self) -> dict[str, Timesteps]:
        return {name: writer.finish() for name, writer in self.writers.items() if writer.rows}


def describe(
    frame: Frame,
    spaces: Mapping[Agent, tuple[Any, Any]],
    env: Any,
    referee: Referee,
    patterns: Mapping[str, list[str]],
    max_seats: int,
) -> tuple[GameSpec, Roster]:
    """Work out a game's spec from its first frame, and check that frame against it."""
    if not spaces:
        raise UserError("The game has no agents after its reset. The reset must return an observation for each.")
    roster = Roster({agent: read_seat(agent, pair, frame) for agent, pair in spaces.items()}, patterns)
    teams = {referee.team(env, agent, seat) for seat, agent in enumerate(spaces)}
    spec = GameSpec(roster.roles, max_seats, max(teams) + 1, referee.knows_winner(env))
    Table(Seating(spec, roster, referee, 1), 0, env, spaces.__getitem__).write(frame)
    return spec, roster
