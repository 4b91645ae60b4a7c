"""Runs a learner of the user's own, and does for it what every learner must: counting, undoing and saving."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.advantages import generalized_advantages
from scrimmage.buffers.trajectories import Trajectories
from scrimmage.core.errors import ScrimmageError, UserError, user_traceback
from scrimmage.core.lineups import draw_seed
from scrimmage.core.references import resolve
from scrimmage.core.schedules import value_at
from scrimmage.core.state import State, generator_state, restore_generator
from scrimmage.learners.base import Learner
from scrimmage.learners.config import CustomConfig
from scrimmage.policies.devices import upload
from scrimmage.policies.network import Network


class Batch:
    """An iteration's steps, as tensors on the network's device with a row for each."""

    def __init__(self, trajectories: Trajectories, network: Network, steps: int) -> None:
        self._trajectories, self._network, self._rows = trajectories, network, trajectories.step_rows
        own = trajectories.take(self._rows)
        columns = (
            upload(column, network.device) for column in (own.obs, own.mask, own.action, own.log_prob, own.reward)
        )
        self.obs, self.mask, self.action, self.log_prob, self.reward = columns
        self.steps = steps

    def advantages(self, gamma: float, gae_lambda: float) -> Tensor:
        network, data = self._network, self._trajectories
        with torch.no_grad():
            values = network.values(network.features(upload(data.obs, network.device))).cpu().numpy()
        advantages = generalized_advantages(data.reward, values.astype(np.float64), data.successor, gamma, gae_lambda)
        return upload(advantages[self._rows].astype(np.float32), network.device)


class Custom(Learner):
    def __init__(self, config: CustomConfig, network: Network, rng: np.random.Generator) -> None:
        self.config, self.network, self._rng = config, network, rng
        factory = resolve(config.factory, "learner.factory")
        try:
            inspect.signature(factory).bind(network, **config.kwargs)
            with self._seeded():
                self._own = factory(network, **config.kwargs)
        except Exception as error:
            raise UserError(f"learner.factory(network, **kwargs) failed:\n{user_traceback(error)}") from None
        if missing := [name for name in ("learn", "state_dict", "load_state_dict") if not hasattr(self._own, name)]:
            raise UserError(f"The learner {config.factory} has no method {missing[0]}. Add it.")
        self._last_good = self._pack()

    def steps_wanted(self, steps: int) -> int:
        return round(value_at(self.config.steps_per_iteration, steps))

    def learn(self, trajectories: Trajectories, steps: int) -> dict[str, float]:
        network, before = self.network.snapshot(), self.state_dict()
        try:
            with self._seeded():
                metrics = self._own.learn(Batch(trajectories, self.network, steps)) or {}
            metrics = {str(name): float(_detached(value)) for name, value in metrics.items()}
            for name in metrics.keys() & {"iteration", "steps", "steps_per_second"}:
                raise ValueError(f"learn returned a metric named {name}, which is the run's own; rename it")
            self._last_good = self._pack()
            if not self.network.is_finite():
                self._undo(network, before)
                return {"update_discarded": 1}
        except BaseException as error:
            self._undo(network, before)
            if isinstance(error, Exception):
                raise ScrimmageError(f"The learner failed:\n{user_traceback(error)}") from None
            raise
        self.network.observe(trajectories.obs, trajectories.step_rows)
        self.network.version += 1
        return metrics

    def state_dict(self) -> State:
        return self._last_good

    def load_state_dict(self, state: State) -> None:
        try:
            self._own.load_state_dict(_unpacked(state["own"]))
        except Exception as error:
            raise UserError(f"The learner cannot load the state that it saved:\n{user_traceback(error)}") from None
        self._last_good = state
        restore_generator(self._rng, state["generator"])

    def _pack(self) -> State:
        """After each update, so that a state that cannot be saved shows while there is a good one to go back to."""
        return {"own": _packed(self._own.state_dict()), "generator": generator_state(self._rng)}

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(draw_seed(self._rng))
            yield

    def _undo(self, network: State, state: State) -> None:
        self.network.restore(network)
        self.load_state_dict(state)


def _detached(value: Any) -> Any:
    return value.detach() if isinstance(value, Tensor) else value


def _packed(node: Any) -> Any:
    """As arrays and JSON values, with tags for what JSON would lose: tensors, tuples, and keys that are not text."""
    if isinstance(node, Tensor):
        return {"tensor": node.detach().to("cpu", copy=True).numpy()}
    if isinstance(node, Mapping):
        return {"items": [[_packed(key), _packed(value)] for key, value in node.items()]}
    if isinstance(node, list | tuple):
        return {"list" if isinstance(node, list) else "tuple": [_packed(each) for each in node]}
    if isinstance(node, np.ndarray | np.generic) and node.dtype.kind in "biuf":
        return node.copy() if isinstance(node, np.ndarray) else node.item()
    if node is None or isinstance(node, str | int | float):
        return node
    raise UserError(
        f"The learner's state_dict holds a {type(node).__name__}, which cannot be saved. "
        "Return tensors, arrays, numbers and text, in dicts and lists."
    )


def _unpacked(node: Any) -> Any:
    if not isinstance(node, dict):
        return node.copy() if isinstance(node, np.ndarray) else node
    ((tag, content),) = node.items()
    if tag == "tensor":
        return torch.tensor(content)
    if tag == "items":
        return {_unpacked(key): _unpacked(value) for key, value in content}
    return (list if tag == "list" else tuple)(map(_unpacked, content))
