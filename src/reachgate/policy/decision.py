"""What `decide` answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reachgate.base.enums import Reason, Verdict
from reachgate.policy.approvals import Approval
from reachgate.policy.facts import Charge
from reachgate.policy.people import Approvers
from reachgate.policy.resources import Resource

OBSERVED = "observe_until"
"""The rule of a call that passed only because its agent is under observation."""


@dataclass(slots=True)
class Decision:
    verdict: Verdict
    reason: Reason
    message: str
    """For the model: what failed, and what it may do instead."""
    arguments: Mapping[str, Any]
    rules: Sequence[str] = ()
    """The ids of the rules, limits or grants that decided."""
    resource: Resource | None = None
    """The resource that decided."""
    retry_after: float | None = None
    """Seconds until a limit has room."""

    # What the admission must now do.
    charges: Sequence[Charge] = ()
    labels: frozenset[str] = frozenset()
    grants: Sequence[str] = ()
    """The grants that it uses once."""
    cached: bool = False
    """Answer from the last stored result, and run nothing."""
    approval: Approval | None = None
    """The request that the call waits on, or, if it is allowed, uses up."""
    approvers: Approvers = ()
    why_held: str = ""
    """For the approvers."""

    @property
    def rule(self) -> str | None:
        return self.rules[0] if self.rules else None
