"""Action distributions. A head has no weights: it reads the actor's outputs, [rows, head.outputs].

Actions are [rows, width]. A mask is [rows, actions], or has no columns if every action is legal.
Sampling happens on the CPU, from a numpy generator, so that its state is the same JSON on every device.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, distributions
from torch.distributions import kl_divergence
from torch.nn import functional

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace
from scrimmage.policies.config import PolicyConfig

_ILLEGAL_LOGIT = -1e30  # finite, so that an illegal action adds 0 to the entropy, not NaN
_EDGE_MARGIN = 1e-6


class Head(ABC):
    outputs: int

    @abstractmethod
    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of the actions and the entropy, [rows] each."""

    @abstractmethod
    def sample(self, outputs: Tensor, mask: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Actions and their log-probability."""

    @abstractmethod
    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor: ...

    @abstractmethod
    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        """KL(target || outputs), [rows]"""

    def probabilities(self, outputs: Tensor, mask: Tensor) -> Tensor:
        raise UserError("Continuous actions have no table of probabilities. Use act(obs, deterministic=False).")


class Categorical(Head):
    def __init__(self, choices: int) -> None:
        self.outputs = choices

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = _legal(outputs, mask).log_softmax(1)
        return log_probs.gather(1, actions.long()).squeeze(1), -(log_probs.exp() * log_probs).sum(1)

    def sample(self, outputs: Tensor, mask: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        probabilities = _legal(outputs, mask).softmax(1)
        cumulative = probabilities.cumsum(1).numpy()
        # A draw from (0, total] can never land on an action of probability 0.
        draws = (1 - rng.random((len(cumulative), 1), np.float32)) * cumulative[:, -1:]
        actions = (cumulative >= draws).argmax(1)
        chosen = probabilities.numpy()[np.arange(len(actions)), actions]
        return torch.from_numpy(actions[:, None]), torch.from_numpy(np.log(chosen))

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return _legal(outputs, mask).argmax(1, keepdim=True)

    def probabilities(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return _legal(outputs, mask).softmax(1)

    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        wanted, own = (_legal(each, mask).log_softmax(1) for each in (target, outputs))
        return (wanted.exp() * (wanted - own)).sum(1)


class MultiCategorical(Head):
    """Independent choices, padded to one width and treated as the rows of a single categorical."""

    def __init__(self, choices: tuple[int, ...]) -> None:
        self.outputs = sum(choices)
        self._single = Categorical(max(choices))
        self._is_real = torch.arange(max(choices)) < torch.tensor(choices).unsqueeze(1)
        self._columns = self._is_real.flatten().cumsum(0) - 1

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_prob, entropy = self._single.evaluate(*self._padded(outputs), actions.reshape(-1, 1))
        return log_prob.view(outputs.shape[0], -1).sum(1), entropy.view(outputs.shape[0], -1).sum(1)

    def sample(self, outputs: Tensor, mask: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        actions, log_prob = self._single.sample(*self._padded(outputs), rng)
        return actions.view(outputs.shape[0], -1), log_prob.view(outputs.shape[0], -1).sum(1)

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return self._single.most_likely(*self._padded(outputs)).view(outputs.shape[0], -1)

    def probabilities(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return self._single.probabilities(*self._padded(outputs)).view(outputs.shape[0], -1)[:, self._is_real.flatten()]

    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        return (
            self._single.divergence(self._padded(target)[0], *self._padded(outputs)).view(outputs.shape[0], -1).sum(1)
        )

    def _padded(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        logits = outputs[:, _beside(self._columns, outputs)].view(-1, self._single.outputs)
        return logits, _beside(self._is_real, outputs).repeat(outputs.shape[0], 1)


class Bernoulli(Head):
    def __init__(self, width: int) -> None:
        self.outputs = width

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_on, log_off = functional.logsigmoid(outputs), functional.logsigmoid(-outputs)
        entropy = -(log_on.exp() * log_on + log_off.exp() * log_off)
        return torch.where(actions.bool(), log_on, log_off).sum(1), entropy.sum(1)

    def sample(self, outputs: Tensor, mask: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        actions = torch.from_numpy(rng.random(tuple(outputs.shape), np.float32)) < outputs.sigmoid()
        return actions, self.evaluate(outputs, mask, actions)[0]

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return outputs > 0

    def probabilities(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return outputs.sigmoid()

    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        return kl_divergence(
            *(distributions.Bernoulli(logits=each, validate_args=False) for each in (target, outputs))
        ).sum(1)


class _Continuous(Head):
    """Works on [-1, 1], stretched over the game's bounds. Densities are those on [-1, 1]."""

    def __init__(self, space: ActionSpace) -> None:
        self.outputs = 2 * space.width
        low, high = np.array(space.low), np.array(space.high)
        has_range = (low < high) & (high - low < 1e30)
        self._centre = torch.tensor(np.where(has_range, (low + high) / 2, 0), dtype=torch.float32)
        self._radius = torch.tensor(np.where(has_range, (high - low) / 2, 1), dtype=torch.float32)

    def _stretched(self, unit: Tensor) -> Tensor:
        return _beside(self._centre, unit) + _beside(self._radius, unit) * unit

    def _unit(self, actions: Tensor) -> Tensor:
        return (actions - _beside(self._centre, actions)) / _beside(self._radius, actions)


class Gaussian(_Continuous):
    """The outputs are the means, then the logarithms of the spreads."""

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, dim=1)
        squared_distance = ((self._unit(actions) - mean) / log_std.exp()).square()
        log_peak = -log_std - 0.5 * math.log(2 * math.pi)
        return (log_peak - 0.5 * squared_distance).sum(1), (0.5 - log_peak).sum(1)

    def sample(self, outputs: Tensor, mask: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, dim=1)
        noise = torch.from_numpy(rng.standard_normal(tuple(mean.shape), np.float32))
        actions = self._stretched(self._squashed(mean + log_std.exp() * noise))
        return actions, self.evaluate(outputs, mask, actions)[0]

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return self._stretched(outputs.chunk(2, dim=1)[0])

    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        halves = (each.chunk(2, dim=1) for each in (target, outputs))
        return kl_divergence(*(distributions.Normal(mean, log_std.exp(), False) for mean, log_std in halves)).sum(1)

    def _squashed(self, unit: Tensor) -> Tensor:
        return unit


