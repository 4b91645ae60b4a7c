"""Builds the module that `policy.module` names, and checks that it can be trained."""

import inspect
import logging
import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from scrimmage.core.errors import UserError, user_traceback
from scrimmage.core.notices import warn_once
from scrimmage.core.ram import is_out_of_ram, out_of_ram
from scrimmage.core.spaces import ObsSpace
from scrimmage.devices.settings import seeded, with_gradients
from scrimmage.policies.config import PolicyConfig
from scrimmage.usercode.references import resolve

log = logging.getLogger(__name__)

_TRIAL_ROWS = 8
_WHY = "so the policy that learns would not be the one that acted"
_REGISTER = (
    "Keep layers in nn.ModuleList or nn.ModuleDict, weights in nn.Parameter, and other tensors in "
    "self.register_buffer(name, tensor)."
)
_WITH_STATE = (
    "A module with memory sets self.state_size, and has forward(obs, state) -> (outputs, state), "
    "where the state is one tensor of [rows, state_size]."
)


def build_module(config: PolicyConfig, inputs: ObsSpace, outputs: int) -> nn.Module:
    """The user's module, from [rows, inputs.size] to [rows, outputs]."""
    assert config.module is not None
    build = resolve(config.module, "policy.module")
    contract = f"It is built as module(obs_space, outputs, **kwargs) and maps [rows, {inputs.size}] to "
    if hasattr(build, "loss_terms") and not hasattr(build, "forward"):
        raise UserError("policy.module names a learner, not a network. Name it in learner.factory.")
    try:
        module = build(inputs, outputs, **config.kwargs)
        if not isinstance(module, nn.Module):
            raise UserError(f"policy.module gave a {type(module).__name__}. Make that a subclass of torch.nn.Module.")
        if any(isinstance(layer, nn.MultiheadAttention) for layer in module.modules()):
            # torch takes this path only without gradients, and it gives other numbers for padding and for float masks.
            torch.backends.mha.set_fastpath_enabled(False)
        # With gradients, this call would leave a graph in a layer with weight_norm, which could then not be copied.
        with torch.no_grad():
            shape = tuple(_try_out(module.eval(), torch.zeros(2, inputs.size))[0].shape)
    except UserError:
        raise
    except Exception as error:
        if is_out_of_ram(error):
            raise UserError(out_of_ram(f"Make the network in {config.module} smaller.")) from None
        raise UserError(f"policy.module failed. {contract}[rows, outputs].\n{user_traceback(error)}") from None
    if shape != (2, outputs):
        raise UserError(f"policy.module gave shape {shape} for 2 rows. {contract}[rows, {outputs}].")
    if config.recurrent and state_size_of(module):
        raise UserError("policy.module has a state of its own, so it needs no policy.recurrent. Remove that.")
    return module


def state_size_of(module: nn.Module | None) -> int:
    """0 unless its `forward` has a second parameter that needs a value, or that is called `state`."""
    if module is None:
        return 0
    try:
        _, second, *_ = inspect.signature(module.forward).parameters.values()
    except ValueError:  # there are fewer, or it is compiled
        return 0
    is_required = second.default is second.empty and second.kind is second.POSITIONAL_OR_KEYWORD
    size = getattr(module, "state_size", None)
    if not is_required:
        return size if second.name == "state" and isinstance(size, int) else 0
    if not (isinstance(size, int) and size > 0):
        raise UserError(f"policy.module takes two arguments, and has no state_size. {_WITH_STATE}")
    return size


def _try_out(module: nn.Module, rows: Tensor) -> tuple[Tensor, ...]:
    """The module's outputs early in an episode, and its next state if it has one."""
    size = state_size_of(module)
    if not size:
        result = module(rows)
        if isinstance(result, tuple):
            raise UserError(f"policy.module returns a tuple. Return one tensor. {_WITH_STATE}")
        return (result,)
    state = torch.zeros(len(rows), size)
    for _ in range(2):  # only the second step shows what it does with a state
        result = module(rows.clone(), state)
        is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Tensor)
        if not (is_pair and result[1].shape == state.shape and result[1].dtype == torch.float32):
            raise UserError(f"policy.module does not return its next state as [rows, {size}] of float32. {_WITH_STATE}")
        outputs, state = result
    return outputs, state


@torch.no_grad()
def check_module(
    module: nn.Module, config: PolicyConfig, inputs: ObsSpace, *, is_new: bool, needs_gradients: bool
) -> bool:
    """Refuse a module that could not be trained right.

    Returns whether threads may share it. They may not if it writes to itself while it runs, as weight_norm does.
    """
    with seeded(0, torch.device("cpu")), _with_random_weights(module):
        rows = torch.rand(_TRIAL_ROWS, inputs.size, dtype=torch.float32)
        before = _attributes(module)
        _check_rows_are_independent(module, rows)
        after = _attributes(module)
        if is_new:  # a stored run cannot register more, since its saved weights would not fit
            _check_is_saved_whole(module, rows, config, inputs)
        if needs_gradients:
            _check_gradients_change_nothing(module, rows, is_new=is_new)
        _warn_of_training_mode(module, rows)
    return len(after) == len(before) and all(map(operator.is_, after, before))


