"""The bounded pool of past versions, with what the live policy has done against each."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.league.config import LeagueConfig

_QUALITY_STEP = 0.01  # OpenAI Five's eta
_COUNT_DECAY = 0.99  # for each game, so that a win rate follows the live policy as it changes


@dataclass
class Member:
    """A snapshot in the pool. The fields' names are keys in checkpoints."""

    name: str
    steps: int  # when it was taken
    quality: float = 0.0  # falls each time that the live policy beats it
    score: float = 0.0  # the live policy's wins and half its draws, fading with each game
    games: float = 0.0  # fading in the same way

    @property
    def win_rate(self) -> float:
        """The live policy's recent win rate against this snapshot, or 0.5 before they have met."""
        return self.score / self.games if self.games else 0.5


class Pool:
    """The snapshots that may be drawn as opponents, and the chance of each. It holds their names, not their weights."""

    def __init__(self, config: LeagueConfig) -> None:
        self._config = config
        self.members: list[Member] = []  # from the oldest to the newest

    def __contains__(self, name: object) -> bool:
        return any(member.name == name for member in self.members)

    def add(self, name: str, steps: int) -> None:
        """Add the newest snapshot, at the highest quality in the pool. A full pool drops an older one."""
        quality = max((member.quality for member in self.members), default=0.0)
        self.members.append(Member(name, steps, quality))
        self._thin()

    def probabilities(self) -> Array:
        """Each member's chance of being picked, [members]."""
        if self._config.sampling == "quality":
            weights = self._quality_weights()
        elif self._config.sampling == "prioritized":
            weights = self._prioritized_weights()
        else:
            weights = np.ones(len(self.members))
        if not weights.any():
            return np.full(len(weights), 1 / len(weights))
        probabilities: Array = weights / weights.sum()
        return probabilities

    def record(self, name: str, score: float) -> None:
        """Take the live policy's score in one game: 1, 0.5 or 0. A name that is not in the pool is ignored."""
        for index, member in enumerate(self.members):
            if member.name != name:
                continue
            if score == 1 and self._config.sampling == "quality":
                # OpenAI Five's update: q <- q - eta / (N p)
                chance = max(float(self.probabilities()[index]), 1e-12)
                member.quality -= _QUALITY_STEP / (len(self.members) * chance)
            member.score = _COUNT_DECAY * member.score + score
            member.games = _COUNT_DECAY * member.games + 1

    def state_dict(self) -> State:
        return {"members": [asdict(member) for member in self.members]}

    def load_state_dict(self, state: State) -> None:
        self.members = [Member(**member) for member in state["members"]]
        self._thin()  # a resume may have lowered max_snapshots

    def _quality_weights(self) -> Array:
        """In proportion to exp(quality), as in OpenAI Five."""
        qualities = np.array([member.quality for member in self.members])
        weights: Array = np.exp(qualities - qualities.max())
        return weights

    def _prioritized_weights(self) -> Array:
        """AlphaStar's prioritised fictitious self-play: a function of the live policy's win rate x."""
        x: Array = np.array([member.win_rate for member in self.members])
        weights: Array
        if self._config.priority == "hard":
            weights = (1 - x) ** 2
        elif self._config.priority == "even":
            weights = x * (1 - x)
        else:
            weights = np.minimum(0.5, 1 - x)
        return weights

    def _thin(self) -> None:
        """Drop members until the pool fits, but never the oldest or the newest."""
        while len(self.members) > self._config.max_snapshots:
            inner = range(1, len(self.members) - 1)
            del self.members[min(inner, key=self._gap_without)]

    def _gap_without(self, index: int) -> float:
        """The gap that dropping a member would leave. Old gaps count for less, so the recent past stays denser."""
        before = self.members[index - 1].steps
        after = self.members[index + 1].steps
        age = self.members[-1].steps - before
        return (after - before) / math.sqrt(age)
