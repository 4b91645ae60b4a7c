"""Search strategies as ask and tell. Their state is explicit, and is replaced, never changed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array, State
from scrimmage.learners.es.config import ESConfig
from scrimmage.learners.es.noise import Layer, LowRankNoise, Noise, TableNoise
from scrimmage.learners.es.rankers import elite_shares


class Strategy(ABC):
    """A state begins as {"mean": the flat parameters}. `ask` gives the same noise for the same arguments."""

    def __init__(self, config: ESConfig, layers: Sequence[Layer]) -> None:
        self.config, self.layers = config, layers
        self.size = sum(layer.size for layer in layers)
        self.elite_fraction = config.elite_fraction or config.usual.elite_fraction

    @abstractmethod
    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise: ...

    @abstractmethod
    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State: ...

    def _from_table(self, scale: float | Array, population: int, seed: int) -> TableNoise:
        table, is_mirrored = self.config.noise_table, self.config.is_mirrored
        if table < self.size + population:
            raise UserError(
                f"learner.noise_table = {table:,} cannot give {population} directions for the network's "
                f"{self.size:,} parameters. Raise it to {10 * (self.size + population):,} or more."
            )
        offsets = np.random.default_rng(seed).integers(table - self.size + 1, size=population // (1 + is_mirrored))
        return TableNoise(self.layers, offsets, is_mirrored, scale, table)


class OpenAI(Strategy):
    """Descends weight_decay * mean - g, where g = mean(utility * sign * direction), with Adam or SGD."""

    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        if self.config.strategy == "low_rank":
            return LowRankNoise(self.layers, population, self.config.is_mirrored, sigma, self.config.rank, seed)
        return self._from_table(sigma, population, seed)

    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        ascent = noise.weighted_sum(utilities) / noise.population - self.config.weight_decay * state["mean"]
        if self.config.optimizer == "sgd":
            velocity = self.config.momentum * state.get("velocity", 0) + (1 - self.config.momentum) * ascent
            return {"mean": state["mean"] + lr * velocity, "velocity": velocity}
        count = state.get("count", 0) + 1
        first = 0.9 * state.get("first", 0) + 0.1 * ascent
        second = 0.999 * state.get("second", 0) + 0.001 * ascent**2
        step = first / (1 - 0.9**count) / (np.sqrt(second / (1 - 0.999**count)) + 1e-8)
        return {"mean": state["mean"] + lr * step, "first": first, "second": second, "count": count}


class PGPE(Strategy):
    """Each parameter has a spread of its own, as a multiple of sigma. ClipUp moves the mean by at most 2 lr."""

    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        return self._from_table(sigma * state.get("spread", np.ones(self.size)), population, seed)

    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        assert isinstance(noise, TableNoise)
        utilities = utilities - utilities.mean()
        ascent = noise.scale * noise.weighted_sum(utilities)
        velocity = self.config.momentum * state.get("velocity", 0) + lr * ascent / (np.linalg.norm(ascent) or 1)
        velocity = velocity / max(float(np.linalg.norm(velocity)) / (2 * lr), 1)
        growth = np.clip(1 + 0.1 * noise.weighted_squares(utilities) / noise.population, 0.8, 1.2)
        return {"mean": state["mean"] + velocity, "velocity": velocity, "spread": state.get("spread", 1) * growth}


class ARS(Strategy):
    """Steps along the b best directions, by lr * sum((u+ - u-) * direction) / (b * their utilities' spread)."""

    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        return self._from_table(sigma, population, seed)

    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        shares = elite_shares(utilities.reshape(-1, 2).max(axis=1), self.elite_fraction).repeat(2)
        spread = utilities[shares > 0].std(ddof=1)
        return {
            "mean": state["mean"] + lr / (shares.sum() / 2 * spread + 1e-6) * noise.weighted_sum(utilities * shares)
        }


class CEM(Strategy):
    """Refits a diagonal Gaussian to the elite. Extra variance, fading over 200 generations, delays its collapse."""

    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        return self._from_table(sigma * self._spread(state), population, seed)

    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        assert isinstance(noise, TableNoise)
        shares = elite_shares(utilities, self.elite_fraction)
        shift, squares = noise.weighted_sum(shares / shares.sum()), noise.weighted_squares(shares / shares.sum())
        return {
            "mean": state["mean"] + min(lr, 1) * noise.scale * shift,
            "variance": self._spread(state) ** 2 * np.maximum(squares - shift**2, 0),
            "count": state.get("count", 0) + 1,
        }

    def _spread(self, state: State) -> Array:
        extra = np.interp(state.get("count", 0), [0, 200], [0.01, 0.001])
        spread: Array = np.sqrt(state.get("variance", np.ones(self.size)) + extra)
        return spread
