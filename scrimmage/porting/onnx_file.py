"""A policy as one ONNX file, with its normaliser and its masking inside."""

import copy
import json
import logging
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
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

_ROWS_TRIED = (1, 3, 300)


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


class FixedRowsError(UserError):
    """The network's graph works only for the number of rows that it was traced with."""


@torch_defaults()
def export_onnx(network: Network, out: Path, *, with_mask: bool, notes: Mapping[str, str] | None = None) -> None:
    """Write a policy as one ONNX file, with `notes` in its metadata.

    It takes an action mask if its game had one, or if `with_mask` is set.
    """
    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise UserError(f"--out {out} should name a file that ends in .onnx. For an RLBot folder, add --rlbot.")
    data = to_onnx(network, with_mask=with_mask or network.role.masked, notes=notes)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, data)


def to_onnx(
    network: Network, *, with_mask: bool, notes: Mapping[str, str] | None = None, is_for_one_row: bool = False
) -> bytes:
    """The file's content. It takes any number of rows, unless `is_for_one_row`."""
    import_extra("onnxscript", "onnx")
    role = network.role
    if with_mask and not role.action.choices:
        raise UserError(f"Masks are for discrete actions, and this policy has {role.action}. Leave --mask out.")
    model = _traced(network, _inputs(network, 1 if is_for_one_row else 2, with_mask=with_mask))
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
        del part.metadata_props[:]  # tracebacks, with this machine's paths
    for key, value in {"spaces": json.dumps(role.to_json()), **(notes or {})}.items():
        model.metadata_props.add(key=key, value=value)
    data: bytes = model.SerializeToString()
    if not is_for_one_row:
        _check_takes_any_rows(data, [_inputs(network, rows, with_mask=with_mask) for rows in _ROWS_TRIED])
    return data


def _inputs(network: Network, rows: int, *, with_mask: bool) -> dict[str, Tensor]:
    inputs = {"obs": torch.zeros(rows, network.role.obs.size)}
    if with_mask:
        inputs["mask"] = torch.ones(rows, sum(network.role.action.choices), dtype=torch.bool)
    if network.state_columns:
        inputs["state"] = torch.from_numpy(network.state_columns[MEMORY].allocate(rows))
    return inputs


def _traced(network: Network, inputs: dict[str, Tensor]) -> Any:
    """ONNX's `ModelProto`. With more than one row in `inputs`, torch tries to leave the number of rows open."""
    output_names = ["action"] if network.role.action.kind == "continuous" else ["action", "probabilities"]
    if "state" in inputs:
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
                dynamic_shapes={name: {0: rows} for name in inputs} if len(inputs["obs"]) > 1 else None,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(
            f"torch cannot export this network: {cause} Keep policy.module to what torch.export can trace."
        ) from None
    return program.model_proto


def _check_takes_any_rows(data: bytes, examples: list[dict[str, Tensor]]) -> None:
    """Refuse a file with a fixed number of rows. torch fixes it silently where a module uses it as a plain number."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    onnxruntime = import_extra("onnxruntime", "onnx")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # it would print each error as well as raise it
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(data, options)
    except Exception as error:  # its errors have no class in common
        raise UserError(f"onnxruntime cannot run this network: {error} Change that step of policy.module.") from None
    for inputs in examples:
        with suppress(Exception):
            outputs = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
            if all(len(output) == len(inputs["obs"]) for output in outputs):
                continue
        raise FixedRowsError(
            "This network's ONNX file would take only a fixed number of rows, since policy.module uses that number as "
            "a Python int. Write `x.shape[0]` or -1 in place of `len(x)`, and do not loop over the rows."
        )
