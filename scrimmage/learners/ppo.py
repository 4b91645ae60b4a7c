"""Proximal Policy Optimization."""

import logging
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.advantages import discounted_sums, generalized_advantages
from scrimmage.buffers.experience import Experience, ExperienceBuffer
from scrimmage.buffers.trajectories import Trajectories
from scrimmage.learners import losses
from scrimmage.learners.config import PPOConfig
from scrimmage.learners.optimizers import ActorCriticOptimizer
from scrimmage.learners.slicing import Slicer
from scrimmage.policies.devices import upload
from scrimmage.policies.network import Network
from scrimmage.policies.statistics import RunningMoments
from scrimmage.schedules import value_at
from scrimmage.state import Array, State, generator_state, restore_generator

log = logging.getLogger(__name__)

BATCH_METRICS = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction", "actor_grad_norm", "critic_grad_norm")


class Knobs(NamedTuple):
    """The config's schedules at one step count."""

    actor_lr: float
    critic_lr: float
    batch_size: float
    epochs: float
    weight_decay: float
    max_grad_norm: float
    gamma: float
    gae_lambda: float
    clip: float
    value_coef: float
    entropy_coef: float
    value_clip: float | None = None
    kl_limit: float | None = None

    @classmethod
    def at(cls, config: PPOConfig, steps: int) -> "Knobs":
        given = {name: schedule for name in cls._fields if (schedule := getattr(config, name)) is not None}
        schedules = {"actor_lr": config.lr, "critic_lr": config.lr} | given
        return cls(**{name: value_at(schedule, steps) for name, schedule in schedules.items()})


