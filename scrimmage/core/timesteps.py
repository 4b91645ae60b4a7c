"""What passes between the games and the controller: ticks one way, commands the other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

import numpy as np

from scrimmage.core.spaces import GameSpec, RoleSpec
from scrimmage.core.state import Array

WAIT: Final = 0
STEP: Final = 1
RESET: Final = 2

DRAW: Final = -1
BY_RETURNS: Final = -2  # the game does not know who won


class Timesteps(NamedTuple):
    """A row for each seat of one role that has news. A seat gets no row after its last."""

    game: Array  # int32
    seat: Array  # int32, the seat's place in its game, below GameSpec.max_seats
    team: Array  # int32
    obs: Array  # float32 [rows, obs size]; read only where the seat acts or is truncated
    mask: Array  # bool [rows, actions], true where legal; no columns if the role has no masks
    reward: Array  # float32, earned since the seat's last row
    terminated: Array  # bool
    truncated: Array  # bool
    acting: Array  # bool: the seat must act now

    @classmethod
    def zeros(cls, role: RoleSpec, rows: int) -> "Timesteps":
        game, seat, team = np.zeros((3, rows), np.int32)
        terminated, truncated, acting = np.zeros((3, rows), np.bool_)
        obs = np.zeros((rows, role.obs.size), np.float32)
        mask = np.zeros((rows, role.mask_width), np.bool_)
        return cls(game, seat, team, obs, mask, np.zeros(rows, np.float32), terminated, truncated, acting)

    @property
    def rows(self) -> int:
        return len(self.game)

    def take(self, rows: Array | slice) -> "Timesteps":
        return Timesteps(*[column[rows] for column in self])


class Ending(NamedTuple):
    """An episode is over. With a `fault` it was aborted, and its game has no rows in this tick."""

    game: int
    winner: int = BY_RETURNS  # a team, DRAW or BY_RETURNS
    stats: dict[str, float] | None = None
    fault: str | None = None


@dataclass(slots=True)
class Tick:
    """The answer of some games to their commands. Games that were told to wait are left out."""

    games: Array
    roles: dict[str, Timesteps]
    endings: list[Ending] = field(default_factory=list)

    @classmethod
    def lost(cls, games: Array, kinds: Array, fault: str) -> "Tick":
        """The answer on behalf of games that can no longer give one."""
        return cls(games[kinds != WAIT], {}, [Ending(game, fault=fault) for game in games.tolist()])

    @classmethod
    def join(cls, ticks: Sequence["Tick"]) -> "Tick":
        """One tick, in memory of its own."""
        parts: dict[str, list[Timesteps]] = {}
        for tick in ticks:
            for role, timesteps in tick.roles.items():
                parts.setdefault(role, []).append(timesteps)
        roles = {role: Timesteps(*map(np.concatenate, zip(*batches, strict=True))) for role, batches in parts.items()}
        games = np.concatenate([tick.games for tick in ticks])
        return cls(games, roles, [ending for tick in ticks for ending in tick.endings])

    def shifted(self, first_game: int) -> "Tick":
        """From a batch's own game numbers to the run's."""
        roles = {role: rows._replace(game=rows.game + first_game) for role, rows in self.roles.items()}
        endings = [ending._replace(game=ending.game + first_game) for ending in self.endings]
        return Tick(self.games + first_game, roles, endings)


@dataclass(slots=True)
class EnvCommands:
    """What some games must do next, a row for each."""

    kind: Array  # uint8: STEP, RESET or (between episodes only) WAIT
    seed: Array  # int64, for RESET
    actions: dict[str, Array]  # by role, [games, max_seats, action width]; read only where a seat must act
    shared: Array  # float64 [games, shared values]: the step count, then the game's schedules

    @classmethod
    def waiting(cls, spec: GameSpec, games: int, shared_values: int) -> "EnvCommands":
        actions = {
            name: np.zeros((games, spec.max_seats, role.action.width), role.action.dtype)
            for name, role in spec.roles.items()
        }
        return cls(np.zeros(games, np.uint8), np.zeros(games, np.int64), actions, np.zeros((games, shared_values)))

    def take(self, rows: Array | slice) -> "EnvCommands":
        actions = {role: table[rows] for role, table in self.actions.items()}
        return EnvCommands(self.kind[rows], self.seed[rows], actions, self.shared[rows])
