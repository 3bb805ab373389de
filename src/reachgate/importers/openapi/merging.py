"""Merges a document's new version of an HTTP request into the one that the user has edited."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from reachgate.adapters.http.declarations import SAFE_METHODS
from reachgate.base.text import quote
from reachgate.base.values import leaves, same
from reachgate.importers.merging import ABSENT, Merge, pick
from reachgate.importers.openapi.document import Skipped
from reachgate.importers.openapi.operations import checked

Operation = Mapping[str, Any]
Slots = dict[tuple[str, str | None], Any]
"""What a request sends, by its place and its name there. A body that is no object has no name."""

_PLACES = ("query", "headers", "body")
_PLACEHOLDER = re.compile(r"\{([+%]?)([\w.$-]+)\}")


def merged_operation(merge: Merge, new: Operation, fixed_headers: Collection[str]) -> Operation:
    """The operation to write. `fixed_headers` are the names in the tool's config."""
    written, base = merge.written, merge.base
    if base is None:
        if _request_line(written) != _request_line(new):
            merge.notes.append(f"its request is kept, though the document has {_request_line(new)}")
        return {**written, **merge.definition(new)}
    if same(base, new):
        return written
    merged = merge.definition(new, _withheld(written, base, new, fixed_headers))
    for key in ("method", "content_type"):
        if value := pick(written.get(key), base.get(key), new.get(key)):
            merged[key] = value
    separators = _picked(*(op.get("separators", {}) for op in (written, base, new)))
    if separators := {
        name: text for name, text in separators.items() if name in _arguments(merged)
    }:
        merged["separators"] = separators
    merged["path"] = _path(merge, written.get("path", ""), base["path"], new["path"])
    try:
        merged |= _request(merge, _slots(base), new, merged)
        checked({"action": new["action"], **merged})
    except Skipped:
        merged = dict(written)
        merge.lost.append("its request")
    return merged | merge.status()


def _withheld(
    written: Operation, base: Operation, new: Operation, fixed_headers: Collection[str]
) -> set[str]:
    """The document's arguments whose place in the request the user has filled."""
    before = _slots(base)
    taken = {slot for slot, value in _slots(written).items() if not same(value, before.get(slot))}
    taken |= {("headers", name.lower()) for name in fixed_headers}
    return _placed([value for slot, value in _slots(new).items() if slot in taken])


def _picked(*versions: dict[Any, Any]) -> dict[Any, Any]:
    """Merge the written, base and new versions of a mapping, entry by entry."""
    keys = versions[0] | versions[2]
    entries = ((key, pick(*(version.get(key, ABSENT) for version in versions))) for key in keys)
    return {key: value for key, value in entries if value is not ABSENT}


def _path(merge: Merge, written: str, base: str, new: str) -> str:
    """The document's path with the user's `{+name}` and `{%name}`, or else the user's own path."""
    if base in (new, written):
        return str(pick(written, base, new))
    if _unmarked(written) != _unmarked(base):
        merge.lost.append("its path")
        return written
    markers = {name: marker for marker, name in _PLACEHOLDER.findall(written)}
    return _PLACEHOLDER.sub(lambda m: f"{{{markers.get(m[2], m[1])}{m[2]}}}", new)


def _request(merge: Merge, base: Slots, new: Operation, merged: Operation) -> dict[str, Any]:
    """The merged `query`, `headers` and `body`. Raises Skipped if they do not fit together."""
    written, offered = _slots(merge.written), _slots(new)
    edited = (slot for slot in base if not same(written.get(slot, ABSENT), base[slot]))
    merge.lost += [quote(slot[1] or slot[0]) for slot in edited if slot not in offered]
    slots = {
        slot: value
        for slot, value in _picked(written, base, offered).items()
        if _placed(value) <= _arguments(merged).keys() or value is written.get(slot)
    }
    for version in (merge.written, new):  # Either one's own wording, if it sends the same.
        request = {place: version[place] for place in _PLACES if place in version}
        if same(slots, _slots({**merged, **request})):
            return request
    return _explicit_request(slots, [*new.get("headers", ()), *merge.written.get("headers", ())])


def _explicit_request(slots: Slots, header_names: list[str]) -> dict[str, Any]:
    spellings = {name.lower(): name for name in header_names}
    request: dict[str, Any] = {}
    for (place, name), value in slots.items():
        if name is not None:
            request.setdefault(place, {})[spellings[name] if place == "headers" else name] = value
    if ("body", None) in slots:
        if "body" in request:
            raise Skipped("its body has changed its form")
        request["body"] = slots["body", None]
    return request


def _slots(operation: Operation) -> Slots:
    """All that an operation sends, including the arguments that have no placeholder."""
    request = {place: operation[place] for place in _PLACES if operation.get(place) is not None}
    if isinstance(request.get("query"), list):
        request["query"] = {name: f"{{{name}}}" for name in request["query"]}
    placed = _placed([operation.get("path"), request])
    method = str(operation.get("method", "GET")).upper()
    rest = {name: f"{{{name}}}" for name in _arguments(operation) if name not in placed}
    request.setdefault("query" if method in (*SAFE_METHODS, "DELETE") else "body", rest)
    slots: Slots = {}
    for place, entries in request.items():
        if not isinstance(entries, dict):
            slots[place, None] = entries
            continue
        for name, value in entries.items():
            slots[place, name.lower() if place == "headers" else name] = value
    return slots


def _arguments(operation: Operation) -> dict[str, Any]:
    return (operation.get("parameters") or {}).get("properties") or {}


def _placed(template: Any) -> set[str]:
    return {name for text in leaves(template) for _, name in _PLACEHOLDER.findall(text)}


def _request_line(operation: Operation) -> str:
    return f"{operation.get('method', 'GET')} {_unmarked(operation.get('path', ''))}"


def _unmarked(path: str) -> str:
    return _PLACEHOLDER.sub(r"{\2}", path)
