"""The update that PPO, A2C and EPO share: a critic pass, advantages, then epochs of batches."""

import copy
import logging
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.advantages import discounted_sums, generalized_advantages
from scrimmage.buffers.experience import Experience, ExperienceBuffer
from scrimmage.buffers.trajectories import Trajectories
from scrimmage.learners import losses
from scrimmage.learners.base import Learner
from scrimmage.learners.config import GradientConfig
from scrimmage.learners.optimizers import ActorCriticOptimizer
from scrimmage.learners.slicing import Slicer
from scrimmage.learners.teacher import Teacher
from scrimmage.policies.devices import upload
from scrimmage.policies.network import Network
from scrimmage.policies.statistics import RunningMoments
from scrimmage.schedules import Schedule, value_at
from scrimmage.state import Array, State, generator_state, restore_generator

log = logging.getLogger(__name__)

BATCH_METRICS = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")


class Knobs(NamedTuple):
    """The config's schedules at one step count. The defaults are for a config that lacks the key."""

    steps: int
    actor_lr: float
    critic_lr: float
    weight_decay: float
    max_grad_norm: float
    gamma: float
    gae_lambda: float
    value_coef: float
    entropy_coef: float
    batch_size: float = math.inf
    buffer_size: float = 0
    epochs: float = 1
    clip: float = math.inf
    value_clip: float | None = None
    kl_limit: float | None = None
    teacher_weight: float = 0

    @classmethod
    def at(cls, config: GradientConfig, steps: int) -> "Knobs":
        given = {name: schedule for name in cls._fields if (schedule := vars(config).get(name)) is not None}
        schedules = {"actor_lr": config.lr, "critic_lr": config.lr} | given
        return cls(steps, **{name: value_at(schedule, steps) for name, schedule in schedules.items()})


