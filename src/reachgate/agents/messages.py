"""Messages between agents. Each has an id and a parent, so that a team's run is one tree."""

import json
from typing import Any, Literal

from reachgate.admin.actor import Actor
from reachgate.agents.tasks import Task, read_task
from reachgate.base.units import show_timestamp
from reachgate.base.values import to_json
from reachgate.store import chain, records
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.records.kinds import MessageRecord
from reachgate.store.tables import payloads
from reachgate.store.tables.runs import StoredRun

USER = "user"
MessageType = Literal["task", "result", "error"]

_FIELDS: dict[str, dict[str, Any]] = {
    "id": {"type": "string"},
    "parent_id": {
        "type": ["string", "null"],
        "description": "The task that this answers, or that this task is a part of.",
    },
    "trace_id": {"type": "string", "description": "The root run."},
    "run_id": {"type": "string", "description": "The run in which the task is done."},
    "type": {"enum": ["task", "result", "error"]},
    "sender": {"type": "string", "description": "An agent's id, team:ID, or user."},
    "recipient": {"type": "string"},
    "content": {"type": ["string", "null"], "description": "Null once it is no longer kept."},
    "timestamp": {"type": "string", "format": "date-time"},
}
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "A message between agents",
    "type": "object",
    "properties": _FIELDS,
    "required": list(_FIELDS),
    "additionalProperties": False,
}


def send(
    tx: Transaction,
    run: StoredRun,
    type: MessageType,
    other: str,
    parent_id: str | None,
    content: str,
) -> str:
    """Record a task from `other` to the run's agent, or its answer, and return the id."""
    id = new_id("msg")
    sender, recipient = (other, run.agent_id) if type == "task" else (run.agent_id, other)
    record = MessageRecord(
        **run.keys,
        request_id=id,
        type=type,
        sender=sender,
        recipient=recipient,
        parent_id=parent_id,
        payload_digest=payloads.keep(tx, id, run.trace_id, to_json(content)),
    )
    chain.append(tx, record)
    return id


def in_trace(tx: Transaction, trace_id: str) -> list[dict[str, Any]]:
    """A trace's messages, oldest first, each in the form that `SCHEMA` describes."""
    return [_fields(tx, r) for r in records.stream(tx, trace_id) if isinstance(r, MessageRecord)]


def task_with_messages(actor: Actor, run_id: str) -> tuple[Task, list[dict[str, Any]]]:
    """A team's or an agent's run with its messages, for an admin. It needs no gateway."""
    actor.require_auditor()
    with actor.store.read() as tx:
        task = read_task(tx, run_id)
        return task, in_trace(tx, task.trace_id or "")


def _fields(tx: Transaction, message: MessageRecord) -> dict[str, Any]:
    content = payloads.find(tx, message.request_id)
    return {
        "id": message.request_id,
        "parent_id": message.parent_id,
        "trace_id": message.trace_id,
        "run_id": message.run_id,
        "type": message.type,
        "sender": message.sender,
        "recipient": message.recipient,
        "content": content and json.loads(content),
        "timestamp": show_timestamp(message.at),
    }
