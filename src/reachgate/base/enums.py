"""The fixed words of the public contract. Each compares equal to its string."""

from enum import StrEnum


class Action(StrEnum):
    READ = "read"
    WRITE = "write"
    EXECUTE = "execute"


class Verdict(StrEnum):
    """What a rule asks for (its effect), and what a decision says."""

    ALLOW = "allow"
    DENY = "deny"
    ASK = "ask"


ALLOW, DENY, ASK = Verdict
"""For the decision's inner loops: on Python 3.11, `Verdict.ALLOW` costs as much as a call."""


class Reason(StrEnum):
    """Why a call was decided as it was, in the order of the steps that give each."""

    UNKNOWN_AGENT = "unknown_agent"
    AGENT_SUSPENDED = "agent_suspended"
    NOT_REGISTERED = "not_registered"
    DISABLED = "disabled"
    DEFINITION_CHANGED = "definition_changed"
    ACTION_MISMATCH = "action_mismatch"
    INVALID_ARGUMENTS = "invalid_arguments"
    OUTSIDE_ROOT = "outside_root"
    PROTECTED = "protected"
    DENIED_BY_RULE = "denied_by_rule"
    NO_MATCHING_ALLOW = "no_matching_allow"
    NOT_CONNECTED = "not_connected"
    LOGIN_UNAVAILABLE = "login_unavailable"
    RATE_LIMITED = "rate_limited"
    BUDGET_EXHAUSTED = "budget_exhausted"
    NEEDS_APPROVAL = "needs_approval"
    APPROVAL_REJECTED = "approval_rejected"
    APPROVAL_EXPIRED = "approval_expired"
    APPROVAL_WITHDRAWN = "approval_withdrawn"
    STORE_UNAVAILABLE = "store_unavailable"
    ALLOWED = "allowed"


NO_TOKEN = (Reason.NOT_CONNECTED, Reason.LOGIN_UNAVAILABLE)
"""The reasons of a call whose tool's login gave it no token."""


class Status(StrEnum):
    """How a call ended."""

    DONE = "done"
    DENIED = "denied"
    PENDING = "pending"
    FAILED = "failed"
    UNKNOWN = "unknown"
