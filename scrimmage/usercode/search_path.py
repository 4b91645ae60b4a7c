"""The user's folders in `sys.path`, where compiled modules and a game's own child processes need them."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from scrimmage.usercode.sources import roots_of_imported


class SearchPath:
    """The roots that one version of the code has added."""

    def __init__(self) -> None:
        self._added: list[str] = []
        self._before_import = Counter(sys.path)

    def add(self, roots: Iterable[Path]) -> None:
        """Append the roots that `sys.path` lacks. Call this just before an import."""
        for root in map(str, roots):
            if root not in sys.path:
                sys.path.append(root)
                self._added.append(root)
        self._before_import = Counter(sys.path)

    def put_before(self, root: Path) -> list[Path]:
        """The folders that the user's code has inserted before `root`. As in Python, an import looks there first."""
        inserted = {Path(entry).resolve() for entry in Counter(sys.path) - self._before_import}
        folders = [Path(entry).resolve() for entry in sys.path]
        before = folders[: folders.index(root)] if root in folders else []
        # A worker inherits sys.path, so a subfolder counts even if it was there before.
        return [folder for folder in before if folder in inserted or folder.is_relative_to(root)]

    def restore(self, keep: Collection[str]) -> None:
        """Remove the roots, and what Python itself has imported from them, which would answer for the next project."""
        added, self._added = self._added, []
        if added:
            sys.path[:] = [entry for entry in sys.path if entry not in added]
            roots = set(map(Path, added))
            top_names = [name for name in list(sys.modules) if "." not in name and name not in keep]
            forget([name for name in top_names if roots & roots_of_imported(name)])


def forget(names: Collection[str]) -> None:
    """Remove modules from `sys.modules`, and from their packages, since a package of the user's script stays."""
    for name in list(sys.modules) if names else ():
        package, _, child = name.rpartition(".")
        if name in names or name.partition(".")[0] in names:
            del sys.modules[name]
            if package in sys.modules:
                vars(sys.modules[package]).pop(child, None)
