"""The update that PPO, A2C and EPO share: a critic pass, advantages, then epochs of batches."""

import logging
import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from scrimmage.buffers.advantages import discounted_sums
from scrimmage.buffers.experience import Experience, ExperienceBuffer
from scrimmage.buffers.trajectories import Trajectories
from scrimmage.core.schedules import Schedule, value_at
from scrimmage.core.state import Array, State, generator_state, restore_generator
from scrimmage.learners import losses
from scrimmage.learners.accumulator import MetricsAccumulator, Terms, joined
from scrimmage.learners.base import Learner
from scrimmage.learners.config import GradientConfig
from scrimmage.learners.critic import Critic, HeadStart, Rollout
from scrimmage.learners.hyperparameters import Hyperparameters
from scrimmage.learners.optimizers import ActorCriticOptimizer
from scrimmage.learners.slicing import GradientSum, Slicer
from scrimmage.learners.teacher import Teacher
from scrimmage.policies.devices import upload
from scrimmage.policies.network import Network
from scrimmage.policies.statistics import RunningMoments

log = logging.getLogger(__name__)


class Assessment(NamedTuple):
    experience: Experience
    metrics: dict[str, float]
    head_start: HeadStart | None  # for the experience's first rows


class PolicyGradient(Learner):
    def __init__(self, config: GradientConfig, network: Network, rng: np.random.Generator, threads: int = 1) -> None:
        self.config, self.network, self.overlaps = config, network, config.overlap
        self._rng = rng
        self._optimizer = ActorCriticOptimizer(network, config.optimizer, config.momentum)
        self._buffer = ExperienceBuffer(network.role.mask_width, network.device)
        self._slicer = Slicer(network, config.slice_size, threads)
        self._critic = Critic(network, self._slicer, config.critic_ema)
        self._teacher: Teacher | None = None
        self._teacher_weight: Schedule = 0.0

    def learn_from(self, teacher: Teacher | None, weight: Schedule) -> None:
        """Add the divergence from a teacher's choices to the loss. After a resume, the teacher is the saved one."""
        self._teacher, self._teacher_weight = teacher, weight
        if teacher is not None:
            teacher.network.to(self.network.device)

    @abstractmethod
    def policy_loss(self, log_prob: Tensor, ratio: Tensor, advantage: Tensor, knobs: Hyperparameters) -> Tensor:
        """For each row. `ratio` is the action's probability now, over that when it was taken."""

    def after_update(self, knobs: Hyperparameters) -> dict[str, float]:
        return {}

    def steps_wanted(self, steps: int) -> int:
        return round(value_at(self.config.steps_per_iteration, steps))

    def learn(self, trajectories: Trajectories, steps: int) -> dict[str, float]:
        knobs = Hyperparameters.at(self.config, steps)._replace(teacher_weight=value_at(self._teacher_weight, steps))
        before = self.network.snapshot(), self._training_state()
        try:
            self._optimizer.set_rates(knobs.actor_lr, knobs.critic_lr, knobs.weight_decay)
            fresh, metrics, head_start = self.assess(trajectories, knobs)
            experience = self._buffer.joined_with(fresh, int(knobs.buffer_size))
            batch_metrics = self._optimize(experience, knobs, head_start)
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

    def assess(self, trajectories: Trajectories, knobs: Hyperparameters) -> Assessment:
        """The iteration's one critic pass, and the advantages that follow from it."""
        network, rows, successor = self.network, trajectories.step_rows, trajectories.successor
        if not self.config.scale_returns:
            network.return_moments = RunningMoments(1)
        elif knobs.critic_lr > 0:
            network.return_moments.add(discounted_sums(trajectories.reward, successor, knobs.gamma)[rows, None])

        obs = self._upload(trajectories.obs)
        gene = self._upload(trajectories.variant) if network.genome else None
        rollout, head_start = Rollout(obs, gene, trajectories.reward / network.value_scale, successor), None
        if self._critic.can_sweep and knobs.batches(len(rows)) == 1 and knobs.buffer_size <= len(rows):
            values, advantages, head_start = self._critic.sweep(rollout, knobs, self._no_gradient())
        else:
            values, advantages = self._critic.assess(rollout, knobs)

        columns = trajectories.mask, trajectories.action, trajectories.log_prob, *np.array([values, advantages], "f4")
        mask, action, log_prob, value, advantage = (self._upload(column[rows]) for column in columns)
        obs_row = self._upload(rows)
        gene = None if gene is None else gene[obs_row]
        experience = Experience(obs, mask, action, log_prob, value, advantage, gene, obs_row=obs_row)
        targets = (advantages + values)[rows]
        metrics = {
            "explained_variance": 1 - advantages[rows].var() / variance if (variance := targets.var()) else math.nan,
            "value_mean": values[rows].mean() * network.value_scale,
            "policy_lag": network.version - trajectories.version[rows].mean(),
        }
        if network.config.critic_bins:
            metrics["value_out_of_range"] = (targets != targets.clip(*network.config.critic_range)).mean()
        return Assessment(experience, metrics, head_start)

    def _optimize(
        self, experience: Experience, knobs: Hyperparameters, head_start: HeadStart | None
    ) -> dict[str, float]:
        if knobs.batches(experience.steps) > 1:  # EPO's borrowed steps can make two batches of one
            head_start = None
        gradient = head_start.gradient if head_start else self._no_gradient()
        ledger, optimizer_steps = MetricsAccumulator(knobs.clip), 0
        for batch in self._batches(experience, knobs):
            terms = self._differentiate(batch, knobs, gradient, head_start)
            limit = knobs.kl_limit if optimizer_steps else None
            if limit is not None and losses.kl_estimate(joined(terms)["log_ratio"]).mean() > limit:
                break
            actor_norm, critic_norm = self._optimizer.step(gradient.vector.div_(batch.steps), knobs.max_grad_norm)
            self._critic.follow_step()
            ledger.add([*terms, {"actor_grad_norm": actor_norm, "critic_grad_norm": critic_norm}])
            gradient.vector.zero_()
            head_start, optimizer_steps = None, optimizer_steps + 1
        return ledger.means() | {"optimizer_steps": optimizer_steps}

    def _batches(self, experience: Experience, knobs: Hyperparameters) -> Iterator[Experience]:
        """Each epoch uses every step once."""
        count = knobs.batches(experience.steps)
        for _ in range(round(knobs.epochs)):
            if count == 1:
                yield experience
            else:
                order = self._upload(self._rng.permutation(experience.steps))
                yield from map(experience.take, order.tensor_split(count))

    def _differentiate(
        self, batch: Experience, knobs: Hyperparameters, gradient: GradientSum, head_start: HeadStart | None
    ) -> list[Terms]:
        """Complete the gradient of the batch's summed loss."""
        advantage = losses.standardized(batch.advantage) if self.config.normalize_advantages else batch.advantage
        loss_of = partial(self._loss, batch, advantage, knobs)
        if head_start is None:
            return self._slicer.differentiate(loss_of, range(batch.steps), gradient)
        terms = self._slicer.differentiate(partial(loss_of, with_value=False), range(head_start.steps), gradient)
        terms += self._slicer.differentiate(loss_of, range(head_start.steps, batch.steps), gradient)
        return terms + head_start.terms

    def _loss(
        self, batch: Experience, advantage: Tensor, knobs: Hyperparameters, rows: slice, *, with_value: bool = True
    ) -> tuple[Tensor, Terms]:
        network, part = self.network, batch
        if rows.stop - rows.start < batch.steps or batch.obs_row is not None:
            part, advantage = batch.take(rows), advantage[rows]
        features = network.features(part.obs, part.gene)
        outputs = network.actor_outputs(features)
        log_prob, entropy = network.head.evaluate(outputs, part.mask, part.action)
        log_ratio = log_prob - part.log_prob
        loss = self.policy_loss(log_prob, log_ratio.exp(), advantage, knobs)
        if part.weight is not None:
            loss = loss * part.weight
        terms = {"policy_loss": loss, "entropy": entropy, "log_ratio": log_ratio}
        if with_value:
            terms["value_loss"] = self._critic.loss(network.critic_outputs(features), part.value, part.advantage, knobs)
            loss = loss.add(terms["value_loss"], alpha=knobs.value_coef)
        if knobs.entropy_coef:
            loss = loss.sub(entropy, alpha=knobs.entropy_coef)
        if self._teacher and knobs.teacher_weight:
            terms["teacher_kl"] = network.head.divergence(self._teacher.outputs(part.obs), outputs, part.mask)
            loss = loss.add(terms["teacher_kl"], alpha=knobs.teacher_weight)
        return loss.sum(), terms

    def _no_gradient(self) -> GradientSum:
        return GradientSum(self._optimizer.trained, self.network.device)

    def _upload(self, array: Array) -> Tensor:
        return upload(array, self.network.device)

    def _training_state(self) -> State:
        state = {"optimizer": self._optimizer.state_dict(), "generator": generator_state(self._rng)}
        return state | self._critic.state_dict()

    def _load_training_state(self, state: State) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        restore_generator(self._rng, state["generator"])
        self._critic.load_state_dict(state)

    def _roll_back(self, network: State, training: State) -> None:
        self.network.restore(network)
        self._load_training_state(training)
