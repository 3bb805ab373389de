"""The backtest's state: runs, labels, marks and history, as a candidate would have made them.

Where the trace cannot tell, the state keeps both what is certain and what is possible.
"""

import dataclasses
from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from reachgate.base.enums import Reason, Verdict
from reachgate.base.units import EVER
from reachgate.base.values import canonical
from reachgate.control.backtest.comparison import RunInputs, Sameness
from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.policy.call import Call
from reachgate.policy.facts import Charge, Counter, Grant, Suspension
from reachgate.policy.guard.origins import Origins, ResultSource, RunIndex
from reachgate.policy.memory import InMemoryCounters, InMemoryHistory
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.provenance.marks import Mark, MarkKind
from reachgate.policy.references import resolve
from reachgate.policy.retries import retry_keys
from reachgate.policy.users import User
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import CallRecord
from reachgate.store.tables import approvals, waivers

# The open questions besides a `Mark`. Each is also the reason that a call is undetermined.
CACHE = "it is not known whether the cache would have held an answer"
LIMITS = "its limits depend on earlier calls that may or may not have run"
GRANTS = "earlier calls that may or may not have run could have used up a grant"
APPROVED = "an approval of the same call would have been requested or used at another time"
REJECTED = "a rejection of the same call may or may not have happened"
OVERRULED = "an approver may or may not have rejected or edited a similar call"
UNTRUSTED_TEXT = "the guard would have read an earlier result, which is not known whole"
VOUCHED = "an earlier result, which is not known whole, may have given the guard its values"

ANY_AMOUNT = Decimal(10**30)
_LONGEST = defaultdict(
    lambda: timedelta(hours=1),
    {4: timedelta(days=367), 7: timedelta(days=32), 10: timedelta(hours=25)},
)
"""How long a year, a month, a day or else an hour can be, by the length of the period's name."""


class LabelDrift(NamedTuple):
    """How a run's labels under the candidate differ from those that it really had."""

    extra: Set[str] = frozenset()
    missing: Set[str] = frozenset()
    possible: Set[str] = frozenset()


@dataclass
class RebuiltRun:
    """A run as the candidate would have had it."""

    trace: "RebuiltTrace"
    trace_id: str
    agent_id: str
    context: Mapping[str, Any]
    original_context: Mapping[str, Any]
    user: User | None
    lineage: Sequence[str]
    askers: Sequence[str]
    parent_request_id: str | None
    standing: str | None
    recorded: set[str]
    """The labels that the run really had."""
    labels: set[str]
    possible_labels: set[str] = field(default_factory=set)
    is_certain: bool = True
    """False if the call that opened it may not have run."""
    unexplained: set[str] = field(default_factory=set)
    """Recorded labels whose cause is not known yet: its own next call, or another run."""
    marks: set[str] = field(default_factory=set)
    possible_marks: set[str] = field(default_factory=set)
    unknown_results: set[str] = field(default_factory=set)
    """Operations with a result that was pruned, or that only the candidate would have allowed."""
    unknown_arguments: set[str] = field(default_factory=set)
    """Operations that succeeded with masked arguments."""
    index: RunIndex = field(default_factory=RunIndex)
    """What the candidate's guard has observed."""
    unobserved: ResultSource | None = None
    """A call that the guard would have observed, and whose whole result is not known."""
    waived: set[str] = field(default_factory=set)
    lost_entries: Set[str] = frozenset()
    """The context's entries that were masked, and whose original values were not kept."""
    is_erased: bool = False

    @property
    def original(self) -> tuple[Sequence[str], Mapping[str, Any]]:
        """The user's messages so far, and the context, with nothing masked."""
        return self.trace.original_request[: self.trace.messages_sent], self.original_context

    def resolve(self, reference: str) -> Any:
        return resolve(reference, self.original_context, self.user)

    @property
    def drift(self) -> LabelDrift:
        missing = self.recorded - self.labels - self.unexplained
        return LabelDrift(self.labels - self.recorded, missing, self.possible_labels - self.labels)

    def is_as_recorded(self, read: RunInputs) -> bool:
        """Whether rules that read this much find the run as it really was."""
        if read.calls and self.trace.has_diverged:
            return False
        return not read.labels or all(map(read.labels.isdisjoint, self.drift))

    def add_labels(
        self, labels: Set[str], possible: Set[str] = frozenset(), *, is_certain: bool
    ) -> None:
        (self.labels if is_certain else self.possible_labels).update(labels)
        self.possible_labels |= possible


