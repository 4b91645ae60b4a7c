"""A record of the torch operations in one pass of some work, which shows what a CUDA graph could not repeat."""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from itertools import zip_longest
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_PACKAGE = Path(__file__).parents[1]
_TORCH = Path(torch.__file__).parent
_INDEX_WRITES = (aten.index_put, aten.index_put_, aten._index_put_impl_)
_COPIES = (aten.copy_, aten._to_copy, aten.to, *_INDEX_WRITES)
_WAITING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_UNTAGGED_WAITS = (aten.is_nonzero.default, aten.masked_fill.Tensor, aten.masked_fill_.Tensor)


class Call(NamedTuple):
    """One operation, with all that a graph would fix about it."""

    operation: Any
    values: str  # its Python arguments, and its tensors' shapes
    addresses: tuple[int, ...]  # of the storages that it uses and that the pass did not make
    place: str  # file and line


class _Number(NamedTuple):
    """A Python number in a user's module. A branch on it may show only after many calls."""

    value: str
    place: str


class Trace(TorchDispatchMode):
    """`run` does the work, and fills in the attributes. A storage is known by its address."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[Call] = []
        self.made: dict[int, str] = {}  # where each of the pass's own storages was made
        self.outside: dict[int, UntypedStorage] = {}  # held, so that no other storage gets the address
        self.written: dict[int, str] = {}  # where each outside storage was first written
        self.generators: dict[int, torch.Generator] = {}  # those that were passed to an operation
        self.numbers: dict[tuple[int, str], _Number] = {}  # by a user's module and the name of its attribute
        self.may_draw = False  # from the default generator
        self.obstacle = ""  # the first operation that no graph can hold, as a clause

    def run(self, work: Callable[[], None]) -> None:
        with self:
            work()

    def difference_from(self, earlier: "Trace") -> str:
        """The first change since an earlier pass, as a clause, or "" if there is none."""
        for old, new in zip_longest(earlier.calls, self.calls):
            if old is None or new is None or old.operation != new.operation:
                places = dict.fromkeys(call.place for call in (old, new) if call)
                return f"a Python branch leads to {' or to '.join(places)} in only some calls"
            if old.values != new.values:
                return f"{new.place} uses a Python value or a shape that changes from call to call"
            for address in new.addresses:
                if address in earlier.made and address not in earlier.outside:
                    return f"{earlier.made[address]} makes a new tensor for the next call. Write it in place instead"
            if old.addresses != new.addresses:
                return f"{new.place} uses another tensor in each call. Copy the values into one tensor instead"
        for (module, name), number in self.numbers.items():
            if earlier.numbers.get((module, name), number).value != number.value:
                return f"the module at {number.place} changes self.{name} from call to call"
        return ""

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if operation.namespace == "profiler":  # optimisers mark their steps
            return operation(*args, **kwargs)
        frames = list(_frames_within_the_work(sys._getframe(1)))
        place = _place_of(frames)
        self._note_numbers(frames)
        inputs = list(_tensors_in([args, list(kwargs.values())]))
        given = [_address(tensor) for tensor in inputs]
        if operation is aten.lift_fresh.default:  # Python's values, perhaps where a tensor of this pass once was
            self.made.pop(given[0], None)
        addresses: list[int] = []
        values = repr(self._describe([args, list(kwargs.items())], addresses))
        self.calls.append(Call(operation, values, tuple(addresses), place))
        self.may_draw |= torch.Tag.nondeterministic_seeded in operation.tags or operation.namespace != "aten"
        written = [tensor for tensor in _written_by(operation, args, kwargs) if self._is_outside(tensor)]
        for tensor in written:
            self.written.setdefault(_address(tensor), place)

        result = operation(*args, **kwargs)

        outputs = list(_tensors_in(result))
        for tensor in outputs:
            if _address(tensor) not in given:
                self.made[_address(tensor)] = place
        if not self.obstacle and (obstacle := _obstacle(operation, args, kwargs, inputs, outputs, written)):
            self.obstacle = f"{place} {obstacle}"
        return result

    def _note_numbers(self, frames: list[FrameType]) -> None:
        for frame in frames:
            if frame.f_code.co_name != "forward" or _owner_of(frame.f_code.co_filename) != "user":
                continue
            module = frame.f_locals.get("self")
            for name, value in getattr(module, "__dict__", {}).items():
                if isinstance(value, int | float):
                    self.numbers.setdefault((id(module), name), _Number(repr(value), _line_of(frame)))

    def _is_outside(self, tensor: Tensor) -> bool:
        return tensor.numel() > 0 and _address(tensor) not in self.made

    def _describe(self, value: Any, addresses: list[int]) -> Any:
        """An argument as plain values. The outside storages that are met on the way are noted."""
        if isinstance(value, list | tuple):
            return [self._describe(each, addresses) for each in value]
        if isinstance(value, torch.Generator):
            identity: int = value._cdata  # type: ignore[attr-defined]
            self.generators[identity] = value
            return identity
        if isinstance(value, UntypedStorage | torch.ScriptObject):
            return type(value)
        if not isinstance(value, Tensor):
            return value
        if value.layout != torch.strided:  # a sparse tensor has no storage
            return value.layout
        layout = (value.dtype, value.shape, value.stride(), value.storage_offset())
        if not self._is_outside(value):
            return layout
        if value.is_cpu:  # a kernel gets its number, as it does a Python number
            return layout, value.item() if value.numel() == 1 else None
        self.outside[_address(value)] = value.untyped_storage()
        addresses.append(_address(value))
        return layout


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor) and value.layout == torch.strided:
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors_in(each)


def _written_by(operation: Any, args: Any, kwargs: dict[str, Any]) -> Iterator[Tensor]:
    for position, name in _written_arguments(operation):
        yield from _tensors_in(args[position] if position < len(args) else kwargs.get(name))


@cache
def _written_arguments(operation: Any) -> list[tuple[int, str]]:
    if torch.Tag.inplace_view in operation.tags:  # it changes only a shape
        return []
    undeclared = ("running_mean", "running_var")  # by batch norm
    return [
        (position, argument.name)
        for position, argument in enumerate(operation._schema.arguments)
        if argument.name in undeclared or (argument.alias_info and argument.alias_info.is_write)
    ]


def _obstacle(
    operation: Any, args: Any, kwargs: Any, inputs: list[Tensor], outputs: list[Tensor], written: list[Tensor]
) -> str:
    """What the operation does that no graph can, or ""."""
    if all(tensor.is_cpu for tensor in inputs + outputs):
        if torch.Tag.nondeterministic_seeded in operation.tags:
            return "draws random numbers on the CPU"
        return "changes a tensor on the CPU" if written else ""
    if outputs and all(tensor.is_cpu for tensor in outputs):
        return "downloads a tensor"
    if _is_masked_fill(operation, args):
        return ""
    is_copy = operation.overloadpacket in _COPIES
    from_the_cpu = [tensor for tensor in inputs if tensor.is_cpu and tensor.numel() and (tensor.ndim or is_copy)]
    if from_the_cpu or operation is aten.lift_fresh.default:
        return "uploads values, as torch.tensor(...) and an index that is a list do"
    if _waits(operation, args, kwargs):
        return "waits for a tensor's values, as .item(), an `if` on a tensor and a boolean index do"
    return ""


def _is_masked_fill(operation: Any, args: Any) -> bool:
    """Whether it is `tensor[mask] = number`, which torch does with one kernel and no wait."""
    if operation.overloadpacket not in _INDEX_WRITES:
        return False
    kinds = [(index.dtype, index.is_cpu) for index in _tensors_in(args[1])]
    return kinds == [(torch.bool, False)] and args[2].is_cpu and args[2].numel() == 1


def _waits(operation: Any, args: Any, kwargs: Any) -> bool:
    kind = operation.overloadpacket
    if kind is aten.index or kind in _INDEX_WRITES:
        return any(index.dtype == torch.bool for index in _tensors_in(args[1]))
    if kind is aten.one_hot:
        return len(args) == 1  # it must count the classes
    if operation in _UNTAGGED_WAITS:
        return not args[-1].is_cpu
    return kwargs.get("output_size") is None and not _WAITING_TAGS.isdisjoint(operation.tags)


def _frames_within_the_work(frame: FrameType | None) -> Iterator[FrameType]:
    """From the innermost outward."""
    while frame is not None and frame.f_code is not Trace.run.__code__:
        yield frame
        frame = frame.f_back


def _place_of(frames: list[FrameType]) -> str:
    """The innermost line of the user's code, or else of Scrimmage's."""
    for owner in ("user", "scrimmage"):
        for frame in frames:
            if _owner_of(frame.f_code.co_filename) == owner:
                return _line_of(frame)
    return "torch"


def _line_of(frame: FrameType) -> str:
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@cache
def _owner_of(filename: str) -> str:
    path = Path(filename)
    if path.is_relative_to(_PACKAGE):
        return "scrimmage"
    is_library = path.is_relative_to(_TORCH) or "array_api_compat" in path.parts or path.name == "contextlib.py"
    return "library" if is_library else "user"
