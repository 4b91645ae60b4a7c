"""A stand-in for an NVIDIA card: a torch device written in Python, whose tensors keep their numbers on the CPU.

Like a card it refuses tensors of two devices in one operation, gives no numpy arrays, has its own random generator,
and can run out of memory. It counts transfers and waits. It shows nothing of speed, of CUDA's rounding, or of races
between streams.

A device cannot be taken out of torch again, so its tests run in processes of their own: `dev.py test --stand-in`.
"""

import threading
from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "standin"
aten = torch.ops.aten
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_libraries = []  # torch forgets their kernels if they are collected


class Card:
    """What `torch.cuda` is to CUDA, with the counts and the memory that tests look at and set."""

    def __init__(self):
        self.generator = torch.Generator()
        self.lock = threading.RLock()
        self.reset()

    def reset(self):
        # uploads, uploaded_bytes, downloads, allocations, and waits: the times that the CPU stood still for kernels.
        self.counts = Counter()
        self.has_work = False  # kernels have been started since the last wait
        self.largest_allocation = None  # in bytes
        self.allocations_left = None

    def wait(self):
        self.counts["waits"] += self.has_work
        self.has_work = False

    def allocate(self, size):
        if torch._C._current_graph_task_id() != -1:
            return  # torch aborts the process if a device that is written in Python raises during a backward pass
        if self.allocations_left == 0 or size > (self.largest_allocation or size):
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes. GPU 0 is full.")
        self.counts["allocations"] += 1
        if self.allocations_left is not None:
            self.allocations_left -= 1

    def upload(self, tensor, non_blocking):
        self.counts.update(uploads=1, uploaded_bytes=tensor.numel() * tensor.element_size())
        if not non_blocking:
            self.wait()

    def download(self):
        self.counts["downloads"] += 1
        self.wait()

    @contextmanager
    def own_generator(self):
        with self.lock:
            outer = torch.get_rng_state()
            torch.set_rng_state(self.generator.get_state())
            try:
                yield
            finally:
                self.generator.set_state(torch.get_rng_state())
                torch.set_rng_state(outer)

    # As in torch.cuda.

    def is_available(self):
        return True

    def is_initialized(self):
        return True

    def _is_in_bad_fork(self):
        return False

    def current_device(self):
        return 0

    def device_count(self):
        return 1

    def get_device_name(self, device=None):
        return "Stand-in"

    def get_device_properties(self, device=None):
        return SimpleNamespace(total_memory=8 * 2**30)

    def is_bf16_supported(self, including_emulation=True):
        return True

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def manual_seed(self, seed):
        self.generator.manual_seed(seed)

    manual_seed_all = manual_seed

    def get_rng_state(self, device=None):
        return self.generator.get_state()

    def set_rng_state(self, state, device=None):
        self.generator.set_state(state)

    def Stream(self):
        return SimpleNamespace(synchronize=self.wait)

    def stream(self, stream):
        return nullcontext()


card = Card()


class OnCard(torch.Tensor):
    """`held` is a CPU tensor with its numbers. A view of it holds a view of that."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=torch.device(NAME, 0), **layout)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnCard({self.held})"

    def __format__(self, spec):
        return format(self.cpu(), spec)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def tolist(self):
        return self.cpu().tolist()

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


def _run(operation, *args, **kwargs):
    """Do on the held tensors what was asked of the card's."""
    if operation in _CELLS:
        return _CELLS[operation](*args)
    if operation.overloadpacket is not aten.detach and _is_composite(operation):  # whole only in inference mode
        return operation.decompose(*args, **kwargs)
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    stays_on_the_card = _account_for(operation, args, kwargs, tensors)
    given = {id(tensor.held): tensor for tensor in tensors if isinstance(tensor, OnCard)}
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    held_args, held_kwargs = tree_map(lambda leaf: leaf.held if isinstance(leaf, OnCard) else leaf, (args, kwargs))
    draws = torch.Tag.nondeterministic_seeded in operation.tags
    with torch.inference_mode(False), torch.no_grad(), card.own_generator() if draws else nullcontext():
        result = operation(*held_args, **held_kwargs)

    def on_the_card(leaf):
        if not isinstance(leaf, torch.Tensor) or not stays_on_the_card:
            return leaf
        if operation.is_view:
            with torch.inference_mode(args[0].is_inference()):
                return OnCard(leaf)
        if id(leaf) in given and operation._schema.is_mutable:
            return given[id(leaf)]
        card.allocate(leaf.numel() * leaf.element_size())
        return OnCard(leaf)

    for tensor in given.values():
        if (tensor.shape, tensor.stride()) != (tensor.held.shape, tensor.held.stride()):  # by resize_, say
            with torch.inference_mode(tensor.is_inference()):
                tensor.data = OnCard(tensor.held)
    return tree_map(on_the_card, result)


def _is_composite(operation):
    return torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), "CompositeImplicitAutograd")


def _account_for(operation, args, kwargs, tensors):
    """Count the operation, or refuse it. Returns whether its result is on the card."""
    kind = operation.overloadpacket
    if kind is aten.copy_ and not all(isinstance(tensor, OnCard) for tensor in tensors):
        target, source, *rest = args
        if isinstance(target, OnCard):
            card.upload(source, non_blocking=any(rest) or kwargs.get("non_blocking"))
        else:
            card.download()
        return isinstance(target, OnCard)
    if kwargs.get("device") is not None and kwargs["device"].type == "cpu":
        if kind is aten._to_copy:
            card.download()
        return False

    indices = [index for index in args[1] if index is not None] if kind in _INDEXING else []
    for tensor in tensors:
        if isinstance(tensor, OnCard):
            continue
        is_the_target = tensor is args[0] and (indices or operation._schema.is_mutable)
        if any(tensor is index for index in indices):
            card.upload(tensor, non_blocking=False)  # CUDA allows this, at a price
        elif tensor.ndim > 0 or is_the_target:
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operation} found {NAME} and cpu!")

    if not operation.is_view and kind not in (aten.empty, aten.empty_strided, aten._local_scalar_dense):
        card.has_work = True
    if indices:
        needs_the_numbers = any(index.dtype == torch.bool for index in indices)
    else:
        needs_the_numbers = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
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
    _libraries.extend([kernels, others])
    return torch.device(NAME)
