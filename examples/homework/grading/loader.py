"""Execute a student's statements in a module that can import only the allowed libraries."""

from __future__ import annotations

import ast
import builtins
import sys
from types import ModuleType
from typing import Any

from .limits import SUBMISSION_FILENAME

ALLOWED_LIBRARIES = {*sys.stdlib_module_names, "numpy", "matplotlib"}


def is_forbidden(module_name: str) -> bool:
    return module_name.partition(".")[0] not in ALLOWED_LIBRARIES


def import_library(name: str, *args: Any, **kwargs: Any) -> ModuleType:
    """Import only what every installation has, so that scores do not depend on the machine."""
    if is_forbidden(name):
        raise ImportError(
            f"{name} is not allowed: only numpy, matplotlib and the standard library can be "
            "imported. Keep all your code in this one file"
        )
    return __import__(name, *args, **kwargs)


def create_module() -> ModuleType:
    """Return an empty module. Its name makes Python skip `if __name__ == "__main__":`."""
    module = ModuleType("submission")
    module.__file__ = SUBMISSION_FILENAME
    vars(module)["__builtins__"] = vars(builtins) | {
        "__import__": import_library,
        "display": lambda *args, **kwargs: None,  # a builtin of IPython
    }
    sys.modules[module.__name__] = module
    sys.argv = [SUBMISSION_FILENAME]
    return module


def execute_statement(filename: str, tree: ast.stmt | SyntaxError, module: ModuleType) -> None:
    """Run one statement. It inherits this file's __future__ import, so annotations cannot fail."""
    if isinstance(tree, SyntaxError):
        tree.filename = filename
        raise tree
    if isinstance(tree, ast.Import):  # import the allowed modules before a forbidden one raises
        tree.names.sort(key=lambda alias: is_forbidden(alias.name))
    exec(compile(ast.Module([tree], []), filename, "exec"), vars(module))
