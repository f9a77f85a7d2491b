"""A module has no files, so whatever a call imports must have been imported at build time."""

import ast
import codecs
import importlib
import importlib.machinery
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType

# What the usual functions of the standard library import only once they are called.
_LATE = """
    _strptime _py_warnings _suggestions annotationlib ast calendar copy copyreg decimal hashlib heapq inspect ipaddress
    linecache locale pprint string stringprep struct textwrap tokenize traceback unicodedata warnings weakref
    encodings.ascii encodings.base64_codec encodings.cp437 encodings.cp1252 encodings.hex_codec encodings.idna
    encodings.iso8859_1 encodings.iso8859_15 encodings.latin_1 encodings.punycode encodings.raw_unicode_escape
    encodings.unicode_escape encodings.utf_8_sig encodings.utf_16 encodings.utf_16_be encodings.utf_16_le
    encodings.utf_32 encodings.utf_32_be encodings.utf_32_le
"""


def project_modules(policy: ModuleType) -> list[ModuleType]:
    """The imported modules that lie in the directory of app.py, or below it."""
    root = (policy.__file__ or "").rpartition("/")[0] + "/"
    return [one for one in list(sys.modules.values()) if (getattr(one, "__file__", None) or "").startswith(root)]


def import_ahead(policy: ModuleType) -> None:
    """Imports the usual modules, and what the project's own functions import."""
    for name in _LATE.split():
        with suppress(ImportError):
            importlib.import_module(name)
    seen: set[ModuleType] = set()
    while unseen := [module for module in project_modules(policy) if module not in seen]:
        seen.update(unseen)
        for module in unseen:
            for name, members, level in _imports_in_functions(module):
                # The function may never run, or may expect the failure.
                with suppress(Exception):
                    __import__(name, vars(module), None, members, level)


def _imports_in_functions(module: ModuleType) -> Iterator[tuple[str, list[str], int]]:
    if not (module.__file__ or "").endswith(".py"):
        return
    with open(module.__file__ or "", "rb") as file:
        tree = ast.parse(file.read())
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef):
            for node in ast.walk(function):
                if isinstance(node, ast.Import):
                    yield from ((alias.name, [], 0) for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield node.module or "", [alias.name for alias in node.names], node.level


class _NoFiles:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        raise ModuleNotFoundError(f"{name} is not in the module: import it at the top of app.py", name=name)


def _no_codec(name: str) -> None:
    raise LookupError(f"unknown encoding: {name}; if Python has it, call codecs.lookup for it at the top of app.py")


def close() -> None:
    """From here on, an import that would look for a file says what to do about it."""
    codecs.register(_no_codec)
    sys.meta_path[:] = [importlib.machinery.BuiltinImporter, importlib.machinery.FrozenImporter, _NoFiles()]
