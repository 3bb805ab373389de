"""A tool's Python module, and the files that it imports from its own folder."""

import ast
import contextlib
import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence, Set
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

_DYNAMIC_IMPORT = ("import_module", "__import__")
_IMPORT_BY_PATH = ("spec_from_file_location", "SourceFileLoader", "run_path")
_SEARCH_PATH = "sys.path"
"""Stands among a file's imports if the file can change where Python looks for modules."""
_NOT_OWN_CODE = {".git", ".reachgate", "__pycache__", "node_modules", "site-packages"}
_loaded: dict[Path, bytes] = {}
"""The content of each imported file, as it was when a module that imports it last ran."""


class Imports(NamedTuple):
    files: list[Path]
    """The files beside a module that it can import, directly or through another of them."""
    absent: list[Path]
    """The files that it would import if they were there."""
    nested_names: Set[str | None]
    """If it changes `sys.path`, the names that it could import from any folder beneath its own."""
    folders: list[Path]
    """The folders that were searched for those names."""


def local_imports(module: Path) -> Imports:
    """Find a module's imports without running it. A package counts with all of its files."""
    root, found, absent = module.parent, {module}, set[Path]()
    waiting, names = [module], set[str | None]()
    nested: dict[Path, list[Path]] = {}
    while waiting:
        file = waiting.pop()
        for stem in _imported_stems(root, file):
            single, marker = stem.with_name(f"{stem.name}.py"), stem / "__init__.py"
            files = {single} if single.is_file() else set()
            files.update(stem.rglob("*.py") if marker.is_file() else ())
            if not files and stem.parent == root and stem.name not in sys.stdlib_module_names:
                absent |= {single, marker}
            waiting += files - found
            found |= files
        imported = {name for level, name in _imports_of(file) if not level}
        names |= {name and name.partition(".")[0] for name in imported}
        if _SEARCH_PATH in imported and not nested:
            nested = dict(_python_files(root))
        if not waiting:
            rest = (path for paths in nested.values() for path in paths if path not in found)
            waiting = [path for path in rest if has_name(path.relative_to(root).parts, names)]
            found.update(waiting)
    return Imports(sorted(found - {module}), sorted(absent), names if nested else set(), [*nested])


def has_name(parts: Sequence[str], names: Set[str | None]) -> bool:
    """Whether a path is, or lies in, a module with one of these names. None is any name."""
    return None in names or any(part.partition(".")[0] in names for part in parts)


def _python_files(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its Python files. Of a linked folder, only the top level is read."""
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        is_installed = "pyvenv.cfg" in files and folder != root
        is_last = is_installed or folder.is_symlink()
        folders[:] = () if is_last else set(folders) - _NOT_OWN_CODE
        if not is_installed:
            yield folder, [p for f in files if f.endswith(".py") and (p := folder / f).is_file()]


def _imports_of(file: Path) -> list[tuple[int, str | None]]:
    try:
        return _imported_names(file.read_bytes())
    except OSError:
        return []


def _imported_stems(root: Path, file: Path) -> Iterator[Path]:
    """The path, without `.py`, of each module and parent package that a file imports."""
    for level, name in _imports_of(file):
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
    aliases = (node for node in nodes if isinstance(node, ast.alias) and node.name == "sys")
    sys_names = ("sys", *(alias.asname for alias in aliases if alias.asname))
    for node in nodes:
        if isinstance(node, ast.Import):
            names += ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names += ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_DYNAMIC_IMPORT):
            name = getattr(next(iter(node.args), None), "value", None)
            names.append((0, name if isinstance(name, str) and name[:1] != "." else None))
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_IMPORT_BY_PATH):
            names += [(0, _SEARCH_PATH), (0, None)]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("addsitedir"):
            names.append((0, _SEARCH_PATH))
        elif isinstance(node, ast.Attribute) and node.attr == "path":
            is_of_sys = ast.unparse(node.value).rpartition(".")[2] in sys_names
            names += [(0, _SEARCH_PATH)] if is_of_sys else []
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
