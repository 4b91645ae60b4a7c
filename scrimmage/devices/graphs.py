"""CUDA graphs: many small kernels, launched as one. A graph is proved against the plain work before it is trusted."""

import gc
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, UntypedStorage

from scrimmage.core.notices import warn_once
from scrimmage.devices import cuda
from scrimmage.devices.tracing import Trace

log = logging.getLogger(__name__)

# Held during a capture. Meanwhile, other threads may not replay, draw on the card, or wait for the whole device.
capture_lock = threading.RLock()
_is_allowed = True
_is_tracing = False  # read and written under the lock
_streams: list[Any] = []
_stream_owners: WeakValueDictionary[int, "Graph"] = WeakValueDictionary()
_MOST_STREAMS = 32  # torch has so many of each priority, and then hands out the same ones again


@contextmanager
def allowed(is_allowed: bool) -> Iterator[None]:
    """Whether graphs are used inside this block, in any thread of the process."""
    global _is_allowed
    outer, _is_allowed = _is_allowed, is_allowed
    try:
        yield
    finally:
        _is_allowed = outer


class _NoGraphError(Exception):
    """Its message is a clause that says why the work cannot be a graph."""


class Graph:
    """Work that is done again and again, on tensors that outlive it. Each call does it exactly once.

    On CUDA, the first call may make constants and an optimiser's state. The second is traced. The third must give the
    same trace, and is then captured and proved. Later calls replay the kernels, and run none of the work's Python.
    So after a change of shapes or of Python values, make a new Graph.
    """

    def __init__(self, work: Callable[[], None], name: str, device: torch.device) -> None:
        self.why_not_captured = ""  # a clause, if capturing has failed
        self._work = work
        self._name = name
        self._device = device
        self._is_warm = False
        self._trace: Trace | None = None  # it also keeps alive the storages that the graph uses
        self._stream: Any = None
        self._graph: Any = None

    @property
    def is_captured(self) -> bool:
        return self._graph is not None

    def __call__(self) -> None:
        if self.why_not_captured or not _is_allowed or not cuda.is_cuda(self._device):
            self._work()
            return
        with capture_lock:
            if _is_tracing:  # it is a part of another graph's work
                self._work()
            elif self._graph is not None:
                self._graph.replay()
            else:
                self._work_and_prepare()

    def _work_and_prepare(self) -> None:
        try:
            with self._on_own_stream():
                if not self._is_warm:
                    self._traced_pass()
                    self._is_warm = True
                elif self._trace is None:
                    self._trace = self._checked_pass()
                else:
                    self._graph = self._proved_graph(self._trace)
        except _NoGraphError as error:
            self.why_not_captured = str(error)
            self._trace = None
            warn_once(log, f"No CUDA graph is used for {self._name}, so it is slower: {error}.")
        if self.is_captured or self.why_not_captured:
            cuda.module().empty_cache()  # no other stream could use what this one has cached

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        """A capture needs a side stream. The passes before it use the same one, since autograd remembers streams."""
        if self._stream is None:
            self._stream = _free_stream(self)
        if self._stream is None:
            self._work()
            raise _NoGraphError(f"{_MOST_STREAMS} other graphs are in use")
        outer = cuda.module().current_stream()
        self._stream.wait_stream(outer)
        try:
            with cuda.module().stream(self._stream):
                yield
        finally:
            outer.wait_stream(self._stream)

    def _traced_pass(self, trace: Trace | None = None) -> Trace:
        """torch computes a few gradients differently under a trace. So all passes have one, and give the same bits."""
        global _is_tracing
        trace = trace or Trace()
        torch.clear_autocast_cache()  # a graph must cast the weights itself
        _is_tracing = True
        try:
            with torch.autograd.set_multithreading_enabled(False):  # a capture belongs to one thread
                trace.run(self._work)
        finally:
            _is_tracing = False
        return trace

    def _checked_pass(self, earlier: Trace | None = None, trace: Trace | None = None) -> Trace:
        trace = self._traced_pass(trace)
        if cause := trace.obstacle or (earlier and trace.difference_from(earlier)):
            raise _NoGraphError(cause)
        return trace

    def _proved_graph(self, trace: Trace) -> Any:
        """Do the work plainly, undo it, and do it by a new graph. Whatever goes wrong, it is left done once."""
        try:
            before = _Snapshot(trace, self._device)
        except torch.OutOfMemoryError:
            self._traced_pass()
            raise _NoGraphError("the GPU has too little free memory to check one") from None
        self._checked_pass(trace)

        after = None
        try:
            after = _Snapshot(trace, self._device)
            graph = self._capture(trace)
            before.restore()
            graph.replay()
            place = after.first_change()
            if not place:
                return graph
            cause = f"its replay gives other results than the plain code at {place}"
        except torch.OutOfMemoryError:
            cause = "the GPU has too little free memory for one"
            after = None
        except _NoGraphError as error:
            cause = str(error)
            after = None

        # Once more, since the work's Python objects may now hold tensors of the graph that failed.
        graph = None
        before.restore()
        del before
        self._traced_pass()
        if after is not None and (place := after.first_change()):
            cause = f"even without one, {place} gives other bits each time, so a graph cannot be checked"
        raise _NoGraphError(cause)

    def _capture(self, expected: Trace) -> Any:
        cuda.module().empty_cache()  # during a capture, torch cannot free the cache, or the pools of dropped graphs
        graph = cuda.module().CUDAGraph()
        for generator in expected.generators.values():
            graph.register_generator_state(generator)
        trace = Trace()
        try:
            with _capturing(graph, self._device):
                self._checked_pass(expected, trace)
        except (_NoGraphError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            place = f" at or after {trace.calls[-1].place}" if trace.calls else ""
            complaint = str(error).partition("\n")[0]
            raise _NoGraphError(f"its capture failed{place} ({complaint})") from None
        return graph


class _Snapshot:
    """Copies of all that a traced pass changes: outside storages, and random generators."""

    def __init__(self, trace: Trace, device: torch.device) -> None:
        self._places = list(trace.written.values())
        self._tensors = [_as_integers(trace.outside[address], device) for address in trace.written]
        self._copies = [tensor.clone() for tensor in self._tensors]
        generators = list(trace.generators.values())
        if trace.may_draw:  # if not, it may be another thread's
            generators.append(cuda.module().default_generators[cuda.module().current_device()])
        self._generators = [(generator, generator.get_state()) for generator in generators]

    def restore(self) -> None:
        for tensor, copy in zip(self._tensors, self._copies, strict=True):
            tensor.copy_(copy)
        for generator, state in self._generators:
            generator.set_state(state)

    def first_change(self) -> str:
        """The place that writes the first thing whose bits are no longer these, or "". It waits once."""
        changes = [(tensor != copy).any() for tensor, copy in zip(self._tensors, self._copies, strict=True)]
        if changes and True in (found := torch.stack(changes).tolist()):
            return self._places[found.index(True)]
        if not all(torch.equal(generator.get_state(), state) for generator, state in self._generators):
            return "a random generator"
        return ""


def _as_integers(storage: UntypedStorage, device: torch.device) -> Tensor:
    """Integers compare by their bits, which makes NaN equal NaN. Wide ones need less memory for that."""
    dtype = next(each for each in (torch.int64, torch.int32, torch.uint8) if storage.nbytes() % each.itemsize == 0)
    return torch.empty(0, dtype=dtype, device=device).set_(storage)


def _free_stream(owner: Graph) -> Any:
    """A stream that no other living graph has, or None.

    Graphs of one stream would share cuBLAS's workspace, which torch frees when any of them is dropped.
    """
    number = next((number for number in range(_MOST_STREAMS) if number not in _stream_owners), None)
    if number is None:
        return None
    if number == len(_streams):
        _streams.append(cuda.module().Stream(priority=-1))  # other code's streams have the usual priority
    _stream_owners[number] = owner
    return _streams[number]


@contextmanager
def _capturing(graph: Any, device: torch.device) -> Iterator[None]:
    """Inside this block, this thread's kernels go into the graph, and do not run."""
    pool = cuda.module().graph_pool_handle()
    collects = gc.isenabled()
    gc.disable()  # to free an old graph would break the capture
    try:
        with torch.inference_mode(False):  # the generator makes tensors here, and writes to them at each replay
            graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            yield
        except BaseException:
            with suppress(RuntimeError):  # the first error says more
                _end_capture(graph, pool, device)
            raise
        _end_capture(graph, pool, device)
    finally:
        if collects:
            gc.enable()


def _end_capture(graph: Any, pool: Any, device: torch.device) -> None:
    """If CUDA has refused the capture, some versions of torch leave their allocator and generator in mid-capture."""
    try:
        graph.capture_end()
    except RuntimeError:
        graph.reset()
        memory = cuda.module().memory
        with suppress(RuntimeError, AttributeError):  # this version has cleaned up by itself
            end = getattr(memory, "_cuda_endAllocateToPool", None) or memory._cuda_endAllocateCurrentStreamToPool
            end(cuda.module().current_device(), pool)
            memory._cuda_releasePool(cuda.module().current_device(), pool)
        sound = cuda.module().CUDAGraph()  # only a capture that ends well releases the generator
        with torch.inference_mode(False):
            sound.capture_begin(capture_error_mode="thread_local")
            torch.zeros(1, device=device)
            sound.capture_end()
        raise
