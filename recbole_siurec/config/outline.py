"""What this package's models declare, read from their files without importing torch."""

import ast
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_MODELS = "recbole_siurec.models."
_DECLARED = ("Settings", "search_space", "aliases")


def _name_of(statement: ast.stmt) -> str | None:
    match statement:
        case ast.ClassDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return None


@cache
def outline(module: str) -> dict[str, Any]:
    """The module's classes, reduced to their declarations and to the bases that have any."""
    path = str(getattr(find_spec(module), "origin", None))
    statements = ast.parse(Path(path).read_bytes()).body
    classes = [each for each in statements if isinstance(each, ast.ClassDef)]
    for kind in classes:
        kind.body = [part for part in kind.body if _name_of(part) in _DECLARED]
    nodes = (node for kind in classes for part in kind.body for node in ast.walk(part))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}

    names: dict[str, Any] = {"__name__": module}
    for each in statements:
        if isinstance(each, ast.ImportFrom) and each.module:
            for name in (alias.name for alias in each.names):
                if each.module.startswith(_MODELS):
                    names[name] = outline(each.module).get(name)
                elif name in used:
                    names[name] = getattr(import_module(each.module), name)
    for kind in classes:
        kind.bases = [base for base in kind.bases if names.get(ast.unparse(base))]
        kind.body, kind.decorator_list = kind.body or [ast.Pass()], []
        exec(compile(ast.fix_missing_locations(ast.Module([kind], [])), path, "exec"), names)
    return names
