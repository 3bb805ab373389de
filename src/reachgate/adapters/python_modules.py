"""A tool's Python module, and the files that it imports from beside it."""

import ast
import contextlib
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

_DYNAMIC_IMPORT = ("import_module", "__import__")
_loaded: dict[Path, bytes] = {}
"""The content of each imported file, as it was when a module that imports it last ran."""


class Imports(NamedTuple):
    files: list[Path]
    """The files beside a module that it can import, directly or through another of them."""
    absent: list[Path]
    """The files that it would import if they were there."""


def local_imports(module: Path) -> Imports:
    """Find a module's imports without running it. A package counts with all of its files."""
    root, found, absent = module.parent, {module}, set[Path]()
    waiting = [module]
    while waiting:
        for stem in _imported_stems(root, waiting.pop()):
            single, marker = stem.with_name(f"{stem.name}.py"), stem / "__init__.py"
            files = {single} if single.is_file() else set()
            files.update(stem.rglob("*.py") if marker.is_file() else ())
            if not files and stem.parent == root and stem.name not in sys.stdlib_module_names:
                absent |= {single, marker}
            waiting += files - found
            found |= files
    return Imports(sorted(found - {module}), sorted(absent))


def _imported_stems(root: Path, file: Path) -> Iterator[Path]:
    """The path, without `.py`, of each module and parent package that a file imports."""
    try:
        source = file.read_bytes()
    except OSError:
        return
    for level, name in _imported_names(source):
        if name is None:  # It is computed, so it can be any file or package.
            yield from (path.with_suffix("") for path in root.glob("*.py"))
            yield from (path.parent for path in root.glob("*/__init__.py"))
        elif level <= len(file.parents):
            stem = file.parents[level - 1] if level else root
            for part in filter(str.isidentifier, name.split(".")):
                yield (stem := stem / part)


@lru_cache(maxsize=256)
def _imported_names(source: bytes) -> list[tuple[int, str | None]]:
    """Each import as its number of leading dots and its name. A computed name is None."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return []
    names: list[tuple[int, str | None]] = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names += ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_DYNAMIC_IMPORT):
            name = getattr(next(iter(node.args), None), "value", None)
            names.append((0, name if isinstance(name, str) and name[:1] != "." else None))
    return names


def load_module(path: Path) -> ModuleType:
    """Run a module as it is on disk now, with its imports as they are now."""
    path = path.resolve()
    imported = tuple((file, file.read_bytes()) for file in local_imports(path).files)
    if any(_loaded.get(file, content) != content for file, content in imported):
        _forget({file for file, _ in imported})
    _loaded.update(imported)
    return _run_module(path, path.read_bytes(), imported)


@lru_cache(maxsize=128)
def _run_module(path: Path, source: bytes, imported: tuple[tuple[Path, bytes], ...]) -> ModuleType:
    """Run a module once for each content, so that tools which share it share its state."""
    module = ModuleType(f"reachgate_tool_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # Last, so that no file there can shadow a library.
    importlib.invalidate_caches()
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _forget(files: set[Path]) -> None:
    """Make Python read these files again at their next import."""
    names = set(map(str, files))
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") in names:
            del sys.modules[name]
    for file in names:  # Bytecode misses an edit that keeps the size, within the same second.
        with contextlib.suppress(OSError):
            Path(importlib.util.cache_from_source(file)).unlink()
