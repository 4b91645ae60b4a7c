"""Ratings from outcomes alone, by openskill's Bradley-Terry model, for each team size."""

import logging
import math
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field

from openskill.models import BradleyTerryFull

from scrimmage.core.state import State

log = logging.getLogger(__name__)

LIVE = ""  # the live policy's name, which no opponent can have
ANCHOR_GAMES_TO_SETTLE = 64
_UNKNOWN = (0.0, 25 / 3)
_ANCHORED = (0.0, 1e-3)
_DRIFT = 25 / 300  # per game, for the one player that changes
_RECENT_GAMES = 1000


@dataclass
class _Table:
    ratings: dict[str, tuple[float, float]] = field(default_factory=dict)  # by player: mu and sigma
    anchor_games: int = 0
    last_game: int = 0


class Ratings:
    """The anchor stays at 0, and a snapshot keeps the rating that it was taken with.

    Were snapshots to move, every gain against them would be split, and the scale would sink as the bot rose.
    """

    def __init__(self, anchor: str, fixed: Mapping[str, str]) -> None:
        """`fixed` gives the player behind each fixed opponent's name."""
        self._anchor, self._fixed = anchor, dict(fixed)
        self._model = BradleyTerryFull(tau=0.0)
        self._tables: dict[str, _Table] = {}  # by team size
        self._games = 0

    @property
    def recent_sizes(self) -> list[str]:
        return sorted(size for size, table in self._tables.items() if self._games - table.last_game < _RECENT_GAMES)

    def has(self, size: str, player: str) -> bool:
        return size in self._tables and player in self._tables[size].ratings

    def get(self, size: str, player: str) -> tuple[float, float]:
        if self.has(size, player):
            return self._tables[size].ratings[player]
        return _ANCHORED if player == self._anchor else _UNKNOWN

    def record(self, size: str, opponent: str, score: float) -> None:
        """`score` is the live policy's: 1, 0.5 or 0."""
        if opponent not in self._fixed and not self.has(size, opponent):
            return
        table = self._tables.setdefault(size, _Table())
        table.last_game = self._games = self._games + 1
        table.anchor_games += opponent == self._anchor
        mu, sigma = self.get(size, LIVE)
        players = self._model.rating(mu, math.hypot(sigma, _DRIFT)), self._model.rating(*self.get(size, opponent))
        (live,), (other,) = self._model.rate([[player] for player in players], scores=[score, 1 - score])
        table.ratings[LIVE] = live.mu, live.sigma
        if opponent in self._fixed and opponent != self._anchor:
            table.ratings[opponent] = other.mu, other.sigma

    def copy_live_to(self, snapshot: str) -> None:
        """A snapshot from before the rating has settled stays unrated, or it would hold the bot to a guess."""
        for size in self.recent_sizes:
            if self._tables[size].anchor_games >= ANCHOR_GAMES_TO_SETTLE:
                self._tables[size].ratings[snapshot] = self.get(size, LIVE)

    def keep_only(self, players: Collection[str]) -> None:
        for table in self._tables.values():
            table.ratings = {name: rating for name, rating in table.ratings.items() if name == LIVE or name in players}

    def state_dict(self) -> State:
        tables = {size: asdict(table) for size, table in self._tables.items()}
        return {"anchor": self._anchor, "fixed": deepcopy(self._fixed), "games": self._games, "tables": tables}

    def load_state_dict(self, state: State) -> None:
        """With another anchor, every rating shifts so that it is at 0. If it has no rating yet, all start anew."""
        self._games = state["games"]
        replaced = {name for name, player in state["fixed"].items() if self._fixed.get(name, player) != player}
        for size, saved in state["tables"].items():
            ratings = {state["anchor"]: (0.0, _UNKNOWN[1] / 4)} | saved["ratings"]
            ratings = {name: rating for name, rating in ratings.items() if name not in replaced}
            if self._anchor not in ratings:
                log.warning("The anchor %s has no %s rating, so those ratings start anew.", self._anchor, size)
                continue
            shift = ratings.pop(self._anchor)[0]
            shifted = {name: (mu - shift, sigma) for name, (mu, sigma) in ratings.items()}
            self._tables[size] = _Table(shifted, saved["anchor_games"], saved["last_game"])
