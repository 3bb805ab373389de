"""What else a proposed grant would have admitted, had it been there."""

from datetime import timedelta
from typing import NamedTuple

from reachgate.base.enums import Reason, Verdict
from reachgate.gateway.proposals import Proposal, obstacle_to
from reachgate.policy.policy import Policy
from reachgate.store import browsing, calls
from reachgate.store.browsing import Search, VisibilityScope
from reachgate.store.calls import RecordedCall
from reachgate.store.engine.transaction import Transaction

LOOK_BACK = timedelta(days=30)
MOST_TRIED = 200


class Admitted(NamedTuple):
    tried: int
    """The agent's latest other calls on that operation that were refused or held."""
    calls: list[RecordedCall]
    """Newest first."""


def also_admitted(tx: Transaction, policy: Policy, proposal: Proposal, besides: str) -> Admitted:
    """Each call is put to today's rules with the grant among them. Uses and limits are left out."""
    operation = policy.registry.operations[proposal.operation]
    sight, since = VisibilityScope((), [operation.name]), tx.now - LOOK_BACK
    stopped = [
        calls.get(tx, id)
        for verdict in (Verdict.DENY, Verdict.ASK)
        for id in browsing.find_calls(
            tx, sight, Search("", proposal.agent, verdict), MOST_TRIED + 1, since=since
        )
        if id != besides
    ]
    tried = sorted(stopped, key=lambda call: -call.position)[:MOST_TRIED]
    return Admitted(
        len(tried),
        [
            call
            for call in tried
            if wants_grant(call)
            and set(call.decided.askers) <= policy.agents.keys()
            and obstacle_to(tx, policy, operation, call, proposal) is None
        ],
    )


def wants_grant(call: RecordedCall) -> bool:
    """Whether all that it lacked may have been an allow."""
    reasons = Reason.NO_MATCHING_ALLOW, Reason.NEEDS_APPROVAL
    return call.decided.reason in reasons and not call.decided.problem
