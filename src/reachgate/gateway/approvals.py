"""Approval requests: answered by people."""

from reachgate.base.errors import NotPermitted
from reachgate.base.text import quote, series
from reachgate.policy.approvals import Approval, Move
from reachgate.policy.people import People
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import approvals


def may_answer(people: People, approval: Approval, by: str) -> bool:
    return any(people.acts_for(by, group) for group in approval.approvers)


def answer(
    tx: Transaction, people: People, id: str, by: str, reason: str, *, agree: bool
) -> Approval:
    """Where several must agree, the request stays pending until the last of them has."""
    approval = approvals.get(tx, id, hold=True)
    if not may_answer(people, approval, by):
        who = series(dict.fromkeys(name for group in approval.approvers for name in group))
        raise NotPermitted(f"{quote(by)} cannot answer this request. It is for {who}, or an admin.")
    if not agree:
        return approvals.move(tx, approval, Move.REJECT, by=by, reason=reason)
    waiting = people.still_needed(approval.approvers, [*approval.approved_by, by])
    return approvals.move(
        tx, approval, Move.SIGN if waiting else Move.APPROVE, by=by, reason=reason
    )
