"""The packages that are installed, and how to get those that are optional."""

import sys
from importlib import import_module, metadata
from types import ModuleType

from scrimmage.core.errors import UserError

NO_RLGYM_LEARN = (
    "It has no build for macOS." if sys.platform == "darwin" else "Install it with `pip install rlgym-learn==2.0.0`."
) + ' Scrimmage trains without it, with coordinator.kind = "local".'


def version_of(package: str) -> str | None:
    """The package's version, or None if it is not installed. The package is not imported."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def how_to_install(extra: str) -> str:
    """The command that installs one of Scrimmage's extras."""
    return f'pip install ".[{extra}]" in Scrimmage\'s folder'


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or tell the user which of Scrimmage's extras installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs {module}, which cannot be imported ({error}). Get it with {how_to_install(extra)}."
        ) from error
