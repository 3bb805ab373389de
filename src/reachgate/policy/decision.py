"""The decision about one call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reachgate.base.enums import Reason, Verdict
from reachgate.policy.always import RuleWaiver
from reachgate.policy.approvals import Approval
from reachgate.policy.facts import Charge
from reachgate.policy.guard.concerns import Concern
from reachgate.policy.people import Approvers
from reachgate.policy.resources import Resource

OBSERVED = "observe_until"
"""The rule of a call that passed only because its agent is under observation."""
ALWAYS = "always"
"""The first rule of a call that rules would hold, had a person not approved it for always."""
RETRY = "retry"
"""The rule of a call that is held because a person rejected or edited a similar one."""


@dataclass(slots=True)
class Decision:
    """The verdict on a call, with its reason and what the admission must do about it."""

    verdict: Verdict
    reason: Reason
    message: str
    """The text for the model: what failed, and what it may do instead."""
    arguments: Mapping[str, Any]
    rules: Sequence[str] = ()
    """The ids of the rules, limits or grants that decided."""
    resource: Resource | None = None
    """The resource that decided."""
    retry_after: float | None = None
    """The seconds until a limit admits the call."""

    # What the admission must now do.
    charges: Sequence[Charge] = ()
    labels: frozenset[str] = frozenset()
    grants: Sequence[str] = ()
    """The grants that the call uses once each."""
    cached: bool = False
    """Whether the last stored result answers the call, so that nothing runs."""
    approval: Approval | None = None
    """The request that the call waits on, or, if it is allowed, uses up."""
    approvers: Approvers = ()
    why_held: str = ""
    """The reason for holding the call, as the approvers read it."""
    concerns: Sequence[Concern] = ()
    """The guard's reasons, which `why_held` does not repeat."""
    waiver: RuleWaiver | None = None
    """What the answer "always" would cover, if rules hold the call."""

    @property
    def rule(self) -> str | None:
        return self.rules[0] if self.rules else None