def _check_rows_are_independent(module: nn.Module, rows: Tensor) -> None:
    """Refuse a module whose output for a row depends on more than that row."""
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
            f"no state between calls, and draw no random numbers. {_WITH_STATE}"
        )
    if not _are_close(first, _call(module, rows)[:2]):
        raise UserError(
            f"policy.module's output for a row depends on the other rows of the batch, {_WHY}. "
            "Use a layer norm in place of batch statistics, and attend within a row only."
        )


def _check_is_saved_whole(module: nn.Module, rows: Tensor, config: PolicyConfig, inputs: ObsSpace) -> None:
    """Refuse a module that would play otherwise once it is built again and given its saved weights."""
    outputs = _call(module, rows)
    loaded = build_module(config, inputs, outputs.shape[1] - state_size_of(module))
    with suppress(RuntimeError):  # its layers differ
        loaded.load_state_dict(module.state_dict())
        if _are_close(outputs, _call(loaded, rows)):
            return
    raise UserError(
        "policy.module gives other outputs when it is built again and loads its state_dict, so a saved policy would "
        f"not be the trained one. It has something random that is not saved. {_REGISTER}"
    )


def _check_gradients_change_nothing(module: nn.Module, rows: Tensor, *, is_new: bool) -> None:
    """Refuse a module that computes otherwise when it acts or gives values, which needs no gradients."""
    count, size = rows.shape
    padded = rows * (torch.arange(size) <= torch.linspace(0, size, count).unsqueeze(1))  # with zeros at the end
    with with_gradients():
        learning = _call(module, padded)
    if is_new and not set(module.parameters()).issuperset(leaves_of(learning)):
        raise UserError(f"policy.module uses weights that it has not registered, so they are not trained. {_REGISTER}")
    learning = learning.detach()
    for without_gradients in (torch.inference_mode, torch.no_grad):  # the last leaves weight_norm fit to be copied
        with without_gradients():
            if not _are_close(learning, _call(module, padded)):
                raise UserError(
                    f"policy.module gives other outputs without gradients than with them, {_WHY}. "
                    "Make its forward do the same in both cases."
                )


def _warn_of_training_mode(module: nn.Module, rows: Tensor) -> None:
    """Say what the module would do only in training mode, in which it never runs."""
    generator = torch.get_rng_state()
    usual = _call(module, rows)
    try:
        differs = not _are_close(usual, _call(module.train(), rows))
    except UserError:
        differs = True
    finally:
        module.eval()
    effects = []
    if not torch.equal(generator, torch.get_rng_state()):
        effects.append("its dropout, or other noise, does nothing")
    if any(getattr(layer, "track_running_stats", False) for layer in module.modules()):
        effects.append("its batch norm learns no statistics (a layer norm needs none)")
    if effects or differs:
        what = ", and ".join(effects) or "what it does in training mode is never done"
        warn_once(log, f"policy.module runs in evaluation mode, to learn with the policy that acted. So {what}.")


def leaves_of(loss: Tensor) -> Iterator[Tensor]:
    """The tensors that `loss.backward()` would give a gradient."""
    waiting: list[Any] = [loss.grad_fn]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        waiting += [earlier for earlier, _ in node.next_functions]
        if hasattr(node, "variable"):
            yield node.variable


def _are_close(first: Tensor, second: Tensor) -> bool:
    tolerance = 1e-3 * float(first.nan_to_num().abs().max())
    return torch.allclose(first, second, rtol=0, atol=tolerance, equal_nan=True)


def _call(module: nn.Module, rows: Tensor) -> Tensor:
    try:
        outputs = torch.cat(_try_out(module, rows.clone()), dim=1)
    except Exception as error:
        raise UserError(
            f"policy.module failed on {len(rows)} rows of float32 from 0 to 1. It must take any number of rows, "
            f"and keep no state between calls.\n{user_traceback(error)}"
        ) from None
    return outputs


def _attributes(module: nn.Module) -> list[object]:
    return [value for layer in module.modules() for value in (*vars(layer).values(), *layer.buffers(recurse=False))]


@contextmanager
def _with_random_weights(module: nn.Module) -> Iterator[None]:
    """A last layer that begins at 0 would hide what the others do."""
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    for parameter in module.parameters():
        if parameter.requires_grad:
            parameter.detach().add_(torch.randn_like(parameter), alpha=0.1)
    try:
        yield
    finally:
        module.load_state_dict(before)
