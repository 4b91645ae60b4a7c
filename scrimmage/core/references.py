"""Finds the user's code from a reference: "path/to/file.py:name" or "package.module:name"."""

import importlib.util
import sys
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from scrimmage.core.errors import UserError, user_traceback

# Filled in on a remote worker: for each reference to a user's file, the reference to its copy there.
STAND_INS: dict[str, str] = {}


def anchor(reference: str, info: ValidationInfo) -> str:
    """Check a reference, and give a file its full path so that it is valid from any working directory."""
    if reference in STAND_INS:
        return reference
    location, _, name = reference.rpartition(":")
    if not location or not name.isidentifier():
        raise ValueError('should name a function or class, as "file.py:name" or "package.module:name"')
    if location.endswith(".py"):
        return f"{locate(location, info).as_posix()}:{name}"
    # "package.module" may be a file beside the config, which could not be imported from elsewhere.
    path = locate(f"{location.replace('.', '/')}.py", info)
    if path.is_file() and not location.startswith("scrimmage."):
        return f"{path.as_posix()}:{name}"
    return reference


def locate(text: str, info: ValidationInfo) -> Path:
    """The full path for a path in a config.

    It is relative to the config's folder (the validation context), or failing that to the working directory.
    """
    has_control_character = any(character < " " for character in text)
    if has_control_character:
        raise ValueError(
            "should have / or \\\\ between folders: in double quotes, a \\ and the letter after it are an escape"
        )
    path = Path(text.replace("\\", "/")).expanduser()
    folders = [Path.cwd()]
    if isinstance(info.context, Path):
        folders.insert(0, info.context)
    for folder in folders:
        if (folder / path).exists():
            return (folder / path).resolve()
    return (folders[0] / path).resolve()


def _anchor_path(text: str, info: ValidationInfo) -> str:
    return locate(text, info).as_posix()


Reference = Annotated[str, AfterValidator(anchor)]
Location = Annotated[str, AfterValidator(_anchor_path)]


def resolve(reference: str, key: str) -> Callable[..., Any]:
    """Import what `reference` names. `key` is the config key that errors point to."""
    location, _, name = STAND_INS.get(reference, reference).rpartition(":")
    module = _import(location, name, key)
    target: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(target):
        defined = ", ".join(_names_defined_in(module)) or "none"
        raise UserError(f"{key}: {location} has no function or class {name!r}. It has: {defined}.")
    return target


def import_root(path: Path) -> Path:
    """The folder that a file's imports are relative to: its own, or the one above its outermost package."""
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root


def _import(location: str, name: str, key: str) -> ModuleType:
    """Import a file or a module, and turn any failure into a message for the user."""
    is_file = location.endswith(".py")
    if is_file and not Path(location).is_file():
        raise UserError(f"{key}: there is no file {location}. Correct the path, which is relative to the config file.")
    try:
        return _import_file(Path(location)) if is_file else import_module(location)
    except UserError:
        raise
    except Exception as error:
        # The module itself may be missing, or only something that it imports.
        is_missing = isinstance(error, ModuleNotFoundError) and f"{location}.".startswith(f"{error.name}.")
        if is_missing:
            raise UserError(f'{key}: there is no module {location}. Install it, or write "file.py:{name}".') from None
        raise UserError(f"{key}: {location} cannot be imported. Fix this error:\n{user_traceback(error)}") from None


def _names_defined_in(module: ModuleType) -> list[str]:
    return [name for name, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__]


def _import_file(path: Path) -> ModuleType:
    root = import_root(path)
    if str(root) not in sys.path:
        sys.path.append(str(root))  # the file may import its neighbours
    is_in_a_package = root != path.parent
    if is_in_a_package:
        parts = path.relative_to(root).with_suffix("").parts
        return import_module(".".join(parts))
    return _import_lone_file(path)


def _import_lone_file(path: Path) -> ModuleType:
    # Two runs in one process may each have a file of this name, or edit it in between. So the name has a checksum.
    source = path.read_bytes()
    name = f"{path.stem}_{zlib.crc32(bytes(path) + source):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        module = importlib.util.module_from_spec(spec)
        sys.modules[name] = module
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
