"""The text of the user's Python files, held still while a job runs."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

Files = dict[Path, bytes]  # contents, by full path


class Sources:
    """Reads each file once. A file that is edited after that keeps its first text, so a run keeps its code.

    `given` files stand in for those on the disk, which need not exist.
    """

    def __init__(self, given: Mapping[Path, bytes] | None = None) -> None:
        self.files: Files = dict(given or {})

    def read(self, path: Path) -> bytes | None:
        """The file's text, or None if there is no such file."""
        if path not in self.files and path.is_file():
            self.files[path] = path.read_bytes()
        return self.files.get(path)

    def has_folder(self, path: Path) -> bool:
        """Whether this is a folder that holds Python files, at any depth."""
        if any(path in file.parents for file in self.files):
            return True
        return path.is_dir() and next(path.rglob("*.py"), None) is not None

    def is_stale(self) -> bool:
        """Whether any file is different on the disk by now."""
        return any(not path.is_file() or path.read_bytes() != text for path, text in self.files.items())

    def import_root(self, path: Path) -> Path:
        """The folder that a file's imports are relative to: its own, or the one above its outermost package."""
        root = path.parent
        while root != root.parent and self.read(root / "__init__.py") is not None:
            root = root.parent
        return root

    def needed_by(self, path: Path) -> Files:
        """The file, and the modules beside or below it that it imports, however indirectly."""
        root = self.import_root(path)
        files: Files = {}
        waiting = [path, *_files_along(root, ".".join(path.relative_to(root).parts[:-1]))]
        while waiting:
            file = waiting.pop()
            text = None if file in files or not file.is_relative_to(root) else self.read(file)
            if text is not None:
                files[file] = text
                with suppress(SyntaxError, ValueError):  # importing it will say what is wrong
                    waiting += _imports_of(ast.parse(text), file, root)
        return dict(sorted(files.items()))


@cache
def is_installed(name: str) -> bool:
    """Whether a top-level name belongs to Python, Scrimmage or an installed package. No project can take it over."""
    if name in sys.stdlib_module_names or name in ("scrimmage", "__main__"):
        return True
    spec = PathFinder.find_spec(name)
    if spec is None:
        return False
    places = [spec.origin] if spec.origin else list(spec.submodule_search_locations or ())
    return any(is_in_site_packages(Path(place)) for place in places)


def is_in_site_packages(path: Path) -> bool:
    """Whether pip put this file where it is."""
    return any(path.is_relative_to(folder) for folder in [*site.getsitepackages(), site.getusersitepackages()])


def is_in_standard_library(path: Path) -> bool:
    """Whether this file comes with Python."""
    return path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve()) and "site-packages" not in path.parts


def _imports_of(tree: ast.AST, path: Path, root: Path) -> Iterator[Path]:
    """The files that a module's imports could mean. Its syntax tree also shows those in functions that have not run."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of_absolute_import(root, alias.name)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module}.{alias.name}" if node.module else alias.name
                if node.level == 0:
                    yield from _files_of_absolute_import(root, name)
                elif node.level <= len(path.parents):
                    yield from _files_along(path.parents[node.level - 1], name)


def _files_of_absolute_import(root: Path, dotted_name: str) -> Iterator[Path]:
    if not is_installed(dotted_name.partition(".")[0]):
        yield from _files_along(root, dotted_name)


def _files_along(folder: Path, dotted_name: str) -> Iterator[Path]:
    """Each part of a dotted name may be a module or a package."""
    for part in filter(None, dotted_name.split(".")):
        yield folder / f"{part}.py"
        folder /= part
        yield folder / "__init__.py"
