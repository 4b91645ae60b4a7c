"""The bounded pool of past versions, with what the live policy has done against each."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.league.config import LeagueConfig

_QUALITY_STEP = 0.01
_COUNT_DECAY = 0.99


@dataclass
class Member:
    name: str
    steps: int
    quality: float = 0.0
    score: float = 0.0  # the live policy's wins and half its draws, fading with each game
    games: float = 0.0

    @property
    def win_rate(self) -> float:
        return self.score / self.games if self.games else 0.5


class Pool:
    def __init__(self, config: LeagueConfig) -> None:
        self._config = config
        self.members: list[Member] = []  # from the oldest to the newest

    def __contains__(self, name: object) -> bool:
        return any(member.name == name for member in self.members)

    def add(self, name: str, steps: int) -> None:
        self.members.append(Member(name, steps, max((member.quality for member in self.members), default=0.0)))
        self._thin()

    def probabilities(self) -> Array:
        """Uniform; exp(quality), as in OpenAI Five; or by the live policy's win rate x, as in AlphaStar."""
        weights: Array = np.ones(len(self.members))
        if self._config.sampling == "quality":
            weights = self._quality_weights()
        elif self._config.sampling == "prioritized":
            x = np.array([member.win_rate for member in self.members])
            weights = {"hard": (1 - x) ** 2, "even": x * (1 - x), "capped": np.minimum(0.5, 1 - x)}[
                self._config.priority
            ]
        return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))

    def record(self, name: str, score: float) -> None:
        """`score` is the live policy's: 1, 0.5 or 0. A snapshot that has left the pool is ignored."""
        for index, member in enumerate(self.members):
            if member.name == name:
                if score == 1 and self._config.sampling == "quality":
                    chance = max(float(self.probabilities()[index]), 1e-12)
                    member.quality -= _QUALITY_STEP / (len(self.members) * chance)
                member.score, member.games = _COUNT_DECAY * member.score + score, _COUNT_DECAY * member.games + 1

    def state_dict(self) -> State:
        return {"members": [asdict(member) for member in self.members]}

    def load_state_dict(self, state: State) -> None:
        self.members = [Member(**member) for member in state["members"]]
        self._thin()

    def _quality_weights(self) -> Array:
        qualities = np.array([member.quality for member in self.members])
        weights: Array = np.exp(qualities - qualities.max())
        return weights

    def _thin(self) -> None:
        """Keep the first and the newest. Drop the one that leaves the smallest gap for its age."""

        def gap_left(index: int) -> float:
            before, after = self.members[index - 1].steps, self.members[index + 1].steps
            return (after - before) / math.sqrt(self.members[-1].steps - before)

        while len(self.members) > self._config.max_snapshots:
            del self.members[min(range(1, len(self.members) - 1), key=gap_left)]
