"""How sigma, the learning rate and the action noise move from one generation to the next."""

from functools import partial

from scrimmage.core.schedules import value_at
from scrimmage.core.state import State
from scrimmage.learners.es.config import ESConfig
from scrimmage.learners.es.rankers import RANKERS, Ranker, elite

_DECAYING = ("sigma", "lr", "action_noise")


class Pacing:
    """It keeps factors, not values, so that a value that is changed in a resume takes effect."""

    def __init__(self, config: ESConfig) -> None:
        self._config = config
        self._factors = dict.fromkeys(_DECAYING, 1.0)
        self._record: float | None = None
        self.generations_since_record = 0

    def value(self, name: str, steps: int) -> float:
        config = self._config
        given = getattr(config, name)
        undecayed = getattr(config.usual, name) if given is None else value_at(given, steps)
        value: float = max(undecayed * self._factors[name], min(getattr(config, f"min_{name}"), undecayed))
        if name == "sigma":
            return max(value, min(value + self._stalled_for * config.stall_sigma_step, config.stall_max_sigma))
        return value

    def ranker(self) -> Ranker:
        config = self._config
        if self._stalled_for and config.stall_elite_fraction:
            return partial(elite, fraction=config.stall_elite_fraction)
        name = config.ranker or config.usual.ranker
        return RANKERS.get(name) or partial(elite, fraction=config.elite_fraction or config.usual.elite_fraction)

    def advance(self, best_fitness: float) -> None:
        self._factors = {name: old * getattr(self._config, f"{name}_decay") for name, old in self._factors.items()}
        if self._record is None or best_fitness > self._record:
            self._record, self.generations_since_record = best_fitness, 0
        else:
            self.generations_since_record += 1

    def forget_the_record(self) -> None:
        self._record, self.generations_since_record = None, 0

    def state_dict(self) -> State:
        return {"factors": self._factors, "record": self._record, "since_record": self.generations_since_record}

    def load_state_dict(self, state: State) -> None:
        self._factors, self._record = state["factors"], state["record"]
        self.generations_since_record = state["since_record"]

    @property
    def _stalled_for(self) -> int:
        return max(self.generations_since_record - self._config.stall_generations, 0)
