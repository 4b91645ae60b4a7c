"""A policy as one ONNX file, with its normaliser and its masking inside."""

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from scrimmage.checkpoints.durable import write_atomically
from scrimmage.core.errors import UserError
from scrimmage.core.packages import import_extra
from scrimmage.devices.settings import torch_defaults
from scrimmage.policies.layers import MLP, Linear
from scrimmage.policies.network import Network
from scrimmage.policies.recurrent import MEMORY


class _Deployed(nn.Module):
    """Maps raw observations to the most likely action in the game's format, the probabilities and the next state."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        self.network.drop_critic()
        for module in self.network.modules():
            # ONNX cannot export these classes' faster kernels.
            if isinstance(module, Linear):
                module.__class__ = nn.Linear  # type: ignore[assignment]
            elif isinstance(module, MLP):
                module.__class__ = nn.Sequential  # type: ignore[assignment]

    def forward(self, obs: Tensor, mask: Tensor | None = None, state: Tensor | None = None) -> tuple[Tensor, ...]:
        network = self.network
        space = network.role.action
        outputs, next_state = network({"obs": obs}, {} if state is None else {MEMORY: state}, only="actor")
        legal = torch.ones(1, 0, dtype=torch.bool) if mask is None else mask
        action = network.head.most_likely(outputs["policy"], legal)
        if space.kind == "continuous":
            action = action.maximum(torch.tensor(space.low)).minimum(torch.tensor(space.high))
            return action.reshape(-1, *space.shape), *next_state.values()
        action = action.long() + torch.tensor(space.low or 0, dtype=torch.int64)
        probabilities = network.head.probabilities(outputs["policy"], legal)
        return action.reshape(-1, *space.shape), probabilities, *next_state.values()


@torch_defaults()
def export_onnx(network: Network, out: Path, *, with_mask: bool) -> None:
    """Write a policy as one ONNX file. It takes an action mask if its game had one, or if `with_mask` is set."""
    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise UserError(f"--out {out} should name a file that ends in .onnx. For an RLBot folder, add --rlbot.")
    data = to_onnx(network, with_mask=with_mask or network.role.masked)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, data)


def to_onnx(network: Network, *, with_mask: bool) -> bytes:
    """The file's content. It takes any number of rows."""
    import_extra("onnxscript", "onnx")
    role = network.role
    if with_mask and not role.action.choices:
        raise UserError(f"Masks are for discrete actions, and this policy has {role.action}. Leave --mask out.")
    inputs = {"obs": torch.zeros(2, role.obs.size)}
    if with_mask:
        inputs["mask"] = torch.ones(2, sum(role.action.choices), dtype=torch.bool)
    output_names = ["action"] if role.action.kind == "continuous" else ["action", "probabilities"]
    if network.state_columns:
        inputs["state"] = torch.from_numpy(network.state_columns[MEMORY].allocate(2))
        output_names.append("next_state")
    rows = torch.export.Dim("rows")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional packages that are missing
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program: Any = torch.onnx.export(
                _Deployed(network).eval(),
                kwargs=inputs,
                input_names=list(inputs),
                output_names=output_names,
                dynamic_shapes={name: {0: rows} for name in inputs},
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(
            f"torch cannot export this network: {cause} Keep policy.module to what torch.export can trace."
        ) from None
    model = program.model_proto
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
        del part.metadata_props[:]  # tracebacks, with this machine's paths
    model.metadata_props.add(key="spaces", value=json.dumps(role.to_json()))
    data: bytes = model.SerializeToString()
    return data
