"""The public schema of events: the type and the fields that each kind of record gives.

A field is public only if it is listed here. Within a `VERSION`, types and fields are only added.
"""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from reachgate.base.units import show_timestamp
from reachgate.policy.resources import Resource
from reachgate.store.records.kinds import Record

VERSION = 1
_IDS = ("agent_id", "run_id", "trace_id", "request_id", "parent_request_id", "operation")
_PUBLIC_NAMES = {"verdict": "disposition"}


class EventSchema(NamedTuple):
    """The events of one kind of record."""

    type: str
    """The whole type, or with `verbs` its first part."""
    fields: str = ""
    verbs: Mapping[str | None, str] = {}
    """The second part of the type, by the record's `action`."""

    @property
    def types(self) -> list[str]:
        return [f"{self.type}.{verb}" for verb in self.verbs.values()] or [self.type]

    @property
    def public_names(self) -> dict[str, str]:
        return {name: _PUBLIC_NAMES.get(name, name) for name in self.fields.split()}


SCHEMAS = {
    "call": EventSchema(
        "call.decision",
        "verdict reason message action owner arguments resolved_arguments resources resource "
        "redacted rules grants askers new_labels revision cost approval_id shadow observed cached "
        "external claimed_action claimed_agent prompted_by replaced",
    ),
    "outcome": EventSchema(
        "call.outcome",
        "status reason message latency_ms retries approval_id labels refunded untrusted "
        "cached_from result_masked redacted_kinds result_bytes",
    ),
    "repeat": EventSchema("call.repeated"),
    "run": EventSchema(
        "run.opened", "user request context labels ancestors askers standing continues"
    ),
    "request": EventSchema("run.user_message", "text"),
    "labels": EventSchema("run.labeled", "labels"),
    "model": EventSchema("run.model_turn", "tokens"),
    "message": EventSchema("run.agent_message", "type sender recipient parent_id"),
    "close": EventSchema("run.closed", "by"),
    "approval": EventSchema(
        "approval",
        "id state by reason arguments approvers expires_at claims",
        {
            None: "requested",
            "sign": "signed",
            "approve": "approved",
            "reject": "rejected",
            "reopen": "reopened",
            "use": "used",
            "restore": "restored",
            "expire": "expired",
            "edit": "edited",
            "withdraw": "withdrawn",
        },
    ),
    "grant": EventSchema(
        "grant.given", "id by reason rule waives uses for_run for_user expires_at"
    ),
    "revoke": EventSchema("grant.revoked", "id by"),
    "suspend": EventSchema("suspension.started", "scope target by reason"),
    "resume": EventSchema("suspension.lifted", "scope target by"),
    "key": EventSchema(
        "key",
        "id key_kind name issuer_id limits note expires_at",
        {"create": "created", "revoke": "revoked"},
    ),
    "sign_in": EventSchema("console.sign_in", "name method key_id claims"),
    "login": EventSchema("login", "tool user by", {"connect": "connected", "revoke": "revoked"}),
    "publication": EventSchema(
        "publication",
        "id state by comment revision author commit note origin base restores baseline follows "
        "approvers approved_by claims",
        {
            "publish": "submitted",
            "approve": "approved",
            "reject": "rejected",
            "outdate": "outdated",
            "enforce": "enforced",
            "end": "replaced",
            "roll_back": "rolled_back",
            "shadow": "shadow_started",
            "promote": "shadow_promoted",
            "replace": "shadow_replaced",
            "stop": "shadow_stopped",
        },
    ),
    "erasure": EventSchema(
        "erasure",
        "id by reason subject subject_digest runs",
        {"begin": "started", "finish": "finished"},
    ),
    "removal": EventSchema("trace.content_removed", "cause erasure_id ends_run"),
    "archive": EventSchema("trace.archived", "name sha256 by runs records last_at"),
    "rotation": EventSchema("trace.key_rotated", "by fingerprint previous_fingerprint"),
    "chain": EventSchema("trace.chain_started", "name"),
}
"""By kind of record."""


def event_of(record: Record, id: str, cursor: str) -> dict[str, Any]:
    """A record's event, as JSON values."""
    schema = SCHEMAS[record.kind]
    data = {public: getattr(record, name) for name, public in schema.public_names.items()}
    return {
        "version": VERSION,
        "cursor": cursor,
        "id": id,
        "type": _type(schema, vars(record)),
        "timestamp": show_timestamp(record.at),
        **{name: getattr(record, name) or None for name in _IDS},
        "erased": record.erased or None,
        "data": {name: _as_json(value) for name, value in data.items()},
    }


def _type(schema: EventSchema, values: Mapping[str, Any]) -> str:
    if not schema.verbs:
        return schema.type
    # A rollback is stored as the end of the publication that was live.
    action = "roll_back" if values.get("state") == "rolled_back" else values["action"]
    return f"{schema.type}.{schema.verbs.get(action, action)}"


def _as_json(value: Any) -> Any:
    match value:
        case datetime():
            return show_timestamp(value)
        case Decimal():
            return float(value)
        case Resource():
            return str(value)
        case tuple() if hasattr(value, "_asdict"):
            return value._asdict()
        case list() | tuple():
            return list(map(_as_json, value))
    return value
