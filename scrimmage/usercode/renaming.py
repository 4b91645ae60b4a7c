"""Compiles a file so that `import helpers` can mean `import helpers__2 as helpers`. Line numbers stay as they are."""

import ast
from collections.abc import Callable
from importlib import import_module
from importlib.util import resolve_name
from types import CodeType
from typing import Any

from scrimmage.usercode.sources import imported_names

Rename = Callable[[str], str]  # from a module's dotted name, as the file has it, to its name in `sys.modules`

_IMPORT_FUNCTIONS = ("import_module", "__import__")
WRAPPER = "__renaming__"  # the module needs `partial(renaming, rename)` as a global of this name


def compile_renamed(text: bytes, path: str, rename: Rename) -> CodeType:
    """Compile a file with its imports renamed. If they all keep their names, it is compiled as it is."""
    if not imports_by_call(text) and all(level or rename(name) == name for level, name in imported_names(text)):
        return compile(text, path, "exec", dont_inherit=True)
    tree = _Renamer(rename).visit(compile(text, path, "exec", ast.PyCF_ONLY_AST))
    code: CodeType = compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
    return code


def imports_by_call(text: bytes) -> bool:
    """Whether a file may import a name that is known only when it runs."""
    return any(name.encode() in text for name in _IMPORT_FUNCTIONS)


class _Renamer(ast.NodeTransformer):
    def __init__(self, rename: Rename) -> None:
        self._rename = rename
        self._functions = set(_IMPORT_FUNCTIONS)

    def visit_Import(self, node: ast.Import) -> ast.AST:
        node.names = [renamed for alias in node.names for renamed in self._renamed(alias)]
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        self._functions |= {alias.asname for alias in node.names if alias.asname and alias.name in _IMPORT_FUNCTIONS}
        if node.level == 0 and node.module:
            node.module = self._rename(node.module)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "id", getattr(node.func, "attr", None)) in self._functions:
            node.func = ast.Call(ast.Name(WRAPPER, ast.Load()), [node.func], [])
        return node

    def _renamed(self, alias: ast.alias) -> list[ast.alias]:
        new_name = self._rename(alias.name)
        if new_name == alias.name:
            return [alias]
        if alias.asname or "." not in alias.name:
            return [ast.alias(new_name, alias.asname or alias.name)]
        variable = alias.name.partition(".")[0]  # `import a.b` loads a.b, and then binds a
        return [ast.alias(new_name, variable), ast.alias(new_name.partition(".")[0], variable)]


def renaming(rename: Rename, function: Any) -> Any:
    """The same import function, for the new names. Another function that only has its name is left alone."""
    if function is import_module:
        return lambda name, package=None: import_module(rename(resolve_name(name, package)))
    if function is __import__:
        return lambda name, *rest, **options: __import__(rename(name), *rest, **options)
    return function
