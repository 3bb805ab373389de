"""Recording that approval requests have expired.

A request expires by the clock, and no decision waits for this record. It is written by whoever
must report the expiry: a reader of the event stream, or a gateway that has webhooks.
"""

import dataclasses
from collections.abc import Sequence
from functools import partial

from sqlalchemy import bindparam, select

from reachgate.policy.approvals import TRANSITIONS, ApprovalState, Transition
from reachgate.store import chain
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.schema import approvals as table
from reachgate.store.tables import approvals

_AT_ONCE = 50
_CAN_EXPIRE = [state.value for state, how in TRANSITIONS if how is Transition.EXPIRE]
_DUE = select(table.c.id, table.c.agent_id, table.c.state).where(
    table.c.state.in_(_CAN_EXPIRE), table.c.expires_at <= bindparam("now")
)


def record_expired(store: Store) -> bool:
    """Record some expired requests, each once for all gateways. Returns whether more are left."""
    with store.read() as tx:
        due = tx.rows(_DUE.order_by(table.c.expires_at).limit(_AT_ONCE), now=tx.now_micros)
    for agent_id in dict.fromkeys(row.agent_id for row in due):
        ids = [row.id for row in due if row.agent_id == agent_id]
        lock = chain.chain_of(agent_id)
        store.write(partial(_expire, lock=lock, ids=ids), locks=[lock])
    return len(due) == _AT_ONCE


def _expire(tx: Transaction, lock: str, ids: Sequence[str]) -> None:
    tx.lock(lock)
    for row in tx.rows(_DUE.where(table.c.id.in_(ids)).order_by(table.c.id), now=tx.now_micros):
        as_stored = dataclasses.replace(approvals.get(tx, row.id), state=ApprovalState(row.state))
        approvals.move(tx, as_stored, Transition.EXPIRE)
