"""Action distributions. A head has no weights: it reads the actor's outputs, [rows, head.outputs].

Actions are [rows, width]. A mask is [rows, head.outputs], or has no columns if every action is legal.
Sampling is a function of uniform draws, which the caller makes.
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
from scrimmage.devices.transfers import Constant
from scrimmage.policies import sampling
from scrimmage.policies.config import PolicyConfig

_ILLEGAL_LOGIT = -1e30  # finite, so that an illegal action adds 0 to the entropy, not NaN
_EDGE_MARGIN = 1e-6  # keeps an action off its bounds, where a log-density is not finite


class Head(ABC):
    """Turns the actor's outputs into a distribution over one kind of action space."""

    outputs: int  # how many numbers the actor must give for each row
    draws: int  # how many uniform numbers `sample` needs for each row

    @abstractmethod
    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of the actions and the entropy, [rows] each."""

    @abstractmethod
    def sample(self, outputs: Tensor, mask: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """Random actions, [rows, width], and their log-probability, [rows]. `draws` is float32 in [0, 1)."""

    @abstractmethod
    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        """The actions of deterministic play, [rows, width]."""

    @abstractmethod
    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        """KL(target || outputs), [rows]. `target` is another actor's outputs for the same rows."""

    def probabilities(self, outputs: Tensor, mask: Tensor) -> Tensor:
        """The probability of each choice, [rows, head.outputs]. Only discrete actions have them."""
        raise UserError("Continuous actions have no table of probabilities. Use act(obs, deterministic=False).")


