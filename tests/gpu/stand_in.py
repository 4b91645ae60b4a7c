"""A stand-in for an NVIDIA card: a torch device written in Python, whose tensors keep their numbers on the CPU.

Like a card it refuses tensors of two devices in one operation, gives no numpy arrays, has its own random generator,
captures graphs, and can run out of memory. It counts transfers and waits. It shows nothing of speed, of CUDA's
rounding, or of races between streams.

A device cannot be taken out of torch again, so its tests run in processes of their own: `dev.py test --stand-in`.
"""

from functools import cache, partial

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from tests.gpu.stand_in_card import card
from tests.gpu.stand_in_graphs import is_in_backward, tensors_in

NAME = "standin"
aten = torch.ops.aten
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_HIDDEN_WAITS = (aten.masked_fill.Tensor, aten.masked_fill_.Tensor, aten.index_fill.int_Tensor)  # they read the value
_SEQUENCES = (list, tuple)
_CPU = torch.device("cpu")
_libraries = []  # torch forgets their kernels if they are collected


def _as_if_in_torch(method):
    """Messages that name the caller's line pass over torch's own files."""
    method.__code__ = method.__code__.replace(co_filename=torch.__file__)
    return method


class OnCard(torch.Tensor):
    """`held` is a CPU tensor with its numbers. A view of it holds a view of that."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=_device()
        )
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnCard({self.held})"

    @_as_if_in_torch
    def __format__(self, spec):
        return format(self.cpu(), spec)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    @_as_if_in_torch
    def __setitem__(self, index, value):
        if isinstance(value, bool | int | float):  # for CUDA, torch makes it a tensor on the CPU
            value = torch.tensor(value, dtype=self.dtype)
        torch.Tensor.__setitem__(self, index, value)

    @_as_if_in_torch
    def tolist(self):
        return self.cpu().tolist()

    def data_ptr(self):
        return self.held.data_ptr()

    def untyped_storage(self):
        return self.held.untyped_storage()

    def record_stream(self, stream):
        pass

    def numpy(self):
        raise TypeError(f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first.")

    @property
    def data(self):
        return torch.Tensor.data.__get__(self)

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.held = other.held

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, *args, **(kwargs or {}))


@cache
def _device():
    return torch.device(NAME, 0)


class _Facts:
    """What is asked of an operation at every call."""

    def __init__(self, operation):
        kind = operation.overloadpacket
        tags = set(operation.tags)
        has_parts = torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), "CompositeImplicitAutograd")
        self.is_composite = has_parts and kind is not aten.detach  # such a one comes whole only in inference mode
        self.call = operation._op  # without the wrapper, which costs as much as a small kernel
        self.cell = _CELLS.get(operation)
        self.is_copy = kind is aten.copy_
        self.is_indexing = kind in _INDEXING
        self.is_view = operation.is_view
        self.is_mutable = operation._schema.is_mutable
        self.draws = torch.Tag.nondeterministic_seeded in tags
        self.needs_the_numbers = bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & tags)
        self.has_hidden_wait = operation in _HIDDEN_WAITS
        is_idle = kind in (aten.empty, aten.empty_strided, aten._local_scalar_dense, aten.set_)
        self.is_kernel = not (self.is_view or is_idle or torch.Tag.inplace_view in tags)


_facts_of = cache(_Facts)


def _run(operation, *args, **kwargs):
    """Do on the held tensors what was asked of the card's."""
    if card.failures_left and not is_in_backward():
        card.failures_left -= 1
        raise RuntimeError("CUDA error: an illegal memory access was encountered\nCompile with `TORCH_USE_CUDA_DSA`.")
    facts = _facts_of(operation)
    if facts.cell:
        return facts.cell(*args)
    if facts.is_composite:
        return operation.decompose(*args, **kwargs)
    ours = []
    others = []
    held_args = _unwrap(args, ours, others)
    held_kwargs = dict(zip(kwargs, _unwrap(kwargs.values(), ours, others), strict=True)) if kwargs else {}
    stays_on_the_card = _account_for(operation, facts, args, kwargs, others)
    if "device" in kwargs:
        held_kwargs["device"] = _CPU
    if torch.is_inference_mode_enabled():
        with torch.inference_mode(False):
            result = _compute(operation, facts, held_args, held_kwargs)
    else:
        result = _compute(operation, facts, held_args, held_kwargs)

    if facts.is_mutable:
        for tensor in ours:
            if tensor.shape != tensor.held.shape or tensor.stride() != tensor.held.stride():  # by resize_, say
                with torch.inference_mode(tensor.is_inference()):
                    tensor.data = OnCard(tensor.held)
    if not stays_on_the_card:
        return result
    if facts.is_view and args[0].is_inference() != torch.is_inference_mode_enabled():
        with torch.inference_mode(args[0].is_inference()):
            return _wrap(result, facts, ours)
    return _wrap(result, facts, ours)


