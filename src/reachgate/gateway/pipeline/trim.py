"""`trim`: cutting a result down before the model sees it, and saying what was cut."""

import json
import re
from collections.abc import Iterator
from typing import Any

from reachgate.adapters import find_adapter
from reachgate.adapters.field_mask import WITHHELD, FieldMask, json_text
from reachgate.base.masking import Mask
from reachgate.base.text import clip, count, series
from reachgate.base.values import float_or_text, leaves
from reachgate.policy.declarations.tools import TrimSpec
from reachgate.policy.operations import Operation

MAX_RECORD_KEYS = 100
"""A mapping with more keys is taken for a collection, which can lose entries as a list can."""

_JSON_START = re.compile(r"""(?:\[\s*){0,32}\{\s*\\*["']""")
NOTE = re.compile(r"Trimmed: left out .*?\.(?= |$)")
"""The pattern that finds `Trimmer.note` in a message."""
_JSON_PIECE = re.compile(r'"\s*[:}]')


class Trimmer:
    """Trims one result, which may come in several pieces.

    A field is `name` or `outer.name`. A list in between is searched item by item, and a key that
    itself holds a dot is matched as it is written.
    """

    def __init__(self, spec: TrimSpec, *, may_be_cut: bool = True) -> None:
        self._spec = spec
        self._may_be_cut = may_be_cut
        self._kept = {field.replace("[]", "") for field in spec.fields}
        self._parents = {parent for field in self._kept for parent in _parents_of(field)}
        self._mask = FieldMask(spec.mask)
        self._remaining = spec.characters or 0
        self._dropped: dict[str, None] = {}
        self._items = self._characters = 0
        self._withheld = False

    @classmethod
    def of(cls, operation: Operation) -> "Trimmer | None":
        """The operation's trimmer, if it needs one. A search also has the direct read's mask."""
        adapter, spec = find_adapter(operation.tool.adapter), operation.spec.trim
        read = operation.tool.operations.get(adapter.direct_reads.get(operation.short_name, ""))
        if read and read.trim and read.trim.mask:
            spec = spec or TrimSpec()
            spec = spec.model_copy(update={"mask": [*spec.mask, *read.trim.mask]})
        return cls(spec, may_be_cut=not adapter.masks_before_cutting) if spec else None

    def __call__(self, data: Any) -> Any:
        data = self._select(data)
        if self._mask:
            data = self._mask.data(data, may_be_cut=self._may_be_cut)
        return self._shorten(data, counted=False) if self._spec.characters else data

    def message(self, text: str) -> str:
        """Trim an error or progress message. Values masked in the result are masked here too."""
        hidden = Mask(leaves(self._mask.values))
        text = self._keep_in_text(text, "") if self._kept else text
        return hidden.text(self._mask.data(text, may_be_cut=True))

    @property
    def masked(self) -> bool:
        """Whether `***` was put in the place of anything."""
        return bool(self._mask.values) or self._mask.withheld or self._withheld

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
        if self._withheld or self._mask.withheld:
            cuts.append("text that is not whole JSON, where a hidden field could be missed")
        return f"Trimmed: left out {'; '.join(cuts)}." if cuts else ""

    def _select(self, data: Any) -> Any:
        if isinstance(data, str) and (self._kept or self._spec.top):
            return self._select_in_text(data)
        if self._kept:
            data = self._keep(data, "")
        return self._top(data, self._spec.top) if self._spec.top else data

    def _select_in_text(self, text: str) -> str:
        stripped = text.lstrip("\ufeff \t\r\n")
        if stripped.startswith(("{", "[", '"')):
            try:
                data = json.loads(stripped, parse_float=float_or_text)
                selected = self._select(data)
                return text if selected == data else json_text(selected)
            except (ValueError, RecursionError):
                pass
        return self._keep_in_text(text, "") if self._kept else text

    def _keep_in_text(self, text: str, prefix: str) -> str:
        """Apply `fields` to each JSON object in a text. JSON that is not whole is withheld."""
        pieces, position, decoder = [], 0, json.JSONDecoder(parse_float=float_or_text)
        while start := _JSON_START.search(text, position):
            pieces.append(self._plain(text[position : start.start()]))
            try:
                data, position = decoder.raw_decode(text, start.start())
                pieces.append(json_text(self._keep(data, prefix)))
            except (ValueError, RecursionError):
                self._withheld = True
                return "".join([*pieces, WITHHELD])
        return "".join([*pieces, self._plain(text[position:])])

    def _plain(self, text: str) -> str:
        """The text between JSON objects, unless it is a piece of one."""
        if not _JSON_PIECE.search(text):
            return text
        self._withheld = True
        return WITHHELD + "\n" * text.endswith("\n")

    def _keep(self, data: Any, prefix: str) -> Any:
        if isinstance(data, str):
            return self._keep_in_text(data, prefix)
        if isinstance(data, list):
            return [self._keep(item, prefix) for item in data]
        if not isinstance(data, dict):
            return data
        kept = {}
        for key, value in data.items():
            field = prefix + key
            if field in self._kept:
                kept[key] = value
            elif field in self._parents and (value is None or isinstance(value, dict | list)):
                kept[key] = self._keep(value, field + ".")
            else:
                self._dropped[field] = None
        return kept

    def _top(self, data: Any, maximum: int) -> Any:
        """Keep the first items of each outermost list."""
        if isinstance(data, dict):
            return {key: self._top(value, maximum) for key, value in data.items()}
        if isinstance(data, list):
            self._items += max(0, len(data) - maximum)
            return data[:maximum]
        return data

    def _shorten(self, data: Any, *, counted: bool) -> Any:
        """Cut data to the remaining characters. In a collection, numbers are `counted` too."""
        if isinstance(data, str):
            text = data[: max(0, self._remaining)]
            self._remaining -= len(text)
            self._characters += len(data) - len(text)
            return text if text == data else text + "…"
        if isinstance(data, list):
            return [self._entry(item) for item in self._while_space_remains(data)]
        if isinstance(data, dict) and len(data) > MAX_RECORD_KEYS:
            return {key: self._entry(data[key]) for key in self._while_space_remains(list(data))}
        if isinstance(data, dict):  # Short fields first, so that a long text crowds out no id.
            order = sorted(data, key=lambda key: len(str(data[key])))
            short = {key: self._shorten(data[key], counted=counted) for key in order}
            return {key: short[key] for key in data}
        self._remaining -= len(str(data)) if counted else 0
        return data

    def _while_space_remains(self, items: list[Any]) -> Iterator[Any]:
        for index, item in enumerate(items):
            if self._remaining <= 0:
                self._items += len(items) - index
                return
            yield item

    def _entry(self, item: Any) -> Any:
        """Shorten one entry of a collection. Even an empty entry counts as one character."""
        before = self._remaining
        item = self._shorten(item, counted=True)
        self._remaining = min(self._remaining, before - 1)
        return item


def _parents_of(field: str) -> Iterator[str]:
    return (field[:index] for index, character in enumerate(field) if character == ".")
