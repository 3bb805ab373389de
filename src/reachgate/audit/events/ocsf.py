"""Events in the Open Cybersecurity Schema Framework (OCSF), which SIEMs read.

Calls are API Activity, sign-ins are Authentication, and all else is Entity Management.
`unmapped` holds the whole original event, so nothing is lost.
"""

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

OCSF_VERSION = "1.3.0"
_PRODUCT = "Agent-Reach"


class _Term(NamedTuple):
    """One value of an OCSF enumeration."""

    id: int
    name: str


_API = _Term(6003, "API Activity")
_AUTHENTICATION = _Term(3002, "Authentication")
_ENTITY = _Term(3004, "Entity Management")
_CATEGORIES = {3: "Identity & Access Management", 6: "Application Activity"}

_CREATE, _READ = _Term(1, "Create"), _Term(2, "Read")
_UPDATE, _DELETE = _Term(3, "Update"), _Term(4, "Delete")
_OTHER = 99
_CALL_ACTIVITIES = {"read": _READ, "write": _UPDATE, "delete": _DELETE}
_ENTITY_ACTIVITIES = {
    **dict.fromkeys(("run.opened", "approval.requested", "grant.given", "key.created"), _CREATE),
    **dict.fromkeys(("login.connected", "publication.submitted", "trace.chain_started"), _CREATE),
    **dict.fromkeys(("grant.revoked", "key.revoked", "login.revoked"), _DELETE),
    **dict.fromkeys(("erasure.started", "erasure.finished", "trace.content_removed"), _DELETE),
    **dict.fromkeys(
        ("run.closed", "publication.replaced", "publication.rolled_back"), _Term(11, "Deactivate")
    ),
    "publication.enforced": _Term(10, "Activate"),
    "trace.archived": _Term(5, "Move"),
    "suspension.started": _Term(12, "Suspend"),
    "suspension.lifted": _Term(13, "Resume"),
}
"""Every other type is an update."""

_SUCCESS, _FAILURE = _Term(1, "Success"), _Term(2, "Failure")
_STATUSES = {
    **dict.fromkeys(("deny", "denied", "failed"), _FAILURE),
    **dict.fromkeys(("ask", "pending"), _Term(_OTHER, "Held")),
    "unknown": _Term(0, "Unknown"),
}
_INFORMATIONAL, _LOW, _MEDIUM = _Term(1, "Informational"), _Term(2, "Low"), _Term(3, "Medium")
_UNUSUAL = ("suspension.started", "publication.rolled_back", "erasure.started", "trace.key_rotated")


def to_ocsf(event: Mapping[str, Any], user_id: str | None = None) -> dict[str, Any]:
    """The OCSF form of an event from `event_of`, whose run is for this user."""
    type, data = event["type"], event["data"]
    status = _SUCCESS
    if type.startswith("call."):
        event_class, activity, own = _API, _call_activity(event), _call(event, user_id)
        status = _STATUSES.get(data.get("disposition") or data.get("status"), _SUCCESS)
    elif type == "console.sign_in":
        event_class, activity, own = _AUTHENTICATION, _Term(1, "Logon"), _sign_in(data)
    else:
        event_class, activity, own = _ENTITY, _ENTITY_ACTIVITIES.get(type, _UPDATE), _entity(event)
    severity = _MEDIUM if type in _UNUSUAL else _INFORMATIONAL if status is _SUCCESS else _LOW
    category = event_class.id // 1000
    translated = {
        "category_uid": category,
        "category_name": _CATEGORIES[category],
        "class_uid": event_class.id,
        "class_name": event_class.name,
        "activity_id": activity.id,
        "activity_name": activity.name,
        "type_uid": event_class.id * 100 + activity.id,
        "time": int(datetime.fromisoformat(event["timestamp"]).timestamp() * 1000),
        "severity_id": severity.id,
        "severity": severity.name,
        "status_id": status.id,
        "status": status.name,
        "message": type if status is _SUCCESS else _cause(data) or type,
        "metadata": {
            "version": OCSF_VERSION,
            "product": {"name": _PRODUCT, "vendor_name": _PRODUCT, "version": _product_version()},
            "uid": event["id"],
            "event_code": type,
            "correlation_uid": event["trace_id"],
            "log_version": str(event["version"]),
            "profiles": ["host"] if event_class is _ENTITY else [],  # That profile has `actor`.
        },
        **own,
    }
    return {**_without_empty(translated), "unmapped": event}


def _cause(data: Mapping[str, Any]) -> str:
    """Why a call did not succeed, without the notes on redaction, which are for the model."""
    message: str = data.get("message") or ""
    cause = message.rpartition("Redacted: ")[0] if data.get("redacted_kinds") else message
    return cause.strip()


def _call_activity(event: Mapping[str, Any]) -> _Term:
    action = event["data"].get("action") or event["type"].removeprefix("call.")
    return _CALL_ACTIVITIES.get(action) or _Term(_OTHER, action.capitalize())


def _call(event: Mapping[str, Any], user_id: str | None) -> dict[str, Any]:
    data = event["data"]
    decisions = [
        {"decision": data["disposition"], "policy": {"uid": rule, "version": data["revision"]}}
        for rule in data.get("rules", ())
    ]
    return {
        "api": {"operation": event["operation"] or "?", "request": {"uid": event["request_id"]}},
        "actor": {**_agent(event), "user": {"uid": user_id}, "authorizations": decisions},
        "src_endpoint": {"svc_name": event["agent_id"] or "?"},
        "resources": [{"name": name} for name in data.get("resources", ())],
        "status_code": data.get("reason"),
        "duration": round(data["latency_ms"]) if "latency_ms" in data else None,
    }


def _sign_in(data: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "user": {"name": data["name"], "uid": data["claims"].get("subject")},
        "service": {"name": f"{_PRODUCT} console"},
        "session": {"credential_uid": data["key_id"], "issuer": data["claims"].get("issuer")},
    }


def _entity(event: Mapping[str, Any]) -> dict[str, Any]:
    data, subject = event["data"], event["type"].partition(".")[0]
    name = data.get("name") or data.get("tool") or data.get("target") or event["operation"]
    uid = data.get("id") or event["run_id"]
    person = data.get("by") or data.get("user")
    user = {"uid": person.get("id")} if isinstance(person, dict) else {"name": person}
    return {
        "entity": {"type": data.get("scope", subject), "uid": uid, "name": name or uid or subject},
        "actor": {"user": user} if data.get("by") else {**_agent(event), "user": user},
        "comment": data.get("reason") or data.get("comment") or data.get("note"),
    }


def _agent(event: Mapping[str, Any]) -> dict[str, Any]:
    return {"app_name": event["agent_id"] or _PRODUCT, "session": {"uid": event["run_id"]}}


def _without_empty(value: Any) -> Any:
    """A copy with no null and no empty value. OCSF leaves out what is not known."""
    if isinstance(value, dict):
        items = ((name, _without_empty(item)) for name, item in value.items())
        return {name: item for name, item in items if item not in (None, "", [], {})}
    return list(map(_without_empty, value)) if isinstance(value, list) else value


@cache
def _product_version() -> str:
    return version("reachgate")
