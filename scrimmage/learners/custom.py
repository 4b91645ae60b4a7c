"""Runs a learner of the user's own, and does for it what every learner must: counting, undoing and saving."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import torch
from torch import Tensor

from scrimmage.buffers.advantages import generalized_advantages
from scrimmage.buffers.rollout import Rollout
from scrimmage.core.errors import ScrimmageError, UserError, user_traceback
from scrimmage.core.lineups import draw_seed
from scrimmage.core.ram import is_out_of_gpu_memory
from scrimmage.core.state import State, generator_state, restore_generator
from scrimmage.devices.settings import cpu_threads, seeded, torch_defaults
from scrimmage.learners.base import RUN_METRICS, Learner, Setup
from scrimmage.learners.config import GPU_SLICE_SIZE, CustomConfig
from scrimmage.learners.custom_state import pack, unpack
from scrimmage.metrics.log import Metrics
from scrimmage.policies.network import Network
from scrimmage.usercode.references import resolve


class CustomBatch:
    """An iteration's steps, as tensors on the network's device with a row for each. See docs/extending.md."""

    def __init__(self, rollout: Rollout, network: Network, steps: int) -> None:
        self._rollout = rollout
        self._network = network
        self._rows = rollout.step_rows
        self.steps = steps
        self.obs = self._column("obs").float()
        self.mask = self._column("mask")
        self.action = self._column("action")
        self.log_prob = self._column("log_prob")
        self.reward = self._column("reward")
        self.terminated = self._column("terminated")
        self.truncated = self._column("truncated")
        self.columns = {name: self._column(name) for name in network.role.extra_columns}

    @cached_property
    def next_obs(self) -> Tensor:
        """What each step's seat saw next: at an episode's end, its last observation."""
        return self._rollout["obs"].index_select(0, self._column("successor").long()).float()

    def advantages(self, gamma: float, gae_lambda: float) -> Tensor:
        """GAE from the critic as it is now, in the reward's units."""
        network = self._network
        rollout = self._rollout
        with torch.no_grad():
            outputs = [network({"obs": obs}, {}, only="critic")[0] for obs in rollout["obs"].split(GPU_SLICE_SIZE)]
        value = torch.cat([each["value"] for each in outputs]) * network.value_scale
        return generalized_advantages(rollout, rollout["reward"], value, gamma, gae_lambda).index_select(0, self._rows)

    def _column(self, name: str) -> Tensor:
        return self._rollout[name].index_select(0, self._rows)


class Custom(Learner):
    """`learner.kind = "custom"`: wraps the object that `learner.factory` builds."""

    config: CustomConfig

    def __init__(self, config: CustomConfig, network: Network, setup: Setup) -> None:
        super().__init__(config, network, setup)
        self._threads = setup.threads
        factory = resolve(config.factory, "learner.factory")
        if Learner in getattr(factory, "__mro__", ()):
            raise UserError(f'learner.factory: {config.factory} is a subclass of PPO. Set learner.kind = "ppo".')
        try:
            inspect.signature(factory).bind(network, **config.kwargs)
            with self._users_turn():
                self._own = factory(network, **config.kwargs)
        except Exception as error:
            if is_out_of_gpu_memory(error):
                raise
            raise UserError(f"learner.factory(network, **kwargs) failed:\n{user_traceback(error)}") from None
        for method in ("learn", "state_dict", "load_state_dict"):
            if not hasattr(self._own, method):
                raise UserError(f"The learner {config.factory} has no method {method}. Add it.")
        self._last_good = self._pack()

    def learn(self, rollout: Rollout, steps: int) -> Metrics:
        before = self.network.snapshot(Tensor.clone), self._last_good
        try:
            rollout = rollout.to(self.network.device)
            with self._users_turn():
                given = self._own.learn(CustomBatch(rollout, self.network, steps))
            metrics = _as_metrics(given or {})
            # Now, so that a state that cannot be saved shows while there is a good one to go back to.
            self._last_good = self._pack()
            if not self.network.is_finite():
                self._undo(*before)
                return {"update_discarded": 1}
            self.network.observe(rollout.columns, rollout.step_rows)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # their tensors may fill the memory that undoing needs
            self._undo(*before)
            if isinstance(error, Exception) and not is_out_of_gpu_memory(error):
                raise ScrimmageError(f"The learner failed:\n{user_traceback(error)}") from None
            raise
        self.network.version += 1
        return metrics

    def state_dict(self) -> State:
        return dict(self._last_good)

    def load_state_dict(self, state: State) -> None:
        self._last_good = state  # first, so that it is what gets saved even if the loading fails
        try:
            with torch_defaults():
                self._own.load_state_dict(unpack(state["own"], self.network.device, self._own.state_dict()))
        except Exception as error:
            if is_out_of_gpu_memory(error):
                raise
            raise UserError(f"The learner cannot load the state that it saved:\n{user_traceback(error)}") from None
        restore_generator(self.rng, state["generator"])

    def _pack(self) -> State:
        return {"own": pack(self._own.state_dict(), self.network.device), "generator": generator_state(self.rng)}

    def _undo(self, network: State, state: State) -> None:
        self.network.restore(network)
        self.load_state_dict(state)

    @contextmanager
    def _users_turn(self) -> Iterator[None]:
        """torch as the user's code expects it: with its defaults, the config's threads, and a seed of the run's."""
        with cpu_threads(self._threads), torch_defaults(), seeded(draw_seed(self.rng), self.network.device):
            yield


def _as_metrics(given: dict[object, Tensor | float]) -> Metrics:
    metrics: Metrics = {}
    for name, value in given.items():
        if name in RUN_METRICS:
            raise ValueError(f"learn returned a metric named {name}, which is the run's own; rename it")
        metrics[str(name)] = float(value.detach() if isinstance(value, Tensor) else value)
    return metrics
