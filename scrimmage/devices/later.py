"""Downloads that the saving thread makes, beside the GPU's work, so that a save does not hold the training up."""

from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_map_only

from scrimmage.core.state import Array, PendingArray
from scrimmage.devices import cuda


class _Download(PendingArray):
    def __init__(self, tensor: Tensor, stream: Any) -> None:
        self._tensor = tensor
        self._stream = stream

    def fetch(self) -> Array:
        with cuda.module().stream(self._stream):
            return self._tensor.cpu().numpy()


def download_later(state: Any) -> Any:
    """The state with no tensors in it, ready to be saved. Its tensors must never be written to again."""
    stream = None

    def leaf_for(tensor: Tensor) -> Array | PendingArray:
        nonlocal stream
        if not cuda.is_cuda(tensor.device):
            return tensor.detach().cpu().numpy()
        if stream is None:
            stream = cuda.module().Stream()
            stream.wait_stream(cuda.module().current_stream())  # for the work that makes the tensors
        return _Download(tensor.detach(), stream)

    return tree_map_only(Tensor, leaf_for, state)
