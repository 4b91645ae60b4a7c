"""Reads the archives that libtorch writes, such as .lt files, as plain data.

`torch.jit.load` would compile what is in them, and `torch.load(weights_only=True)` refuses them. An archive is a zip
file with a pickle of modules and a file for each tensor. Here the pickle can name only the stand-ins below.
"""

import pickle
import re
import zipfile
from collections import OrderedDict
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import torch

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array, State

_DTYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
}
_MOST_TEXT_BYTES = 16 * 2**20  # only the text in an archive is compressed


def read_archive(file: Path) -> State:
    """Its modules as nested dicts, with float32 arrays for its tensors. Nothing in the file runs."""
    data = file.read_bytes()
    if not zipfile.is_zipfile(BytesIO(data)):
        raise UserError(f"{file} {_what_else(data)}")
    try:
        with zipfile.ZipFile(BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 2 * len(data) + _MOST_TEXT_BYTES:
                raise UserError(f"{file} unpacks to far more than its size, which no file of libtorch's does.")
            pickles = [name for name in archive.namelist() if re.fullmatch(r"[^/]+/data\.pkl", name)]
            if len(pickles) != 1:
                raise UserError(f"{file} is a zip file, but no archive of libtorch's. Unpack it, and give the folder.")
            _refuse_methods(archive, file)
            return dict(_as_plain_data(_Unpickler(archive, pickles[0], file).load()))
    except UserError:
        raise
    except Exception as error:  # a damaged zip file or pickle can fail in any way
        raise UserError(f"{file} is damaged ({error}). Copy it again, or give an earlier checkpoint.") from None


def _what_else(data: bytes) -> str:
    if data.startswith(b"version https://git-lfs"):
        return "is only a Git LFS pointer. Run `git lfs pull` to get the file itself."
    if not data or data.startswith(b"PK"):
        return "is damaged: it is cut short. Copy it again, or give an earlier checkpoint."
    return "is no archive of libtorch's. If you downloaded it, take the raw file, and not its web page."


def _refuse_methods(archive: zipfile.ZipFile, file: Path) -> None:
    """Refuse an archive with a method, which could make the network compute something else than its layers show."""
    for name in archive.namelist():
        if name.endswith(".py") and (method := re.search(rb"\bdef (\w{1,40})", archive.read(name))):
            raise UserError(
                f"{file} holds code (the method {method[1].decode()}), so it was not loaded. "
                "Give the file that the trainer saved, or a state_dict of the network."
            )


class _Module:
    """Stands in for every class of the archive. The pickle fills its attributes."""


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile, name: str, file: Path) -> None:
        super().__init__(BytesIO(archive.read(name)))
        self._archive = archive
        self._folder = name.partition("/")[0]
        self._file = file
        self._read: set[str] = set()

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "__torch__":
            return type("Module", (_Module,), {})  # a new one, since a pickle can also set a class's attributes
        if module == "torch" and name in _DTYPES:
            return _DTYPES[name]
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return self._tensor
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        raise UserError(f"{self._file} holds code (it names {f'{module}.{name}'[:80]!r}), so it was not loaded.")

    def persistent_load(self, identity: Any) -> torch.Tensor:
        _, dtype, key, *_ = identity
        if key in self._read:
            raise ValueError("two tensors share their numbers")
        self._read.add(key)
        return torch.frombuffer(bytearray(self._archive.read(f"{self._folder}/data/{key}")), dtype=dtype)

    def _tensor(self, storage: torch.Tensor, offset: int, shape: tuple[int, ...], strides: Any, *_: Any) -> Array:
        if prod(shape) > len(storage):
            raise ValueError("a tensor has fewer numbers than its shape")
        array: Array = storage.as_strided(shape, strides, offset).float().contiguous().numpy()
        return array


def _as_plain_data(value: Any) -> Any:
    if isinstance(value, _Module):
        return {name: _as_plain_data(each) for name, each in vars(value).items()}
    return value
