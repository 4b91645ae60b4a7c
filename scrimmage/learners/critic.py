"""The critic's side of an update: values, advantages and its loss."""

import copy
import threading
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.advantages import advantages_within, generalized_advantages
from scrimmage.buffers.trajectories import OPEN
from scrimmage.core.state import Array, State
from scrimmage.learners import losses
from scrimmage.learners.accumulator import Terms
from scrimmage.learners.hyperparameters import Hyperparameters
from scrimmage.learners.slicing import GradientSum, Slicer
from scrimmage.policies.network import Network


class Rollout(NamedTuple):
    """What the critic needs of each row of the trajectories. Rewards are in its units."""

    obs: Tensor
    gene: Tensor | None
    reward: Array
    successor: Array


class HeadStart(NamedTuple):
    """The value loss of an iteration's own steps, with its gradient, from before the first optimiser step."""

    steps: int
    gradient: GradientSum
    terms: list[Terms]


class Critic:
    """With `ema`, values come from a slow average of the network's critic."""

    def __init__(self, network: Network, slicer: Slicer, ema: float) -> None:
        self._network, self._slicer, self._ema = network, slicer, ema
        self._average = copy.deepcopy(network.critic).requires_grad_(False) if ema else None
        # A shared trunk would be differentiated twice, and a GPU would be waited for at every slice.
        self.can_sweep = not ema and network.trunk is None and network.device.type == "cpu"

    def values(self, obs: Tensor, gene: Tensor | None) -> Tensor:
        @torch.no_grad()
        def of(rows: slice) -> Tensor:
            features = self._network.features(obs[rows], None if gene is None else gene[rows])
            return self._network.values(features, self._average)

        return torch.cat(list(self._slicer.map(of, range(len(obs)))))

    def loss(self, outputs: Tensor, old_value: Tensor, advantage: Tensor, knobs: Hyperparameters) -> Tensor:
        network, target = self._network, old_value + advantage
        if network.config.critic_bins:
            return losses.histogram_loss(outputs, target, network.bin_edges)
        return losses.value_loss(network.values_from(outputs), old_value, target, knobs.value_clip)

    def assess(self, rollout: Rollout, knobs: Hyperparameters) -> tuple[Array, Array]:
        """Each row's value and advantage."""
        values = self.values(rollout.obs, rollout.gene).cpu().numpy().astype(np.float64)
        return values, generalized_advantages(rollout.reward, values, rollout.successor, knobs.gamma, knobs.gae_lambda)

    def sweep(self, rollout: Rollout, knobs: Hyperparameters, gradient: GradientSum) -> tuple[Array, Array, HeadStart]:
        """`assess`, and the gradient of the value loss from the same forward pass.

        A row's target depends on later rows alone. Going from the last slice to the first, each can therefore be
        differentiated while its activations are in the cache, and none need be kept.
        """
        network, (obs, gene, reward, successor) = self._network, rollout
        values, advantages = np.zeros((2, len(obs)))
        is_step, known = successor != OPEN, _KnownTail(len(obs))

        def loss_of(rows: slice) -> tuple[Tensor, Terms]:
            outputs = network.critic_outputs(network.features(obs[rows], None if gene is None else gene[rows]))
            value = network.values_from(outputs.detach())
            values[rows] = value.numpy()
            known.wait_for(rows.stop)
            own = advantages_within(rows, reward, values, advantages, successor, knobs.gamma, knobs.gae_lambda)
            advantages[rows] = own
            known.extend_to(rows.start)
            loss = self.loss(outputs, value, torch.from_numpy(own.astype(np.float32)), knobs)
            if not is_step[rows].all():
                loss = loss[torch.from_numpy(is_step[rows])]
            return loss.sum() * knobs.value_coef, {"value_loss": loss}

        try:
            terms = self._slicer.differentiate(loss_of, range(len(obs)), gradient, last_first=True)
        finally:
            known.extend_to(0)  # after an error, no thread is left waiting
        return values, advantages, HeadStart(int(is_step.sum()), gradient, terms)

    def follow_step(self) -> None:
        if self._average is not None:
            for mean, now in zip(self._average.parameters(), self._network.critic.parameters(), strict=True):
                mean.lerp_(now.detach(), 1 - self._ema)

    def state_dict(self) -> State:
        if self._average is None:
            return {}
        weights = self._average.state_dict()
        return {"averaged_critic": {name: each.to("cpu", copy=True).numpy() for name, each in weights.items()}}

    def load_state_dict(self, state: State) -> None:
        if self._average is not None:
            saved = {name: torch.from_numpy(each) for name, each in state.get("averaged_critic", {}).items()}
            self._average.load_state_dict(saved or self._network.critic.state_dict())


class _KnownTail:
    """Tells a sweep's threads from which row on the advantages are known."""

    def __init__(self, rows: int) -> None:
        self._first, self._change = rows, threading.Condition()

    def wait_for(self, row: int) -> None:
        with self._change:
            self._change.wait_for(lambda: self._first <= row)

    def extend_to(self, row: int) -> None:
        with self._change:
            self._first = min(self._first, row)
            self._change.notify_all()
