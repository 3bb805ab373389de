"""The backtest: recorded calls, decided again under a candidate policy by the real `decide`.

The trace is read once, in order. Limits, labels, provenance and grants are rebuilt from what the
candidate would have allowed, and a run's state is dropped after its last record.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from reachgate.audit import archive
from reachgate.audit.revisions import past_projects
from reachgate.base.enums import Reason, Status, Verdict
from reachgate.base.text import quote
from reachgate.base.values import canonical
from reachgate.control.backtest.comparison import RunInputs, can_refuse, compare
from reachgate.control.backtest.effects import CallEffects
from reachgate.control.backtest.guessing import decide_with_guesses
from reachgate.control.backtest.protection import protection_doubt, protection_inputs
from reachgate.control.backtest.reconstruct import CallReconstructor
from reachgate.control.backtest.state import (
    LabelDrift,
    RebuiltCall,
    RebuiltHistory,
    RebuiltRequest,
    RebuiltRun,
    RebuiltTrace,
    SharedState,
)
from reachgate.gateway.events import token_charges
from reachgate.policy.approvals import Transition
from reachgate.policy.call import Call
from reachgate.policy.context import entry_read
from reachgate.policy.decision import RETRY, Decision
from reachgate.policy.guard.origins import ResultSource, RunIndex
from reachgate.policy.inputs import run_facts
from reachgate.policy.resources import PATH
from reachgate.project.project import Project
from reachgate.store import calls, records
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import (
    ApprovalRecord,
    CallRecord,
    CloseRecord,
    GrantRecord,
    LabelsRecord,
    MessageRecord,
    ModelRecord,
    OutcomeRecord,
    Record,
    RequestRecord,
    RevokeRecord,
    RunRecord,
)
from reachgate.store.tables import approvals, grants, runs
from reachgate.store.tables.runs import RunInput, StoredRun

UNDETERMINED = "undetermined"
_SWEEP_FROM = 1000


class Change(NamedTuple):
    request_id: str
    timestamp: datetime
    run_id: str
    agent_id: str
    operation: str
    before: str
    after: str
    """A verdict, or `undetermined`."""
    reason: str
    rule: str | None
    message: str
    """The candidate's message, like `reason` and `rule`. If undetermined, what is missing."""


