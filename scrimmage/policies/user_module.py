"""Builds the module that `policy.module` names, and checks that it can be trained."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from scrimmage.core.errors import UserError, user_traceback
from scrimmage.core.memory import is_out_of_memory, out_of_memory
from scrimmage.core.references import resolve
from scrimmage.core.spaces import ObsSpace
from scrimmage.policies.config import PolicyConfig

_WHY = "so the policy that learns would not be the one that acted"


def build_module(config: PolicyConfig, inputs: ObsSpace, outputs: int) -> nn.Module:
    """The user's module, from [rows, inputs.size] to [rows, outputs]."""
    assert config.module is not None
    build = resolve(config.module, "policy.module")
    contract = f"It is built as module(obs_space, outputs, **kwargs) and maps [rows, {inputs.size}] to "
    try:
        module: nn.Module = build(inputs, outputs, **config.kwargs)
        # With gradients, this call would leave a graph in a layer with weight_norm, which could then not be copied.
        with torch.no_grad():
            shape = tuple(module.eval()(torch.zeros(2, inputs.size)).shape)
    except Exception as error:
        if is_out_of_memory(error):
            raise UserError(out_of_memory(f"Make the network in {config.module} smaller.")) from None
        raise UserError(f"policy.module failed. {contract}[rows, outputs].\n{user_traceback(error)}") from None
    if shape != (2, outputs):
        raise UserError(f"policy.module gave shape {shape} for 2 rows. {contract}[rows, {outputs}].")
    return module


@torch.no_grad()
def check_module(module: nn.Module, input_size: int) -> bool:
    """Refuse a module whose output for a row depends on more than that row.

    Returns whether threads may share it. They may not if it writes to itself while it runs, as weight_norm does.
    """
    with torch.random.fork_rng(devices=[]), _with_random_weights(module):
        rows = torch.rand(5, input_size, dtype=torch.float32)
        attributes = _attributes(module)
        generator = torch.get_rng_state()
        first = _call(module, rows[:2])
        _call(module, rows[2:4])
        again = _call(module, rows[:2])
        if not torch.equal(generator, torch.get_rng_state()):
            raise UserError(
                f"policy.module draws random numbers, as dropout does, {_WHY}. "
                "Remove that, or give functional dropout training=self.training."
            )
        if not torch.allclose(first, again, rtol=1e-5, atol=1e-7, equal_nan=True):
            raise UserError(
                f"policy.module gives other outputs when it is called again with the same rows, {_WHY}. It must keep "
                "no state between calls, and draw no random numbers. Put what it should remember in the observation."
            )
        among_others = _call(module, rows)[:2]
        tolerance = 1e-3 * float(first.nan_to_num().abs().max())
        if not torch.allclose(first, among_others, rtol=0, atol=tolerance, equal_nan=True):
            raise UserError(
                f"policy.module's output for a row depends on the other rows of the batch, {_WHY}. "
                "Use a layer norm in place of batch statistics, and attend within a row only."
            )
        now = _attributes(module)
        return len(now) == len(attributes) and all(new is old for new, old in zip(now, attributes, strict=True))


def _call(module: nn.Module, rows: Tensor) -> Tensor:
    try:
        outputs: Tensor = module(rows.clone())
    except Exception as error:
        raise UserError(
            f"policy.module failed on {len(rows)} rows of float32 from 0 to 1. It must take any number of rows, "
            f"and keep no state between calls.\n{user_traceback(error)}"
        ) from None
    return outputs.clone()


def _attributes(module: nn.Module) -> list[object]:
    return [value for layer in module.modules() for value in (*vars(layer).values(), *layer.buffers(recurse=False))]


@contextmanager
def _with_random_weights(module: nn.Module) -> Iterator[None]:
    """A last layer that begins at 0 would hide what the others do."""
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    torch.default_generator.manual_seed(0)
    for parameter in module.parameters():
        if parameter.requires_grad:
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    try:
        yield
    finally:
        module.load_state_dict(before)