@dataclass
class RebuiltCall:
    """A recorded call, as the candidate would have had it."""

    record: CallRecord
    call: Call
    run: RebuiltRun
    past: Policy
    same: Sameness
    is_filtered_as_before: bool
    """Whether its adapter gets the same answers from the rules."""
    is_no_more_restricted: bool
    """Whether its adapter can refuse nothing that it let run."""
    is_unprepared: bool = False
    """Whether its arguments or resources under the candidate are not known."""
    is_certain: bool = True
    """False if it may or may not run."""
    is_reported: bool = False
    charges: Sequence[Charge] = ()
    used_grants: Sequence[str] = ()

    @property
    def agents(self) -> tuple[str, ...]:
        return self.record.agent_id, *self.record.askers

    @property
    def past_operation(self) -> Operation | None:
        return self.past.registry.operations.get(self.record.operation)

    @property
    def approval_key(self) -> str:
        user = self.run.user and self.run.user.fields()
        return canonical([self.agents, self.record.operation, self.record.arguments, user])

    @property
    def retry_scope(self) -> str:
        """What a call and its retries have in common, besides their arguments."""
        user = self.run.user and self.run.user.id
        return canonical([self.agents, self.record.operation, self.run.original_context, user])

    @property
    def subject(self) -> str | None:
        """What it is about, or None if the record does not tell."""
        is_known = self.call.operation and not (self.record.redactions or self.is_unprepared)
        return retry_keys(self.call).subject if is_known else None


class RebuiltRequest(NamedTuple):
    """An approval request that the candidate may have opened too."""

    id: str
    scope: str
    subject: str | None
    is_certain: bool


@dataclass
class RebuiltTrace:
    """A root run and its children, kept until their last record."""

    end: int
    messages_sent: int = 0
    original_request: Sequence[str] = ()
    """All of the user's messages, unmasked. The first `messages_sent` had been sent by then."""
    runs: dict[str, RebuiltRun] = field(default_factory=dict)
    admitted: dict[str, RebuiltCall] = field(default_factory=dict)
    """The calls that wait for their outcome."""
    has_diverged: bool = False
    """Whether a verdict or a result in it may differ from the recorded one."""
    has_lost_charges: bool = False

    def inherit_labels(self, run: RebuiltRun, own: Set[str] = frozenset()) -> None:
        """Add the labels that came from other runs, unless the candidate gives them to no run."""
        if passed := run.unexplained - own:
            held, dropped, possible = set[str](), set[str](), set[str]()
            for other in self.runs.values():
                (held if other.is_certain else possible).update(other.labels)
                dropped |= other.drift.missing if other.is_certain else other.recorded
                possible |= other.possible_labels
            run.add_labels(passed - (dropped - held), passed & possible, is_certain=True)
        run.unexplained.clear()

    def pass_answer_labels(self, rebuilt: RebuiltCall) -> None:
        """Give a run the labels of the runs whose answer or output its call returned."""
        run, resources = rebuilt.run, rebuilt.call.resources
        for other in self.runs.values():
            read = any((r.type, r.name) == ("output", other.agent_id) for r in resources)
            if read or other.parent_request_id == rebuilt.record.request_id:
                labels = other.drift.extra | (other.labels & run.recorded)
                is_certain = rebuilt.is_certain and other.is_certain
                run.add_labels(labels, other.possible_labels, is_certain=is_certain)

    def share_new_labels(self, run: RebuiltRun) -> None:
        """Note that a team may pass on any label that only the candidate gives."""
        for other in self.runs.values():
            run.possible_labels |= other.drift.extra | other.possible_labels