def _unwrap(values, ours, others):
    """The values with held tensors in place of the card's. It sorts all tensors into the two lists."""
    held = []
    for value in values:
        if isinstance(value, OnCard):
            ours.append(value)
            value = value.held
        elif isinstance(value, _SEQUENCES):
            value = _unwrap(value, ours, others)
        elif isinstance(value, torch.Tensor):
            others.append(value)
            if card.capture and value.ndim == 0:
                value = value.clone()  # a graph keeps the number
        held.append(value)
    return held


def _wrap(result, facts, ours):
    if isinstance(result, _SEQUENCES):
        return type(result)(_wrap(each, facts, ours) for each in result)
    if not isinstance(result, torch.Tensor):
        return result
    if facts.is_mutable:
        for tensor in ours:
            if tensor.held is result:
                return tensor
    if not facts.is_view:
        card.allocate(result.nbytes)
    return OnCard(result)


def _compute(operation, facts, args, kwargs):
    capture = card.own_capture() if facts.is_kernel else None
    if capture:
        capture.before_writing(_written_by(operation, args, kwargs))
    if facts.draws:
        with card.own_generator():
            result = facts.call(*args, **kwargs)
    else:
        result = facts.call(*args, **kwargs)
    if capture:
        capture.record(operation, args, kwargs, result, facts.draws)
    return result


def _written_by(operation, args, kwargs):
    declared = operation._schema.arguments
    given = dict(zip((each.name for each in declared), args, strict=False)) | kwargs
    names = [each.name for each in declared if each.alias_info and each.alias_info.is_write]
    return tensors_in([given.get(name) for name in (*names, "running_mean", "running_var")])


def _account_for(operation, facts, args, kwargs, on_the_cpu):
    """Count the operation, or refuse it. Returns whether its result is on the card."""
    if facts.is_copy and on_the_cpu:
        target, source, *rest = args
        non_blocking = any(rest) or kwargs.get("non_blocking")
        if isinstance(target, OnCard):
            card.upload(source, non_blocking)
        else:
            card.download(non_blocking)
        return isinstance(target, OnCard)
    if kwargs.get("device") is not None and kwargs["device"].type == "cpu":
        if operation is aten._to_copy.default:
            card.download(kwargs.get("non_blocking"))
        return False

    indices = tensors_in(args[1]) if facts.is_indexing else []
    masks = [index for index in indices if index.dtype == torch.bool]
    is_masked_fill = len(masks) == len(indices) == 1 and len(args) > 2 and not isinstance(args[2], OnCard)
    for tensor in on_the_cpu:
        is_the_target = tensor is args[0] and (indices or facts.is_mutable)
        if any(tensor is index for index in indices):
            card.upload(tensor, non_blocking=False)  # CUDA allows this, at a price
        elif tensor.ndim > 0 or is_the_target:
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operation} found {NAME} and cpu!")
        elif indices and not is_masked_fill:
            card.upload(tensor, non_blocking=False)

    if facts.is_kernel:
        card.has_work = True
        card.counts["kernels"] += 1
    if indices:
        needs_the_numbers = masks and not is_masked_fill
    elif facts.has_hidden_wait:
        needs_the_numbers = isinstance(args[-1], OnCard)
    else:
        needs_the_numbers = facts.needs_the_numbers and kwargs.get("output_size") is None
    if needs_the_numbers:
        card.download()
    return True