class Backtest:
    """One pass over the trace, which yields each verdict that the candidate changes."""

    def __init__(
        self,
        tx: Transaction,
        candidate: Project,
        *,
        since: datetime | None = None,
        agent_id: str | None = None,
    ) -> None:
        """Calls before `since`, and other agents' calls, keep their recorded verdicts."""
        self.counts = Counter[str]()
        """The running totals of `calls`, `changed` and `undetermined`. `erased` are left out."""
        self._tx, self._candidate, self._policy = tx, candidate, candidate.policy
        self._since, self._agent_id = since, agent_id
        self._reconstructor, self._past = (
            CallReconstructor(candidate),
            past_projects(tx, candidate.folder),
        )
        self._shared, self._sweep_at = SharedState(), _SWEEP_FROM
        self._effects = CallEffects(tx, self._policy, self._shared)
        self._labels_read = RunInputs.of(self._policy.rules).labels
        self._traces: dict[str, RebuiltTrace] = {}
        self._standing: dict[str, LabelDrift] = {}
        self._latest_standing: dict[str, tuple[str, RebuiltTrace]] = {}
        """The id and the trace of each latest standing run. The next one may take its counters."""
        self._erased_grants: set[str] = set()
        if times := [record.last_at for record in archive.recorded(tx)]:
            self._shared.archived_until = max(times)

    def changes(self, progress: Callable[[int], None] | None = None) -> Iterator[Change]:
        """Yield the changes, oldest first. `progress` gets each position, up to `records.end`."""
        for record in records.stream(self._tx):
            if progress:
                progress(record.position)
            if isinstance(record, GrantRecord | RevokeRecord):
                self._grant(record)
            if record.trace_id not in self._traces:
                if not isinstance(record, RunRecord):
                    continue
                self._traces[record.trace_id] = RebuiltTrace(records.end(self._tx, record.trace_id))
            trace = self._traces[record.trace_id]
            if isinstance(record, RunRecord):
                self._open(trace, record)
            elif change := self._apply(trace, trace.runs[record.run_id], record):
                self.counts[UNDETERMINED if change.after == UNDETERMINED else "changed"] += 1
                yield change
            if record.position >= trace.end:
                self._traces.pop(record.trace_id).runs.clear()  # Its runs refer back to it.
            if self._shared.most.size > self._sweep_at:
                self._sweep(record.at)

    def _apply(self, trace: RebuiltTrace, run: RebuiltRun, record: Record) -> Change | None:
        change = None
        if isinstance(record, ApprovalRecord):
            self._note_answer(record)
        match record:
            case CallRecord() if record.erased or run.is_erased:
                trace.inherit_labels(run, set(record.new_labels))
                self.counts["erased"] += self._is_selected(record)
                self._effects.start_erased(run, record, self._past(record.revision).policy)
            case CallRecord():
                trace.inherit_labels(run, set(record.new_labels))
                # Its own labels were recorded ahead of it, but it was decided without them.
                run.recorded.difference_update(record.new_labels)
                change = self._call(run, record)
                run.recorded.update(record.new_labels)
            case OutcomeRecord():
                change = self._outcome(run, record)
            case LabelsRecord():
                trace.inherit_labels(run)
                run.unexplained, run.recorded = (
                    set(record.labels) - run.recorded,
                    set(record.labels),
                )
            case MessageRecord() if not (run.askers or any(r.askers for r in trace.runs.values())):
                trace.share_new_labels(run)
            case ApprovalRecord(action=Transition.APPROVE) if record.erased:  # It waived anything.
                run.unobserved = ResultSource(run.index.count, record.request_id, record.operation)
            case ApprovalRecord(action=Transition.APPROVE | Transition.REJECT | Transition.REOPEN):
                concerns = approvals.get(self._tx, record.id).concerns
                keys = {concern.key for concern in concerns if concern.lasts}
                is_given = record.action is Transition.APPROVE
                run.waived = run.waived | keys if is_given else run.waived - keys
            case RequestRecord():
                trace.messages_sent += 1
            case ModelRecord() if record.tokens:
                self._count_tokens(run, record)
        if run.standing:
            self._standing.pop(run.standing, None)
            if not isinstance(record, CloseRecord) and any(run.drift):
                self._standing[run.standing] = run.drift
        return change

    def _open(self, trace: RebuiltTrace, record: RunRecord) -> None:
        stored = runs.get(self._tx, record.run_id)
        trace.original_request, original_context = stored.original
        standing, is_certain = None, True
        if record.standing:
            opening = trace.original_request[: len(record.request)]
            standing = canonical(
                [record.agent_id, opening, original_context, record.user.get("id")]
            )
            self._follow_standing(standing, trace, record)
        if record.ancestors:
            parent = trace.runs[record.ancestors[-1]]
            trace.inherit_labels(parent)
            if len(record.askers) == len(parent.askers):
                trace.share_new_labels(parent)
            drift, is_certain = parent.drift, parent.is_certain
            if record.parent_request_id and len(record.askers) > len(parent.askers):
                asking = trace.admitted.get(record.parent_request_id)
                is_certain = asking.is_certain if asking else not trace.has_diverged
        else:
            trace.messages_sent = len(record.request)
            drift = self._standing.get(standing or "", LabelDrift())
        recorded = set(record.labels)
        trace.runs[record.run_id] = RebuiltRun(
            trace=trace,
            trace_id=record.trace_id,
            agent_id=record.agent_id,
            context=stored.context,
            original_context=original_context,
            user=stored.user,
            lineage=stored.lineage,
            askers=record.askers,
            parent_request_id=record.parent_request_id,
            standing=standing,
            recorded=recorded,
            labels=recorded - drift.missing | drift.extra,
            possible_labels=set(drift.possible),
            is_certain=is_certain,
            index=RunIndex(is_first=not (record.ancestors or record.continues)),
            unobserved=ResultSource(0, earlier, earlier) if (earlier := record.continues) else None,
            lost_entries=stored.lost_entries,
            is_erased=bool(stored.erased),
        )

    def _follow_standing(self, standing: str, trace: RebuiltTrace, record: RunRecord) -> None:
        if record.continues:
            id, earlier = self._latest_standing.get(standing, (None, trace))
            trace.has_lost_charges = id != record.continues or earlier.has_lost_charges
            for counters in (self._shared.least, self._shared.most):
                counters.copy_run(record.continues, record.run_id)
        self._latest_standing[standing] = record.run_id, trace

    def _is_selected(self, record: CallRecord) -> bool:
        return self._agent_id in (None, record.agent_id) and record.at >= (self._since or record.at)

    def _call(self, run: RebuiltRun, record: CallRecord) -> Change | None:
        is_selected = self._is_selected(record)
        self.counts["calls"] += is_selected
        if record.claimed_agent:  # It was denied before any rule was read.
            return None
        rebuilt, variants, doubt = self._rebuild(run, record)
        history = RebuiltHistory(self._tx, self._shared, rebuilt)
        changed = record.reason == Reason.DEFINITION_CHANGED
        facts = run_facts(run, record.at, history, definition_changed=changed)
        decision: Decision | None
        decision, unknown = decide_with_guesses(
            self._policy, self._labels_read, variants, facts, history, run
        )
        doubt = doubt or unknown
        if not is_selected or (doubt and self._is_decided_as_before(rebuilt)):
            decision, doubt = None, None
        if is_selected and not doubt:
            doubt = protection_doubt(
                self._past(record.revision), self._candidate, rebuilt.call, run.resolve
            )
        after = UNDETERMINED if doubt else decision.verdict if decision else record.verdict
        rebuilt.is_certain = run.is_certain and not doubt
        rebuilt.is_reported = after != record.verdict
        if after in (Verdict.ALLOW, UNDETERMINED):
            self._effects.start(rebuilt, None if doubt else decision, facts)
        self._note_divergence(rebuilt, decision)
        id = record.approval_id
        if id and record.verdict == Verdict.ASK and after in (Verdict.ASK, UNDETERMINED):
            request = RebuiltRequest(id, rebuilt.retry_scope, rebuilt.subject, rebuilt.is_certain)
            self._shared.requests.setdefault(id, request)
        if doubt:
            return _undetermined(record, self._verdict_before(rebuilt), doubt)
        if decision and rebuilt.is_reported and (before := self._verdict_before(rebuilt)) != after:
            why = decision.reason, decision.rule, decision.message
            return Change(*_about(record), before, after, *why)
        return None

    def _note_answer(self, record: ApprovalRecord) -> None:
        """Remember a rejection or an edit, as it holds the retries of its call."""
        request, shared = self._shared.requests.get(record.id), self._shared
        is_overruled = record.action in (Transition.REJECT, Transition.EDIT)
        if request and is_overruled and approvals.has_subject(self._tx, record.id):
            approval = approvals.get(self._tx, record.id)
            shared.overruled[request.scope].append((request, approval))
        if record.action in (Transition.REJECT, Transition.USE, Transition.WITHDRAW):
            shared.requests.pop(record.id, None)

    def _verdict_before(self, rebuilt: RebuiltCall) -> str:
        """The recorded verdict, or `deny` if the call's adapter then denied it."""
        record, operation = rebuilt.record, rebuilt.past_operation
        if record.verdict == Verdict.ALLOW and operation and can_refuse(operation):
            outcome = calls.get(self._tx, record.request_id).ended
            if outcome and outcome.status == Status.DENIED:
                return Verdict.DENY
        return record.verdict

    def _rebuild(
        self, run: RebuiltRun, record: CallRecord
    ) -> tuple[RebuiltCall, list[Call], str | None]:
        """The call, each form that it may have had, and why none of them can be relied on."""
        past, agents = self._past(record.revision), (record.agent_id, *record.askers)
        given = [grant for id in agents for grant in self._shared.grants[id].values()]
        variants, doubt, is_unprepared = self._reconstructor.reconstruct(
            record, past, given, run.resolve
        )
        call = variants[0]
        if entry := entry_read(self._policy, call, run.lost_entries):
            doubt = doubt or f"the {quote(entry)} of its run was masked"
        if not self._erased_grants.isdisjoint(record.grants):
            doubt = doubt or "the grant that it used is no longer kept"
        same = compare(past.policy, self._policy, agents, record.operation)
        has_same_grants = not given or self._shared.diverged.isdisjoint(agents)
        is_same = same.filter and has_same_grants and run.is_as_recorded(same.filter_inputs)
        if any(resource.type == PATH for resource in call.resources):
            is_same &= protection_inputs(past.policy) == protection_inputs(self._policy)
        is_safe = same.adds_no_restriction and run.is_as_recorded(same.restriction_inputs)
        is_safe = is_safe and (has_same_grants or call.only_reads)
        rebuilt = RebuiltCall(record, call, run, past.policy, same, is_same, is_safe, is_unprepared)
        return rebuilt, variants, doubt

    def _is_decided_as_before(self, rebuilt: RebuiltCall) -> bool:
        """Whether the decision's inputs are unchanged, so that a gap in the record is harmless."""
        same, operation, shared = rebuilt.same, rebuilt.call.operation, self._shared
        if not (same.decision and operation) or rebuilt.approval_key in shared.unsure_approvals:
            return False
        if not rebuilt.run.is_as_recorded(same.decision_inputs):
            return False
        is_counted = any(
            shared.grants[id] or self._policy.reach(self._policy.agents[id], operation).limits
            for id in rebuilt.agents
        )
        is_counted |= RETRY in rebuilt.record.rules or rebuilt.retry_scope in shared.overruled
        return not is_counted or shared.diverged.isdisjoint([*rebuilt.agents, operation.name])

    def _note_divergence(self, rebuilt: RebuiltCall, decision: Decision | None) -> None:
        record = rebuilt.record
        differs = rebuilt.is_reported or not rebuilt.is_certain
        rebuilt.run.trace.has_diverged |= differs
        if (
            differs
            or not rebuilt.same.decision
            or (decision and [*decision.grants] != [*record.grants])
        ):
            is_unknown = rebuilt.call.operation is None and rebuilt.past_operation is None
            self._shared.diverged.update(() if is_unknown else [*rebuilt.agents, record.operation])
        is_unused = decision and decision.verdict is Verdict.ALLOW and not decision.approval
        if record.approval_id and (differs or (is_unused and not rebuilt.same.decision)):
            self._shared.unsure_approvals[rebuilt.approval_key] = record.approval_id

    def _outcome(self, run: RebuiltRun, outcome: OutcomeRecord) -> Change | None:
        run.unexplained -= set(outcome.labels)
        rebuilt = run.trace.admitted.pop(outcome.request_id, None)
        if rebuilt is None or not (doubt := self._effects.end(rebuilt, outcome)):
            return None
        self._shared.diverged.update([*rebuilt.agents, rebuilt.record.operation])
        is_news = self._is_selected(rebuilt.record) and not rebuilt.is_reported
        return (
            _undetermined(rebuilt.record, self._verdict_before(rebuilt), doubt) if is_news else None
        )

    def _count_tokens(self, run: RebuiltRun, record: ModelRecord) -> None:
        stored = StoredRun(record.trace_id, run.agent_id, (), run.context, record.at, record.at)
        stored.askers, stored.unmasked, stored.user = run.askers, RunInput(*run.original), run.user
        if run.is_erased:  # Its context, and so its counters, are not known.
            self._shared.lose_charges(run, record.at, [run.agent_id, *run.askers])
        charges = token_charges(self._policy, stored, record.at, record.tokens)
        for counters in (self._shared.least, self._shared.most):
            counters.charge(charges, record.at)

    def _grant(self, record: GrantRecord | RevokeRecord) -> None:
        id, given = record.id, self._shared.grants[record.agent_id]
        for ended_id in [g.id for g in given.values() if g.id == id or not g.is_live(record.at)]:
            del given[ended_id]
        if isinstance(record, GrantRecord) and record.erased:
            self._erased_grants.add(id)
        elif isinstance(record, GrantRecord):
            grant = grants.get(self._tx, id)
            given[id] = dataclasses.replace(grant, uses_left=record.uses, revoked_by=None)

    def _sweep(self, now: datetime) -> None:
        kept = {*self._traces, *(id for id, _ in self._latest_standing.values())}
        for counters in (self._shared.least, self._shared.most):
            counters.sweep(now, lambda trace_id: trace_id not in kept)
        self._sweep_at = max(_SWEEP_FROM, 2 * self._shared.most.size)


def _about(record: CallRecord) -> tuple[str, datetime, str, str, str]:
    ids = record.run_id, record.agent_id, record.operation
    return record.request_id, record.at, *ids


def _undetermined(record: CallRecord, before: str, why: str) -> Change:
    return Change(*_about(record), before, UNDETERMINED, UNDETERMINED, None, why)
