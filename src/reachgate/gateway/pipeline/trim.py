"""`trim`: cutting a result down before the model sees it, and saying what was cut."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from reachgate.base.secrets import MASK
from reachgate.base.text import clip, count, series
from reachgate.policy.declarations.tools import TrimSpec
from reachgate.policy.rules.patterns import fold

MAX_RECORD_KEYS = 100
"""A mapping with more keys is taken for a collection, which can lose entries as a list can."""


class Trimmer:
    """For one result, which may come in several pieces.

    A field is `name` or `outer.name`. Lists on the way are looked through, and a key that itself
    holds a dot is matched as it is written.
    """

    def __init__(self, spec: TrimSpec) -> None:
        self._spec = spec
        self._kept = {field.replace("[]", "") for field in spec.fields}
        self._on_the_way = {way for field in self._kept for way in _ways_to(field)}
        self._masked = tuple(f".{fold(field.replace('[]', ''))}" for field in spec.mask)
        self._room = spec.characters or 0
        self._dropped: dict[str, None] = {}
        self._items = self._characters = 0

    def __call__(self, data: Any) -> Any:
        data = _as_data(data, self._select) if isinstance(data, str) else self._select(data)
        if self._masked:
            data = self._mask(data, "")
        return self._shorten(data, counted=False) if self._spec.characters else data

    @property
    def note(self) -> str:
        cuts = []
        if self._items:
            cuts.append(count(self._items, "more item"))
        if self._dropped:
            names = series(map(clip, self._dropped), "and", 10)
            cuts.append(f"the field{'s' * (len(self._dropped) > 1)} {names}")
        if self._characters:
            cuts.append(count(self._characters, "more character"))
        return f"Trimmed: left out {'; '.join(cuts)}." if cuts else ""

    def _select(self, data: Any) -> Any:
        if self._kept:
            data = self._keep(data, "")
        return self._top(data, self._spec.top) if self._spec.top else data

    def _keep(self, data: Any, prefix: str) -> Any:
        if isinstance(data, list):
            return [self._keep(item, prefix) for item in data]
        if not isinstance(data, dict):
            return data
        kept = {}
        for key, value in data.items():
            field = prefix + key
            if field in self._kept:
                kept[key] = value
            elif field in self._on_the_way and (value is None or isinstance(value, dict | list)):
                kept[key] = self._keep(value, field + ".")
            else:
                self._dropped[field] = None
        return kept

    def _top(self, data: Any, maximum: int) -> Any:
        """Each outermost list."""
        if isinstance(data, dict):
            return {key: self._top(value, maximum) for key, value in data.items()}
        if isinstance(data, list):
            self._items += max(0, len(data) - maximum)
            return data[:maximum]
        return data

    def _mask(self, data: Any, way: str) -> Any:
        """At any depth, in any letter case and inside JSON text: a mask must not miss."""
        if way.endswith(self._masked):
            return MASK
        if isinstance(data, list):
            return [self._mask(item, way) for item in data]
        if isinstance(data, dict):
            return {key: self._mask(value, f"{way}.{fold(key)}") for key, value in data.items()}
        if isinstance(data, str):
            return _as_data(data, lambda inner: self._mask(inner, way))
        return data

    def _shorten(self, data: Any, *, counted: bool) -> Any:
        """Its texts share the room. In a collection every value is `counted`, numbers too."""
        if isinstance(data, str):
            text = data[: max(0, self._room)]
            self._room -= len(text)
            self._characters += len(data) - len(text)
            return text if text == data else text + "…"
        if isinstance(data, list):
            return [self._entry(item) for item in self._while_room(data)]
        if isinstance(data, dict) and len(data) > MAX_RECORD_KEYS:
            return {key: self._entry(data[key]) for key in self._while_room(list(data))}
        if isinstance(data, dict):  # Short fields first, so that a long text crowds out no id.
            order = sorted(data, key=lambda key: len(str(data[key])))
            short = {key: self._shorten(data[key], counted=counted) for key in order}
            return {key: short[key] for key in data}
        self._room -= len(str(data)) if counted else 0
        return data

    def _while_room(self, items: list[Any]) -> Iterator[Any]:
        for index, item in enumerate(items):
            if self._room <= 0:
                self._items += len(items) - index
                return
            yield item

    def _entry(self, item: Any) -> Any:
        """Even an empty one takes room."""
        before = self._room
        item = self._shorten(item, counted=True)
        self._room = min(self._room, before - 1)
        return item


def _ways_to(field: str) -> Iterator[str]:
    return (field[:index] for index, character in enumerate(field) if character == ".")


def _as_data(text: str, change: Callable[[Any], Any]) -> str:
    """Apply a change to the data that a text spells in JSON. Any other text stays as it is."""
    spelt = text.lstrip("\ufeff \t\r\n")
    if not spelt.startswith(("{", "[", '"')):
        return text
    try:
        data = json.loads(spelt)
        changed = change(data)
    except ValueError:
        return text
    except RecursionError:
        return MASK  # What cannot be looked through is not shown.
    if changed == data:
        return text
    return json.dumps(changed, ensure_ascii=False).encode(errors="backslashreplace").decode()
