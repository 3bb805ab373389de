"""The records of the trace: one class for each kind. `codec` reads and writes them.

A field that is `Erasable` can hold what a user, an agent or a tool said. It is stored apart from
the signed metadata. A field with a default is left out of the stored text while it is empty, so
every default is an empty value, and a new field with a default needs no new format version.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

from pydantic import SkipValidation, ValidateAs

from reachgate.base.enums import Reason, Status, Verdict
from reachgate.policy.approvals import ApprovalState, Transition
from reachgate.policy.facts import Scope
from reachgate.policy.people import Approvers
from reachgate.policy.resources import Resource

_T = TypeVar("_T")
Erasable = Annotated[_T, "erasable"]
# JSON already gives these their type, and pydantic checks abstract collections slowly.
_Texts = SkipValidation[Sequence[str]]
_Object = SkipValidation[Mapping[str, Any]]
_Resources = Annotated[Sequence[Resource], ValidateAs(list[Resource], list)]
_NOT_STORED = datetime.min.replace(tzinfo=UTC)

ERASED, EXPIRED, ARCHIVED = "erased", "expired", "archived"
"""Why a record or a run has no content."""
ERASED_NAME = "(erased)"
"""What stands in a record for a name that was erased."""


@dataclass(kw_only=True)
class Record:
    """The fields that any record can have. An id that its kind does not have is empty."""

    kind: ClassVar[str]
    position: int = 0
    """Its place in the trace. This and `at` are set by the store."""
    at: datetime = _NOT_STORED
    agent_id: str = ""
    run_id: str = ""
    trace_id: str = ""
    request_id: str = ""
    parent_request_id: str | None = None
    operation: str = ""
    erased: str = ""
    """Why its erasable fields were removed or never stored, if that is so."""


class CallProblem(NamedTuple):
    """Why a call could not be prepared for the rules."""

    reason: Reason
    message: str


class ShadowDecision(NamedTuple):
    """What the policy in shadow decided."""

    verdict: Verdict
    reason: Reason
    rule: str | None


@dataclass(kw_only=True)
class CallRecord(Record):
    """A call and its decision: all that is needed to show it, or to decide it again."""

    kind = "call"
    verdict: Verdict
    reason: Reason
    revision: str
    action: str | None = None
    owner: str | None = None
    """The operation's owner. None if the operation is not registered."""
    rules: _Texts = ()
    grants: _Texts = ()
    askers: _Texts = ()
    new_labels: _Texts = ()
    cost: Decimal = Decimal(0)
    approval_id: str | None = None
    shadow: ShadowDecision | None = None
    """Set only where the shadow's verdict differs."""
    observed: bool = False
    """No rule allowed the call: only `observe_until` did."""
    cached: bool = False
    external: bool = False
    """The caller runs the tool itself, with a ticket."""
    parts_left_out: bool = False
    """A folder had too many files to list in `resources`."""
    arguments: Erasable[_Object] = field(default_factory=dict)
    resolved_arguments: Erasable[_Object] = field(default_factory=dict)
    """The arguments that conditions saw in another form, such as a resolved path."""
    resources: Erasable[_Resources] = ()
    resource: Erasable[str | None] = None
    """The resource that decided."""
    redactions: Erasable[Mapping[str, Sequence[str]]] = field(default_factory=dict)
    """For each kind of redaction, the fields that lack their original value."""
    message: Erasable[str] = ""
    problem: Erasable[CallProblem | None] = None
    claimed_action: Erasable[str | None] = None
    claimed_agent: Erasable[str | None] = None
    prompted_by: Erasable[str | None] = None
    """The model's turn that asked for the call."""
    replaced: Erasable[_Texts] = ()
    """For an approved call: the arguments that differ from those which the agent sent."""
    encrypted_arguments: Erasable[str | None] = None
    """For a ticket or an `agents.ask`: the arguments with their credentials and personal data."""
    cache_key: Erasable[str | None] = None
    """For a ticket: the key under which its result will be cached."""

    @property
    def rule(self) -> str | None:
        return next(iter(self.rules), None)

    @property
    def checked(self) -> dict[str, Any]:
        """The arguments as conditions saw them."""
        return {**self.arguments, **self.resolved_arguments}

    @property
    def redacted(self) -> list[str]:
        """The redacted fields of every kind, such as `arguments.pin` or `resources`."""
        return sorted({path for paths in self.redactions.values() for path in paths})

    def is_redacted(self, argument: str, *, besides: Iterable[str] = ()) -> bool:
        """Whether a redacted field is this argument, lies within it, or holds it.

        Fields within the arguments `besides` do not count.
        """
        wanted = _prefix(f"arguments.{argument}")
        ignored = tuple(_prefix(f"arguments.{name}") for name in besides)
        paths = (path for path in map(_prefix, self.redacted) if not path.startswith(ignored))
        return any(path.startswith(wanted) or wanted.startswith(path) for path in paths)


