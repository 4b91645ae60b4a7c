"""What a learner that follows gradients needs around its algorithm: its tools, undoing a bad update, and saving."""

import copy
import logging
import math
import traceback
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.buffers.experience import ExperienceBuffer
from scrimmage.buffers.recording import Recording
from scrimmage.buffers.rollout import Rollout, rollout_layout
from scrimmage.buffers.samplers import next_steps, sequences_in, shuffled_rows, shuffled_sequences
from scrimmage.core.schedules import peak
from scrimmage.core.state import State, generator_state, restore_generator
from scrimmage.devices.cuda import is_cuda
from scrimmage.devices.scalars import is_nonzero
from scrimmage.devices.settings import with_gradients
from scrimmage.learners.accumulator import MetricsAccumulator
from scrimmage.learners.averages import AveragedActor, AveragedCritic, restore_live_actor
from scrimmage.learners.base import Learner, Setup
from scrimmage.learners.batch_graphs import BatchGraphs
from scrimmage.learners.config import GradientConfig
from scrimmage.learners.hyperparameters import Hyperparameters
from scrimmage.learners.magnet import Magnet
from scrimmage.learners.optimizers import Optimizers
from scrimmage.learners.own_settings import OwnSettings, read_settings
from scrimmage.learners.slicing import Slicer
from scrimmage.learners.teacher import PupilActor
from scrimmage.learners.unrolling import unroll
from scrimmage.metrics.log import Metrics
from scrimmage.policies.actors import LiveActor
from scrimmage.policies.network import Network

log = logging.getLogger(__name__)


class _Backup(NamedTuple):
    """All that an update changes, as it was before. The tensors stay on their device."""

    network: State
    tensors: list[Tensor]  # copies of `_training_tensors`
    generator: State
    buffer: ExperienceBuffer


