"""All that a decision may know beyond the policy and the call."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypeVar, cast

from reachgate.policy.approvals import Approval
from reachgate.policy.counter_key import CounterKey
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.policy.guard.origins import Origins
from reachgate.policy.provenance import ProvenanceLookup
from reachgate.policy.provenance.marks import Mark
from reachgate.policy.references import resolve
from reachgate.policy.users import User

T = TypeVar("T")


class Counter(NamedTuple):
    """The counter of a limit.

    Use is kept by operation and summed over `operations`, so a limit that is edited to another
    amount, or to match more operations, keeps what was already used.
    """

    key: CounterKey
    operations: Set[str]
    window: float | None
    """The seconds that a call counts for, in a sliding window."""


class Charge(NamedTuple):
    """An amount to add to a limit's counter."""

    counter: Counter
    operation: str
    amount: Decimal


@dataclass(frozen=True)
class Grant:
    """An allow rule that an owner gave for a while."""

    id: str
    agent_id: str
    operation: str
    rule: RuleSpec
    given_by: str
    reason: str
    created_at: datetime
    expires_at: datetime
    uses_left: int | None = None
    revoked_by: str | None = None
    waives: Mapping[str, str] = field(default_factory=dict)
    """What "always" approved: keyed digests, each with its words for people. Such a grant only
    stands in for an approval. Its rule allows nothing."""
    user: str | None = None
    """The id of the one user whom it is for."""
    run_id: str | None = None
    """The one run that it is for, with that run's child runs."""

    def is_for(self, user: User | None, run_ids: Collection[str]) -> bool:
        """Whether the grant applies in a run. `run_ids` are the ids of that run and its parents.

        An "always" is for the user of the call that was approved, or else for runs with no user.
        """
        is_for_anyone = self.user is None and not self.waives
        is_for_user = is_for_anyone or self.user == (user and user.id)
        return is_for_user and (self.run_id is None or self.run_id in run_ids)

    def is_live(self, now: datetime) -> bool:
        return self.revoked_by is None and self.uses_left != 0 and now < self.expires_at


Scope = Literal["agent", "operation", "run", "everything"]
CLOSED = "\0closed"
"""The suspension reason of a closed run. A reason that a person gives never has a NUL."""


class Suspension(NamedTuple):
    """A suspension of an agent, an operation, a run or everything, with who made it and why."""

    scope: Scope
    target: str
    by: str
    reason: str
    since: datetime


class History:
    """The history before a call, looked up as the rules need it. This base class is empty.

    The store answers from inside the admission's transaction; cases and backtests, from memory.
    """

    def suspensions(self) -> Sequence[Suspension]:
        """The suspensions of the call's agents, operation or run, or of everything."""
        return ()

    def grants(self, agent_id: str) -> Sequence[Grant]:
        """The agent's grants on the call's operation."""
        return ()

    def remembers(self, mark: Mark) -> bool | None:
        """Whether the run has this mark (see `provenance`). None if that cannot be known."""
        return False

    def origins(self) -> Origins:
        """Where the values that the run has seen came from."""
        return Origins()

    def is_waived(self, key: str) -> bool:
        """Whether a person has approved this cause of a hold, for the run or for always."""
        return False

    def has_waiving_grant(self, key: str) -> bool:
        """Whether a person has approved this cause of a hold for always."""
        return False

    def spent(self, counter: Counter) -> Decimal:
        return Decimal(0)

    def full_until(self, counter: Counter, calls: int) -> datetime | None:
        """When a sliding window that holds this many calls has room again. None if it has now."""
        return None

    def has_cached_result(self) -> bool:
        return False

    def approval(self) -> Approval | None:
        """The pending, approved or rejected request for this same call, unless it has expired."""
        return None

    def overruled(self) -> Approval | None:
        """An unexpired request about the same thing, which a person rejected or edited."""
        return None

    def held_calls(self) -> tuple[int, int]:
        """The number of held calls in this run, and the number for this agent."""
        return 0, 0


NO_HISTORY = History()


class GrantsOnlyHistory(History):
    """A history that knows only the given grants. Provenance is unknown in it."""

    def __init__(self, grants: Sequence[Grant], operation: str) -> None:
        self._grants = [grant for grant in grants if grant.operation == operation]

    def grants(self, agent_id: str) -> Sequence[Grant]:
        return [grant for grant in self._grants if grant.agent_id == agent_id]

    def remembers(self, mark: Mark) -> bool | None:
        return None


@dataclass(slots=True)
class Facts:
    """The time, the run and the history that a call is decided in."""

    now: datetime
    request: Sequence[str] = ()
    """The user's messages, oldest first."""
    context: Mapping[str, Any] = field(default_factory=dict)
    labels: Set[str] = frozenset()
    trace_id: str = ""
    """The root run, whose per-run counters its children share."""
    definition_changed: bool = False
    history: History = NO_HISTORY
    hidden_values: Set[str] = frozenset()
    """The values in the context that must not be stored, not even in a counter's key."""
    user: User | None = None
    known: dict[object, Any] | None = field(default=None, init=False, compare=False, repr=False)

    def resolve(self, reference: str) -> Any:
        """The value of a reference such as `context.tenant` or `user.id`. Raises Refused."""
        return resolve(reference, self.context, self.user)

    def once(self, key: object, work: Callable[["Facts"], T]) -> T:
        """Compute a value from these facts once, and reuse it for the rest of the call."""
        if self.known is None:
            self.known = {}
        if key not in self.known:
            self.known[key] = work(self)
        return cast(T, self.known[key])

    @property
    def provenance_lookup(self) -> ProvenanceLookup:
        return self.once(
            ProvenanceLookup, lambda facts: ProvenanceLookup(facts.request, facts.history.remembers)
        )