class SharedState:
    """What outlasts a run: counters, grants and approvals."""

    def __init__(self) -> None:
        self.least, self.most = InMemoryCounters(), InMemoryCounters()
        """The counters of the calls that certainly ran, and of all that may have."""
        self.grants = defaultdict[str, dict[str, Grant]](dict)
        self.possible_uses = Tally[str]()
        """By grant: the calls that may or may not have used it."""
        self.unsure_approvals: dict[str, str] = {}
        """By `approval_key`: an approval that the candidate would have treated in another way."""
        self.requests: dict[str, RebuiltRequest] = {}
        self.overruled = defaultdict[str, list[tuple[RebuiltRequest, Approval]]](list)
        """By `retry_scope`: the requests that a person has rejected or edited so far."""
        self.diverged: set[str] = set()
        """The agents and operations whose counters or grants may differ from the real ones."""
        self.archived_until: datetime | None = None
        self._lost: dict[str, datetime] = {}
        """By agent and by operation: the time of the last call whose charges are not known."""

    def lose_charges(self, run: RebuiltRun, at: datetime, names: Sequence[str]) -> None:
        run.trace.has_lost_charges = True
        self._lost.update(dict.fromkeys(names, at))

    def may_lack_charges(self, counter: Counter, run: RebuiltRun, now: datetime) -> bool:
        """Whether calls that were erased or archived may have counted against this counter."""
        key = counter.key
        if key.period == key.run_period(run.trace_id):
            return run.trace.has_lost_charges
        span = timedelta(seconds=counter.window) if counter.window else _LONGEST[len(key.period)]
        span = timedelta.max if key.period == EVER else span
        names = counter.operations if key.is_shared else [key.agent_id]
        times = (self.archived_until, *map(self._lost.get, names))
        return any(at is not None and now - at < span for at in times)

    def give_back_grants(self, call: Call, used: Sequence[str]) -> None:
        for given in (self.grants[id] for id in (call.agent_id, *call.askers)):
            for grant in filter(None, map(given.get, used)):
                if grant.uses_left is not None:
                    given[grant.id] = dataclasses.replace(grant, uses_left=grant.uses_left + 1)

    def use_grants(self, call: Call, used: Sequence[str] | None) -> None:
        """Count the uses of these grants. None means that the call may have used any."""
        for given in (self.grants[id] for id in (call.agent_id, *call.askers)):
            for grant in [each for each in given.values() if each.operation == call.name]:
                if used is None:
                    self.possible_uses[grant.id] += 1
                elif grant.id in used and grant.uses_left:
                    given[grant.id] = dataclasses.replace(grant, uses_left=grant.uses_left - 1)


