"""What a revision holds besides YAML: the code of tools, their linked roots, and JWKS files."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from reachgate.adapters import find_adapter
from reachgate.adapters.base import Site
from reachgate.adapters.python_modules import local_imports
from reachgate.base.credentials import is_credential
from reachgate.base.secrets import REFERENCE
from reachgate.base.text import MASK
from reachgate.policy.declarations.settings import Settings
from reachgate.policy.declarations.tools import CodeFile
from reachgate.project import layout

MAX_TEXT_BYTES = 200_000
"""The largest file whose text a revision keeps. Of a larger one it keeps the digest."""
_MAX_LINKS = 40
_MOUNTED_VERSION = re.compile(r"\.\.\d{4}_[\d_.]+")
"""Kubernetes keeps the real files of a mounted volume in a folder such as `..2027_01_04`."""
_SCRIPT_SUFFIX = re.compile(r"\.(py|[cm]?[jt]s|(ba|z)?sh|rb|pl|php|lua|ps1)")
_PEM = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY.*?(-----END [A-Z ]*-----|\Z)", re.S)
_CREDENTIAL_NAME = (
    r"(?:token|secret|passw(?:or)?d|passphrase|pwd|credentials?|(?<![a-z])(?:pass|pw|pin|auth)"
    r"|(?<=[\w-])key|authorization|cookie|webhook)"
)
_CREDENTIAL_VALUES = [
    re.compile(pattern, re.I)
    for pattern in (
        # `password = "x"`, `"token": "x"`, `api_key: str = "x"` and `getenv("TOKEN", "x")`.
        rf"""{_CREDENTIAL_NAME}(?:["']?\]?\s*(?::\s*\w+\s*)?(?:[=!]?=|:)|["'],)\s*\(?\s*[bfr]?"""
        r"""(?P<quote>"{3}|'{3}|["'`])(?P<value>(?!\$)(?:\\.|[^\\]){1,4000}?)(?P=quote)""",
        # `PASSWORD=x` and `--token x`, as in a shell script or a connection string.
        rf"""(?:{_CREDENTIAL_NAME}=|--[\w-]{{0,30}}{_CREDENTIAL_NAME} )"""
        r"""(?P<value>[^\s"'$&;(){,]+)(?![^\s"'&;])""",
        r"""://[^/:@\s]*:(?P<value>[^\s/{$]+)@""",
        r"""\b(?:bearer|basic) (?P<value>[\w.~+/=-]{8,})""",
        r"""\s(?:-u|--user) ["']?[^\s:]+:(?P<value>[^\s"'$]+)""",
        r"""auth\w*\s*[=(]\s*\(?[^,()\n]{1,100},\s*["'](?P<value>[^"'\n]+)""",
    )
]
_LONG_WORD = re.compile(r"[A-Za-z0-9_+=-]{16,}")
_RANDOM_PIECE = re.compile(r"(?=[a-z]*\d)[a-z0-9]{12}|[a-z]{20}", re.I)


class ToolCode(NamedTuple):
    files: dict[str, CodeFile]
    """By path from the project's folder."""
    stamps: layout.Stamps
    """The status of the files, and of imports that are absent, taken before they were read."""
    folders: Sequence[Path] = ()
    """Other folders in which a new file could be imported."""


def tool_code(site: Site) -> ToolCode:
    """A tool's module or declared scripts, and what they import from their own folders."""
    paths: list[Path] = []
    folders: list[Path] = []
    stamps: dict[str, layout.Stamp | None] = {}
    for script in _scripts(site):
        stamps |= layout.stamps([script])
        paths.append(script)
        if script.suffix == ".py":
            imports = local_imports(script.resolve())
            stamps |= layout.stamps([*imports.files, *imports.absent])
            paths += imports.files
            folders += imports.folders
    files: dict[str, CodeFile] = {}
    for path in dict.fromkeys(path.resolve() for path in paths):
        if (content := read_code(path)) is not None:
            name = _name(site.folder, path)
            files[f"{name} ({len(files)})" if name in files else name] = code_file(content)
    return ToolCode(files, stamps, folders)


def root_target(site: Site) -> str | None:
    """Where a relative root leads through links, or None if it leads where it says.

    An absolute path is not followed further, since its links differ between machines.
    """
    root = site.tool.root
    if root is None or root.startswith("~") or Path(root).is_absolute():
        return None
    current, parts, links = site.folder, Path(root).parts, 0
    while parts and links < _MAX_LINKS:
        path, parts = Path(os.path.normpath(current / parts[0])), parts[1:]
        try:
            target = path.readlink()
        except (OSError, ValueError):
            current = path
            continue
        if target.is_absolute():
            return target.joinpath(*parts).as_posix()
        parts, links = (*target.parts, *parts), links + 1
    name = _unversioned(Path(os.path.relpath(current, site.folder))) if links else None
    return None if name == Path(os.path.normpath(root)).as_posix() else name


