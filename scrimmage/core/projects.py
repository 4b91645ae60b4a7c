"""Imports each project's modules apart from any other's, so that two projects may each have a helpers.py.

Python has one `sys.modules`. So one project at a time is *active*, and has its modules there. Each import statement
in a project's code first makes that project the active one.
"""

import builtins
import sys
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from scrimmage.core.sources import Sources, is_installed

_SWITCHING = threading.RLock()
# By id: the spec of each module that the user's script has imported, and its file's text. A reload makes a new spec.
_first_met: dict[int, tuple[ModuleSpec, bytes | None]] = {}


class Project(MetaPathFinder, Loader):
    """The modules under the folder `root`, loaded from the text in `sources`.

    `project_at(root)` gives another project of the same code, from which this one may import what it lacks.
    With `adopts`, a module that the user's own script has imported from this folder is shared, and not loaded again.
    """

    _active: ClassVar["Project | None"] = None

    def __init__(self, root: Path, sources: Sources, project_at: Callable[[Path], "Project"], *, adopts: bool) -> None:
        self.loaded_files: list[Path] = []
        self._root = root
        self._project_at = project_at
        self._sources = sources
        self._adopts = adopts
        self._modules: dict[str, ModuleType] = {}
        self._displaced: dict[str, ModuleType] = {}  # the program's own, whose names this project uses too
        self._owned_names: dict[str, bool] = {}
        self._private_names: dict[str, Path] = {}
        self._has_added_root = False
        self._imports_under_way = 0

    def import_file(self, path: Path) -> ModuleType:
        """The module in one of the project's files."""
        parts = path.relative_to(self._root).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        if path.parent == self._root and not self._can_have_own_name(path):
            name = f"{path.stem.replace('.', '_')}_{zlib.crc32(bytes(path)):08x}"
            self._private_names[name] = path
        with self._importing(name):
            return import_module(name)

    @classmethod
    def leave_all(cls) -> None:
        """Take the active project out of the import system. Its modules come back when its code next imports."""
        with _SWITCHING:
            if cls._active is not None:
                cls._active._deactivate()

    # What Python's import system calls while this project is active.

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if fullname in self._private_names:
            return spec_from_file_location(fullname, self._private_names[fullname], loader=self)
        if not self._owns(fullname.partition(".")[0]):
            return None
        return self._spec_of(fullname)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        file = getattr(module, "__file__", None)
        self._modules[name] = module
        if file is None:  # a folder with no __init__.py
            return
        self.loaded_files.append(Path(file))
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        try:
            exec(compile(self._sources.files[Path(file)], file, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del self._modules[name]
            raise

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Stands in for `__import__` in the project's modules."""
        top_name = (globals["__package__"] if level else name).partition(".")[0]
        if level == 0 and is_installed(top_name):
            return builtins.__import__(name, globals, locals, fromlist, level)
        is_own = level > 0 or top_name in self._modules
        owner = self if is_own else self._project_at(self._sources.root_with(top_name, self._root))
        with owner._importing(top_name):
            return builtins.__import__(name, globals, locals, fromlist, level)

    # Which names are the project's.

    def _owns(self, top_name: str) -> bool:
        if top_name not in self._owned_names:
            spec = None if is_installed(top_name) else self._spec_of(top_name)
            # A plain folder gives way to a module of its name. It may be the clone that one was installed from.
            is_here = spec is not None and (spec.has_location or not _is_a_module_elsewhere(top_name))
            self._owned_names[top_name] = is_here and not self._can_adopt(top_name)
        return self._owned_names[top_name]

    def _can_have_own_name(self, path: Path) -> bool:
        """It cannot if it is called random.py, say, or if the user's script holds what may be an older version."""
        if not path.stem.isidentifier() or not self._owns(path.stem):
            return False
        spec = self._spec_of(path.stem)
        return spec is not None and spec.origin == str(path)

    def _can_adopt(self, top_name: str) -> bool:
        module = sys.modules.get(top_name)
        spec = getattr(module, "__spec__", None)
        if not self._adopts or spec is None or isinstance(spec.loader, Project):
            return False
        places = spec.submodule_search_locations or [spec.origin or ""]
        is_from_here = any(Path(place).resolve().parent == self._root for place in places)
        return is_from_here and self._is_unedited(top_name)

    def _is_unedited(self, top_name: str) -> bool:
        """Whether the program's modules of this name have the text that they had when a job first met them."""
        specs = [module.__spec__ for name, module in list(sys.modules.items()) if name.partition(".")[0] == top_name]
        is_unedited = True
        for spec in specs:
            if spec is not None and spec.origin:
                text = self._sources.read(Path(spec.origin).resolve())
                _, first_text = _first_met.setdefault(id(spec), (spec, text))
                is_unedited &= text == first_text
        return is_unedited

    def _spec_of(self, dotted_name: str) -> ModuleSpec | None:
        """As Python looks: for a package, then a module, and then a plain folder."""
        place = self._root.joinpath(*dotted_name.split("."))
        if self._sources.read(place / "__init__.py") is not None:
            folders = [str(place)]
            return spec_from_file_location(
                dotted_name, place / "__init__.py", loader=self, submodule_search_locations=folders
            )
        file = place.with_name(f"{place.name}.py")
        if self._sources.read(file) is not None:
            return spec_from_file_location(dotted_name, file, loader=self)
        if not self._sources.has_folder(place):
            return None
        spec = ModuleSpec(dotted_name, self, is_package=True)
        spec.submodule_search_locations = [str(place)]
        return spec

    # Taking turns in sys.modules.

    @contextmanager
    def _importing(self, name: str) -> Iterator[None]:
        with _SWITCHING:
            interrupted = Project._active
            self._activate()
            self._make_room_for(name.partition(".")[0])
            self._imports_under_way += 1
            try:
                yield
            finally:
                self._imports_under_way -= 1
                if self._displaced and not self._imports_under_way:
                    self._deactivate()  # the program gets its own modules back at once
                if interrupted is not None and interrupted._imports_under_way:
                    interrupted._activate()  # its import needs its modules in sys.modules to finish

    def _activate(self) -> None:
        if Project._active is self:
            return
        Project.leave_all()
        Project._active = self
        sys.meta_path.insert(0, self)
        self._has_added_root = str(self._root) not in sys.path
        if self._has_added_root:
            sys.path.append(str(self._root))  # for compiled modules, and for the processes that a game starts
        for top_name in {name.partition(".")[0] for name in self._modules}:
            self._make_room_for(top_name)
        sys.modules.update(self._modules)

    def _make_room_for(self, top_name: str) -> None:
        """Set aside a module of this name that comes from elsewhere, with its submodules."""
        module = sys.modules.get(top_name)
        if module is None or module is self._modules.get(top_name) or not self._owns(top_name):
            return
        for name in list(sys.modules):
            if name.partition(".")[0] == top_name:
                self._displaced[name] = sys.modules.pop(name)

    def _deactivate(self) -> None:
        Project._active = None
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        if self._has_added_root and str(self._root) in sys.path:
            sys.path.remove(str(self._root))
        for name, module in self._modules.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
        sys.modules.update(self._displaced)
        self._displaced = {}


def _is_a_module_elsewhere(top_name: str) -> bool:
    specs = [finder.find_spec(top_name, None) for finder in sys.meta_path if not isinstance(finder, Project)]
    return any(spec is not None and spec.has_location for spec in specs)