def _prefix(path: str) -> str:
    return f"{path}.".replace("[]", "")


@dataclass(kw_only=True)
class OutcomeRecord(Record):
    """How an allowed call ended."""

    kind = "outcome"
    status: Status
    latency_ms: float
    reason: Reason | None = None
    """Set if the adapter denied or held the call while it ran."""
    retries: int = 0
    approval_id: str | None = None
    labels: _Texts = ()
    """The labels of resources that the adapter found while the call ran."""
    refunded: bool = False
    untrusted: bool = False
    """An agent reported the result, so it gives no provenance."""
    cached_from: str | None = None
    """The call whose stored result answered this one."""
    result_masked: bool = False
    redacted_kinds: _Texts = ()
    """The kinds of personal data that were redacted in the result or the message."""
    result_bytes: int = 0
    payload_digest: str | None = None
    message: Erasable[str] = ""


@dataclass(kw_only=True)
class RepeatRecord(Record):
    """A caller repeated the call `request_id` under an idempotency key."""

    kind = "repeat"


@dataclass(kw_only=True)
class RunRecord(Record):
    """A run opened."""

    kind = "run"
    labels: _Texts = ()
    ancestors: _Texts = ()
    askers: _Texts = ()
    standing: bool = False
    continues: str | None = None
    """The standing run whose counters it took over, when its user's groups or email changed."""
    request: Erasable[_Texts] = ()
    context: Erasable[_Object] = field(default_factory=dict)
    user: Erasable[_Object] = field(default_factory=dict)


@dataclass(kw_only=True)
class RequestRecord(Record):
    """The user added a message to a run."""

    kind = "request"
    text: Erasable[str] = ""


@dataclass(kw_only=True)
class LabelsRecord(Record):
    """A run gained labels. The record lists all that it has now."""

    kind = "labels"
    labels: _Texts


@dataclass(kw_only=True)
class CloseRecord(Record):
    """A run closed."""

    kind = "close"
    by: str


@dataclass(kw_only=True)
class ModelRecord(Record):
    """A model took a turn. Its text is a payload."""

    kind = "model"
    tokens: int
    payload_digest: str


@dataclass(kw_only=True)
class MessageRecord(Record):
    """One agent sent another a task or an answer. Its text is a payload."""

    kind = "message"
    type: str
    sender: str
    recipient: str
    parent_id: str | None
    payload_digest: str


@dataclass(kw_only=True)
class ApprovalRecord(Record):
    """An approval was requested, or changed its state."""

    kind = "approval"
    id: str
    state: ApprovalState
    action: Transition | None = None
    """None for the request itself."""
    by: str | None = None
    approvers: Approvers = ()
    expires_at: datetime | None = None
    claims: Erasable[_Object] = field(default_factory=dict)
    """By name, what the provider said of those who answered after a single sign-on."""
    reason: Erasable[str] = ""
    arguments: Erasable[_Object] = field(default_factory=dict)
    """For an edit: the call's new arguments."""


