"""Removing what runs and people left in the tables other than the trace."""

from collections.abc import Collection, Sequence, Set
from json import loads

from sqlalchemy import ColumnElement, Table, select

from reachgate.base.enums import Reason
from reachgate.base.phrases import dump_phrase, phrase
from reachgate.base.values import to_json
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.people import RUN_USER
from reachgate.store import chain, schema
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.erasure.finding import waived_keys
from reachgate.store.records.codec import decode
from reachgate.store.records.kinds import ERASED_NAME, CallRecord
from reachgate.store.schema import approvals, delete_some, records
from reachgate.store.tables import deliveries, grants, shadows
from reachgate.store.tables.tasks import Details, TaskState

REMOVED = phrase("Its content is no longer kept.")
"""What stands in an approval request or a task, in place of the words that it had."""
_ROWS_AT_ONCE = 5000
_BY_RUN = (schema.marks, schema.observations, schema.shadow_facts, schema.personal_values)
_EMPTY_DETAILS = {
    "arguments": {},
    "resources": [],
    "request": [],
    "context": {},
    "why": dump_phrase(REMOVED),
}
_KEPT_DETAILS = ("operation", "rule", "approvers", "run_id", "request_id")
_REASONS_OF_UNREGISTERED = (Reason.NOT_REGISTERED, Reason.UNKNOWN_AGENT, Reason.AGENT_SUSPENDED)


def forget_results(tx: Transaction, request_ids: Collection[str]) -> None:
    """Delete these calls' results with their summaries, and the copies in Redis."""
    for table in (schema.payloads, schema.summaries, schema.answers):
        tx.run(table.delete().where(table.c.request_id.in_(request_ids)))
    if tx.redis:
        tx.redis.forget(request_ids)


def forget_some_facts(tx: Transaction, run_ids: Collection[str]) -> bool:
    """Delete some of what these runs have seen. Returns whether none is left."""
    return all(
        tx.run(delete_some(table, table.c.run_id.in_(run_ids), _ROWS_AT_ONCE)) < _ROWS_AT_ONCE
        for table in _BY_RUN
    )


def forget_unregistered_name(tx: Transaction, call: CallRecord) -> None:
    """Count a name that an agent made up under `ERASED_NAME`, in the shadows' tallies."""
    table = schema.shadow_tallies
    same = table.c.agent_id == call.agent_id, table.c.operation == call.operation
    chosen = *same, table.c.reason.in_([reason.value for reason in _REASONS_OF_UNREGISTERED])
    for row in tx.rows(select(table).where(*chosen)):
        tally = shadows.Tally._make(getattr(row, name) for name in shadows.Tally._fields)
        shadows.count(tx, row.publication, tally._replace(operation=ERASED_NAME))
    tx.run(table.delete().where(*chosen))


def empty_approvals(tx: Transaction, ids: Collection[str]) -> None:
    """Keep only who answered which request. One that was open expires, and matches no call."""
    for row in tx.rows(select(approvals).where(approvals.c.id.in_(ids))):
        details = loads(row.details)
        user = (details.get("user") or {}).get("id")
        agreed = [RUN_USER if name == user else name for name in loads(row.approved_by)]
        # By these digests, a later erasure finds the grant that was made of the request.
        emptied = _EMPTY_DETAILS | {"waives": dict.fromkeys(waived_keys(details), "")}
        is_open = ApprovalState(row.state).is_open
        tx.run(
            approvals.update().where(approvals.c.id == row.id),
            details=to_json({name: details[name] for name in _KEPT_DETAILS} | emptied),
            state=ApprovalState.EXPIRED.value if is_open else row.state,
            fingerprint="",
            subject=None,
            wording=None,
            search_text=None,
            held_call=None,
            approved_by=to_json(agreed),
            rejected_by=RUN_USER if user and row.rejected_by == user else row.rejected_by,
            reason="",
            expires_at=min(row.expires_at, tx.now_micros),
        )
        original = schema.personal_values
        _delete(tx, original, (original.c.run_id == row.trace_id) & (original.c.name == row.id))


def empty_grant(tx: Transaction, id: str, by: str, names: Set[str]) -> Sequence[Row]:
    """Revoke a grant, and keep only its operation. Returns its records, which must be erased."""
    tx.lock(chain.chain_of(grants.get(tx, id).agent_id))
    grant = grants.get(tx, id)
    if grant.is_live(tx.now):
        grants.revoke(tx, grant, by)
    givers = {"given_by": grant.given_by, "revoked_by": grant.revoked_by}
    tx.run(
        schema.grants.update().where(schema.grants.c.id == id),
        rule=to_json({"effect": "allow", "operation": [grant.operation]}),
        reason="",
        user_id=None,
        waives=None,
        uses_left=0,  # It is wider now, so not even a clock that is set back may revive it.
        **{column: ERASED_NAME for column, name in givers.items() if name in names},
    )
    created = select(schema.grants.c.created_at).where(schema.grants.c.id == id).scalar_subquery()
    given = select(records).where(records.c.at == created, records.c.kind == "grant")
    return [row for row in tx.rows(given) if not row.erased and vars(decode(row))["id"] == id]


def end_tasks(tx: Transaction, trace_id: str) -> None:
    """Fail a run's open tasks, so that their processes stop, and drop what all of them hold."""
    table = schema.tasks
    for row in tx.rows(select(table).where(table.c.trace_id == trace_id)):
        details = Details(**loads(row.details))
        is_done = row.state == TaskState.DONE
        details.message, details.approvals = "" if is_done else REMOVED, ()
        tx.run(
            table.update().where(table.c.run_id == row.run_id),
            state=row.state if is_done else TaskState.FAILED.value,
            details=to_json(vars(details)),
            holder=None,
            memory=None,
        )


def forget_mentions(tx: Transaction, trace_id: str, run_ids: Collection[str]) -> None:
    """Delete these runs' later messages and queued webhooks, and the notes about them."""
    _delete(tx, schema.messages, schema.messages.c.run_id.in_(run_ids))
    deliveries.forget_run(tx, trace_id)
    suspensions, keys = schema.suspensions, schema.keys
    of_run = suspensions.c.scope == "run", suspensions.c.target.in_(run_ids)
    tx.run(suspensions.update().where(*of_run), reason="")
    tx.run(keys.update().where(keys.c.kind == "run", keys.c.run_id.in_(run_ids)), note="")


def forget_person(tx: Transaction, user: str, names: Set[str]) -> None:
    """Delete a user's logins to tools, and the keys and sessions that are under these names."""
    tx.lock(chain.CONTROL, f"logins:{user}", "sessions")
    _delete(tx, schema.logins, schema.logins.c.user_id == user)
    keys = schema.keys
    own = (keys.c.kind == "person") & keys.c.name.in_(names)
    _delete(tx, schema.sessions, schema.sessions.c.key_id.in_(select(keys.c.id).where(own)))
    _delete(tx, keys, own)


def _delete(tx: Transaction, table: Table, condition: ColumnElement[bool]) -> None:
    tx.run(table.delete().where(condition))
