"""The backtest: recorded calls, decided again under a candidate policy by the real `decide`.

The trace is read once, in order. Limits, labels, provenance and grants are rebuilt from what the
candidate would have allowed, and a run's state is dropped after its last record.
"""

import dataclasses
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from reachgate.adapters import find_adapter
from reachgate.audit.revisions import past_projects
from reachgate.base.enums import Reason, Status, Verdict
from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.base.values import canonical
from reachgate.control.backtest.reconstruct import CallReconstructor
from reachgate.control.backtest.state import LabelDrift, RebuiltHistory, RebuiltRun, RebuiltTrace
from reachgate.gateway.events import token_charges
from reachgate.policy.call import Call
from reachgate.policy.context import entry_read
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.facts import Facts, Grant
from reachgate.policy.inputs import run_facts
from reachgate.policy.memory import InMemoryCounters
from reachgate.policy.provenance.marks import Mark, MarkKind
from reachgate.project.project import Project
from reachgate.store import records
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import (
    CallRecord,
    CloseRecord,
    GrantRecord,
    LabelsRecord,
    ModelRecord,
    OutcomeRecord,
    Record,
    RequestRecord,
    RevokeRecord,
    RunRecord,
)
from reachgate.store.tables import approvals, grants, payloads, runs
from reachgate.store.tables.runs import RunInput, StoredRun

