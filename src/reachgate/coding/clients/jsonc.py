"""Edits JSON with comments in place. All the text outside the edited value stays as it is."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from reachgate.base.text import well_formed

PathStep = str | int

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = r"//[^\n]*|/\*[\s\S]*?\*/"
_SPACE = re.compile(rf"(?:[\s\ufeff]+|{_COMMENT})*")
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|({_COMMENT})")
_decode = json.JSONDecoder().raw_decode


class _Item(NamedTuple):
    """The positions of an object's member or an array's element."""

    key: PathStep
    start: int
    value: int
    end: int
    comma: int | None


class _Container(NamedTuple):
    start: int
    items: list[_Item]
    close: int


def put(text: str, keys: Sequence[PathStep], value: Any) -> str:
    """Set the value at the keys, or add it at the end of its parent. Raises ValueError."""
    parent = _find(text, keys[:-1])
    if item := _item(parent, keys[-1]):
        indent = _indent(text, item.start)
        comments = "".join(f"{comment}\n{indent}" for comment in _comments(text, item))
        written = text[item.start : item.value] + _render(text, value, parent, indent)
        return text[: item.start] + comments + written + text[item.end :]
    last = parent.items[-1] if parent.items else None
    outer = _indent(text, parent.start)
    indent = _indent(text, last.start) if last else outer + _unit(text)
    name = f"{_dumps(keys[-1])}: " if isinstance(keys[-1], str) else ""
    written = name + _render(text, value, parent, indent) + ("," if last and last.comma else "")
    end = len(text[: parent.close].rstrip())
    if _is_one_line(text, parent):
        text = f"{text[:end]} {written}{text[end:]}"
    else:
        before_close = "" if "\n" in text[end : parent.close] else f"\n{outer}"
        text = f"{text[:end]}\n{indent}{written}{before_close}{text[end:]}"
    return f"{text[: last.end]},{text[last.end :]}" if last and not last.comma else text


def remove(text: str, keys: Sequence[PathStep]) -> str:
    """Remove a member or an element, and keep the comments in it. Raises ValueError."""
    parent = _find(text, keys[:-1])
    if not (item := _item(parent, keys[-1])):
        raise ValueError("There is no such key.")
    indent = _indent(text, item.start)
    comments = "".join(f"{comment}\n{indent}" for comment in _comments(text, item))
    before, after = text[: item.start] + comments, text[item.end :]
    if item.comma:
        after = (text[item.end : item.comma] + text[item.comma + 1 :]).lstrip(" ")
    elif len(parent.items) > 1 and (comma := parent.items[-2].comma):
        before = before[:comma] + before[comma + 1 :]
    if after.startswith("\n"):
        before = before.rstrip(" \t").removesuffix("\n")
    return before + after


def _find(text: str, keys: Sequence[PathStep]) -> _Container:
    container = _scan(text, _skip(text, 0))
    for key in keys:
        if not (item := _item(container, key)):
            raise ValueError("There is no such key.")
        container = _scan(text, item.value)
    return container


def _item(container: _Container, key: PathStep) -> _Item | None:
    return next((item for item in reversed(container.items) if item.key == key), None)


def _scan(text: str, start: int) -> _Container:
    """Find the items of the object or the array that opens at `start`."""
    if not text.startswith(("{", "["), start):
        raise ValueError("This is neither an object nor an array.")
    items: list[_Item] = []
    position = _skip(text, start + 1)
    while not text.startswith(("}", "]"), position):
        key, value = len(items), position
        if text[start] == "{":
            key, colon = _decode(text, position)
            value = _skip(text, _skip(text, colon) + 1)
        end = _end(text, value)
        after = _skip(text, end)
        comma = after if text.startswith(",", after) else None
        items.append(_Item(key, position, value, end, comma))
        position = _skip(text, comma + 1) if comma else after
    return _Container(start, items, position)


def _end(text: str, start: int) -> int:
    with contextlib.suppress(json.JSONDecodeError):  # It has a comment or a trailing comma.
        return _decode(text, start)[1]
    return _scan(text, start).close + 1


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _comments(text: str, item: _Item) -> list[str]:
    return list(filter(None, _STRING_OR_COMMENT.findall(text, item.start, item.end)))


def _indent(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _unit(text: str) -> str:
    """One level of the file's indentation."""
    first = re.search(r'^([ \t]+)"', text, re.M)
    return first[1] if first else "  "


def _is_one_line(text: str, container: _Container) -> bool:
    return bool(container.items) and "\n" not in text[container.start : container.close]


def _render(text: str, value: Any, parent: _Container, indent: str) -> str:
    is_flat = isinstance(value, list) and all(isinstance(item, str) for item in value)
    if is_flat or _is_one_line(text, parent):
        return _dumps(value)
    return _dumps(value, _unit(text)).replace("\n", f"\n{indent}")


def _dumps(value: Any, indent: str | None = None) -> str:
    written = json.dumps(value, ensure_ascii=False, indent=indent)
    return written if written == well_formed(written) else json.dumps(value, indent=indent)
