"""Turns operations and outcomes into the definitions and results that an MCP client sees.

For MCP 2025-11-25 and earlier, structured content that is not an object becomes text.
"""

import json
from typing import Any
from weakref import WeakKeyDictionary

from mcp import MCPError, types

from reachgate.adapters.mcp import definitions
from reachgate.adapters.mcp.definitions import PROMPT, RESOURCE, TOOL, DefinitionKind
from reachgate.adapters.mcp.results import STRUCTURED
from reachgate.base.enums import Action, Status
from reachgate.base.large_values import is_huge, to_json_in_pieces
from reachgate.base.values import Json, big_integers_as_text
from reachgate.formats.images import split_images
from reachgate.formats.schemas import portable
from reachgate.gateway.outcome import Outcome
from reachgate.policy.operations import Operation
from reachgate.server.mcp import structured

OUTCOME_KEY = "reachgate/outcome"
INTEGERS_NOTE = "Large integers are written as text here, to keep them exact. Pass them as text."
_OUTCOME_FIELDS = (
    "status",
    "reason",
    "request_id",
    "approval_id",
    "retry_after",
    "masked",
    "redacted",
)
_DRAFTS = (structured.DRAFT_7, "https://json-schema.org/draft/2020-12/schema")
"""The values of `$schema` that clients know. They fail on any other, or try to fetch it."""
_INPUT_SCHEMAS = WeakKeyDictionary[Operation, tuple[Json, str]]()
"""A call over HTTP needs its tool's schema, to check its headers."""
_OUTPUT_SCHEMAS = WeakKeyDictionary[Operation, Json | None]()


def kind_of(operation: Operation) -> DefinitionKind:
    return definitions.kind_of(operation) if _is_mcp(operation) else TOOL


def key_of(operation: Operation, *, alone: bool = False) -> str:
    """Return the name or the URI that clients know an operation by.

    A tool that is served `alone` keeps its server's own names.
    """
    kind = kind_of(operation)
    if alone and _is_mcp(operation):
        return definitions.key_of(operation)
    if kind is TOOL:
        return operation.wire_name
    own = definitions.key_of(operation)
    return f"{operation.tool.name}__{own}" if kind is PROMPT and operation.tool.prefix else own


def definition(
    operation: Operation, terms: str, *, alone: bool = False, redacts: bool = False
) -> Json:
    """Return an operation's definition: as it was reviewed for MCP, and else with its terms."""
    kind = kind_of(operation)
    description = operation.description if kind is TOOL else operation.spec.description
    if _is_mcp(operation):
        shown = {"name": operation.short_name, **definitions.extra_fields(operation)}
        shown.pop("outputSchema", None)
        may_not_fit = operation.spec.trim or redacts
        if not may_not_fit and (output := _output_schema(operation)) is not None:
            shown["outputSchema"] = output
        if kind is PROMPT and operation.spec.bind:
            listed = shown.get("arguments", ())
            shown["arguments"] = [a for a in listed if a.get("name") not in operation.spec.bind]
    else:
        shown = {"annotations": {"readOnlyHint": operation.action is Action.READ}}
        description = f"{description}\n\n{terms}".strip()
    shown[kind.key] = key_of(operation, alone=alone)
    if kind is TOOL:
        shown["inputSchema"], note = input_schema(operation)
        description = f"{description}\n\n{note}".strip() if note else description
    if description:
        shown["description"] = description
    return shown


def input_schema(operation: Operation) -> tuple[Json, str]:
    """Return a schema that a client can pass to any provider, and a note for the description."""
    if operation not in _INPUT_SCHEMAS:
        schema, note = portable(structured.input_schema(operation.schema), operation.wire_names)
        given = operation.schema.items()
        is_unchanged = schema == {k: v for k, v in given if k != "$schema" or v not in _DRAFTS}
        _INPUT_SCHEMAS[operation] = operation.schema if is_unchanged else schema, note
    return _INPUT_SCHEMAS[operation]


