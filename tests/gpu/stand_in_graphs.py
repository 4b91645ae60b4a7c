"""The stand-in's CUDA graphs. A capture records kernels with their addresses and Python values, and changes nothing."""

import threading

import torch


class CUDAGraph:
    def __init__(self, card):
        self.card = card
        self.kernels = None  # for each: the operation, its arguments, the tensors for its results, whether it draws
        self.thread = None
        self.fault = None
        self.generators = [card.generator]

    def register_generator_state(self, generator):
        self.generators.append(generator)

    def capture_begin(self, pool=None, capture_error_mode="global"):
        if self.card.current_stream() is self.card.default_stream():
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        assert self.card.capture is None and self.kernels is None
        self.kernels = []
        self.thread = threading.get_ident()
        self.states = [generator.get_state() for generator in self.generators]
        self.originals = {}  # by address: a storage that was written, and its bytes before that
        self.made = {}
        self.card.capture = self

    def capture_end(self):
        """The kernels did run, to give their results' shapes. So undo them, and leave rubbish in what they made."""
        self.card.capture = None
        for storage, original in self.originals.values():
            storage.copy_(original)
        for storage in self.made.values():
            storage.fill_(0xFF)
        for generator, state in zip(self.generators, self.states, strict=True):
            generator.set_state(state)
        self.originals = self.made = None
        if self.fault:
            self.kernels = None
            raise RuntimeError(f"CUDA error: operation failed due to a previous error during capture: {self.fault}")
        self.card.counts["captures"] += 1

    def replay(self):
        self.card.refuse_in_a_capture("a replay")
        self.card.counts["replays"] += 1
        self.card.has_work = True
        with torch.inference_mode(False), torch.no_grad(), torch._C._AutoDispatchBelowADInplaceOrView():
            for operation, args, kwargs, targets, draws in self.kernels:
                if draws:
                    with self.card.own_generator():
                        result = operation(*args, **kwargs)
                else:
                    result = operation(*args, **kwargs)
                if targets:
                    for target, tensor in zip(targets, tensors_in(result), strict=True):
                        target.copy_(tensor)

    def reset(self):
        self.kernels = None

    # For the device, during a capture.

    def refuse(self, what):
        self.fault = self.fault or what
        if not is_in_backward():
            raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing: {what}")

    def before_writing(self, tensors):
        for tensor in tensors:
            storage = tensor.untyped_storage()
            if storage.nbytes() and storage.data_ptr() not in self.originals and storage.data_ptr() not in self.made:
                self.originals[storage.data_ptr()] = (storage, storage.clone())

    def record(self, operation, args, kwargs, result, draws):
        generator = kwargs.get("generator")
        if generator is not None and generator._cdata not in [each._cdata for each in self.generators]:
            self.refuse("a generator that is not registered")
        given = {tensor.untyped_storage().data_ptr() for tensor in tensors_in([args, list(kwargs.values())])}
        results = tensors_in(result)
        new = {tensor.untyped_storage().data_ptr(): tensor.untyped_storage() for tensor in results}
        new = {address: storage for address, storage in new.items() if address not in given}
        self.made |= new
        if new or operation._schema.is_mutable:
            fixed = {name: _fixed(value) for name, value in kwargs.items()}
            self.kernels.append((operation._op, _fixed(args), fixed, _fixed(results) if new else None, draws))


def _fixed(value):
    """A tensor's address and layout as they are now, whatever is done to the tensor later."""
    if isinstance(value, list | tuple):
        return [_fixed(each) for each in value]
    return value.detach() if isinstance(value, torch.Tensor) else value


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    return [tensor for each in value for tensor in tensors_in(each)] if isinstance(value, list | tuple) else []


def is_in_backward():
    """torch aborts the process if a device that is written in Python raises during a backward pass."""
    return torch._C._current_graph_task_id() != -1
