"""Who plays an episode, and how it went. Plain data."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scrimmage.state import State


class Player(NamedTuple):
    actor: str  # its name among the collector's actors
    learns: bool = False  # whether its transitions are steps


class Lineup(NamedTuple):
    """Fixed until its episode ends."""

    id: int
    seed: int
    players: Mapping[str, tuple[Player, ...]]  # by role, then by team; a short tuple repeats

    def player(self, role: str, team: int) -> Player:
        return self.players[role][team % len(self.players[role])]

    @classmethod
    def from_json(cls, data: State) -> "Lineup":
        players = {role: tuple(Player(**player) for player in teams) for role, teams in data["players"].items()}
        return cls(data["id"], data["seed"], players)

    def to_json(self) -> State:
        players = {role: [player._asdict() for player in teams] for role, teams in self.players.items()}
        return self._asdict() | {"players": players}


class SeatResult(NamedTuple):
    role: str
    team: int
    player: Player
    total_reward: float
    decisions: int


class EpisodeResult(NamedTuple):
    lineup: Lineup
    seats: list[SeatResult]
    winner: int  # a team, or DRAW
    stats: dict[str, float]
    aborted: bool


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))  # the range that every env's seeding takes