class SquashedGaussian(Gaussian):
    """The tanh of a Gaussian, as in rlgym-learn-algos. The entropy takes the tanh's slope at the mean."""

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        unsquashed = self._unit(actions).clamp(_EDGE_MARGIN - 1, 1 - _EDGE_MARGIN).atanh()
        log_prob, entropy = super().evaluate(outputs, mask, self._stretched(unsquashed))
        return log_prob - _log_tanh_slope(unsquashed), entropy + _log_tanh_slope(outputs.chunk(2, dim=1)[0])

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return self._stretched(self._squashed(outputs.chunk(2, dim=1)[0]))

    def _squashed(self, unit: Tensor) -> Tensor:
        return unit.tanh()


class Beta(_Continuous):
    """Both concentrations exceed 1, so the density has one peak and is finite at the bounds."""

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        beta = distributions.Beta(*_concentrations(outputs), validate_args=False)
        fraction = ((self._unit(actions) + 1) / 2).clamp(_EDGE_MARGIN, 1 - _EDGE_MARGIN)
        return (beta.log_prob(fraction) - math.log(2)).sum(1), (beta.entropy() + math.log(2)).sum(1)

    def sample(self, outputs: Tensor, mask: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        alpha, beta = _concentrations(outputs)
        actions = self._stretched(torch.from_numpy(rng.beta(alpha.numpy(), beta.numpy())).float() * 2 - 1)
        return actions, self.evaluate(outputs, mask, actions)[0]

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        rise, fall = (functional.softplus(outputs) + _EDGE_MARGIN).chunk(2, dim=1)
        return self._stretched((rise - fall) / (rise + fall))

    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        return kl_divergence(*(distributions.Beta(*_concentrations(each), False) for each in (target, outputs))).sum(1)


def make_head(space: ActionSpace, config: PolicyConfig) -> Head:
    if space.kind == "discrete":
        return Categorical(space.choices[0])
    if space.kind == "multi_discrete":
        return MultiCategorical(space.choices)
    if space.kind == "multi_binary":
        return Bernoulli(space.width)
    if config.continuous != "beta":
        return SquashedGaussian(space) if config.continuous == "squashed_gaussian" else Gaussian(space)
    if not space.is_bounded:
        raise UserError('policy.continuous = "beta" needs bounded actions, and this game\'s are not. Use "gaussian".')
    return Beta(space)


def _legal(logits: Tensor, mask: Tensor) -> Tensor:
    return logits.where(mask, _ILLEGAL_LOGIT) if mask.shape[1] else logits


def _log_tanh_slope(values: Tensor) -> Tensor:
    return 2 * (math.log(2) - values - functional.softplus(-2 * values)).sum(1)


def _concentrations(outputs: Tensor) -> tuple[Tensor, Tensor]:
    alpha, beta = (functional.softplus(outputs) + 1).chunk(2, dim=1)
    return alpha, beta


def _beside(constant: Tensor, other: Tensor) -> Tensor:
    return constant.to(other.device, non_blocking=True)
