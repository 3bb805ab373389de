"""A client's settings file, which is edited so that its comments and its layout stay."""

import contextlib
import functools
import operator
import os
import re
import stat
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Item, Table

from reachgate.base.errors import Misuse
from reachgate.coding.clients import jsonc
from reachgate.importers.mcp.client_files import KeyPath, parse_config, read_text
from reachgate.project.problems import ProjectError

_TOML_STRING_OR_COMMENT = re.compile(r"""'''.*?'''|"(?:[^"\\]|\\.)*"|'[^']*'|#([^\n]*)""", re.S)
_REMOVED = object()

Edit = tuple[tuple[jsonc.PathStep, ...], Any]


@dataclass(frozen=True)
class ConfigFile:
    """A file's text and its parsed value. An edit gives a new one, and writes nothing."""

    path: Path
    text: str
    value: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file. One that does not exist is empty. Raises Misuse or ProjectError."""
        return cls.parse(path, read_text(path) if path.exists() else "")

    @classmethod
    def parse(cls, path: Path, text: str) -> Self:
        if not isinstance(value := parse_config(path, text), dict):
            raise Misuse(f"{path} does not hold an object of settings.")
        return cls(path, text, value)

    def holding(self, value: dict[str, Any]) -> Self:
        """The file with the fewest edits that give it this value. Raises Misuse."""
        if value == self.value:
            return self
        is_crlf = 0 < self.text.count("\r\n") == self.text.count("\n")
        text = self.text.replace("\r\n", "\n") if is_crlf else self.text
        mark = "\ufeff" if text.startswith("\ufeff") else ""
        edit = _edit_toml if self.path.suffix == ".toml" else _edit_json
        with contextlib.suppress(ValueError, LookupError, TOMLKitError, ProjectError):
            text = mark + edit(text.removeprefix(mark), list(_edits(self.value, value, ())))
            edited = self.parse(self.path, text.replace("\n", "\r\n") if is_crlf else text)
            if edited.value == value:
                return edited
        raise Misuse(f"{self.path} is written in a way that cannot be edited safely.")


def with_value(document: Any, keys: KeyPath, value: Any) -> Any:
    """A copy of a parsed file with one value set, or removed if it is None. Raises Misuse."""
    if not isinstance(document, dict):
        raise Misuse(f'The setting that should hold "{keys[0]}" is not an object.')
    if keys[1:]:
        value = with_value(document.get(keys[0], {}), keys[1:], value)
    if value is None:
        return {key: item for key, item in document.items() if key != keys[0]}
    return {**document, keys[0]: value}


def write_atomically(path: Path, text: str) -> None:
    """Replace a file in one step. It keeps its mode and owner, and a link to it stays a link."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".reachgate-") as folder:
        draft = Path(folder, path.name)
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            old = path.stat()
            draft.chmod(stat.S_IMODE(old.st_mode))
            with contextlib.suppress(PermissionError):
                os.chown(draft, old.st_uid, old.st_gid)
        draft.replace(path)


def _edits(old: Any, new: Any, keys: tuple[jsonc.PathStep, ...]) -> Iterator[Edit]:
    if old is new or old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            yield from _edits(old.get(key, _REMOVED), value, (*keys, key))
        yield from (((*keys, key), _REMOVED) for key in old if key not in new)
    elif _is_list_of_objects(old) and _is_list_of_objects(new):
        gone = [index for index, item in enumerate(old) if item not in new]
        kept = [item for item in old if item in new]
        if new[: len(kept)] == kept:
            yield from (((*keys, index), _REMOVED) for index in reversed(gone))
            yield from (((*keys, i), item) for i, item in enumerate(new) if i >= len(kept))
        else:
            yield keys, new
    else:
        yield keys, new


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _edit_json(text: str, edits: Sequence[Edit]) -> str:
    text = text if text.strip() else "{}\n"
    for keys, value in edits:
        text = jsonc.remove(text, keys) if value is _REMOVED else jsonc.put(text, keys, value)
    return text


def _edit_toml(text: str, edits: Sequence[Edit]) -> str:
    document = tomlkit.parse(text)
    for keys, value in edits:
        parent = _toml_item(document, keys[:-1])
        if isinstance(parent, list) and keys[-1] == len(parent):
            parent.append(value)
            continue
        comments = _toml_comments(parent.get(keys[-1]) if isinstance(parent, dict) else None, value)
        if comments and isinstance(value, list):
            value, comments = _commented_array(value, comments), []
        if value is _REMOVED:
            del parent[keys[-1]]
        else:
            parent[keys[-1]] = value
        for comment in comments if isinstance(parent, Table) else ():
            parent.add(tomlkit.comment(comment.strip()))
        if keys[1:] and parent == {}:  # A table of dotted keys has gone with its last key.
            document = tomlkit.parse(document.as_string())
            _toml_item(document, keys[:-2]).setdefault(keys[-2], tomlkit.inline_table())
    return document.as_string()


def _toml_item(document: Any, keys: Sequence[jsonc.PathStep]) -> Any:
    return functools.reduce(operator.getitem, keys, document)


def _commented_array(items: list[Any], comments: Sequence[str]) -> Item:
    lines = "".join(f"  #{comment}\n" for comment in comments)
    return tomlkit.array(f"[\n{lines}  {tomlkit.item(items).as_string()[1:-1]}\n]")


def _toml_comments(old: object, new: object) -> list[str]:
    """The comments that an edit would lose. tomlkit keeps only the one after a replaced value."""
    if not isinstance(old, Item):
        return []
    own = old.trivia.comment if new is _REMOVED else ""
    return list(filter(None, _TOML_STRING_OR_COMMENT.findall(f"{own}\n{old.as_string()}")))