def _output_schema(operation: Operation) -> Json | None:
    if operation not in _OUTPUT_SCHEMAS:
        given = definitions.extra_fields(operation).get("outputSchema")
        _OUTPUT_SCHEMAS[operation] = structured.output_schema(given)
    return _OUTPUT_SCHEMAS[operation]


def result(
    kind: DefinitionKind, operation: Operation | None, outcome: Outcome, **about: str
) -> Json:
    """Return an outcome as a result. A failed prompt or resource raises MCPError, with `about`."""
    value = outcome.result
    facts = {name: given for name in _OUTCOME_FIELDS if (given := getattr(outcome, name))}
    masked = {"_meta": {OUTCOME_KEY: facts}} if outcome.masked or outcome.redacted else {}
    is_upstream_result = (
        operation and _is_mcp(operation) and definitions.kind_of(operation).method == kind.method
    )
    if is_upstream_result and isinstance(value, dict):
        if outcome.status is not Status.DONE and isinstance(error := value.get("error"), dict):
            code, message = error.get("code"), str(error.get("message", outcome.message))
            raise MCPError(
                code if type(code) is int else types.INTERNAL_ERROR, message, error.get("data")
            )
        if masked:
            meta = value.get("_meta")
            value = {**value, "_meta": (meta if isinstance(meta, dict) else {}) | masked["_meta"]}
        note = outcome.message if outcome.status is Status.DONE or masked else ""
        return _tool_result(value, note) if kind is TOOL else _with_note(kind, value, note)
    if kind is not TOOL:
        is_refused = outcome.status in (Status.DENIED, Status.PENDING)
        code = types.INVALID_PARAMS if is_refused else types.INTERNAL_ERROR
        raise MCPError(code, outcome.message, {**about, OUTCOME_KEY: facts})
    if outcome.status is not Status.DONE or is_upstream_result:
        content = [*_text(outcome.message), *_text(value)]
        return {"content": content, "isError": True, "_meta": {OUTCOME_KEY: facts}}
    if isinstance(value, dict) and value.keys() == {"content_type", "base64"}:
        for image in split_images(value)[1]:
            block = {"type": "image", "data": image.data, "mimeType": image.media_type}
            return {"content": [block, *_text(outcome.message)], **masked}
    value, note = _exact(value, outcome.message)
    shown = {STRUCTURED: structured.with_note(value, note)} if isinstance(value, dict) else {}
    return {"content": [*_text(value), *_text(note)], **shown, **masked}


def _exact(value: Any, note: str) -> tuple[Any, str]:
    """Return a value that a JavaScript client will not round, and the note to go with it."""
    exact = big_integers_as_text(value)
    return (value, note) if exact == value else (exact, f"{note} {INTEGERS_NOTE}".strip())


def _tool_result(value: Json, note: str) -> Json:
    """Return an upstream's result with the note, in both its text and its structured content."""
    data, note = _exact(value.get(STRUCTURED), note)
    shown = {STRUCTURED: structured.with_note(data, note)} if STRUCTURED in value else {}
    # Some clients show structured content only if there is no text, which a note would be.
    own = value.get("content") or (_text(data) if note else [])
    return {**value, **shown, "content": [*own, *_text(note)]}


def _with_note(kind: DefinitionKind, value: Json, note: str) -> Json:
    """Return a prompt or a resource with the note as its last part."""
    if note and kind is PROMPT and isinstance(messages := value.get("messages"), list):
        return {**value, "messages": [*messages, {"role": "user", "content": _text(note)[0]}]}
    if note and kind is RESOURCE and isinstance(contents := value.get("contents"), list):
        part = {"uri": "reachgate:note", "mimeType": "text/plain", "text": note}
        return {**value, "contents": [*contents, part]}
    return value


def _is_mcp(operation: Operation) -> bool:
    return operation.tool.adapter == "mcp"


def _text(value: Any) -> list[Json]:
    if value is None or value == "":
        return []
    return [{"type": "text", "text": value if isinstance(value, str) else _json_text(value)}]


def _json_text(value: Any) -> str:
    """A value as JSON. A huge one is written in pieces, and with no spaces."""
    return to_json_in_pieces(value) if is_huge(value) else json.dumps(value, ensure_ascii=False)
