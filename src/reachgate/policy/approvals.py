"""An approval request, its states, and the transitions between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from reachgate.policy.guard.concerns import Concern
from reachgate.policy.people import Approvers, Claims, People
from reachgate.policy.users import User


class ApprovalState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    USED = "used"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"

    @property
    def is_open(self) -> bool:
        """Whether the request's call can still run."""
        return self in (ApprovalState.PENDING, ApprovalState.APPROVED)


class Transition(StrEnum):
    SIGN = "sign"
    """One approver agrees, and another is still needed."""
    APPROVE = "approve"
    REJECT = "reject"
    REOPEN = "reopen"
    """The rules or the people have changed, and those who agreed are no longer enough."""
    USE = "use"
    RESTORE = "restore"
    """The call that used it could not run, as its tool was not connected."""
    EXPIRE = "expire"
    EDIT = "edit"
    """An approver changed the arguments. Those who agreed to the old ones must agree again."""
    WITHDRAW = "withdraw"
    """Its run was closed, or its call no longer needs it."""


TRANSITIONS = {
    (ApprovalState.PENDING, Transition.SIGN): ApprovalState.PENDING,
    (ApprovalState.PENDING, Transition.APPROVE): ApprovalState.APPROVED,
    (ApprovalState.PENDING, Transition.REJECT): ApprovalState.REJECTED,
    (ApprovalState.PENDING, Transition.REOPEN): ApprovalState.PENDING,
    (ApprovalState.PENDING, Transition.EXPIRE): ApprovalState.EXPIRED,
    (ApprovalState.PENDING, Transition.EDIT): ApprovalState.PENDING,
    (ApprovalState.PENDING, Transition.WITHDRAW): ApprovalState.WITHDRAWN,
    (ApprovalState.APPROVED, Transition.WITHDRAW): ApprovalState.WITHDRAWN,
    (ApprovalState.APPROVED, Transition.USE): ApprovalState.USED,
    (ApprovalState.APPROVED, Transition.REJECT): ApprovalState.REJECTED,
    (ApprovalState.APPROVED, Transition.REOPEN): ApprovalState.PENDING,
    (ApprovalState.APPROVED, Transition.EXPIRE): ApprovalState.EXPIRED,
    (ApprovalState.USED, Transition.RESTORE): ApprovalState.APPROVED,
}


@dataclass(frozen=True)
class Approval:
    """A held call, with all that an approver needs in order to judge it."""

    id: str
    state: ApprovalState
    agent_id: str
    operation: str
    arguments: Mapping[str, Any]
    resources: Sequence[str]
    request: Sequence[str]
    context: Mapping[str, Any]
    rule: str | None
    why: str
    approvers: Approvers
    run_id: str
    trace_id: str
    request_id: str
    created_at: datetime
    expires_at: datetime
    approved_by: Sequence[str] = ()
    rejected_by: str | None = None
    reason: str = ""
    user: User | None = None
    """The person whom the call was made for."""
    concerns: Sequence[Concern] = ()
    """The guard's reasons for holding the call. `why` ends with them, as sentences."""
    waives: Mapping[str, str] = field(default_factory=dict)
    """What "always" would approve of the rules' ask: a keyed digest, with its words for people."""
    claims: Mapping[str, Claims] = field(default_factory=dict)
    """By name, what the provider said of those who answered after a single sign-on."""
    edited: Mapping[str, Any] = field(default_factory=dict)
    """The arguments that approvers changed, each with the value that the agent gave it."""
    edited_by: str | None = None
    version: int = 0
    """The number of edits so far."""
    used_by: str | None = None
    """The `request_id` under which the call was let through."""
    earlier_arguments: Mapping[str, Any] = field(default_factory=dict)
    """For a retry: what the agent asked for in the call that an approver rejected or changed."""
    earlier_reason: str = ""
    """What that approver said."""
    warning: str = ""
    """Only in the answer to `approve`: why the call would be refused now all the same."""

    def still_needed(self, people: People, approvers: Approvers | None = None) -> Approvers:
        """The approvals that are missing: of `approvers`, or else of those that it asked for."""
        wanted = self.approvers if approvers is None else approvers
        return people.including(self.claims).still_needed(wanted, self.approved_by, self.user)
