"""The commands that each open episode has answered, and a running hash of its answers."""

import numpy as np

from scrimmage.core.hashing import hash_rows
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import RESET, STEP, EnvCommands, Timesteps

_PRIME = np.uint64(0x100000001B3)
_FIRST_CAPACITY = 64
_RECENT_SHARED_ROWS = 8
_SHARED_ROWS_BEFORE_PRUNING = 256


def add_to_hashes(hashes: Array, seats: Array, rows: Timesteps, obs_hashes: Array | None) -> None:
    """Mix these rows' observations and rewards into `hashes`, [games, seats]. `obs_hashes` are the tick's, if any."""
    if obs_hashes is None:
        obs_hashes = hash_rows(rows.columns["obs"])
    by_seat = hashes.reshape(-1)
    by_seat[seats] = (by_seat[seats] + obs_hashes) * _PRIME + rows.reward.view(np.uint32)


class EpisodeLog:
    """What `Replay` needs, in tables of [games, entries]. Entry 0 of a game is its reset.

    A row of shared values is stored once, under its first value, the step count. An entry holds only that key.
    """

    def __init__(self, spec: GameSpec, games: int, shared_names: list[str], max_ticks: int) -> None:
        self.length = np.zeros(games, np.int64)
        self.hashes = np.zeros((games, spec.max_seats), np.uint64)  # of all that each seat was shown
        self._max_entries = max_ticks + 1 if max_ticks else 0
        self._shared_names = shared_names
        self._shared_rows: dict[float, Array] = {}
        self._prune_at = _SHARED_ROWS_BEFORE_PRUNING
        self._shared_keys = np.zeros((games, 0))
        self._actions = {
            name: np.zeros((games, 0, spec.max_seats, role.action.width), role.action.dtype)
            for name, role in spec.views.items()
        }
        self._is_whole = np.ones(games, np.bool_)  # false once an episode has outgrown the log

    def note_shared(self, row: Array) -> None:
        """Commands may carry this row of shared values from now on."""
        if len(self._shared_rows) >= self._prune_at:
            self._shared_rows = self._needed_shared_rows()
            self._prune_at = len(self._shared_rows) + _SHARED_ROWS_BEFORE_PRUNING
        self._shared_rows[float(row[0])] = row

    def append(self, games: Array, answered: EnvCommands) -> None:
        """Log these games' rows of `answered`, which has a row for every game."""
        entries = self.length[games]
        self.length[games] = entries + 1
        if not self._max_entries:
            self._is_whole[games] = False
            return
        last = int(entries.max(initial=0))
        if last >= self._shared_keys.shape[1]:
            if last >= self._max_entries:
                fits = entries < self._max_entries
                self._is_whole[games[~fits]] = False
                games = games[fits]
                entries = entries[fits]
            self._grow(min(max(2 * last, _FIRST_CAPACITY), self._max_entries))
        self._shared_keys[games, entries] = answered.shared[games, 0]
        for role, table in self._actions.items():
            table[games, entries] = answered.actions[role][games]

    def hash_answers(self, seats: Array, rows: Timesteps, obs_hashes: Array | None) -> None:
        if self._max_entries:
            add_to_hashes(self.hashes, seats, rows, obs_hashes)

    def clear(self, game: int) -> None:
        self.length[game] = 0
        self.hashes[game] = 0
        self._is_whole[game] = True

    def replayable(self) -> Array:
        """[games]: which have an open episode that is logged from its reset on."""
        return self._is_whole & (self.length > 0)

    def commands(self, games: Array, entries: Array, standing: EnvCommands) -> EnvCommands:
        """The commands that these games were once given."""
        newest = self._shared_rows[max(self._shared_rows)]
        shared = np.array([self._shared_rows.get(key, newest) for key in self._shared_keys[games, entries].tolist()])
        actions = {role: table[games, entries] for role, table in self._actions.items()}
        kinds = np.where(entries == 0, RESET, STEP).astype(np.uint8)
        return EnvCommands(kinds, standing.seed[games], actions, shared, standing.views[games])

    def state_dict(self) -> State:
        logged = self._logged()
        return {
            "length": self.length.copy(),
            "is_whole": self._is_whole.copy(),
            "digests": self.hashes.copy(),
            "actions": {role: table[:, : logged.shape[1]][logged] for role, table in self._actions.items()},
            "shared_keys": self._shared_keys[:, : logged.shape[1]][logged],
            "shared_names": self._shared_names,
            "shared_rows": np.array(list(self._needed_shared_rows().values())),
        }

    def load_state_dict(self, state: State) -> None:
        self.length[:] = state["length"]
        self._is_whole[:] = state["is_whole"]
        self.hashes[:] = state["digests"]
        logged = self._logged()
        self._grow(logged.shape[1])
        self._shared_keys[:, : logged.shape[1]][logged] = state["shared_keys"]
        for role, table in self._actions.items():
            table[:, : logged.shape[1]][logged] = state["actions"][role]
        for row in state["shared_rows"]:
            self._shared_rows[float(row[0])] = row
        self._is_whole &= self.length <= self._max_entries

    def _needed_shared_rows(self) -> dict[float, Array]:
        """Those since the oldest open episode began, and the last few, which unanswered commands may carry."""
        first_keys = self._shared_keys[self.replayable(), :1].ravel().tolist()
        oldest = min(first_keys + sorted(self._shared_rows)[-_RECENT_SHARED_ROWS:])
        return {key: row for key, row in self._shared_rows.items() if key >= oldest}

    def _logged(self) -> Array:
        """[games, longest episode]: which entries hold a command."""
        lengths = np.where(self._is_whole, self.length, 0)
        logged: Array = np.arange(lengths.max()) < lengths[:, None]
        return logged

    def _grow(self, entries: int) -> None:
        if (more := entries - self._shared_keys.shape[1]) > 0:
            self._shared_keys = np.pad(self._shared_keys, [(0, 0), (0, more)])
            padding = [(0, 0), (0, more), (0, 0), (0, 0)]
            self._actions = {role: np.pad(table, padding) for role, table in self._actions.items()}
