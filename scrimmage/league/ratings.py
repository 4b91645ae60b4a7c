"""Ratings from outcomes alone, by openskill's Bradley-Terry model, for each team size."""

import math
from collections.abc import Collection
from copy import deepcopy

from openskill.models import BradleyTerryFull

from scrimmage.state import State

LIVE = ""  # the live policy's name, which no opponent can have
_UNKNOWN = (0.0, 25 / 3)
_ANCHORED = (0.0, 1e-3)
_DRIFT = 25 / 300  # per game, for the one player that changes


class Ratings:
    """The anchor stays at 0, and a snapshot keeps the rating that it was taken with.

    Were snapshots to move, every gain against them would be split, and the scale would sink as the bot rose.
    """

    def __init__(self, anchor: str) -> None:
        self._anchor = anchor
        self._model = BradleyTerryFull(tau=0.0)
        self.tables: dict[str, dict[str, tuple[float, float]]] = {}  # by team size, then by player: (mu, sigma)

    def get(self, size: str, player: str) -> tuple[float, float]:
        return _ANCHORED if player == self._anchor else self.tables.get(size, {}).get(player, _UNKNOWN)

    def record(self, size: str, opponent: str, score: float, *, is_snapshot: bool) -> None:
        """`score` is the live policy's: 1, 0.5 or 0."""
        table = self.tables.setdefault(size, {})
        if is_snapshot:  # one from before this size was first played is taken to be as good as the policy was then
            table.setdefault(opponent, _UNKNOWN)
        mu, sigma = self.get(size, LIVE)
        players = self._model.rating(mu, math.hypot(sigma, _DRIFT)), self._model.rating(*self.get(size, opponent))
        (live,), (other,) = self._model.rate([[player] for player in players], scores=[score, 1 - score])
        table[LIVE] = live.mu, live.sigma
        if not is_snapshot and opponent != self._anchor:
            table[opponent] = other.mu, other.sigma

    def copy_live_to(self, snapshot: str) -> None:
        for size, table in self.tables.items():
            table[snapshot] = self.get(size, LIVE)

    def keep_only(self, players: Collection[str]) -> None:
        for size, table in self.tables.items():
            self.tables[size] = {name: rating for name, rating in table.items() if name == LIVE or name in players}

    def state_dict(self) -> State:
        return {"anchor": self._anchor, "tables": deepcopy(self.tables)}

    def load_state_dict(self, state: State) -> None:
        """With another anchor, every rating shifts so that it is at 0."""
        for size, saved in state["tables"].items():
            table = {state["anchor"]: (0.0, _UNKNOWN[1] / 4)} | saved
            shift = table.pop(self._anchor, _ANCHORED)[0]
            self.tables[size] = {name: (mu - shift, sigma) for name, (mu, sigma) in table.items()}