class PPO:
    def __init__(self, config: PPOConfig, network: Network, rng: np.random.Generator, threads: int = 1) -> None:
        self.config, self.network, self.overlaps = config, network, config.overlap
        self._rng = rng
        self._optimizer = ActorCriticOptimizer(network, config.optimizer, config.momentum)
        self._buffer = ExperienceBuffer(network.role.mask_width, network.device)
        self._slicer = Slicer(network, config.slice_size, threads)

    def steps_wanted(self, steps: int) -> int:
        return round(value_at(self.config.steps_per_iteration, steps))

    def learn(self, trajectories: Trajectories, steps: int) -> dict[str, float]:
        knobs = Knobs.at(self.config, steps)
        before = self.network.snapshot(), self._optimizer.state_dict(), generator_state(self._rng)
        try:
            fresh, metrics = self._assess(trajectories, knobs)
            experience = self._buffer.joined_with(fresh, self.config.buffer_size or 0)
            batch_metrics = self._optimize(experience, knobs)
            if not all(map(math.isfinite, batch_metrics.values())) or not self.network.is_finite():
                log.warning("An update had a non-finite loss or gradient and was discarded. If it recurs, lower lr.")
                self._roll_back(*before)
                return {"update_discarded": 1}
            if knobs.actor_lr > 0:
                self.network.observe(trajectories.obs, trajectories.step_rows)
        except BaseException:
            self._roll_back(*before)
            raise
        self.network.version += 1
        self._buffer.keep(experience, (self.config.buffer_size or 0) - self.steps_wanted(steps))
        return batch_metrics | metrics | {"actor_lr": knobs.actor_lr, "critic_lr": knobs.critic_lr}

    def state_dict(self) -> State:
        return {
            "optimizer": self._optimizer.state_dict(),
            "generator": generator_state(self._rng),
            "buffer": self._buffer.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        restore_generator(self._rng, state["generator"])
        self._buffer.load_state_dict(state.get("buffer", {}))

    def _assess(self, trajectories: Trajectories, knobs: Knobs) -> tuple[Experience, dict[str, float]]:
        """The iteration's one critic pass, and the advantages that follow from it."""
        network, rows, successor = self.network, trajectories.step_rows, trajectories.successor
        if not self.config.scale_returns:
            network.return_moments = RunningMoments(1)
        elif knobs.critic_lr > 0:
            network.return_moments.add(discounted_sums(trajectories.reward, successor, knobs.gamma)[rows, None])

        obs = self._upload(trajectories.obs)
        values_of = torch.no_grad()(lambda part: network.values(network.features(obs[part])))
        value = torch.cat(list(self._slicer.map(values_of, len(obs))))
        values = value.cpu().numpy().astype(np.float64)
        rewards = trajectories.reward / network.value_scale
        advantages = generalized_advantages(rewards, values, successor, knobs.gamma, knobs.gae_lambda)

        mask, action, log_prob = map(self._upload, (trajectories.mask, trajectories.action, trajectories.log_prob))
        every_row = Experience(obs, mask, action, log_prob, value, self._upload(advantages.astype(np.float32)))
        target_variance = (advantages + values)[rows].var()
        return every_row.take(self._upload(rows)), {
            "explained_variance": 1 - advantages[rows].var() / target_variance if target_variance > 0 else math.nan,
            "value_mean": values[rows].mean() * network.value_scale,
            "policy_lag": network.version - trajectories.version[rows].mean(),
        }

    def _optimize(self, experience: Experience, knobs: Knobs) -> dict[str, float]:
        self._optimizer.set_rates(knobs.actor_lr, knobs.critic_lr, knobs.weight_decay)
        records: list[Tensor] = []
        for batch in self._batches(experience, knobs):
            gradient, means = self._gradient(batch, knobs)
            if knobs.kl_limit is not None and records and means[BATCH_METRICS.index("kl")] > knobs.kl_limit:
                break
            records.append(torch.cat([means, self._optimizer.step(gradient, knobs.max_grad_norm)]))
        metrics = dict(zip(BATCH_METRICS, torch.stack(records).mean(0).tolist(), strict=True))
        return metrics | {"optimizer_steps": len(records)}

    def _batches(self, experience: Experience, knobs: Knobs) -> Iterator[Experience]:
        """Each epoch uses every step once."""
        count = max(1, round(experience.steps / knobs.batch_size))
        for _ in range(round(knobs.epochs)):
            if count == 1:
                yield experience
            else:
                order = self._upload(self._rng.permutation(experience.steps))
                yield from map(experience.take, order.tensor_split(count))

    def _gradient(self, batch: Experience, knobs: Knobs) -> tuple[Tensor, Tensor]:
        """The gradient of the batch's mean loss, and the batch's metrics."""
        network = self.network
        advantage = losses.standardized(batch.advantage) if self.config.normalize_advantages else batch.advantage

        def loss_of(rows: slice) -> tuple[Tensor, Tensor]:
            part = batch if rows.stop - rows.start >= batch.steps else batch.take(rows)
            features = network.features(part.obs)
            log_prob, entropy = network.head.evaluate(network.actor_outputs(features), part.mask, part.action)
            log_ratio = log_prob - part.log_prob
            ratio = log_ratio.exp()
            policy_loss = losses.clipped_surrogate_loss(ratio, advantage[rows], knobs.clip)
            target = part.value + part.advantage
            value_loss = losses.value_loss(network.values(features), part.value, target, knobs.value_clip)
            loss = policy_loss.add(value_loss, alpha=knobs.value_coef)
            if knobs.entropy_coef:
                loss = loss.sub(entropy, alpha=knobs.entropy_coef)
            with torch.no_grad():
                is_clipped = (ratio - 1).abs() > knobs.clip
                metrics = torch.stack([policy_loss, value_loss, entropy, losses.kl_estimate(log_ratio), is_clipped])
            return loss.sum() / batch.steps, metrics.sum(1)

        gradient, sums = self._slicer.gradient(loss_of, batch.steps, self._optimizer.trained)
        return gradient, sums / batch.steps

    def _upload(self, array: Array) -> Tensor:
        return upload(array, self.network.device)

    def _roll_back(self, network: State, optimizer: State, generator: State) -> None:
        self.network.restore(network)
        self._optimizer.load_state_dict(optimizer)
        restore_generator(self._rng, generator)