class GradientLearner(Learner):
    """A subclass writes `update`. ppo.py is the one to read."""

    config: GradientConfig
    # Whether its work on a batch may be a CUDA graph. Each class has to say so itself: see docs/extending.md.
    is_capturable = False
    defaults: ClassVar[OwnSettings] = {}  # a subclass's own settings, which it reads from `hp.settings`

    def __init__(self, config: GradientConfig, network: Network, setup: Setup) -> None:
        super().__init__(config, network, setup)
        self._own_settings = read_settings(type(self), config.settings)
        gains_from_overlap = is_cuda(network.device) and config.corrects_for_lag and not setup.is_vector
        self.overlaps = gains_from_overlap if config.overlap is None else config.overlap
        self.optimizers = Optimizers(network, config.optimizer, config.momentum)
        self.slicer = Slicer(network, config.slice_size, setup.threads)
        uses_graphs = is_cuda(network.device) and vars(type(self)).get("is_capturable", False)
        if is_cuda(network.device) and not uses_graphs:
            log.info("%s does not set is_capturable, so it learns without CUDA graphs.", type(self).__name__)
        self.graphs = BatchGraphs(network.device, config.sequence_length, is_used=uses_graphs)
        self.metrics = MetricsAccumulator(network.device)
        self.averaged_actor = AveragedActor(network, config.actor_ema) if config.actor_ema else None
        self.averaged_critic = AveragedCritic(network, config.critic_ema) if config.critic_ema else None
        self.magnet = Magnet(network, config.magnet_every) if peak(config.magnet_coef) > 0 else None
        self.teacher = setup.teacher
        self._teacher_weight = setup.teacher_weight
        self._imitation_steps = setup.imitation_steps
        if self.teacher is not None:
            self.teacher.network.to(network.device)
        self.recording = Recording(state_columns=self.actor(network).state_columns)
        self.buffer = ExperienceBuffer(rollout_layout(network.role, self.recording.state_columns), network.device)

    @abstractmethod
    def update(self, rollout: Rollout, hp: Hyperparameters) -> Metrics:
        """Train the network on one rollout. Name each loss among the metrics `..._loss`, so that it is checked."""

    def learn(self, rollout: Rollout, steps: int) -> Metrics:
        hp = Hyperparameters.at(self.config, steps, self._teacher_weight, self._imitation_steps, self._own_settings)
        is_frozen = hp.actor_lr == 0
        hp = hp._replace(actor_lr=hp.actor_lr * self._actor_lr_factor())
        backup = self._back_up()
        try:
            rollout = rollout.to(self.network.device)
            self.optimizers.set_rates(hp.actor_lr, hp.critic_lr, hp.weight_decay)
            if self.magnet is not None:
                self.magnet.renew_if_due()
            with with_gradients():
                metrics = self.update(rollout, hp)
            if not (_losses_are_finite(metrics) and self.network.is_finite()):
                log.warning("An update had a non-finite loss or gradient and was discarded. If it recurs, lower lr.")
                self._roll_back(backup)
                return {"update_discarded": 1}
            self.optimizers.forget_huge_gradients(metrics, hp.max_grad_norm)
            # The statistics move last, so that the update sees the observations as the acting policy did.
            if not is_frozen:
                self.network.observe(rollout.columns, rollout.step_rows)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # their tensors may fill the memory that saving needs
            self.graphs.clear()
            self._roll_back(backup)
            raise
        self.network.version += 1
        return metrics | {"actor_lr": hp.actor_lr, "critic_lr": hp.critic_lr}

    def _actor_lr_factor(self) -> float:
        """0 while a new critic warms up, and then rising to 1. Its first advantages are noise."""
        if self.network.critic_since is None or not self.config.critic_warmup:
            return 1.0
        updates = self.network.version - self.network.critic_since + 1  # with this one
        return min(max(updates / self.config.critic_warmup - 1, 0.0), 1.0)

    def reconfigure(self, config: GradientConfig) -> None:
        super().reconfigure(config)
        self._own_settings = read_settings(type(self), config.settings)
        self.graphs.clear()  # a subclass's loss may read the config

    def actor(self, network: Network) -> LiveActor:
        if self.teacher is not None and self.teacher.state_columns:
            return PupilActor(network, self.teacher)
        return super().actor(network)

    def played_network(self) -> Network:
        return self.network if self.averaged_actor is None else self.averaged_actor.network()

    # Tools for `update`.

    def steps_of(self, rollout: Rollout, rows: Batch) -> Batch:
        """Of a batch with all the rollout's rows, those that are steps."""
        steps = rows.take(rollout.step_rows)
        if self.network.state_columns:
            return steps.with_columns(next_step=next_steps(rollout))
        return steps

    def values(self, rows: Batch) -> Tensor:
        """The critic's value of each row, with no gradient."""
        network = self.network if self.averaged_critic is None else self.averaged_critic.network()
        return self.slicer.infer(lambda some: unroll(network, some, only="critic")["value"], rows)

    def batches(self, steps: Batch, hp: Hyperparameters) -> Iterator[Batch]:
        """Each epoch has every step once: as shuffled rows, or in sequences if the model has a state."""
        count = min(max(1, round(steps.size / hp.batch_size)), steps.size)
        table = sequences_in(steps, self.config.sequence_length) if self.network.state_columns else None
        for _ in range(hp.epochs):
            if table is None:
                yield from shuffled_rows(steps, count, self.rng)
            else:
                yield from shuffled_sequences(steps, table, count, self.rng)

    def move_averages(self, hp: Hyperparameters) -> None:
        """Call this after each optimiser step. A frozen actor's average is frozen too."""
        if self.averaged_actor is not None and is_nonzero(hp.actor_lr):
            self.averaged_actor.follow()
        if self.averaged_critic is not None:
            self.averaged_critic.follow()

    # Saving.

    def state_dict(self) -> State:
        state = {"moments": self.optimizers.state_dict(), "generator": generator_state(self.rng)}
        state |= {name: part.state_dict() for name, part in self._optional_parts().items()}
        teacher = None if self.teacher is None else self.teacher.state_dict()
        return state | {"buffer": self.buffer.state_dict(), "teacher": teacher}

    def load_state_dict(self, state: State) -> None:
        """The saved teacher is not loaded here. It comes with the `Setup`, because it changes what is recorded."""
        restore_generator(self.rng, state["generator"])
        for name, part in self._optional_parts().items():
            part.load_state_dict(state.get(name, {}))
        restore_live_actor(self.network, state.get("averaged_actor", {}))
        self.optimizers.load_state_dict(state["moments"])
        self.buffer.load_state_dict(state.get("buffer", {}))

    def _optional_parts(self) -> dict[str, Any]:
        """Those that the config turns on, by their keys in a checkpoint."""
        parts: dict[str, Any] = {
            "averaged_actor": self.averaged_actor,
            "averaged_critic": self.averaged_critic,
            "magnet": self.magnet,
        }
        return {name: part for name, part in parts.items() if part is not None}

    # Undoing an update.

    def _training_tensors(self) -> list[Tensor]:
        averages = [each for each in (self.averaged_actor, self.averaged_critic) if each is not None]
        return self.optimizers.moments() + [tensor for average in averages for tensor in average.tensors()]

    def _back_up(self) -> _Backup:
        tensors = [tensor.clone() for tensor in self._training_tensors()]
        return _Backup(self.network.snapshot(Tensor.clone), tensors, generator_state(self.rng), copy.copy(self.buffer))

    @torch.inference_mode(False)
    def _roll_back(self, backup: _Backup) -> None:
        """In place, so it needs no memory, and graphs stay valid."""
        self.buffer = backup.buffer
        restore_generator(self.rng, backup.generator)
        self.network.restore(backup.network)
        for tensor, before in zip(self._training_tensors(), backup.tensors, strict=True):
            tensor.copy_(before)


def _losses_are_finite(metrics: Metrics) -> bool:
    checked = [value for name, value in metrics.items() if name.endswith(("_loss", "_grad_norm"))]
    return all(value is None or math.isfinite(value) for value in checked)
