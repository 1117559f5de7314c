"""Fails if the installed pathguard names something that this Python's standard library lacks.

Which system calls a Python has depends on where it was built, and most of pathguard's are on rare paths.
"""

import ast
import importlib
import sys
from pathlib import Path

import pathguard


def names_used(tree):
    imported = {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name(module), name) if module in imported:
                yield module, name
            case ast.ImportFrom(module, aliases):
                yield from ((module, alias.name) for alias in aliases)


missing = [
    f"{file}: {module}.{name}"
    for file in Path(pathguard.__file__).parent.rglob("*.py")
    for module, name in set(names_used(ast.parse(file.read_text())))
    if module in sys.stdlib_module_names and not hasattr(importlib.import_module(module), name)
]
sys.exit("\n".join(missing) or None)