def key_sets(folder: Path, settings: Settings) -> ToolCode:
    """The JWKS files that the settings name, each under its `jwks` text."""
    named = (issuer.jwks for issuer in settings.server.jwt)
    names = [name for name in named if "://" not in name and not REFERENCE.search(name)]
    stamps = layout.stamps(folder / name for name in names)
    files = {}
    for name in names:
        if (content := read_code(folder / name)) is not None:
            files[name] = key_set_file(content)
    return ToolCode(files, stamps)


class ReviewedCode:
    """Compares files on disk with a revision's. It reads them again only after an edit."""

    def __init__(self, reviewed: Mapping[str, CodeFile], read: Callable[[], ToolCode]) -> None:
        self._digests = {name: file.digest for name, file in reviewed.items()}
        self._read = read
        self._last: tuple[layout.Stamps, list[str]] | None = None

    def changed(self) -> list[str]:
        """The files that were edited, added or removed."""
        if self._last is None or layout.have_changed(self._last[0]):
            code = self._read()
            now = {name: file.digest for name, file in code.files.items()}
            # A new file can take the place of a library, and shows only in its folder's status.
            folders = layout.stamps({Path(path).parent for path in code.stamps} | {*code.folders})
            changed = sorted({name for name, _ in now.items() ^ self._digests.items()})
            self._last = {**folders, **code.stamps}, changed
        return self._last[1]


def _scripts(site: Site) -> Iterator[Path]:
    """The files that a tool's declaration runs. Installed programs differ between machines."""
    adapter, kind = find_adapter(site.tool.adapter), site.tool.adapter
    yield from (path for path in adapter.sources(site) if kind != "mcp" or path.is_file())
    for path in adapter.guarded(site) if kind in ("command", "mcp") else ():
        is_own = path.resolve().is_relative_to(site.folder)
        is_script = bool(_SCRIPT_SUFFIX.fullmatch(path.suffix))
        if kind == "command":
            is_script = is_script or is_own or b"\0" not in (read_code(path) or b"")
        else:  # A server's command also names the files that it works on.
            is_script = is_script or (is_own and (read_code(path, 2) == b"#!"))
        is_installed = "node_modules" in path.parts or (path.parent.parent / "pyvenv.cfg").exists()
        if is_script and not is_installed:
            yield path


def _name(folder: Path, path: Path) -> str:
    """A file's name, which is the same wherever the project is checked out or mounted."""
    if not path.is_relative_to(folder):
        return f".../{path.name}"
    return _unversioned(path.relative_to(folder))


def _unversioned(path: Path) -> str:
    return Path(*(part for part in path.parts if not _MOUNTED_VERSION.fullmatch(part))).as_posix()


def read_code(path: Path, size: int = -1) -> bytes | None:
    """A file's content. A text has LF for CRLF."""
    if not os.path.isfile(path):  # noqa: PTH113  Path raises on a long name.
        return None
    try:
        with path.open("rb") as file:
            content = file.read(size)
    except OSError:
        return None
    return content if b"\0" in content else content.replace(b"\r\n", b"\n")


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@lru_cache(maxsize=256)
def code_file(content: bytes) -> CodeFile:
    is_text = len(content) <= MAX_TEXT_BYTES and b"\0" not in content
    text = mask_code(content.decode(errors="replace")) if is_text else None
    return CodeFile(digest=digest_of(content), text=text)


def key_set_file(content: bytes) -> CodeFile:
    return CodeFile(digest=digest_of(content), text=_describe_keys(content))


def mask_code(text: str) -> str:
    """Source code with `***` for each value that looks like a credential by name or by form."""

    def hide_value(found: re.Match[str]) -> str:
        start, end = (index - found.start() for index in found.span("value"))
        return found[0][:start] + MASK + found[0][end:]

    def hide_if_random(found: re.Match[str]) -> str:
        return MASK if _RANDOM_PIECE.search(found[0]) and is_credential("", found[0]) else found[0]

    text = _PEM.sub(MASK, text)
    for pattern in _CREDENTIAL_VALUES:
        text = pattern.sub(hide_value, text)
    return _LONG_WORD.sub(hide_if_random, text)


def _describe_keys(content: bytes) -> str | None:
    """One line for each key, with no key material: a file can hold private parts by mistake."""
    try:
        return "".join(
            f"{key.get('kty')} key {key.get('kid')!a}, "
            f"digest {digest_of(json.dumps(key, sort_keys=True).encode())[:16]}\n"
            for key in json.loads(content)["keys"]
        )
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
