"""Imports the user's modules from a snapshot of their text.

A module keeps one name in `sys.modules` for as long as it lives. In a job, that is its own name, if the name is free.
Otherwise it gets a number, as in `helpers__2`, and the files that import it are compiled with that name.
So two projects, or two versions of one project, can each have a helpers.py.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import ClassVar

from scrimmage.usercode.renaming import WRAPPER, Rename, compile_renamed, renaming
from scrimmage.usercode.script_modules import is_shared, roots_of_imported
from scrimmage.usercode.sources import Sources, is_installed

_owners: dict[str, tuple["Code", Path]] = {}  # for each top-level name that is given out: the code and the place


class Code:
    """One version of the user's files, and the modules that have been loaded from it.

    With `shares`, a module that the user's own script has imported is used, and not loaded again.
    """

    of_the_job: ClassVar["Code | None"] = None

    def __init__(self, sources: Sources, *, shares: bool = True) -> None:
        self.sources = sources
        self._shares = shares
        self._names: dict[Path, str] = {}  # of the top-level modules, by their places: root/name
        self._loaded: dict[str, tuple[Path, Path]] = {}  # each module's file and root, by its name
        self._added_to_sys_path: list[str] = []
        self._sys_path_before = Counter(sys.path)

    def import_file(self, path: Path) -> ModuleType:
        """The module in a file."""
        root = self.sources.import_root(path)
        needed = self.sources.needed_by(path, root)  # read them now, since some may be imported only hours later
        for folder in map(str, dict.fromkeys(needed.values())):
            if folder not in sys.path:
                sys.path.append(folder)  # for compiled modules, and for the processes that a game starts
                self._added_to_sys_path.append(folder)
        self._sys_path_before = Counter(sys.path)
        top_name, *rest = path.relative_to(root).with_suffix("").parts
        is_behind_a_package = not rest and self.sources.module_file(root / top_name) != path
        name = self._name_at(path if is_behind_a_package else root / top_name)
        return import_module(".".join([name, *rest]).removesuffix(".__init__"))

    def loaded_under(self, root: Path) -> list[Path]:
        """The files that have been imported so far, by statements or by calls."""
        files = [file for file, its_root in self._loaded.values() if its_root == root]
        return [file for file in files if file in self.sources.files and file.is_relative_to(root)]

    def end_job(self) -> None:
        """Take this code out of Python's import system, so that the next job finds the names free."""
        Code.of_the_job = None
        for name in self._loaded:
            _forget(name)
        for name in self._names.values():
            _owners.pop(name, None)
        self.leave_sys_path()

    def leave_sys_path(self) -> None:
        """What Python itself has imported from the roots goes too, or it would answer for the next project."""
        added, self._added_to_sys_path = self._added_to_sys_path, []
        sys.path[:] = [entry for entry in sys.path if entry not in added]
        for name in list(sys.modules) if added else ():
            if "." not in name and name not in _owners and any(str(root) in added for root in roots_of_imported(name)):
                _forget(name)

    def renamed(self, root: Path, dotted_name: str) -> str:
        """What a file under `root` must import, to get the module that it calls `dotted_name`."""
        top_name, dot, rest = dotted_name.partition(".")
        is_a_stub = top_name in sys.modules and getattr(sys.modules[top_name], "__spec__", None) is None
        their_root = None if is_a_stub else self.sources.root_with(top_name, root)
        return self._name_at(their_root / top_name) + dot + rest if their_root else dotted_name

    def find_spec(self, name: str, place: Path, package_path: Sequence[str] | None) -> ModuleSpec | None:
        """For the top-level module at `place`, or for one of its submodules. None leaves the search to Python."""
        root = place.parent
        if package_path is None:
            places = [*(folder / place.name for folder in self._folders_put_before(root)), place]
        else:
            places = [Path(folder, name.rpartition(".")[2]) for folder in package_path]
        files = [self.sources.module_file(each) or (each if each.suffix == ".py" else None) for each in places]
        file = next(filter(None, files), None)
        if file is None:  # a folder with no __init__.py is an empty package
            file = next((each / "__init__.py" for each in places if self.sources.has_folder(each)), None)
        if file is None:
            return None
        self._loaded[name] = (file, root)
        loader = _Loader(name, file, self.sources.files.get(file, b""), partial(self.renamed, root))
        return spec_from_file_location(name, file, loader=loader)

    def _name_at(self, place: Path) -> str:
        """The name in `sys.modules` of the top-level module at `place`. The first call chooses it."""
        if place in self._names:
            return self._names[place]
        name = place.name
        is_job = self is Code.of_the_job
        is_usable = "." not in name and not is_installed(name) and name not in _owners
        is_the_scripts = is_usable and self._shares and is_shared(place, self.sources)
        is_free = is_usable and name not in sys.modules and not self.sources.found_elsewhere(name, place.parent)
        if not is_the_scripts and not (is_job and is_free):
            numbered = (f"{name.replace('.', '_')}__{number}" for number in count(2))
            name = next(each for each in numbered if each not in _owners)
        if is_job or not is_the_scripts:  # a job also loads what the script's package has not imported yet
            _owners[name] = (self, place)
        self._names[place] = name
        return name

    def _folders_put_before(self, root: Path) -> list[Path]:
        """The folders that the user's code has put in `sys.path` before its root. As in Python, they come first."""
        added = Counter(sys.path) - self._sys_path_before
        folders: list[Path] = []
        for entry in sys.path:
            folder = Path(entry).resolve()
            if folder == root:
                return folders
            # A worker inherits sys.path, so a subfolder counts even if it was there before.
            if (entry in added or folder.is_relative_to(root)) and folder not in self.sources.roots:
                folders.append(folder)
        return []


class _Loader(SourceFileLoader):
    """Python's own loader, so `__file__`, tracebacks and data files lead to the real folder. Only the text is given."""

    def __init__(self, name: str, path: Path, text: bytes, rename: Rename) -> None:
        super().__init__(name, str(path))
        self._text = text
        self._rename = rename

    def get_code(self, fullname: str) -> CodeType:
        return compile_renamed(self._text, self.path, self._rename)

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, WRAPPER, partial(renaming, self._rename))
        super().exec_module(module)


class _Finder(MetaPathFinder):
    """Passes each name that a `Code` has given out to that `Code`."""

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top_name = fullname.partition(".")[0]
        job = Code.of_the_job
        if path is None and job and job.sources.roots:
            job.renamed(job.sources.roots[0], top_name)  # a library may ask before any statement has, as pickle does
        if top_name not in _owners:
            return None
        code, place = _owners[top_name]
        return code.find_spec(fullname, place, path)


def _forget(name: str) -> None:
    """Remove a module from `sys.modules`, with its submodules, and from its package, which may be the script's."""
    for each in [each for each in list(sys.modules) if f"{each}.".startswith(f"{name}.")]:
        del sys.modules[each]
    package, _, child = name.rpartition(".")
    if package in sys.modules:
        vars(sys.modules[package]).pop(child, None)


sys.meta_path.insert(0, _Finder())
