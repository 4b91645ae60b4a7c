"""Novelty search: behaviours, their archive, and whose turn it is in the meta-population."""

from copy import deepcopy

import numpy as np

from scrimmage.core.errors import GameError, UserError, suggestion, user_traceback
from scrimmage.core.lineups import Performance
from scrimmage.core.references import resolve
from scrimmage.core.state import Array, State
from scrimmage.learners.es.config import NoveltyConfig

_LEAST_NOVELTY = 0.01


def mean_distance(behavior: Array, archive: Array, neighbors: int) -> float:
    """To the nearest `neighbors` rows of the archive, or to all if it has fewer."""
    if not len(archive):
        return 0.0
    return float(np.sort(np.linalg.norm(archive - behavior, axis=1))[:neighbors].mean())


class NoveltySearch:
    """A member's `weight` is that of its fitness; its novelty has the rest."""

    def __init__(self, config: NoveltyConfig) -> None:
        self.config = config
        source = config.behavior
        self._function = resolve(source, "learner.novelty.behavior") if isinstance(source, str) else None
        self.archive = np.zeros((0, 0))
        self._archived = 0  # ever, so that an entry keeps its number when older ones leave
        self._members: list[State] = [{"weight": 1.0, "stalled": 0} for _ in range(config.members)]

    def behavior(self, performance: Performance) -> list[float] | None:
        """None if the episode gave none, as when it was cut off before the game could report."""
        if self._function is not None:
            return self._computed([seat.last_obs for seat in performance.seats])
        if not performance.stats:
            return None
        for name in set(self.config.behavior) - performance.stats.keys():
            hint = suggestion(name, performance.stats)
            raise UserError(f"learner.novelty.behavior names {name!r}, which the game did not report. {hint}")
        return [performance.stats[name] for name in self.config.behavior]

    def novelty(self, behavior: Array | None) -> float:
        return 0.0 if behavior is None else mean_distance(behavior, self.archive, self.config.neighbors)

    def member_novelty(self, member: int) -> float:
        """Against today's archive, less the member's own entry."""
        own = self._members[member]
        if "behavior" not in own:
            return _LEAST_NOVELTY
        others = self.archive[np.arange(self._archived - len(self.archive), self._archived) != own["entry"]]
        return max(mean_distance(own["behavior"], others, self.config.neighbors), _LEAST_NOVELTY)

    def weight(self, member: int, generation: int) -> float:
        ramp = min(generation / self.config.ramp_generations, 1.0)
        adapted: float = self._members[member]["weight"]
        return {"ns": 0.0, "nsr": 0.5, "nsra": adapted, "progressive": ramp}[self.config.kind]

    def note(self, member: int, fitness: float, behavior: Array | None) -> None:
        """Take what the member's unperturbed policy has just done."""
        own, config = self._members[member], self.config
        if behavior is None and not len(self.archive):
            raise UserError(
                f"The game reported no {config.behavior} for learner.novelty.behavior. Put them in its metrics and end "
                "its episodes within learner.max_ticks, or give a function of the last observation."
            )
        if behavior is not None:
            self.archive = np.vstack([self.archive.reshape(-1, len(behavior)), behavior])[-config.archive_size :]
            own |= {"behavior": behavior, "entry": self._archived}
            self._archived += 1
        if "best" not in own or fitness > own["best"]:
            own |= {"best": fitness, "stalled": 0, "weight": min(own["weight"] + config.weight_step, 1.0)}
        elif own["stalled"] >= config.patience:
            own |= {"stalled": 0, "weight": max(own["weight"] - config.weight_step, 0.0)}
        else:
            own["stalled"] += 1

    def choose(self, generation: int, rng: np.random.Generator) -> int:
        if self.config.kind == "progressive":
            return generation % len(self._members)
        novelties = np.array([self.member_novelty(member) for member in range(len(self._members))])
        return int(rng.choice(len(novelties), p=novelties / novelties.sum()))

    def state_dict(self) -> State:
        return {"archive": self.archive, "archived": self._archived, "members": deepcopy(self._members)}

    def load_state_dict(self, state: State) -> None:
        self.archive, self._archived = state["archive"][-self.config.archive_size :], state["archived"]
        self._members = deepcopy(state["members"])

    def _computed(self, observations: list[Array | None]) -> list[float]:
        assert self._function is not None
        try:
            mean = np.mean([np.asarray(self._function(obs), np.float64).ravel() for obs in observations], axis=0)
        except Exception as error:
            raise GameError(f"learner.novelty.behavior failed:\n{user_traceback(error)}") from None
        if not len(mean) or not np.isfinite(mean).all() or (len(self.archive) and len(mean) != self.archive.shape[1]):
            raise UserError(f"learner.novelty.behavior gave {mean}. Return the same number of finite values each time.")
        behavior: list[float] = mean.tolist()
        return behavior