def _copy_from(source, target, non_blocking=False):
    """`torch.tensor(numbers, device=...)` comes this way, past `__torch_dispatch__`."""
    return _run(aten.copy_.default, target, source, non_blocking)


def _in_bf16(operation, *tensors, **options):
    """Autocast's rule for products."""
    with torch.autocast(NAME, enabled=False):
        return operation(*(None if each is None else each.bfloat16() for each in tensors), **options)


def _gru_cell(inputs, hidden, *weights):
    """For a device, torch would call a kernel that only CUDA has."""
    input_weight, hidden_weight, input_bias, hidden_bias = weights
    from_inputs = torch.nn.functional.linear(inputs, input_weight, input_bias).chunk(3, dim=1)
    from_hidden = torch.nn.functional.linear(hidden, hidden_weight, hidden_bias).chunk(3, dim=1)
    reset, update = ((from_inputs[gate] + from_hidden[gate]).sigmoid() for gate in (0, 1))
    return torch.lerp((from_inputs[2] + reset * from_hidden[2]).tanh(), hidden, update)


def _lstm_cell(inputs, state, *weights):
    """The same."""
    input_weight, hidden_weight, input_bias, hidden_bias = weights
    gates = torch.nn.functional.linear(inputs, input_weight, input_bias)
    enter, forget, new, out = (gates + torch.nn.functional.linear(state[0], hidden_weight, hidden_bias)).chunk(4, dim=1)
    cell = forget.sigmoid() * state[1] + enter.sigmoid() * new.tanh()
    return out.sigmoid() * cell.tanh(), cell


_CELLS = {aten.gru_cell.default: _gru_cell, aten.lstm_cell.default: _lstm_cell}


def _check_capturable(optimizer, args, kwargs):
    """As torch does on CUDA."""
    if card.own_capture() and not all(group.get("capturable", True) for group in optimizer.param_groups):
        raise RuntimeError("Attempting CUDA graph capture of step(), but param_groups' capturable is False.")


class _AnyGenerator(type):
    """In place of `torch.Generator`, which knows no device that is written in Python. The CPU's serves the card too."""

    def __call__(cls, device="cpu"):
        return torch._C.Generator()

    def __instancecheck__(cls, instance):
        return isinstance(instance, torch._C.Generator)


def _allow_pinning():
    """All the CPU's memory is as good as pinned."""
    empty = torch.empty
    torch.empty = lambda *size, pin_memory=False, **options: empty(*size, **options)
    torch.Tensor.pin_memory = torch.Tensor.clone


def install():
    """Give torch the device, and return it. That must come before the process's first backward pass."""
    _setup_privateuseone_for_python_backend(NAME, card)
    kernels = torch.library.Library("aten", "IMPL")
    for factory in (aten.empty.memory_format, aten.empty_strided.default):
        kernels.impl(factory, partial(_run, factory), "PrivateUse1")
    kernels.impl(aten._copy_from.default, _copy_from, "PrivateUse1")
    for product in (aten.linear.default, aten.matmul.default, aten.linalg_vecdot.default):
        kernels.impl(product, partial(_in_bf16, product), "AutocastPrivateUse1")
    for cell, in_parts in _CELLS.items():
        kernels.impl(cell, in_parts, "AutogradPrivateUse1")
    others = torch.library.Library("_", "IMPL")
    others.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    register_optimizer_step_pre_hook(_check_capturable)
    torch.Generator = _AnyGenerator("Generator", (), {})
    _allow_pinning()
    _libraries.extend([kernels, others])
    return torch.device(NAME)