UNDETERMINED = "undetermined"
MAX_GUESSES = 32
"""The most ways to fill in what one call's record lacks. With more, it is undetermined."""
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
        """The running totals of `calls`, `changed` and `undetermined`."""
        self._tx, self._policy = tx, candidate.policy
        self._since, self._agent_id = since, agent_id
        self._reconstructor, self._past = (
            CallReconstructor(candidate),
            past_projects(tx, candidate.folder),
        )
        self._counters, self._sweep_at = InMemoryCounters(), _SWEEP_FROM
        self._traces: dict[str, RebuiltTrace] = {}
        self._standing: dict[str, LabelDrift] = {}
        self._grants = defaultdict[str, dict[str, Grant]](dict)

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
            if self._counters.size > self._sweep_at:
                self._sweep(record.at)

    def _apply(self, trace: RebuiltTrace, run: RebuiltRun, record: Record) -> Change | None:
        change = None
        match record:
            case CallRecord():
                trace.inherit_labels(run, set(record.new_labels))
                change = self._call(trace, run, record)
            case OutcomeRecord():
                self._outcome(trace, run, record)
            case LabelsRecord():
                trace.inherit_labels(run)
                run.unexplained, run.recorded = (
                    set(record.labels) - run.recorded,
                    set(record.labels),
                )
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
        trace.true_request, true_context = stored.true
        standing = None
        if record.standing:
            opening = trace.true_request[: len(record.request)]
            standing = canonical([record.agent_id, opening, true_context])
        if record.ancestors:
            parent = trace.runs[record.ancestors[-1]]
            trace.inherit_labels(parent)
            drift = parent.drift
        else:
            trace.messages_sent = len(record.request)
            drift = self._standing.get(standing or "", LabelDrift())
        recorded = set(record.labels)
        trace.runs[record.run_id] = RebuiltRun(
            trace=trace,
            trace_id=record.trace_id,
            agent_id=record.agent_id,
            context=stored.context,
            true_context=true_context,
            askers=record.askers,
            parent_request_id=record.parent_request_id,
            standing=standing,
            recorded=recorded,
            labels=recorded - drift.missing | drift.extra,
            lost_entries=stored.lost_entries,
        )

    def _call(self, trace: RebuiltTrace, run: RebuiltRun, record: CallRecord) -> Change | None:
        before = record.verdict
        is_selected = self._agent_id in (None, record.agent_id) and record.at >= (
            self._since or record.at
        )
        self.counts["calls"] += is_selected
        if record.claimed_agent:  # It was denied before any rule was read.
            return None
        past = self._past(record.revision)
        given = (g for id in (record.agent_id, *record.askers) for g in self._grants[id].values())
        variants, uncertainty = self._reconstructor.reconstruct(record, past, given)
        call = variants[0]
        changed = record.reason == Reason.DEFINITION_CHANGED
        history = RebuiltHistory(
            *(self._counters, run, record, call, past.policy, self._grants),
            lambda id: approvals.get(self._tx, id),
        )
        facts = run_facts(run, record.at, history, definition_changed=changed)
        decision, unknown = self._decide(variants, facts, history)
        uncertainty = uncertainty or unknown
        if entry := entry_read(self._policy, call, run.lost_entries):
            uncertainty = uncertainty or f"the {quote(entry)} of its run was masked"
        if (
            decision.verdict is Verdict.ALLOW
            if is_selected and not uncertainty
            else before == Verdict.ALLOW
        ):
            if uncertainty or decision.verdict is not Verdict.ALLOW:
                decision = self._as_recorded(call, facts, record)
            self._apply_allowed(trace, run, record, call, decision)
        about = record.request_id, record.at, record.run_id, record.agent_id, record.operation
        if is_selected and uncertainty:
            return Change(*about, before, UNDETERMINED, UNDETERMINED, None, uncertainty)
        if is_selected and decision.verdict != before:
            why = decision.reason, decision.rule, decision.message
            return Change(*about, before, decision.verdict, *why)
        return None

    def _decide(
        self, variants: list[Call], facts: Facts, history: RebuiltHistory
    ) -> tuple[Decision, str | None]:
        """Decide under every answer to the record's open questions, until two verdicts differ."""
        first, tried = None, 0
        for index, call in enumerate(variants):
            waiting: list[dict[str, bool]] = [{}]
            while waiting:
                assumed = waiting.pop()
                history.guesses = dict(assumed)
                # Facts keep what history has answered, so each guess gets its own.
                decision = decide(self._policy, call, dataclasses.replace(facts))
                first, tried = first or decision, tried + 1
                if decision.verdict is not first.verdict or tried > MAX_GUESSES:
                    return first, _describe_missing(None if index else next(iter(history.guesses)))
                for question in [asked for asked in history.guesses if asked not in assumed]:
                    waiting.append({**assumed, question: True})
                    assumed = {**assumed, question: False}
        assert first is not None
        return first, None

    def _as_recorded(self, call: Call, facts: Facts, record: CallRecord) -> Decision:
        """The charges and labels of a call that really ran, under the candidate, where known."""
        decision = Decision(Verdict.ALLOW, Reason.ALLOWED, "", call.arguments)
        decision.grants = record.grants
        if call.operation is None:
            return decision
        charges = {}
        for agent in filter(None, map(self._policy.agents.get, (call.agent_id, *call.askers))):
            for limit in self._policy.reach(agent, call.operation).limits:
                try:
                    charge = limit.charge(call.operation, call.checked, facts)
                except Refused:
                    continue
                charges[charge.counter.key] = charge
        decision.charges = [] if record.cached else list(charges.values())
        decision.labels = call.operation.labels(call.resources)
        return decision

    def _apply_allowed(
        self,
        trace: RebuiltTrace,
        run: RebuiltRun,
        record: CallRecord,
        call: Call,
        decision: Decision,
    ) -> None:
        self._counters.charge(decision.charges, record.at)
        run.labels |= decision.labels
        if record.cached or record.redactions or record.parts_left_out:
            run.labels.update(record.new_labels)
        for given in (self._grants[id] for id in (call.agent_id, *call.askers) if decision.grants):
            for id in given.keys() & decision.grants:
                if left := given[id].uses_left:
                    given[id] = dataclasses.replace(given[id], uses_left=left - 1)
        if record.verdict == Verdict.ALLOW:
            trace.admitted[record.request_id] = call, decision.charges, record
        elif call.operation and self._policy.watches(call.operation):
            run.possible_marks |= self._policy.marks(call.operation, call.checked, None)
            run.unknown_results.add(call.name)

    def _outcome(self, trace: RebuiltTrace, run: RebuiltRun, record: OutcomeRecord) -> None:
        if (admitted := trace.admitted.pop(record.request_id, None)) is None:
            run.unexplained -= set(record.labels)
            return
        call, charges, admission = admitted
        if record.refunded:
            self._counters.refund(charges, admission.at)
        if (operation := call.operation) is None:
            return
        if operation.tool.adapter == "agents":
            for other in trace.runs.values():
                read = any((r.type, r.name) == ("output", other.agent_id) for r in call.resources)
                if read or other.parent_request_id == record.request_id:
                    run.labels |= other.drift.extra | (other.labels & run.recorded)
        if (
            record.status == Status.DONE
            and not record.untrusted
            and self._policy.watches(operation)
        ):
            kept = payloads.find(self._tx, record.request_id)
            data = (
                None
                if kept is None
                else find_adapter(operation.tool.adapter).data(json.loads(kept))
            )
            run.marks |= self._policy.marks(operation, call.checked, data)
            if admission.redactions:
                run.unknown_arguments.add(call.name)
            if kept is None or record.result_masked:
                run.unknown_results.add(call.name)

    def _count_tokens(self, run: RebuiltRun, record: ModelRecord) -> None:
        stored = StoredRun(record.trace_id, run.agent_id, (), run.context, record.at, record.at)
        stored.askers, stored.unmasked = run.askers, RunInput(*run.true)
        charges = token_charges(self._policy, stored, record.at, record.tokens)
        self._counters.charge(charges, record.at)

    def _grant(self, record: GrantRecord | RevokeRecord) -> None:
        id, given = record.id, self._grants[record.agent_id]
        for ended_id in [g.id for g in given.values() if g.id == id or not g.is_live(record.at)]:
            del given[ended_id]
        if isinstance(record, GrantRecord):
            grant = grants.get(self._tx, id)
            given[id] = dataclasses.replace(grant, uses_left=record.uses, revoked_by=None)

    def _sweep(self, now: datetime) -> None:
        self._counters.sweep(now, lambda trace_id: trace_id not in self._traces)
        self._sweep_at = max(_SWEEP_FROM, 2 * self._counters.size)


def _describe_missing(question: str | None) -> str:
    if question is None:
        return "the record does not say which arguments the agent left to their defaults"
    if not isinstance(question, Mark):
        return "it is not known whether the cache would have held an answer"
    if question.kind is MarkKind.SUCCESS:
        return f"an earlier call of {question.operation} had masked arguments, or was never made"
    return f"a result of {question.operation} was masked, is no longer kept, or was never made"
