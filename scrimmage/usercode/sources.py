"""The text of the user's Python files, held still while a job runs."""

import ast
import site
import sys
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
        self._roots: list[Path] = []  # of the files that have been named so far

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
        # A name with a dot, such as bot-v1.1, cannot be a package's.
        while root.name and "." not in root.name and self.read(root / "__init__.py") is not None:
            root = root.parent
        if root not in self._roots:
            self._roots.append(root)
        return root

    def root_with(self, top_name: str, root: Path) -> Path:
        """Where `import top_name` leads from the files under `root`.

        What they lack may lie beside another file that the config names, as when nets/net.py imports the helpers.py
        beside game.py. Then the nearest such folder is taken.
        """
        others = [other for other in self._roots if other != root]
        if not others or self._has_module(root, top_name):
            return root
        lenders = [other for other in others if self._has_module(other, top_name)]
        if not lenders or self.is_found_elsewhere(top_name):
            return root
        return max(lenders, key=lambda lender: len(set(root.parents) & {lender, *lender.parents}))

    def is_found_elsewhere(self, top_name: str) -> bool:
        """Whether sys.path leads to a module of this name outside the folders of the user's files."""
        elsewhere = [folder for folder in sys.path if Path(folder).resolve() not in self._roots]
        return PathFinder.find_spec(top_name, elsewhere) is not None

    def needed_by(self, path: Path) -> dict[str, Path]:
        """The file and the user's modules that it imports, however indirectly, by their paths from their roots."""
        own_root = self.import_root(path)
        package = ".".join(path.relative_to(own_root).parts[:-1])
        waiting = [(own_root, file) for file in (path, *_files_along(own_root, package))]
        needed: dict[str, Path] = {}
        while waiting:
            root, file = waiting.pop()
            text = self.read(file) if file.is_relative_to(root) else None
            if text is None or file.relative_to(root).as_posix() in needed:
                continue
            needed[file.relative_to(root).as_posix()] = file
            with suppress(SyntaxError, ValueError):  # importing it will say what is wrong
                waiting += self._imports_of(ast.parse(text), file, root)
        return dict(sorted(needed.items()))

    def _imports_of(self, tree: ast.AST, path: Path, root: Path) -> Iterator[tuple[Path, Path]]:
        """The files that a module's imports could mean, each after its root."""
        for level, name in imported_names(tree):
            top_name = name.partition(".")[0]
            if level == 0 and not is_installed(top_name):
                their_root = self.root_with(top_name, root)
                yield from ((their_root, file) for file in _files_along(their_root, name))
            elif 0 < level <= len(path.parents):
                yield from ((root, file) for file in _files_along(path.parents[level - 1], name))

    def _has_module(self, root: Path, top_name: str) -> bool:
        return self.read(root / f"{top_name}.py") is not None or self.has_folder(root / top_name)


@cache
def is_installed(name: str) -> bool:
    """Whether a top-level name belongs to Python, Scrimmage or an installed package. No project can take it over."""
    if name in sys.stdlib_module_names or name in ("scrimmage", "__main__"):
        return True
    spec = PathFinder.find_spec(name)
    if spec is None:
        return False
    places = [spec.origin] if spec.origin else list(spec.submodule_search_locations or ())
    return any(_is_in_site_packages(Path(place)) for place in places)


def _is_in_site_packages(path: Path) -> bool:
    """Whether pip put this file where it is."""
    return any(path.is_relative_to(folder) for folder in [*site.getsitepackages(), site.getusersitepackages()])


def imported_names(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """Each import's count of leading dots, and its dotted name. The tree has those in functions that have not run."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield 0, alias.name
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield node.level, f"{node.module}.{alias.name}" if node.module else alias.name


def _files_along(folder: Path, dotted_name: str) -> Iterator[Path]:
    """Each part of a dotted name may be a module or a package."""
    for part in filter(None, dotted_name.split(".")):
        yield folder / f"{part}.py"
        folder /= part
        yield folder / "__init__.py"
