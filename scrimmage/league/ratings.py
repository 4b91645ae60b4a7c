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

Rating = tuple[float, float]  # mu and sigma: the estimate of a player's skill, and its uncertainty

_UNKNOWN_SIGMA = 25 / 3  # openskill's default
_UNKNOWN: Rating = (0.0, _UNKNOWN_SIGMA)
_ANCHORED: Rating = (0.0, 1e-3)
_FORMER_ANCHOR: Rating = (0.0, _UNKNOWN_SIGMA / 4)
_DRIFT = 25 / 300  # uncertainty that each game adds to the live policy, the one player whose skill changes
_RECENT_GAMES = 1000


@dataclass
class _Table:
    """The ratings for one team size. The fields' names are keys in checkpoints."""

    ratings: dict[str, Rating] = field(default_factory=dict)  # by player; the anchor is left out
    anchor_games: int = 0
    last_game: int = 0  # its number among the games of all sizes


class Ratings:
    """Rates the live policy and the fixed opponents, separately for each team size, such as "1v1".

    The anchor stays at 0, and a snapshot keeps the rating that it was taken with. If snapshots moved, every
    gain against them would be split, and the scale would sink as the bot rose.
    """

    def __init__(self, anchor: str, fixed: Mapping[str, str]) -> None:
        """`fixed` gives the player behind each fixed opponent's name. `anchor` is one of those names."""
        self._anchor = anchor
        self._fixed = dict(fixed)
        self._model = BradleyTerryFull(tau=0.0)  # tau would make both players drift
        self._tables: dict[str, _Table] = {}  # by team size
        self._games = 0

    @property
    def recent_sizes(self) -> list[str]:
        """The team sizes that have been played lately."""
        return sorted(size for size, table in self._tables.items() if self._games - table.last_game < _RECENT_GAMES)

    def has(self, size: str, player: str) -> bool:
        """Whether the player has earned a rating at this size. The anchor never has: its rating is fixed."""
        return size in self._tables and player in self._tables[size].ratings

    def get(self, size: str, player: str) -> Rating:
        """The player's mu and sigma. One that has no rating yet is at 0, with a wide sigma."""
        if self.has(size, player):
            return self._tables[size].ratings[player]
        return _ANCHORED if player == self._anchor else _UNKNOWN

    def record(self, size: str, opponent: str, score: float) -> None:
        """Take the live policy's score in one game: 1, 0.5 or 0. A game against an unrated snapshot is ignored."""
        is_fixed = opponent in self._fixed
        is_anchor = opponent == self._anchor
        if not is_fixed and not self.has(size, opponent):
            return
        self._games += 1
        table = self._tables.setdefault(size, _Table())
        table.last_game = self._games
        if is_anchor:
            table.anchor_games += 1

        mu, sigma = self.get(size, LIVE)
        live = self._model.rating(mu, math.hypot(sigma, _DRIFT))
        other = self._model.rating(*self.get(size, opponent))
        [live], [other] = self._model.rate([[live], [other]], scores=[score, 1 - score])  # two teams of one
        table.ratings[LIVE] = (live.mu, live.sigma)
        if is_fixed and not is_anchor:
            table.ratings[opponent] = (other.mu, other.sigma)

    def copy_live_to(self, snapshot: str) -> None:
        """Give a new snapshot the live policy's ratings.

        One that is taken before a rating has settled stays unrated, or it would hold the bot to a guess.
        """
        for size in self.recent_sizes:
            table = self._tables[size]
            if table.anchor_games >= ANCHOR_GAMES_TO_SETTLE:
                table.ratings[snapshot] = self.get(size, LIVE)

    def keep_only(self, players: Collection[str]) -> None:
        """Forget the ratings of all but these players and the live policy."""
        for table in self._tables.values():
            table.ratings = {name: rating for name, rating in table.ratings.items() if name == LIVE or name in players}

    def state_dict(self) -> State:
        tables = {size: asdict(table) for size, table in self._tables.items()}
        return {"anchor": self._anchor, "fixed": deepcopy(self._fixed), "games": self._games, "tables": tables}

    def load_state_dict(self, state: State) -> None:
        """Carry on from `state`, which may have had other opponents.

        A name that now stands for another player loses its rating. With another anchor, every rating shifts so that
        the new one is at 0; if that has no rating yet, all start anew.
        """
        self._games = state["games"]
        replaced = set()
        for name, saved_player in state["fixed"].items():
            if name in self._fixed and self._fixed[name] != saved_player:
                replaced.add(name)
        for size, saved in state["tables"].items():
            ratings = {state["anchor"]: _FORMER_ANCHOR} | saved["ratings"]
            ratings = {name: rating for name, rating in ratings.items() if name not in replaced}
            if self._anchor not in ratings:
                log.warning("The anchor %s has no %s rating, so those ratings start anew.", self._anchor, size)
                continue
            anchor_mu, _ = ratings.pop(self._anchor)
            shifted = {name: (mu - anchor_mu, sigma) for name, (mu, sigma) in ratings.items()}
            self._tables[size] = _Table(shifted, saved["anchor_games"], saved["last_game"])
