"""The idempotency keys of held calls. Such a key stands for the call's approval request.

So a repeat learns how that request ended, and does not open another one. The entries are rows of
the keys' table, with an approval's id in place of a call's.
"""

from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import approvals, idempotency, runs
from reachgate.store.tables.idempotency import IdempotencyRecord

_ENDED = (ApprovalState.USED, ApprovalState.EXPIRED, ApprovalState.WITHDRAWN)


def keep(tx: Transaction, key: str, fingerprint: str, approval_id: str) -> None:
    """Note that the call under this key waits for this request."""
    entry = IdempotencyRecord(fingerprint, approval_id, approvals.get(tx, approval_id).expires_at)
    idempotency.put(tx, tx.digest("held", key, fingerprint), entry)


def note_use(tx: Transaction, first: IdempotencyRecord) -> None:
    """Note that a call used an approval under a key. Under another key, it is another call."""
    idempotency.add(tx, tx.digest("keyed", first.request_id), first)


def ended_request(tx: Transaction, key: str, fingerprint: str) -> Approval | None:
    """The request that the call under this key waited for, if its end is that call's outcome."""
    entry = idempotency.find(tx, tx.digest("held", key, fingerprint))
    approval = approvals.get(tx, entry.request_id) if entry else None
    if approval is None or runs.get(tx, approval.run_id).erased:
        return None
    if approval.state not in _ENDED and approval.expires_at > tx.now:
        return None
    if approval.used_by and idempotency.find(tx, tx.digest("keyed", approval.used_by)):
        return None
    return approval
