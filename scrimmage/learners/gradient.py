"""What a learner that follows gradients needs around its algorithm: its tools, undoing a bad update, and saving."""

import copy
import logging
import math
import traceback
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.buffers.experience import ExperienceBuffer
from scrimmage.buffers.recorder import HostRollout
from scrimmage.buffers.recording import Recording
from scrimmage.buffers.rollout import Rollout, rollout_layout
from scrimmage.buffers.samplers import next_steps, sequences_in, shuffled_rows, shuffled_sequences
from scrimmage.core.schedules import peak, value_at
from scrimmage.core.state import Array, State, generator_state, restore_generator
from scrimmage.devices.cuda import is_cuda
from scrimmage.devices.settings import with_gradients
from scrimmage.devices.transfers import upload
from scrimmage.learners.averaged_critic import AveragedCritic
from scrimmage.learners.base import Learner, Setup
from scrimmage.learners.config import GradientConfig
from scrimmage.learners.hyperparameters import Hyperparameters
from scrimmage.learners.magnet import Magnet
from scrimmage.learners.optimizers import Optimizers, make_optimizers
from scrimmage.learners.slicing import Slicer
from scrimmage.learners.teacher import PupilActor
from scrimmage.learners.unrolling import unroll
from scrimmage.metrics.log import Metrics
from scrimmage.policies.actors import LiveActor
from scrimmage.policies.network import Network

log = logging.getLogger(__name__)


class GradientLearner(Learner):
    """A subclass writes `update`. ppo.py is the one to read."""

    config: GradientConfig

    def __init__(self, config: GradientConfig, network: Network, setup: Setup) -> None:
        super().__init__(config, network, setup)
        gains_from_overlap = is_cuda(network.device) and config.corrects_for_lag and not setup.is_vector
        self.overlaps = gains_from_overlap if config.overlap is None else config.overlap
        self.optimizers = Optimizers(network, partial(make_optimizers, name=config.optimizer, momentum=config.momentum))
        self.slicer = Slicer(network, config.slice_size, setup.threads)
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
    def update(self, rollout: HostRollout, hp: Hyperparameters) -> Metrics:
        """Train the network on one rollout. Name each loss among the metrics `..._loss`, so that it is checked."""

    def learn(self, tensors: Rollout, steps: int) -> Metrics:
        rollout = HostRollout({name: column.cpu().numpy() for name, column in tensors.columns.items()})
        hp = Hyperparameters.at(self.config, steps, self._teacher_weight, self._imitation_steps)
        before = self.network.snapshot(), self._training_state(), copy.copy(self.buffer)
        try:
            self.optimizers.set_rates(hp.actor_lr, hp.critic_lr, hp.weight_decay)
            if self.magnet is not None:
                self.magnet.renew_if_due()
            with with_gradients():
                metrics = self.update(rollout, hp)
            if not (_losses_are_finite(metrics) and self.network.is_finite()):
                log.warning("An update had a non-finite loss or gradient and was discarded. If it recurs, lower lr.")
                self._roll_back(*before)
                return {"update_discarded": 1}
            # Only now, so that the update saw the observations as the policy did when it acted.
            if hp.actor_lr > 0:
                self.network.observe(rollout.columns, rollout.step_rows)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # their tensors may fill the memory that rolling back needs
            self._roll_back(*before)
            raise
        self.network.version += 1
        return metrics | {"actor_lr": hp.actor_lr, "critic_lr": hp.critic_lr}

    def steps_wanted(self, steps: int) -> int:
        return round(value_at(self.config.steps_per_iteration, steps))

    def actor(self, network: Network) -> LiveActor:
        if self.teacher is not None and self.teacher.state_columns:
            return PupilActor(network, self.teacher)
        return super().actor(network)

    # Tools for `update`.

    def upload(self, array: Array) -> Tensor:
        """The array as a tensor on the network's device."""
        return upload(array, self.network.device)

    def upload_rollout(self, rollout: HostRollout) -> Batch:
        """Every row and column of the rollout, on the network's device."""
        return Batch.of({name: self.upload(array) for name, array in rollout.columns.items()})

    def steps_of(self, rollout: HostRollout, rows: Batch) -> Batch:
        """Those of an uploaded rollout's rows that are steps."""
        steps = rows.take(rollout.step_rows)
        if self.network.state_columns:
            return steps.with_columns(next_step=self.upload(next_steps(rollout)))
        return steps

    def values(self, rows: Batch) -> Tensor:
        """The critic's value of each row, with no gradient."""
        network = self.network if self.averaged_critic is None else self.averaged_critic.network()
        return self.slicer.infer(lambda part: unroll(network, part, only="critic")["value"], rows)

    def batches(self, steps: Batch, hp: Hyperparameters) -> Iterator[Batch]:
        """Each epoch has every step once: as shuffled rows, or in sequences if the model has a state."""
        count = min(max(1, round(steps.size / hp.batch_size)), steps.size)
        table = sequences_in(steps, self.config.sequence_length) if self.network.state_columns else None
        for _ in range(hp.epochs):
            if table is None:
                yield from shuffled_rows(steps, count, self.rng)
            else:
                yield from shuffled_sequences(steps, table, count, self.rng)

    # Saving.

    def state_dict(self) -> State:
        teacher = None if self.teacher is None else self.teacher.state_dict()
        return self._training_state() | {"buffer": self.buffer.state_dict(), "teacher": teacher}

    def load_state_dict(self, state: State) -> None:
        """The saved teacher has come with the `Setup`, as what is recorded depends on it."""
        self._load_training_state(state)
        self.buffer.load_state_dict(state.get("buffer", {}))

    def _training_state(self) -> State:
        state = {"moments": self.optimizers.state_dict(), "generator": generator_state(self.rng)}
        if self.averaged_critic is not None:
            state["averaged_critic"] = self.averaged_critic.state_dict()
        if self.magnet is not None:
            state["magnet"] = self.magnet.state_dict()
        return state

    def _load_training_state(self, state: State) -> None:
        restore_generator(self.rng, state["generator"])
        if self.averaged_critic is not None:
            self.averaged_critic.load_state_dict(state.get("averaged_critic", {}))
        if self.magnet is not None:
            self.magnet.load_state_dict(state.get("magnet", {}))
        self.optimizers.load_state_dict(state["moments"])  # last, as only this can run out of memory

    @torch.inference_mode(False)
    def _roll_back(self, network: State, training: State, buffer: ExperienceBuffer) -> None:
        self.buffer = buffer
        self.network.restore(network)
        self._load_training_state(training)


def _losses_are_finite(metrics: Metrics) -> bool:
    checked = [value for name, value in metrics.items() if name.endswith(("_loss", "_grad_norm"))]
    return all(value is None or math.isfinite(value) for value in checked)
