"""The backtest's state: runs, labels, marks and history, as a candidate would have made them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reachgate.base.enums import Reason, Verdict
from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.policy.call import Call
from reachgate.policy.facts import Charge, Grant, Suspension
from reachgate.policy.memory import InMemoryCounters, InMemoryHistory
from reachgate.policy.policy import Policy
from reachgate.policy.provenance.marks import Mark, MarkKind
from reachgate.store.records.kinds import CallRecord

CACHE = "cache"
"""The question whether the cache had an answer. Every other open question is a `Mark`."""


class LabelDrift(NamedTuple):
    """How a run's labels under the candidate differ from those that it really had."""

    extra: Set[str] = frozenset()
    missing: Set[str] = frozenset()


@dataclass
class RebuiltRun:
    trace: "RebuiltTrace"
    trace_id: str
    agent_id: str
    context: Mapping[str, Any]
    true_context: Mapping[str, Any]
    askers: Sequence[str]
    parent_request_id: str | None
    standing: str | None
    recorded: set[str]
    """The labels that the run really had."""
    labels: set[str]
    unexplained: set[str] = field(default_factory=set)
    """Recorded labels whose cause is not known yet: its own next call, or another run."""
    marks: set[str] = field(default_factory=set)
    possible_marks: set[str] = field(default_factory=set)
    unknown_results: set[str] = field(default_factory=set)
    """Operations with a result that was pruned, or that only the candidate would have allowed."""
    unknown_arguments: set[str] = field(default_factory=set)
    """Operations that succeeded with masked arguments."""
    lost_entries: Set[str] = frozenset()
    """The context's entries that were masked, and whose true values were not kept."""

    @property
    def true(self) -> tuple[Sequence[str], Mapping[str, Any]]:
        """The user's messages so far, and the context, with nothing masked."""
        return self.trace.true_request[: self.trace.messages_sent], self.true_context

    @property
    def drift(self) -> LabelDrift:
        return LabelDrift(
            self.labels - self.recorded, self.recorded - self.labels - self.unexplained
        )


@dataclass
class RebuiltTrace:
    """A root run and its children, kept until their last record."""

    end: int
    messages_sent: int = 0
    true_request: Sequence[str] = ()
    """All of the user's messages, unmasked. The first `messages_sent` had been sent by then."""
    runs: dict[str, RebuiltRun] = field(default_factory=dict)
    admitted: dict[str, tuple[Call, Sequence[Charge], CallRecord]] = field(default_factory=dict)
    """The calls that wait for their outcome."""

    def inherit_labels(self, run: RebuiltRun, own: Set[str] = frozenset()) -> None:
        """Add the labels that came from other runs, unless the candidate gives them to no run."""
        if passed := run.unexplained - own:
            held = set[str]().union(*(other.labels for other in self.runs.values()))
            dropped = set[str]().union(*(other.drift.missing for other in self.runs.values()))
            run.labels |= passed - (dropped - held)
        run.unexplained.clear()


class RebuiltHistory(InMemoryHistory):
    """A call's history. Approvals and suspensions are taken as the record shows them.

    Where the record has no answer, it returns the given guess and notes the question.
    """

    def __init__(
        self,
        counters: InMemoryCounters,
        run: RebuiltRun,
        record: CallRecord,
        call: Call,
        past: Policy,
        grants: Mapping[str, Mapping[str, Grant]],
        find_approval: Callable[[str], Approval],
    ) -> None:
        super().__init__(counters, run.marks, record.at)
        self.guesses: dict[str, bool] = {}
        self._run, self._record, self._call, self._past = run, record, call, past
        self._grants, self._find_approval = grants, find_approval
        self._reason = record.reason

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
        given = self._grants.get(agent_id, {}).values()
        return [grant for grant in given if grant.operation == self._call.name]

    def remembers(self, mark: Mark) -> bool | None:
        if super().remembers(mark):
            return True
        run = self._run
        unknowns = {MarkKind.VALUE: run.unknown_results, MarkKind.SUCCESS: run.unknown_arguments}
        unknown = mark.operation in unknowns.get(mark.kind, ())
        return (unknown or mark in run.possible_marks) and self._guess(mark)

    def has_cached_result(self) -> bool:
        if self._record.cached:
            return True
        over = self._reason in (Reason.RATE_LIMITED, Reason.BUDGET_EXHAUSTED)
        return not (over and self._past.caches(self._call)) and self._guess(CACHE)

    def approval(self) -> Approval | None:
        if (id := self._record.approval_id) is None:
            return None
        state = {Verdict.ALLOW: ApprovalState.APPROVED, Verdict.ASK: ApprovalState.PENDING}.get(
            self._record.verdict, ApprovalState.REJECTED
        )
        return dataclasses.replace(self._find_approval(id), state=state)

    def pending_approvals(self) -> tuple[int, int]:
        rule = self._record.rule or ""
        if self._reason != Reason.RATE_LIMITED or "#limit" in rule:
            return 0, 0
        maximum = self._past.settings.approvals
        return maximum.max_pending_per_run, maximum.max_pending_per_agent

    def _guess(self, question: str) -> bool:
        return self.guesses.setdefault(question, False)
