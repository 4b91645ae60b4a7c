"""Distillation: the policy (the pupil) is trained toward the action distribution of another bot (the teacher)."""

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.buffers.rollout import STATE_PREFIX
from scrimmage.core.columns import Layout
from scrimmage.core.errors import UserError, user_traceback
from scrimmage.core.state import State
from scrimmage.devices.transfers import Constant, upload
from scrimmage.policies.actors import NetworkActor
from scrimmage.policies.heads import Head
from scrimmage.policies.network import Network, Tensors
from scrimmage.usercode.references import resolve

_PREFIX = "teacher."  # marks the teacher's state columns among the pupil's
_OWN_OBS = "teacher.inputs"  # the column with the teacher's observations, if a function makes them


class Teacher:
    """`inputs` makes its observations from the pupil's: it lists their columns, or names a function of a batch."""

    obs_column = "obs"  # what `watch` is given while the pupil acts

    def __init__(self, network: Network, inputs: list[int] | str, pupil_obs_size: int) -> None:
        network.drop_critic()
        self.network = network
        self.state_columns: Layout = {_PREFIX + name: column for name, column in network.state_columns.items()}
        self._state: State = {"network": network.snapshot(), "inputs": inputs, "pupil_obs_size": pupil_obs_size}
        self._function = resolve(inputs, "warm_start.inputs") if isinstance(inputs, str) else None
        self._columns = Constant(torch.tensor([] if isinstance(inputs, str) else inputs, dtype=torch.int64))
        try:
            shape = tuple(self._own_obs(torch.zeros(2, pupil_obs_size)).shape)
        except Exception as error:
            raise UserError(f"warm_start.inputs failed:\n{user_traceback(error)}") from None
        if shape != (2, network.role.obs.size):
            raise UserError(f"warm_start.inputs gave shape {shape} for 2 rows. Return [rows, {network.role.obs.size}].")

    def prepare(self, steps: Batch) -> Batch:
        """An update's steps, with any column that `loss` needs. A function runs here, as it needs the host."""
        if self._function is None:
            return steps
        return steps.with_columns(**{_OWN_OBS: self._own_obs(steps["obs"])})

    def loss(self, head: Head, policy: Tensor, batch: Batch) -> Tensor:
        """KL(teacher || pupil) for each row, where `policy` is the pupil's."""
        own_obs = batch[_OWN_OBS] if _OWN_OBS in batch else self._own_obs(batch["obs"])
        own_policy, _ = self._decide(own_obs, self.state_in(batch))
        return head.divergence(own_policy, policy, batch["mask"])

    def state_in(self, batch: Batch) -> Tensors:
        """The teacher's recorded state for each row."""
        return {name: batch[STATE_PREFIX + name] for name in self.state_columns}

    def watch(self, obs: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        """The teacher's policy for the pupil's observations, and its next state."""
        return self._decide(self._own_obs(obs), state)

    @torch.no_grad()
    def _decide(self, own_obs: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        own_state = {name: state[_PREFIX + name] for name in self.network.state_columns}
        outputs, own_state = self.network({"obs": own_obs}, own_state, only="actor")
        return outputs["policy"], {_PREFIX + name: tensor for name, tensor in own_state.items()}

    def state_dict(self) -> State:
        return self._state

    def _own_obs(self, obs: Tensor) -> Tensor:
        if self._function is None:
            return obs.index_select(1, self._columns.beside(obs))
        own = self._function(obs.to("cpu", torch.float32, copy=True).numpy())
        return upload(np.array(own, np.float32, order="C"), obs.device)


class PupilActor(NetworkActor):
    """Plays a network and also steps a teacher with memory, so that each row records the teacher's state too."""

    def __init__(self, network: Network, teacher: Teacher) -> None:
        super().__init__(network)
        self.teacher = teacher
        self.input_names = (*self.input_names, teacher.obs_column)

    @property
    def state_columns(self) -> Layout:
        return {**self.network.state_columns, **self.teacher.state_columns}

    def policy(self, inputs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        policy, own_state = super().policy(inputs, {name: state[name] for name in self.network.state_columns})
        _, teacher_state = self.teacher.watch(inputs[self.teacher.obs_column], state)
        return policy, own_state | teacher_state