class RebuiltHistory(InMemoryHistory):
    """A call's history. Approvals and suspensions are taken as the record shows them.

    Where the record has no answer, it returns the given guess and notes the question.
    """

    def __init__(self, tx: Transaction, shared: SharedState, rebuilt: RebuiltCall) -> None:
        super().__init__(shared.least, rebuilt.run.marks, rebuilt.record.at)
        self.guesses: dict[str, bool] = {}
        self._tx, self._shared, self._rebuilt = tx, shared, rebuilt
        self._run, self._record = rebuilt.run, rebuilt.record
        self._call, self._past, self._reason = rebuilt.call, rebuilt.past, rebuilt.record.reason

    def spent(self, counter: Counter) -> Decimal:
        least, most = super().spent(counter), self._shared.most.spent(counter)
        if self._shared.may_lack_charges(counter, self._run, self._record.at):
            most = ANY_AMOUNT
        return most if most != least and self.guess(LIMITS) else least

    def full_until(self, counter: Counter, calls: int) -> datetime | None:
        least = super().full_until(counter, calls)
        most = self._shared.most.full_until(counter, calls, self._record.at)
        if self._shared.may_lack_charges(counter, self._run, self._record.at):
            most = self._record.at + timedelta(seconds=counter.window or 0)
        return least or (most if most and self.guess(LIMITS) else None)

    def suspensions(self) -> Sequence[Suspension]:
        record = self._record
        if self._reason == Reason.AGENT_SUSPENDED:
            return [Suspension("agent", record.agent_id, "", "", record.at)]
        if (
            self._reason == Reason.DISABLED
            and self._past.registry.operations[record.operation].active
        ):
            return [Suspension("operation", record.operation, "", "", record.at)]
        return ()

    def grants(self, agent_id: str) -> Sequence[Grant]:
        given, uses = self._shared.grants[agent_id].values(), self._shared.possible_uses
        return [
            grant
            for grant in given
            if self._applies(grant)
            and not (0 < (grant.uses_left or 0) <= uses[grant.id] and self.guess(GRANTS))
        ]

    def _applies(self, grant: Grant) -> bool:
        run = self._run
        return grant.operation == self._call.name and grant.is_for(run.user, run.lineage)

    def remembers(self, mark: Mark) -> bool | None:
        if super().remembers(mark):
            return True
        run = self._run
        unknowns = {MarkKind.VALUE: run.unknown_results, MarkKind.SUCCESS: run.unknown_arguments}
        unknown = mark.operation in unknowns.get(mark.kind, ())
        return (unknown or mark in run.possible_marks) and self.guess(mark)

    def origins(self) -> Origins:
        runs = {id(run): run for run in (self._run, *self._run.trace.runs.values())}.values()
        indexes = [run.index for run in runs]
        if (lost := self._unobserved) and self.guess(UNTRUSTED_TEXT):
            indexes.append(RunIndex.unknown(lost.request_id, lost.operation))
        return Origins(indexes)

    def is_waived(self, key: str) -> bool:
        if waivers.digest(self._tx, key) in self._run.waived or self.has_waiving_grant(key):
            return True
        return self._unobserved is not None and self.guess(VOUCHED)

    def has_waiving_grant(self, key: str) -> bool:
        digest, now = waivers.digest(self._tx, key), self._record.at
        given = self._shared.grants[self._call.agent_id].values()
        live = (each for each in given if self._applies(each) and each.is_live(now))
        return any(digest in grant.waives for grant in live)

    @property
    def _unobserved(self) -> ResultSource | None:
        return next(
            (run.unobserved for run in self._run.trace.runs.values() if run.unobserved), None
        )

    def has_cached_result(self) -> bool:
        over = self._reason in (Reason.RATE_LIMITED, Reason.BUDGET_EXHAUSTED)
        is_recorded = self._record.cached or (over and self._past.caches(self._call))
        if is_recorded and self._shared.diverged.isdisjoint(self._rebuilt.agents):
            return self._record.cached
        return self.guess(CACHE)

    def approval(self) -> Approval | None:
        states = {Verdict.ALLOW: ApprovalState.APPROVED, Verdict.ASK: ApprovalState.PENDING}
        id, state = self._record.approval_id, states.get(self._record.verdict)
        if unsure := self._shared.unsure_approvals.get(self._rebuilt.approval_key):
            id, state = unsure, ApprovalState.PENDING
            if self.guess(APPROVED):
                state = ApprovalState.APPROVED
            elif approvals.get(self._tx, id).state is ApprovalState.REJECTED and self.guess(
                REJECTED
            ):
                state = None
        if id is None:
            return None
        return dataclasses.replace(
            approvals.get(self._tx, id), state=state or ApprovalState.REJECTED
        )

    def overruled(self) -> Approval | None:
        if not self._shared.overruled:
            return None
        subject = self._rebuilt.subject
        for request, approval in reversed(
            self._shared.overruled.get(self._rebuilt.retry_scope, ())
        ):
            is_known = None not in (subject, request.subject)
            if approval.expires_at <= self._record.at or (is_known and subject != request.subject):
                continue
            if (is_known and request.is_certain) or self.guess(OVERRULED):
                return approval
        return None

    def held_calls(self) -> tuple[int, int]:
        rule = self._record.rule or ""
        if self._reason != Reason.RATE_LIMITED or "#limit" in rule:
            return 0, 0
        maximum = self._past.settings.approvals
        return maximum.max_pending_per_run, maximum.max_pending_per_agent

    def guess(self, question: str) -> bool:
        return self.guesses.setdefault(question, False)
