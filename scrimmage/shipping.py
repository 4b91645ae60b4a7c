"""Gathers the user's own Python files, so that they can run somewhere else."""

import sys
from pathlib import Path

from scrimmage.references import import_root, resolve

_PACKAGE = Path(__file__).resolve().parent


class Shipment:
    """A file takes along every module beside or below it that has been imported by the time of `files`."""

    def __init__(self) -> None:
        self._roots: list[Path] = []

    def add(self, reference: str) -> str:
        """Returns "module:name", by which it can be imported from the shipped files."""
        location, _, name = reference.rpartition(":")
        if not location.endswith(".py"):
            return reference
        resolve(reference, "The file")
        self._roots.append(root := import_root(Path(location)))
        return f"{'.'.join(Path(location).relative_to(root).with_suffix('').parts)}:{name}"

    def files(self) -> dict[str, bytes]:
        names = (vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
        paths = {Path(name) for name in names if isinstance(name, str) and name.endswith(".py")}
        return {
            path.relative_to(root).as_posix(): path.read_bytes()
            for root in self._roots
            for path in sorted(paths)
            if path.is_relative_to(root) and path.is_file() and not _is_installed(path, root)
        }


def _is_installed(path: Path, root: Path) -> bool:
    homes = [_PACKAGE, Path(sys.prefix), Path(sys.base_prefix)]
    return "site-packages" in path.relative_to(root).parts or any(
        path.is_relative_to(home) and not root.is_relative_to(home) for home in homes
    )
