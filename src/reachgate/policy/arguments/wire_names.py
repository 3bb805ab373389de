"""The names that models use for arguments whose own names providers refuse, as `page[size]`."""

import copy
import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.base.values import same
from reachgate.policy.arguments.shapes import Schema, Shape

_ACCEPTED = re.compile(r"[A-Za-z0-9_.-]{1,64}")
"""The names that all providers take. Anthropic refuses a whole request for any other."""
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
"""The rule for parameters in the reference of Gemini's `FunctionDeclaration`."""
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"(?=(: | (?:is|was|must|does|did) )?)')
"""A quoted text in a message, and the words after it that show it to be an argument."""


def pick_wire_names(schema: Schema, aliases: Collection[str] = ()) -> dict[str, str]:
    """A wire name for each property, at any depth, that needs one. No two names become alike."""
    names = set(_property_names(schema))
    wanted = {name: _in_ascii(name) for name in sorted(names) if not _ACCEPTED.fullmatch(name)}
    return _kept_apart(wanted, [*names, *aliases])


def pick_identifiers(
    schema: Schema, aliases: Collection[str], wire_names: Mapping[str, str]
) -> dict[str, str]:
    """The wire names, and a new one for each property that is still no identifier."""
    names = set(_property_names(schema))
    wanted = {
        name: re.sub(r"^(?=[0-9])", "arg_", _in_ascii(name))[:64]
        for name in sorted(names)
        if not _IDENTIFIER.fullmatch(wire_names.get(name, name))
    }
    return {**wire_names, **_kept_apart(wanted, [*names, *aliases, *wire_names.values()])}


def _kept_apart(wanted: dict[str, str], others: Collection[str]) -> dict[str, str]:
    """The wanted names, with a digest after each that is taken or has lost letters."""
    taken = Counter([*others, *wanted.values()])
    for name, short in wanted.items():
        if not short or not _without_accents(name).isascii() or taken[short] > 1:
            digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
            wanted[name] = f"{short[:55] or 'arg'}_{digest}"
    return wanted


def _property_names(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(schema.get("properties"), dict):
        yield from schema["properties"]
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from _property_names(inner)


def _without_accents(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))


def _in_ascii(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "_", _without_accents(name)).strip("_")[:64]


def rename(value: Any, shape: Shape, names: Mapping[str, str]) -> Any:
    """A value with other keys, from own names to wire names or back. Raises Refused.

    A key changes only where the schema names that property. Free-form data stays as it is.
    """
    if not names or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [rename(item, shape.item(index), names) for index, item in enumerate(value)]
    renamed = copy.copy(value)  # Parsed arguments also know how their numbers were written.
    renamed.clear()
    for given, item in value.items():
        name = names.get(given, given)
        field = shape.properties.get(name) or shape.properties.get(given)
        if field is None:
            name, field = given, shape.others
        inner = rename(item, field, names) if field else item
        if not same(renamed.setdefault(name, inner), inner):
            raise Refused(f"{quote(name)} is given twice, under two names. Give it once.")
    return renamed


def wire_path(path: str, wire_names: Mapping[str, str]) -> str:
    """A path such as `filter.$top` or `rows[0].名字`, with wire names."""
    found = sorted((name for name in wire_names if name and name in path), key=len, reverse=True)
    step = rf"(?<![^.])(?:{'|'.join(map(re.escape, found))})(?![^.\[])"
    return re.sub(step, lambda name: wire_names[name[0]], path) if found else path


def reword(message: str, wire_names: Mapping[str, str]) -> str:
    """A message with the arguments' wire names. A value that is spelt like a name stays."""

    def replace(found: re.Match[str]) -> str:
        own = found[1]
        path = wire_path(own, wire_names) if found[2] else own
        return f'"{path}"' if path == own or own.isascii() else f'"{path}" ({own})'

    return _QUOTED.sub(replace, message) if wire_names else message
