"""The approver's view of held calls: which need them, what they may do, and what led to each."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from reachgate.admin import queries
from reachgate.admin.actor import Actor
from reachgate.admin.approvals.answers import always_covers, may_answer
from reachgate.admin.approvals.edits import present_refusal
from reachgate.admin.governance import MAX_SCANNED, Governance
from reachgate.base.enums import Reason, Status
from reachgate.base.values import to_json
from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.policy.facts import Grant
from reachgate.store.calls import RecordedCall
from reachgate.store.run_filter import RunFilter
from reachgate.store.tables import approvals

CALLS_SCANNED = 500

Exclusion = Literal["signed", "covered", "own_call", "not_approver"]


class ApprovalQueue(NamedTuple):
    """The pending requests that an actor sees, newest first."""

    mine: list[Approval]
    """Those that the actor's approval would advance."""
    others: list[Approval]

    def after(self, approval: Approval) -> Approval | None:
        """The actor's next request: the one below this in the list, or else the first."""
        rest = [each for each in self.mine if each.id != approval.id]
        older = (each for each in rest if each.created_at <= approval.created_at)
        return next(older, rest[0] if rest else None)


def approval_queue(actor: Actor) -> ApprovalQueue:
    with actor.store.read() as tx:
        pending = approvals.listed(tx, RunFilter(), limit=MAX_SCANNED)
    queue = ApprovalQueue([], [])
    for approval in filter(actor.sees_approval, pending):
        (queue.mine if needs(actor, approval) else queue.others).append(approval)
    return queue


def needs(actor: Actor, approval: Approval) -> bool:
    """Whether a request waits for an approval that the actor can give."""
    return approval.state is ApprovalState.PENDING and exclusion(actor, approval) is None


def exclusion(actor: Actor, approval: Approval) -> Exclusion | None:
    """Why the actor's approval would not advance a request, if it would not."""
    name, agreed = actor.identity.name, approval.approved_by
    people = actor.policy.people.including(actor.with_claims(approval.claims))
    if not may_answer(people, approval, name):
        return "own_call" if approval.user and approval.user.is_named(name) else "not_approver"
    before = people.still_needed(approval.approvers, agreed, approval.user)
    after = people.still_needed(approval.approvers, [*agreed, name], approval.user)
    if before and len(after) == len(before):
        return "signed" if name in agreed else "covered"
    return None


def may_reject(actor: Actor, approval: Approval) -> bool:
    is_approver = may_answer(actor.people, approval, actor.identity.name)
    return approval.state.is_open and (is_approver or actor.is_admin)


def may_keep(actor: Actor, approval: Approval) -> bool:
    """Whether the actor can answer "always", which keeps their approval as a grant."""
    is_simple = len(approval.approvers) == 1 and not approval.edited
    return is_simple and bool(always_covers(approval)) and needs(actor, approval)


def kept_grants(actor: Actor, approval: Approval) -> list[Grant]:
    """The live grants in which an approver of this request kept what it asks for."""
    if not (approval.approved_by and (covered := always_covers(approval).keys())):
        return []
    terms = approval.agent_id, approval.operation, approval.user and approval.user.id, covered
    return [
        grant
        for grant in Governance(actor).grants()
        if grant.given_by in approval.approved_by
        and (grant.agent_id, grant.operation, grant.user, grant.waives.keys()) == terms
    ]


def obstacle(actor: Actor, approval: Approval) -> Reason | None:
    """Why an open request's call would be refused now, even if it were approved."""
    refusal = present_refusal(actor, approval)
    return refusal.reason if refusal else None


@dataclass
class FoldedCall:
    """A call with its retries."""

    call: RecordedCall
    request_ids: list[str]


def run_so_far(actor: Actor, approval: Approval, limit: int) -> tuple[list[FoldedCall], bool]:
    """The latest calls of a request's run, oldest first, and whether there are earlier ones.

    Equal calls in a row are folded. So are those that were held or refused, wherever they are.
    """
    latest = queries.calls_before(actor, approval, CALLS_SCANNED)
    folded: list[FoldedCall] = []
    by_key: dict[tuple[str, ...], FoldedCall] = {}
    for call in reversed(latest):
        arguments = to_json(call.checked) if actor.sees_call(call) else ""
        key = call.agent_id, call.operation, call.status, arguments
        first, is_stopped = by_key.get(key), call.status in (Status.PENDING, Status.DENIED)
        if first and (first is folded[-1] or (is_stopped and arguments)):
            first.request_ids.append(call.request_id)
        else:
            by_key[key] = FoldedCall(call, [call.request_id])
            folded.append(by_key[key])
    return folded[-limit:], len(folded) > limit or len(latest) == CALLS_SCANNED