class Categorical(Head):
    """One choice among several. The outputs are the logits."""

    def __init__(self, choices: int) -> None:
        self.outputs = choices
        self.draws = 1

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = _masked(outputs, mask).log_softmax(1)
        log_prob = log_probs.gather(1, actions.long()).squeeze(1)
        entropy = -(log_probs.exp() * log_probs).sum(1)
        return log_prob, entropy

    def sample(self, outputs: Tensor, mask: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = _masked(outputs, mask).softmax(1)
        actions = sampling.categorical(probabilities, draws)
        return actions, probabilities.gather(1, actions).log_().squeeze_(1)

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return _masked(outputs, mask).argmax(1, keepdim=True)

    def probabilities(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return _masked(outputs, mask).softmax(1)

    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        log_p = _masked(target, mask).log_softmax(1)
        log_q = _masked(outputs, mask).log_softmax(1)
        return (log_p.exp() * (log_p - log_q)).sum(1)


class MultiCategorical(Head):
    """Several independent choices. The outputs are the logits of each, one after another.

    Each choice is padded to the widest and becomes a row of a single categorical, whose mask hides the padding.
    """

    def __init__(self, choices: tuple[int, ...]) -> None:
        self.outputs = sum(choices)
        self.draws = len(choices)
        widest = max(choices)
        self._single = Categorical(widest)
        sizes = torch.tensor(choices, dtype=torch.int64).unsqueeze(1)
        is_real = torch.arange(widest, dtype=torch.int64) < sizes  # [width, widest]; False for padding
        self._is_real = Constant(is_real)
        # The output that each padded place reads. Padding repeats the last real one.
        self._columns = Constant(is_real.flatten().cumsum(0) - 1)

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        rows = outputs.shape[0]
        logits, is_legal = self._padded(outputs, mask)
        log_prob, entropy = self._single.evaluate(logits, is_legal, actions.reshape(-1, 1))
        return log_prob.view(rows, -1).sum(1), entropy.view(rows, -1).sum(1)

    def sample(self, outputs: Tensor, mask: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        rows = outputs.shape[0]
        logits, is_legal = self._padded(outputs, mask)
        actions, log_prob = self._single.sample(logits, is_legal, draws.reshape(-1, 1))
        return actions.view(rows, -1), log_prob.view(rows, -1).sum(1)

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        logits, is_legal = self._padded(outputs, mask)
        return self._single.most_likely(logits, is_legal).view(outputs.shape[0], -1)

    def probabilities(self, outputs: Tensor, mask: Tensor) -> Tensor:
        logits, is_legal = self._padded(outputs, mask)
        padded = self._single.probabilities(logits, is_legal).view(outputs.shape[0], -1)
        return padded[:, self._is_real.beside(padded).flatten()]

    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        target_logits, _ = self._padded(target, mask)
        logits, is_legal = self._padded(outputs, mask)
        by_choice = self._single.divergence(target_logits, logits, is_legal)
        return by_choice.view(outputs.shape[0], -1).sum(1)

    def _padded(self, outputs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The single categorical's logits and mask, [rows * width, widest] each."""
        columns = self._columns.beside(outputs)
        logits = outputs[:, columns].view(-1, self._single.outputs)
        is_real = self._is_real.beside(outputs).repeat(outputs.shape[0], 1)
        if mask.shape[1]:
            return logits, is_real & mask[:, columns].view(-1, self._single.outputs)
        return logits, is_real


class Bernoulli(Head):
    """Independent buttons, each on or off. The outputs are the logits of being on."""

    def __init__(self, width: int) -> None:
        self.outputs = width
        self.draws = width

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_on = functional.logsigmoid(outputs)
        log_off = functional.logsigmoid(-outputs)
        entropy = -(log_on.exp() * log_on + log_off.exp() * log_off)
        log_prob = torch.where(actions.bool(), log_on, log_off)
        return log_prob.sum(1), entropy.sum(1)

    def sample(self, outputs: Tensor, mask: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        actions = draws < outputs.sigmoid()
        log_prob, _ = self.evaluate(outputs, mask, actions)
        return actions, log_prob

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return outputs > 0

    def probabilities(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return outputs.sigmoid()

    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        p = distributions.Bernoulli(logits=target, validate_args=False)
        q = distributions.Bernoulli(logits=outputs, validate_args=False)
        return kl_divergence(p, q).sum(1)


class _Continuous(Head):
    """Works on unit actions, in [-1, 1], which are stretched over the game's bounds. Densities are the unit actions'.

    An action that has no finite range is not stretched.
    """

    _draws_per_entry = 1

    def __init__(self, space: ActionSpace) -> None:
        self.outputs = 2 * space.width
        self.draws = self._draws_per_entry * space.width
        low = np.array(space.low)
        high = np.array(space.high)
        has_range = (low < high) & (high - low < 1e30)
        centre = np.where(has_range, (low + high) / 2, 0)
        radius = np.where(has_range, (high - low) / 2, 1)
        self._centre = Constant(torch.tensor(centre, dtype=torch.float32))
        self._radius = Constant(torch.tensor(radius, dtype=torch.float32))

    def _from_unit(self, unit: Tensor) -> Tensor:
        centre = self._centre.beside(unit)
        radius = self._radius.beside(unit)
        return centre + radius * unit

    def _to_unit(self, actions: Tensor) -> Tensor:
        centre = self._centre.beside(actions)
        radius = self._radius.beside(actions)
        return (actions - centre) / radius


class Gaussian(_Continuous):
    """A diagonal Gaussian. The outputs are the means, then the logarithms of the standard deviations."""

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, dim=1)
        z = (self._to_unit(actions) - mean) / log_std.exp()
        z_squared = z.square()
        log_peak = -log_std - 0.5 * math.log(2 * math.pi)  # the log-density at the mean
        log_prob = (log_peak - 0.5 * z_squared).sum(1)
        entropy = (0.5 - log_peak).sum(1)
        return log_prob, entropy

    def sample(self, outputs: Tensor, mask: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, dim=1)
        unit = self._squash(torch.addcmul(mean, log_std.exp(), sampling.normal(draws)))
        actions = self._from_unit(unit)
        log_prob, _ = self.evaluate(outputs, mask, actions)
        return actions, log_prob

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        mean, _ = outputs.chunk(2, dim=1)
        return self._from_unit(self._squash(mean))

    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        return kl_divergence(_normal(target), _normal(outputs)).sum(1)

    def _squash(self, values: Tensor) -> Tensor:
        """From the Gaussian's values to unit actions."""
        return values


class SquashedGaussian(Gaussian):
    """The tanh of a Gaussian, as in rlgym-learn-algos."""

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        unit = self._to_unit(actions).clamp(_EDGE_MARGIN - 1, 1 - _EDGE_MARGIN)
        unsquashed = unit.atanh()
        log_prob, entropy = super().evaluate(outputs, mask, self._from_unit(unsquashed))
        # The change of variables: log p(tanh u) = log p(u) - log tanh'(u)
        log_prob = log_prob - _log_tanh_slope(unsquashed)
        # The entropy has no closed form, so it takes the slope at the mean.
        mean, _ = outputs.chunk(2, dim=1)
        entropy = entropy + _log_tanh_slope(mean)
        return log_prob, entropy

    def _squash(self, values: Tensor) -> Tensor:
        return values.tanh()


class Beta(_Continuous):
    """A Beta distribution over each action's range. The outputs give the alphas, then the betas.

    Both concentrations exceed 1, so the density has one peak and is finite at the bounds.
    """

    _draws_per_entry = 2 * sampling.GAMMA_DRAWS

    def evaluate(self, outputs: Tensor, mask: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        distribution = _beta(_concentrations(outputs))
        entropy = (distribution.entropy() + math.log(2)).sum(1)
        return self._log_prob(distribution, actions), entropy

    def sample(self, outputs: Tensor, mask: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        # With x ~ Gamma(alpha) and y ~ Gamma(beta), x / (x + y) ~ Beta on [0, 1], and (x - y) / (x + y) on [-1, 1].
        concentrations = _concentrations(outputs)
        x, y = sampling.gamma(concentrations, draws).chunk(2, dim=1)
        actions = self._from_unit((x - y) / (x + y))
        return actions, self._log_prob(_beta(concentrations), actions)

    def most_likely(self, outputs: Tensor, mask: Tensor) -> Tensor:
        # With a = alpha - 1 and b = beta - 1, the mode is a / (a + b) on [0, 1], and so (a - b) / (a + b) on [-1, 1].
        a, b = (functional.softplus(outputs) + _EDGE_MARGIN).chunk(2, dim=1)
        return self._from_unit((a - b) / (a + b))

    def divergence(self, target: Tensor, outputs: Tensor, mask: Tensor) -> Tensor:
        return kl_divergence(_beta(_concentrations(target)), _beta(_concentrations(outputs))).sum(1)

    def _log_prob(self, distribution: distributions.Beta, actions: Tensor) -> Tensor:
        fraction = (self._to_unit(actions) + 1) / 2
        fraction = fraction.clamp(_EDGE_MARGIN, 1 - _EDGE_MARGIN)
        # Stretching [0, 1] to [-1, 1] halves the density.
        log_prob: Tensor = (distribution.log_prob(fraction) - math.log(2)).sum(1)
        return log_prob


def make_head(space: ActionSpace, config: PolicyConfig) -> Head:
    """The head for an action space. For continuous actions, the config chooses among several."""
    if space.kind == "discrete":
        return Categorical(space.choices[0])
    if space.kind == "multi_discrete":
        return MultiCategorical(space.choices)
    if space.kind == "multi_binary":
        return Bernoulli(space.width)
    if config.continuous == "squashed_gaussian":
        return SquashedGaussian(space)
    if config.continuous != "beta":
        return Gaussian(space)
    if not space.is_bounded:
        raise UserError('policy.continuous = "beta" needs bounded actions, and this game\'s are not. Use "gaussian".')
    return Beta(space)


def _masked(logits: Tensor, mask: Tensor) -> Tensor:
    if mask.shape[1] == 0:  # every action is legal
        return logits
    return logits.where(mask, _ILLEGAL_LOGIT)


def _normal(outputs: Tensor) -> distributions.Normal:
    mean, log_std = outputs.chunk(2, dim=1)
    return distributions.Normal(mean, log_std.exp(), validate_args=False)


def _log_tanh_slope(values: Tensor) -> Tensor:
    """log(1 - tanh(u)^2), summed over each row, in a form that stays finite for a large u."""
    return 2 * (math.log(2) - values - functional.softplus(-2 * values)).sum(1)


def _concentrations(outputs: Tensor) -> Tensor:
    return functional.softplus(outputs) + 1


def _beta(concentrations: Tensor) -> distributions.Beta:
    alpha, beta = concentrations.chunk(2, dim=1)
    return distributions.Beta(alpha, beta, validate_args=False)
