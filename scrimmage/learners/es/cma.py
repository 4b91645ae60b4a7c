"""CMA-ES, through the `cma` package."""

import warnings
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError, import_extra
from scrimmage.core.state import Array, State
from scrimmage.learners.es.config import ESConfig
from scrimmage.learners.es.noise import Layer, Noise, TableNoise
from scrimmage.learners.es.strategies import Strategy

_DIAGONAL_ABOVE = 1_000
_LARGEST_FULL = 5_000
_CARRIED = ("countiter", "countevals", "pc", "pc2", "adapt_sigma.ps")
_CARRIED_IF_DIAGONAL = ("sigma_vec.scaling", "sigma_vec.is_identity")
_CARRIED_IF_FULL = ("sm.C", "sm.B", "sm.D", "sm.last_update", "sm.count_tell")


class _Samples(TableNoise):
    """What `ask` hands to `tell`. CMA-ES must keep every candidate."""

    def __init__(self, layers: Sequence[Layer], deviations: Array, sigma: float, seed: int) -> None:
        count, size = deviations.shape
        scale = float(deviations.std())
        super().__init__(layers, np.arange(count) * size, False, scale, (deviations / scale).astype("f4").ravel())
        self.sigma, self.seed = sigma, seed


class CMA(Strategy):
    """The package saves only by pickling, so its optimiser is rebuilt from plain arrays for each call."""

    def __init__(self, config: ESConfig, layers: Sequence[Layer]) -> None:
        super().__init__(config, layers)
        with warnings.catch_warnings(action="ignore"):  # about matplotlib
            self._cma = import_extra("cma", "cma")
        self._is_diagonal = self.size > _DIAGONAL_ABOVE if config.diagonal is None else config.diagonal
        if not self._is_diagonal and self.size > _LARGEST_FULL:
            raise UserError(
                f"Full CMA-ES on {self.size:,} parameters needs matrices of {8 * self.size**2 / 1e9:.1f} GB each. "
                f"Set learner.diagonal = true, or shrink policy.hidden to at most {_LARGEST_FULL:,} parameters."
            )
        self._carried = _CARRIED + (_CARRIED_IF_DIAGONAL if self._is_diagonal else _CARRIED_IF_FULL)

    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        candidates = np.array(self._rebuild(state, sigma, population, seed).ask())
        return _Samples(self.layers, candidates - state["mean"], sigma, seed)

    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        assert isinstance(noise, _Samples)
        optimizer = self._rebuild(state, noise.sigma, noise.population, noise.seed)
        optimizer.tell(optimizer.ask(), (-utilities).tolist())
        carried = {path: np.array(attrgetter(path)(optimizer)) for path in self._carried}
        return {"mean": np.array(optimizer.mean), "spread": float(optimizer.sigma) / noise.sigma, "carried": carried}

    def _rebuild(self, state: State, sigma: float, population: int, seed: int) -> Any:
        rng = np.random.default_rng(seed)
        options = {
            "popsize": population,
            "CMA_diagonal": self._is_diagonal,
            "CMA_mirrors": 0,
            "AdaptSigma": self._cma.sigma_adaptation.CMAAdaptSigmaCSA,
            "randn": lambda *shape: rng.standard_normal(shape),
            "seed": np.nan,
            "verbose": -9,
        }
        optimizer = self._cma.CMAEvolutionStrategy(state["mean"].copy(), sigma * state.get("spread", 1), options)
        optimizer.adapt_sigma.initialize(optimizer)  # these three would wait for generation 0
        optimizer.timer = self._cma.utilities.utils.ElapsedWCTime()
        optimizer.mean_old = optimizer.mean
        for path, value in state.get("carried", {}).items():
            owner, _, name = path.rpartition(".")
            setattr(
                attrgetter(owner)(optimizer) if owner else optimizer, name, value.copy() if value.ndim else value.item()
            )
        return optimizer
