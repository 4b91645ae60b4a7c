"""Another bot, whose choices a policy is drawn toward."""

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.core.errors import UserError, user_traceback
from scrimmage.core.references import resolve
from scrimmage.core.state import State
from scrimmage.devices.transfers import Constant, upload
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import rebuild


class Teacher:
    """`inputs` makes its observations from the pupil's: it lists their columns, or names a function of a batch."""

    def __init__(self, network: Network, inputs: list[int] | str, pupil_obs_size: int) -> None:
        network.drop_critic()
        self.network = network
        self._state = {"network": network.snapshot(), "inputs": inputs, "pupil_obs_size": pupil_obs_size}
        self._function = resolve(inputs, "warm_start.inputs") if isinstance(inputs, str) else None
        self._columns = Constant(torch.tensor([] if isinstance(inputs, str) else inputs, dtype=torch.int64))
        try:
            shape = tuple(self._own_obs(torch.zeros(2, pupil_obs_size)).shape)
        except Exception as error:
            raise UserError(f"warm_start.inputs failed:\n{user_traceback(error)}") from None
        if shape != (2, network.role.obs.size):
            raise UserError(f"warm_start.inputs gave shape {shape} for 2 rows. Return [rows, {network.role.obs.size}].")

    @torch.no_grad()
    def policy(self, batch: Batch) -> Tensor:
        """The parameters of its action distribution for each of the pupil's rows."""
        outputs, _ = self.network({"obs": self._own_obs(batch["obs"])}, {}, only="actor")
        policy: Tensor = outputs["policy"]
        return policy

    def state_dict(self) -> State:
        return self._state

    @classmethod
    def from_state(cls, state: State) -> "Teacher":
        return cls(rebuild(state["network"]), state["inputs"], state["pupil_obs_size"])

    def _own_obs(self, obs: Tensor) -> Tensor:
        if self._function is None:
            return obs.index_select(1, self._columns.beside(obs))
        own = self._function(obs.to("cpu", copy=True).numpy())
        return upload(np.array(own, np.float32, order="C"), obs.device)
