"""The stand-in's counterpart of `torch.cuda`: streams, a random generator, memory, and the counts that tests read."""

import threading
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import torch

from tests.gpu.stand_in_graphs import CUDAGraph, is_in_backward

_MEMORY = 8 * 2**30


class Stream:
    """A stream, or an event in one. Kernels run at once, so there is only the waiting to count."""

    cuda_stream = 0

    def __init__(self, *args, **kwargs):
        pass

    def synchronize(self):
        card.wait()

    def query(self):
        return True

    def record_event(self, event=None):
        return event or Stream()

    def wait(self, other=None):
        pass

    wait_stream = wait_event = record = wait


class Card:
    """What `torch.cuda` is to CUDA, with the counts and the memory that tests look at and set."""

    def __init__(self):
        self.generator = torch.Generator()
        self.default_generators = (self.generator,)
        self.lock = threading.RLock()
        self.capture = None  # the graph that some thread is capturing
        self._default_stream = Stream()
        self._of_thread = threading.local()
        self.reset()

    def reset(self):
        # uploads, uploaded_bytes, downloads, allocations, kernels (outside of replays), captures, replays,
        # and waits: the times that the CPU stood still for kernels.
        self.counts = Counter()
        self.has_work = False  # kernels have been started since the last wait
        self.largest_allocation = None  # in bytes
        self.allocations_left = None
        self.failures_left = 0  # so many operations fail. After most of CUDA's errors, all later ones do

    def own_capture(self):
        capture = self.capture
        return capture if capture and capture.thread == threading.get_ident() else None

    def refuse_in_a_capture(self, what):
        if capture := self.own_capture():
            capture.refuse(what)

    def wait(self):
        self.refuse_in_a_capture("a wait")
        self.counts["waits"] += self.has_work
        self.has_work = False

    def allocate(self, size):
        if is_in_backward():
            return
        if self.allocations_left == 0 or size > (self.largest_allocation or size):
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes. GPU 0 is full.")
        self.counts["allocations"] += 1
        if self.allocations_left is not None:
            self.allocations_left -= 1

    def upload(self, tensor, non_blocking):
        self.refuse_in_a_capture("an upload")
        self.counts.update(uploads=1, uploaded_bytes=tensor.numel() * tensor.element_size())
        if not non_blocking:
            self.wait()

    def download(self, non_blocking=False):
        self.refuse_in_a_capture("a download")
        self.counts["downloads"] += 1
        if not non_blocking:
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
        return SimpleNamespace(total_memory=_MEMORY, major=9, minor=0, multi_processor_count=132)

    def mem_get_info(self, device=None):
        return _MEMORY, _MEMORY

    def memory_allocated(self, device=None):
        return 0

    memory_reserved = max_memory_allocated = memory_allocated

    def empty_cache(self):
        pass

    def is_bf16_supported(self, including_emulation=True):
        return True

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def manual_seed(self, seed):
        self.refuse_in_a_capture("a new seed")
        self.generator.manual_seed(seed)

    manual_seed_all = manual_seed

    def get_rng_state(self, device=None):
        return self.generator.get_state()

    def set_rng_state(self, state, device=None):
        self.generator.set_state(state)

    Stream = Event = Stream
    memory = None

    def default_stream(self, device=None):
        return self._default_stream

    def current_stream(self, device=None):
        return getattr(self._of_thread, "stream", self._default_stream)

    @contextmanager
    def stream(self, stream):
        outer = self.current_stream()
        self._of_thread.stream = stream or outer
        try:
            yield
        finally:
            self._of_thread.stream = outer

    def synchronize(self, device=None):
        if capture := self.capture:  # in any thread
            capture.refuse("a wait for the whole device")
        self.wait()

    def CUDAGraph(self):
        return CUDAGraph(self)

    def graph_pool_handle(self):
        return (0, 1)

    def is_current_stream_capturing(self):
        return self.own_capture() is not None


card = Card()
