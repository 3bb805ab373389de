"""What an agent's arguments and resources had in common, gathered in bounded memory.

A value that always equals a context entry becomes `context`. Numbers that are not ids get `min` and
`max`. Addresses and URLs at up to 8 hosts get `email_domain` or `url_host`. Up to 8 short values
are listed if each was seen 3 times on average. Other text gets a `max_length` of at least twice the
longest, and a list gets `max_items`. Up to 50 resources that were used repeatedly are named, and
others are given by their folder, prefix or type.
"""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from reachgate.base.enums import Action
from reachgate.base.values import kind, same
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.resources import NO_TABLE, PATH, TABLE, Resource
from reachgate.policy.rules import addresses
from reachgate.policy.rules.patterns import has_dotdot

MAX_VALUES = 8
MAX_NAMES = 50
_WORD = re.compile(r"[\w./:@+-]{1,40}")
_IDENTIFIER = re.compile(r"(?i:(^|_)(id|key|number|no)s?$)|[a-z](Id|ID)s?$")
_CANNOT_BE_WRITTEN = re.compile(r"[*?\\]|\$\{|^\s|\s$|(^|/)~(/|$)")


class BoundedSet:
    """A set whose `items` become None when it grows past its maximum, or is given None."""

    def __init__(self, maximum: int) -> None:
        self.items: set[Any] | None = set()
        self._maximum = maximum

    def add(self, item: Hashable | None) -> None:
        if self.items is not None:
            self.items.add(item)
            if item is None or len(self.items) > self._maximum:
                self.items = None


class ArgumentProfile:
    def __init__(self, name: str, shape: Shape) -> None:
        self._name = name
        self._listed = (shape.items if "array" in shape.types else shape).choices is not None
        self._given = self._absent = self._lists = self._elements = 0
        self._longest = self._max_items = 0
        self._kinds: set[str] = set()
        self._values, self._domains, self._hosts = (BoundedSet(MAX_VALUES) for _ in range(3))
        self._range: tuple[float, float] | None = None
        self._entries: set[str] | None = None

    def add(self, value: Any, context: Mapping[str, Any], *, redacted: bool) -> None:
        if value is None or value == []:
            self._absent += 1
            return
        self._given += 1
        elements = value if isinstance(value, list) else [value]
        self._lists += isinstance(value, list)
        self._max_items = max(self._max_items, len(elements))
        if redacted:
            self._kinds.add("redacted")  # No condition is known to hold for it.
            return
        for element in elements:
            self._add_element(element, context)

    def _add_element(self, value: Any, context: Mapping[str, Any]) -> None:
        self._elements += 1
        self._kinds.add(kind(value))
        entries = context if self._entries is None else self._entries
        self._entries = {e for e in entries if e.isidentifier() and same(context.get(e), value)}
        if isinstance(value, str):
            self._longest = max(self._longest, len(value))
            plain = _WORD.fullmatch(value) or (self._listed and "${" not in value)
            self._values.add(value if plain else None)
            self._domains.add(addresses.email_domain(value))
            self._hosts.add(addresses.url_host(value))
        elif isinstance(value, int | float):
            self._values.add(value)
            low, high = self._range or (value, value)
            self._range = min(low, value), max(high, value)

    def condition(self) -> dict[str, Any]:
        """A condition that held for every value. It is empty where none is known."""
        if not self._given:
            return {"absent": True} if self._absent else {}
        condition = self._on_each() if len(self._kinds) == 1 else {}
        if self._lists == self._given and "null" not in self._kinds:
            condition["max_items"] = self._max_items
        return {**condition, "if_absent": True} if condition and self._absent else condition

    def _on_each(self) -> dict[str, Any]:
        (only,), values = self._kinds, self._values.items
        if only not in ("string", "number", "boolean"):
            return {}
        if only == "boolean":
            return {"in": sorted(values)} if values and len(values) == 1 else {}
        if self._entries:
            return {"context": min(self._entries)}
        is_identifier = bool(_IDENTIFIER.search(self._name))
        if self._range:
            return {} if is_identifier else {"min": self._range[0], "max": self._range[1]}
        if self._domains.items:
            return {"email_domain": sorted(self._domains.items)}
        if self._hosts.items:
            return {"url_host": sorted(self._hosts.items)}
        # Values that came back again and again are a set; the others are samples of free text.
        if values and (self._listed or (not is_identifier and self._elements >= 3 * len(values))):
            return {"in": sorted(values)}
        return {"max_length": max(64, 1 << (2 * self._longest - 1).bit_length())}


class ResourceProfile:
    """What the names of one type of resource had in common."""

    def __init__(self, type_: str, named_by: Iterable[str]) -> None:
        """`named_by` are the arguments that such names are made of."""
        self._type = type_
        self._are_ids = any(map(_IDENTIFIER.search, named_by))
        self._touches = 0
        self._names, self._folders = BoundedSet(MAX_NAMES), BoundedSet(MAX_NAMES)
        self._prefix: str | None = None
        self._any = self._deep = False

    def add(self, resource: Resource, *, redacted: bool) -> None:
        name = resource.name
        if (self._type, name) == (TABLE, NO_TABLE):
            return
        if redacted or not name or has_dotdot(name) or (resource.subtree and name == "."):
            self._any = True
            return
        self._touches += 1
        special = _CANNOT_BE_WRITTEN.search(name)
        self._names.add(None if special else name + "/**" * resource.subtree)
        top, slash, _ = name.partition("/")
        whole = top + "/**" * bool(slash or resource.subtree)
        self._folders.add(None if _CANNOT_BE_WRITTEN.search(top) else whole)
        prefix = name[: special.start()] if special else name
        self._prefix = prefix if self._prefix is None else _common_prefix(self._prefix, prefix)
        self._deep |= bool(slash) or resource.subtree

    def patterns(self) -> list[str]:
        """Patterns for the names. Names that seldom repeat are generalised, except for tables."""
        names, found = self._names.items, None
        few = self._type == TABLE or (len(names or ()) <= 3 and not self._are_ids)
        if names and (few or self._touches >= (5 if self._are_ids else 2) * len(names)):
            found = names
        elif self._type == PATH:
            found = self._folders.items
        elif not self._deep and (prefix := re.match(r".*[-_.:]", self._prefix or "")):
            found = {f"{prefix[0]}*"}
        if not self._any and not self._touches:  # Any pattern covers a statement with no table.
            return [str(Resource(TABLE, NO_TABLE, Action.READ))]
        if self._any or not found:
            return [self._type]
        return [f"{self._type}:{name}" for name in sorted(found)]


def _common_prefix(a: str, b: str) -> str:
    return next((a[:i] for i, char in enumerate(a) if b[i : i + 1] != char), a)