class PolicyGradient(Learner):
    def __init__(self, config: GradientConfig, network: Network, rng: np.random.Generator, threads: int = 1) -> None:
        self.config, self.network, self.overlaps = config, network, config.overlap
        self._rng = rng
        self._averaged_critic = copy.deepcopy(network.critic).requires_grad_(False) if config.critic_ema else None
        self._optimizer = ActorCriticOptimizer(network, config.optimizer, config.momentum)
        self._buffer = ExperienceBuffer(network.role.mask_width, network.device)
        self._slicer = Slicer(network, config.slice_size, threads)
        self._teacher: Teacher | None = None
        self._teacher_weight: Schedule = 0.0

    def learn_from(self, teacher: Teacher | None, weight: Schedule) -> None:
        """Add the divergence from a teacher's choices to the loss. After a resume, the teacher is the saved one."""
        self._teacher, self._teacher_weight = teacher, weight
        if teacher is not None:
            teacher.network.to(self.network.device)

    @abstractmethod
    def policy_loss(self, log_prob: Tensor, ratio: Tensor, advantage: Tensor, knobs: Knobs) -> Tensor:
        """For each row. `ratio` is the action's probability now, over that when it was taken."""

    def after_update(self, knobs: Knobs) -> dict[str, float]:
        return {}

    def steps_wanted(self, steps: int) -> int:
        return round(value_at(self.config.steps_per_iteration, steps))

    def learn(self, trajectories: Trajectories, steps: int) -> dict[str, float]:
        knobs = Knobs.at(self.config, steps)._replace(teacher_weight=value_at(self._teacher_weight, steps))
        before = self.network.snapshot(), self._training_state()
        try:
            fresh, metrics = self.assess(trajectories, knobs)
            experience = self._buffer.joined_with(fresh, int(knobs.buffer_size))
            batch_metrics = self._optimize(experience, knobs)
            if not all(map(math.isfinite, batch_metrics.values())) or not self.network.is_finite():
                log.warning("An update had a non-finite loss or gradient and was discarded. If it recurs, lower lr.")
                self._roll_back(*before)
                return {"update_discarded": 1}
            metrics |= self.after_update(knobs)
            if knobs.actor_lr > 0:
                self.network.observe(trajectories.obs, trajectories.step_rows)
        except BaseException:
            self._roll_back(*before)
            raise
        self.network.version += 1
        self._buffer.keep(experience, int(knobs.buffer_size) - self.steps_wanted(steps))
        if knobs.clip == math.inf:  # with one step on fresh data, both are 0
            del batch_metrics["kl"], batch_metrics["clip_fraction"]
        return batch_metrics | metrics | {"actor_lr": knobs.actor_lr, "critic_lr": knobs.critic_lr}

    def state_dict(self) -> State:
        teacher = self._teacher and self._teacher.state_dict()
        return self._training_state() | {"buffer": self._buffer.state_dict(), "teacher": teacher}

    def load_state_dict(self, state: State) -> None:
        self._load_training_state(state)
        self._buffer.load_state_dict(state.get("buffer", {}))
        self.learn_from(state["teacher"] and Teacher.from_state(state["teacher"]), self._teacher_weight)

    def assess(self, trajectories: Trajectories, knobs: Knobs) -> tuple[Experience, dict[str, float]]:
        """The iteration's one critic pass, and the advantages that follow from it."""
        network, rows, successor = self.network, trajectories.step_rows, trajectories.successor
        if not self.config.scale_returns:
            network.return_moments = RunningMoments(1)
        elif knobs.critic_lr > 0:
            network.return_moments.add(discounted_sums(trajectories.reward, successor, knobs.gamma)[rows, None])

        obs = self._upload(trajectories.obs)
        gene = self._upload(trajectories.variant) if network.genome else None
        value = self._values(obs, gene)
        values = value.cpu().numpy().astype(np.float64)
        rewards = trajectories.reward / network.value_scale
        advantages = generalized_advantages(rewards, values, successor, knobs.gamma, knobs.gae_lambda)

        mask, action, log_prob = map(self._upload, (trajectories.mask, trajectories.action, trajectories.log_prob))
        every_row = Experience(obs, mask, action, log_prob, value, self._upload(advantages.astype(np.float32)), gene)
        targets = (advantages + values)[rows]
        metrics = {
            "explained_variance": 1 - advantages[rows].var() / variance if (variance := targets.var()) else math.nan,
            "value_mean": values[rows].mean() * network.value_scale,
            "policy_lag": network.version - trajectories.version[rows].mean(),
        }
        if network.config.critic_bins:
            metrics["value_out_of_range"] = (targets != targets.clip(*network.config.critic_range)).mean()
        return every_row.take(self._upload(rows)), metrics

    def _values(self, obs: Tensor, gene: Tensor | None) -> Tensor:
        @torch.no_grad()
        def of(rows: slice) -> Tensor:
            features = self.network.features(obs[rows], None if gene is None else gene[rows])
            return self.network.values(features, self._averaged_critic)

        return torch.cat(list(self._slicer.map(of, len(obs))))

    def _optimize(self, experience: Experience, knobs: Knobs) -> dict[str, float]:
        self._optimizer.set_rates(knobs.actor_lr, knobs.critic_lr, knobs.weight_decay)
        records: list[Tensor] = []
        for batch in self._batches(experience, knobs):
            gradient, means = self._gradient(batch, knobs)
            if knobs.kl_limit is not None and records and means[BATCH_METRICS.index("kl")] > knobs.kl_limit:
                break
            records.append(torch.cat([means, self._optimizer.step(gradient, knobs.max_grad_norm)]))
            if self._averaged_critic is not None:
                for mean, now in zip(self._averaged_critic.parameters(), self.network.critic.parameters(), strict=True):
                    mean.lerp_(now.detach(), 1 - self.config.critic_ema)
        taught = ["teacher_kl"] if self._teacher and knobs.teacher_weight else []
        names = [*BATCH_METRICS, *taught, "actor_grad_norm", "critic_grad_norm"]
        metrics = dict(zip(names, torch.stack(records).mean(0).tolist(), strict=True))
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
            features = network.features(part.obs, part.gene)
            outputs = network.actor_outputs(features)
            log_prob, entropy = network.head.evaluate(outputs, part.mask, part.action)
            log_ratio = log_prob - part.log_prob
            ratio = log_ratio.exp()
            policy_loss = self.policy_loss(log_prob, ratio, advantage[rows], knobs)
            if part.weight is not None:
                policy_loss = policy_loss * part.weight
            value_loss = self._value_loss(features, part, knobs)
            loss = policy_loss.add(value_loss, alpha=knobs.value_coef)
            if knobs.entropy_coef:
                loss = loss.sub(entropy, alpha=knobs.entropy_coef)
            taught = []
            if self._teacher and knobs.teacher_weight:
                taught.append(network.head.divergence(self._teacher.outputs(part.obs), outputs, part.mask))
                loss = loss.add(taught[0], alpha=knobs.teacher_weight)
            with torch.no_grad():
                is_clipped = (ratio - 1).abs() > knobs.clip
                metrics = torch.stack(
                    [policy_loss, value_loss, entropy, losses.kl_estimate(log_ratio), is_clipped, *taught]
                )
            return loss.sum() / batch.steps, metrics.sum(1)

        gradient, sums = self._slicer.gradient(loss_of, batch.steps, self._optimizer.trained)
        return gradient, sums / batch.steps

    def _value_loss(self, features: Tensor, part: Experience, knobs: Knobs) -> Tensor:
        network, target = self.network, part.value + part.advantage
        if network.config.critic_bins:
            return losses.histogram_loss(network.critic_outputs(features), target, network.bin_edges)
        return losses.value_loss(network.values(features), part.value, target, knobs.value_clip)

    def _upload(self, array: Array) -> Tensor:
        return upload(array, self.network.device)

    def _training_state(self) -> State:
        state = {"optimizer": self._optimizer.state_dict(), "generator": generator_state(self._rng)}
        if self._averaged_critic is not None:
            weights = self._averaged_critic.state_dict()
            state["averaged_critic"] = {name: each.to("cpu", copy=True).numpy() for name, each in weights.items()}
        return state

    def _load_training_state(self, state: State) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        restore_generator(self._rng, state["generator"])
        if self._averaged_critic is not None:
            saved = {name: torch.from_numpy(each) for name, each in state.get("averaged_critic", {}).items()}
            self._averaged_critic.load_state_dict(saved or self.network.critic.state_dict())

    def _roll_back(self, network: State, training: State) -> None:
        self.network.restore(network)
        self._load_training_state(training)
