"""Search strategies as ask and tell: `ask` draws a generation's candidates, and `tell` learns from how they did."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array, State
from scrimmage.learners.es.config import ESConfig
from scrimmage.learners.es.noise import Layer, LowRankNoise, Noise, TableNoise
from scrimmage.learners.es.rankers import elite_shares


class Strategy(ABC):
    """A way to move a distribution over the network's flat parameters toward higher fitness.

    The caller holds the state of the search, which begins as {"mean": [parameters]}. A strategy never changes a
    state; it returns a new one.
    """

    def __init__(self, config: ESConfig, layers: Sequence[Layer]) -> None:
        self.config = config
        self.layers = layers
        self.size = sum(layer.size for layer in layers)
        self.elite_fraction = config.elite_fraction or config.usual.elite_fraction

    @abstractmethod
    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        """The candidates' perturbations around the mean. The same arguments give the same noise."""

    @abstractmethod
    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        """The next state, given the noise from `ask` and the candidates' utilities, [population]. Higher is better."""

    def _table_noise(self, scale: float | Array, population: int, seed: int) -> TableNoise:
        table_size = self.config.noise_table
        if table_size < self.size + population:
            raise UserError(
                f"learner.noise_table = {table_size:,} cannot give {population} directions for the network's "
                f"{self.size:,} parameters. Raise it to {10 * (self.size + population):,} or more."
            )
        is_mirrored = self.config.is_mirrored
        directions = population // 2 if is_mirrored else population
        offsets = np.random.default_rng(seed).integers(table_size - self.size + 1, size=directions)
        return TableNoise(self.layers, offsets, is_mirrored, scale, table_size)


class OpenAI(Strategy):
    """OpenAI's ES (Salimans et al., 2017), with dense or low-rank noise.

    It estimates the gradient as g = mean(utility * sign * direction), and ascends g - weight_decay * mean.
    """

    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        if self.config.strategy == "low_rank":
            return LowRankNoise(self.layers, population, self.config.is_mirrored, sigma, self.config.rank, seed)
        return self._table_noise(sigma, population, seed)

    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        gradient = noise.weighted_sum(utilities) / noise.population
        gradient = gradient - self.config.weight_decay * state["mean"]
        if self.config.optimizer == "sgd":
            return self._sgd_step(state, gradient, lr)
        return self._adam_step(state, gradient, lr)

    def _sgd_step(self, state: State, gradient: Array, lr: float) -> State:
        momentum = self.config.momentum
        velocity = momentum * state.get("velocity", 0) + (1 - momentum) * gradient
        return {"mean": state["mean"] + lr * velocity, "velocity": velocity}

    def _adam_step(self, state: State, gradient: Array, lr: float) -> State:
        """Adam (Kingma and Ba, 2015), with beta1 = 0.9 and beta2 = 0.999."""
        t = state.get("count", 0) + 1
        m = 0.9 * state.get("first", 0) + 0.1 * gradient
        v = 0.999 * state.get("second", 0) + 0.001 * gradient**2
        m_hat = m / (1 - 0.9**t)
        v_hat = v / (1 - 0.999**t)
        step = m_hat / (np.sqrt(v_hat) + 1e-8)
        return {"mean": state["mean"] + lr * step, "first": m, "second": v, "count": t}


class PGPE(Strategy):
    """Policy gradients with parameter-based exploration (Sehnke et al., 2010).

    Each parameter learns a spread of its own, as a multiple of sigma. The mean moves by ClipUp.
    """

    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        spread = state.get("spread", np.ones(self.size))
        return self._table_noise(sigma * spread, population, seed)

    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        assert isinstance(noise, TableNoise)
        advantages = utilities - utilities.mean()
        gradient = noise.scale * noise.weighted_sum(advantages)
        velocity = self._clip_up(state, gradient, lr)
        # A spread grows where large perturbations did well, and changes by at most 20% in a generation.
        growth = 1 + 0.1 * noise.weighted_squares(advantages) / noise.population
        spread = state.get("spread", 1) * np.clip(growth, 0.8, 1.2)
        return {"mean": state["mean"] + velocity, "velocity": velocity, "spread": spread}

    def _clip_up(self, state: State, gradient: Array, lr: float) -> Array:
        """ClipUp (Toklu et al., 2020): momentum on steps of length lr, with the speed limited to 2 lr."""
        step = lr * gradient
        gradient_norm = np.linalg.norm(gradient)
        if gradient_norm != 0:
            step = step / gradient_norm
        velocity: Array = self.config.momentum * state.get("velocity", 0) + step
        speed = float(np.linalg.norm(velocity))
        max_speed = 2 * lr
        return velocity / max(speed / max_speed, 1)


class ARS(Strategy):
    """Augmented random search (Mania et al., 2018).

    It keeps the b directions whose better sign did best, and steps by lr / (b * std) * sum((u+ - u-) * direction),
    where std is that of the 2b utilities kept.
    """

    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        return self._table_noise(sigma, population, seed)

    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        better_of_each_pair = utilities.reshape(-1, 2).max(axis=1)
        shares = elite_shares(better_of_each_pair, self.elite_fraction).repeat(2)
        b = shares.sum() / 2
        std = utilities[shares > 0].std(ddof=1)
        step = lr / (b * std + 1e-6) * noise.weighted_sum(utilities * shares)
        return {"mean": state["mean"] + step}


class CEM(Strategy):
    """The cross-entropy method: it refits a diagonal Gaussian to the best candidates.

    The state's variance is a multiple of sigma^2.
    """

    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        return self._table_noise(sigma * self._spread(state), population, seed)

    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        assert isinstance(noise, TableNoise)
        shares = elite_shares(utilities, self.elite_fraction)
        weights = shares / shares.sum()
        # These are moments of the elite's directions, before scaling.
        elite_mean = noise.weighted_sum(weights)
        elite_variance = np.maximum(noise.weighted_squares(weights) - elite_mean**2, 0)
        return {
            "mean": state["mean"] + min(lr, 1) * noise.scale * elite_mean,
            "variance": self._spread(state) ** 2 * elite_variance,
            "count": state.get("count", 0) + 1,
        }

    def _spread(self, state: State) -> Array:
        variance = state.get("variance", np.ones(self.size))
        # Extra variance, which fades over 200 generations, delays the distribution's collapse.
        extra_variance = np.interp(state.get("count", 0), [0, 200], [0.01, 0.001])
        spread: Array = np.sqrt(variance + extra_variance)
        return spread