@dataclass(kw_only=True)
class GrantRecord(Record):
    """A person gave a grant."""

    kind = "grant"
    id: str
    by: str
    expires_at: datetime
    uses: int | None
    for_run: str | None = None
    for_user: Erasable[str | None] = None
    rule: Erasable[_Object] = field(default_factory=dict)
    waives: Erasable[_Object] = field(default_factory=dict)
    reason: Erasable[str] = ""


@dataclass(kw_only=True)
class RevokeRecord(Record):
    """A person revoked a grant."""

    kind = "revoke"
    id: str
    by: str


@dataclass(kw_only=True)
class SuspendRecord(Record):
    """A person suspended an agent, an operation, a run or everything."""

    kind = "suspend"
    scope: Scope
    target: str
    by: str
    reason: Erasable[str] = ""


@dataclass(kw_only=True)
class ResumeRecord(Record):
    """A person lifted a suspension."""

    kind = "resume"
    scope: Scope
    target: str
    by: str


@dataclass(kw_only=True)
class KeyRecord(Record):
    """A key was created or revoked."""

    kind = "key"
    id: str
    action: str
    key_kind: str
    name: str
    issuer_id: str | None = None
    expires_at: datetime | None = None
    limits: _Object = field(default_factory=dict)
    """For a limited host key: its `agents`, and `can_approve`."""
    note: Erasable[str] = ""


@dataclass(kw_only=True)
class LoginRecord(Record):
    """A tool's login was connected or revoked."""

    kind = "login"
    action: str
    tool: str
    by: str = ""
    """Empty if the user did it."""
    user: Erasable[str] = ""
    """Empty for a shared login."""


@dataclass(kw_only=True)
class SignInRecord(Record):
    """A person signed in to the console."""

    kind = "sign_in"
    name: str
    method: str
    """`key`, `link` or `provider`."""
    key_id: str
    """The key that the session lives and ends with."""
    claims: Erasable[_Object] = field(default_factory=dict)
    """What the provider said: `issuer`, `subject` and `groups`."""


@dataclass(kw_only=True)
class PublicationRecord(Record):
    """A publication was created, or changed its state."""

    kind = "publication"
    id: str
    action: str
    by: str
    state: str
    revision: str
    author: str
    commit: str | None = None
    base: str | None = None
    approvers: Approvers = ()
    approved_by: _Texts = ()
    restores: str | None = None
    origin: str = ""
    baseline: str | None = None
    follows: str | None = None
    claims: Erasable[_Object] = field(default_factory=dict)
    note: Erasable[str] = ""
    comment: Erasable[str] = ""


@dataclass(kw_only=True)
class ErasureRecord(Record):
    """The erasure of a person began, or finished. It does not say who that is."""

    kind = "erasure"
    id: str
    action: str
    """`begin` or `finish`."""
    by: str
    subject: str
    """What the runs were chosen by: `user`, or names of the context such as `context.customer`."""
    subject_digest: str
    runs: int
    reason: Erasable[str] = ""


@dataclass(kw_only=True)
class RemovalRecord(Record):
    """Earlier records of its chain lost their content, through an erasure or through retention."""

    kind = "removal"
    cause: str
    """`erased` or `expired`."""
    erasure_id: str | None = None
    digests: _Object = field(default_factory=dict)
    """By its number in the chain, the digest of what is left of each record."""
    ends_run: bool = False
    """Nothing is left of what the root run and its children said and saw."""


@dataclass(kw_only=True)
class ArchiveRecord(Record):
    """Whole runs were moved from the database to a file."""

    kind = "archive"
    name: str
    sha256: str
    by: str
    runs: int
    records: int
    last_at: datetime
    """The time of the file's last call, or other activity."""
    spans_digest: str


@dataclass(kw_only=True)
class RotationRecord(Record):
    """The chain key was replaced. This is the first record that the new key signs."""

    kind = "rotation"
    by: str
    fingerprint: str
    previous_fingerprint: str


@dataclass(kw_only=True)
class ChainRecord(Record):
    """The directory lists a new chain."""

    kind = "chain"
    name: str
