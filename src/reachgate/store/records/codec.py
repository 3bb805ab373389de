"""The codec: the one place that turns a record into a row of the trace, and a row into a record.

Format 2 stores a record in three parts. Its indexed fields are columns, and the rest of its
metadata is the JSON object in `body`: both are signed. Its erasable fields are the JSON object in
`content`, with a random salt, and only a keyed digest of that text is signed. So the content can be
removed without breaking the chain, and the digest that stays gives no way to guess it.

Format 1 has no `version`, and keeps everything in `body`. Only an erasure rewrites such a row.
"""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, get_args

import pydantic_core
from pydantic import TypeAdapter
from sqlalchemy import ColumnElement

from reachgate.base.errors import Misuse
from reachgate.base.text import MASK
from reachgate.base.values import to_json
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction, from_micros
from reachgate.store.records.kinds import Record
from reachgate.store.schema import records

VERSION = 2

_IDS = ("agent_id", "run_id", "trace_id", "request_id", "parent_request_id", "operation")
_IN_COLUMNS = {"position", "at", *_IDS, "verdict", "observed", "erased"}
_SIGNED_IN_1 = ("chain", "seq", "at", "kind", *_IDS, "disposition")
_SIGNED = (*_SIGNED_IN_1, "version", "observed", "content_digest", "erased")
_RENAMED_SINCE_1 = {
    "checked": "resolved_arguments",
    "fault": "problem",
    "answer_key": "cache_key",
    "answer": "cached_from",
    "masked": "result_masked",
    "payload": "payload_digest",
    "move": "action",
    "deed": "action",
    "said": "comment",
    "kind": "key_kind",
}


class UnreadableRecord(Misuse):
    """A record is damaged, or a newer version of the gateway wrote it."""


class _Layout(NamedTuple):
    """Where the fields of one kind of record are stored."""

    type: type[Record]
    required: list[str]
    optional: list[str]
    erasable: list[str]


def _layout(record_type: type[Record]) -> _Layout:
    layout = _Layout(record_type, [], [], [])
    for field in dataclasses.fields(record_type):
        if "erasable" in get_args(field.type):
            layout.erasable.append(field.name)
        elif field.name not in _IN_COLUMNS:
            is_required = field.default is field.default_factory is dataclasses.MISSING
            (layout.required if is_required else layout.optional).append(field.name)
    return layout


_LAYOUTS = {record_type.kind: _layout(record_type) for record_type in Record.__subclasses__()}


def encode(tx: Transaction, record: Record) -> dict[str, Any]:
    """A record's columns, except those that give its place in a chain."""
    layout, values = _LAYOUTS[record.kind], vars(record)
    body = {name: values[name] for name in layout.optional if values[name]}
    for name in layout.required:
        body[name] = values[name]
    content = None
    if erasable := {name: values[name] for name in layout.erasable if values[name]}:
        erasable["salt"] = os.urandom(16).hex()
        content = _dump(erasable)
    verdict = values.get("verdict")
    return {
        "version": VERSION,
        "kind": record.kind,
        "agent_id": record.agent_id or None,
        "run_id": record.run_id or None,
        "trace_id": record.trace_id or None,
        "request_id": record.request_id or None,
        "parent_request_id": record.parent_request_id or None,
        "operation": record.operation if verdict else record.operation or None,
        "disposition": verdict and str(verdict),
        "observed": 1 if values.get("observed") else None,
        "erased": record.erased or None,
        "body": _dump(body),
        "content": content,
        "content_digest": content_digest(tx, content),
    }


def decode(row: Row) -> Record:
    """The record in a row of any known format. Raises UnreadableRecord."""
    require_known_version(row)
    try:
        layout = _LAYOUTS[row.kind]
        values = _read_2(row, layout) if row.version else _read_1(row)
        for name in _IDS:
            if id := getattr(row, name):
                values[name] = id
        values |= {"position": row.id, "at": from_micros(row.at), "verdict": row.disposition}
        values["erased"] = row.erased or ""
        return _validator(row.kind).validate_python(values)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise UnreadableRecord(
            f"Record {row.seq} of the chain {row.chain} is damaged. Run `reachgate verify`."
        ) from None


def require_known_version(row: Row) -> None:
    if isinstance(row.version, int) and row.version > VERSION:
        raise UnreadableRecord(
            f"Record {row.seq} of the chain {row.chain} has format {row.version}, and this "
            f"version of reachgate reads formats up to {VERSION}. Upgrade reachgate."
        )


def has_text(name: str, value: str | None = None) -> ColumnElement[bool]:
    """The condition that a record's metadata has a text under this name: this one, or else any."""
    return records.c.body.contains(f'"{name}":"' + ("" if value is None else f'{value}"'))


def erasable_fields(kind: str) -> list[str]:
    return _LAYOUTS[kind].erasable


def content_digest(tx: Transaction, content: str | None) -> str | None:
    return None if content is None else tx.digest("content", content)


def signed_columns(row: Mapping[str, Any]) -> str:
    """The text that stands for a row's columns in its MAC.

    Format 2 names each column that has a value, so a new column leaves the older MACs valid.
    """
    if row["version"] is row["observed"] is row["content_digest"] is row["erased"] is None:
        return to_json([row[name] for name in _SIGNED_IN_1])
    return _dump({name: row[name] for name in _SIGNED if row[name] is not None})


def _dump(value: Any) -> str:
    return pydantic_core.to_json(value).decode()


@cache
def _validator(kind: str) -> TypeAdapter[Record]:
    return TypeAdapter(_LAYOUTS[kind].type)


def _read_2(row: Row, layout: _Layout) -> dict[str, Any]:
    content = {} if row.content is None else pydantic_core.from_json(row.content)
    values = {name: content[name] for name in layout.erasable if name in content}
    return {**values, **pydantic_core.from_json(row.body), "observed": bool(row.observed)}


def _read_1(row: Row) -> dict[str, Any]:
    body = pydantic_core.from_json(row.body)
    values = {_RENAMED_SINCE_1.get(name, name): value for name, value in body.items()}
    if row.kind == "call" and "masked" in body:
        # Format 1 says only that something was masked, so the fields are found by their text.
        paths = sorted(set(_masked_paths(body["arguments"], "arguments")))
        paths += ["resources"] if MASK in to_json(body["resources"]) else []
        values["redactions"] = {"unknown": paths or ["arguments"]}
    elif row.kind == "outcome":
        values["retries"] = body.get("attempts", 1) - 1
    elif row.kind == "approval" and body["move"] == "ask":
        values["action"] = None
    return values


def _masked_paths(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict) and not any(MASK in key for key in value):
        for key, item in value.items():
            yield from _masked_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _masked_paths(item, f"{path}[]")
    elif MASK in to_json(value):
        yield path
