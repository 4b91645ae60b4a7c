"""CMA-ES, through the `cma` package."""

import warnings
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.packages import import_extra
from scrimmage.core.state import Array, State
from scrimmage.learners.es.config import ESConfig
from scrimmage.learners.es.noise import Layer, Noise, TableNoise
from scrimmage.learners.es.strategies import Strategy

_DIAGONAL_ABOVE = 1_000  # parameters; a larger network gets a diagonal covariance by default
_LARGEST_FULL = 5_000  # parameters

# The optimiser's attributes that must carry over from one generation to the next, besides the mean and sigma.
_CARRIED = ("countiter", "countevals", "pc", "pc2", "adapt_sigma.ps")
_CARRIED_IF_DIAGONAL = ("sigma_vec.scaling", "sigma_vec.is_identity")
_CARRIED_IF_FULL = ("sm.C", "sm.B", "sm.D", "sm.last_update", "sm.count_tell")


class _Samples(TableNoise):
    """The candidates that CMA-ES drew, as a noise table of their own. `deviations` is [population, parameters].

    It keeps the sigma and the seed, with which `tell` draws the same candidates again.
    """

    def __init__(self, layers: Sequence[Layer], deviations: Array, sigma: float, seed: int) -> None:
        population, size = deviations.shape
        scale = float(deviations.std())
        table = (deviations / scale).astype(np.float32).ravel()
        offsets = np.arange(population) * size
        super().__init__(layers, offsets, is_mirrored=False, scale=scale, table=table)
        self.sigma = sigma
        self.seed = seed


class CMA(Strategy):
    """Covariance matrix adaptation, with a full or a diagonal matrix.

    The package saves only by pickling, so the state holds plain arrays, and each call rebuilds the optimiser from
    them. The state's `spread` is the optimiser's step size, as a multiple of sigma.
    """

    def __init__(self, config: ESConfig, layers: Sequence[Layer]) -> None:
        super().__init__(config, layers)
        with warnings.catch_warnings(action="ignore"):  # about matplotlib
            self._cma = import_extra("cma", "cma")
        if config.diagonal is None:
            self._is_diagonal = self.size > _DIAGONAL_ABOVE
        else:
            self._is_diagonal = config.diagonal
        if not self._is_diagonal and self.size > _LARGEST_FULL:
            raise UserError(
                f"Full CMA-ES on {self.size:,} parameters needs matrices of {8 * self.size**2 / 1e9:.1f} GB each. "
                f"Set learner.diagonal = true, or shrink policy.hidden to at most {_LARGEST_FULL:,} parameters."
            )
        self._carried = _CARRIED + (_CARRIED_IF_DIAGONAL if self._is_diagonal else _CARRIED_IF_FULL)

    def ask(self, state: State, sigma: float, population: int, seed: int) -> Noise:
        optimizer = self._rebuild(state, sigma, population, seed)
        candidates = np.array(optimizer.ask())
        return _Samples(self.layers, candidates - state["mean"], sigma, seed)

    def tell(self, state: State, noise: Noise, utilities: Array, lr: float) -> State:
        assert isinstance(noise, _Samples)
        optimizer = self._rebuild(state, noise.sigma, noise.population, noise.seed)
        candidates = optimizer.ask()  # the same ones as before, since the seed is the same
        costs = (-utilities).tolist()  # the package minimises
        optimizer.tell(candidates, costs)
        carried = {path: np.array(attrgetter(path)(optimizer)) for path in self._carried}
        spread = float(optimizer.sigma) / noise.sigma
        return {"mean": np.array(optimizer.mean), "spread": spread, "carried": carried}

    def _rebuild(self, state: State, sigma: float, population: int, seed: int) -> Any:
        rng = np.random.default_rng(seed)
        options = {
            "popsize": population,
            "CMA_diagonal": self._is_diagonal,
            "CMA_mirrors": 0,
            "AdaptSigma": self._cma.sigma_adaptation.CMAAdaptSigmaCSA,
            "randn": lambda *shape: rng.standard_normal(shape),
            "seed": np.nan,  # leaves numpy's global generator alone
            "verbose": -9,
        }
        step_size = sigma * state.get("spread", 1)
        optimizer = self._cma.CMAEvolutionStrategy(state["mean"].copy(), step_size, options)
        # The package sets these three up only in generation 0, which a rebuilt optimiser may be past.
        optimizer.adapt_sigma.initialize(optimizer)
        optimizer.timer = self._cma.utilities.utils.ElapsedWCTime()
        optimizer.mean_old = optimizer.mean
        for path, saved in state.get("carried", {}).items():
            value = saved.item() if saved.ndim == 0 else saved.copy()
            _set_attribute(optimizer, path, value)
        return optimizer


def _set_attribute(owner: Any, dotted_path: str, value: Any) -> None:
    *parents, name = dotted_path.split(".")
    for parent in parents:
        owner = getattr(owner, parent)
    setattr(owner, name, value)
