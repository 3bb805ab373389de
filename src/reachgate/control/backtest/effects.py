"""What a call leaves behind under the candidate: charges, used grants, labels and marks."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

from reachgate.adapters import find_adapter
from reachgate.base.enums import NO_TOKEN, Reason, Status, Verdict
from reachgate.base.errors import Refused
from reachgate.control.backtest.comparison import (
    can_refuse,
    finds_labels,
    finds_resources,
    label_sources,
    leaves_out,
    unrecorded_labels,
)
from reachgate.control.backtest.state import ANY_AMOUNT, RebuiltCall, RebuiltRun, SharedState
from reachgate.gateway.pipeline.trim import Trimmer
from reachgate.policy.decision import Decision
from reachgate.policy.facts import Charge, Facts
from reachgate.policy.guard.observation import observe
from reachgate.policy.guard.origins import ResultSource
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import CallRecord, OutcomeRecord
from reachgate.store.tables import payloads

_COPIES = {("files", "move"), ("git", "create_branch")}
"""Operations that fail if they would put content where it is easier to read."""


class CallEffects:
    """Applies each call's effects to the backtest's state."""

    def __init__(self, tx: Transaction, policy: Policy, shared: SharedState) -> None:
        self._tx, self._policy, self._shared = tx, policy, shared

    def start(self, rebuilt: RebuiltCall, decision: Decision | None, facts: Facts) -> None:
        """Apply a call that runs, or may run. With no `decision`, the record must serve."""
        call, record, run, shared = rebuilt.call, rebuilt.record, rebuilt.run, self._shared
        if (operation := call.operation) is None:
            return
        is_new = record.verdict != Verdict.ALLOW
        if decision:
            rebuilt.charges = decision.charges
        elif not (record.cached and rebuilt.is_certain):
            rebuilt.charges = self._charges(rebuilt, operation, facts)
        shared.most.charge(rebuilt.charges, record.at)
        if rebuilt.is_certain and not (is_new and can_refuse(operation)):
            shared.least.charge(rebuilt.charges, record.at)
        used = decision.grants if decision else record.grants
        rebuilt.used_grants = used if rebuilt.is_certain else ()
        shared.use_grants(call, used if rebuilt.is_certain else None)
        self._label_resources(rebuilt, operation)
        if not is_new:
            run.trace.admitted[record.request_id] = rebuilt
            return
        self._remember_unknown(rebuilt, operation)
        self._miss_observation(rebuilt)
        run.possible_labels.update(call.redaction.all_labels)
        if finds_labels(operation):
            run.possible_labels.update(label_sources(operation))
        elif operation.tool.adapter == "agents":  # The other agent could read anything.
            for each in self._policy.registry.operations.values():
                run.possible_labels.update(label_sources(each))

    def start_erased(self, run: RebuiltRun, record: CallRecord, past: Policy) -> None:
        """Apply a call that has no content. It keeps its verdict, with any arguments and result."""
        if record.verdict != Verdict.ALLOW:
            return
        name, shared = record.operation, self._shared
        shared.lose_charges(run, record.at, [record.agent_id, *record.askers, name])
        shared.possible_uses.update(record.grants)
        run.unknown_results.add(name)
        run.unknown_arguments.add(name)
        run.unobserved = ResultSource(run.index.count, record.request_id, name)
        if operation := self._policy.registry.operations.get(name):
            earlier, given = past.registry.operations.get(name), set(record.new_labels)
            labels = unrecorded_labels(earlier, operation, given, run.recorded - given)
            run.add_labels(*labels, is_certain=run.is_certain)

    def end(self, rebuilt: RebuiltCall, outcome: OutcomeRecord) -> str | None:
        """Apply a call's outcome. Returns the reason if its adapter may have ruled otherwise."""
        operation, at, shared = rebuilt.call.operation, rebuilt.record.at, self._shared
        assert operation is not None
        doubt = _adapter_doubt(rebuilt, operation, outcome)
        if rebuilt.is_certain and (outcome.refunded or doubt):
            shared.least.refund(rebuilt.charges, at)
        if outcome.refunded and outcome.reason in NO_TOKEN:
            shared.give_back_grants(rebuilt.call, rebuilt.used_grants)
        if outcome.refunded and not doubt:
            shared.most.refund(rebuilt.charges, at)
        is_same = rebuilt.same.source and not (doubt and outcome.status == Status.DENIED)
        is_same = is_same and (rebuilt.is_filtered_as_before or not leaves_out(operation))
        rebuilt.is_certain &= not doubt
        if finds_labels(operation):
            past = rebuilt.past_operation if is_same else None
            labels = unrecorded_labels(past, operation, set(outcome.labels if is_same else ()))
            rebuilt.run.add_labels(*labels, is_certain=rebuilt.is_certain)
        if rebuilt.call.redaction.labels:
            self._label_finds(rebuilt, outcome, is_same=is_same)
        if operation.tool.adapter == "agents":
            rebuilt.run.trace.pass_answer_labels(rebuilt)
        if self._policy.observes(rebuilt.call):
            self._observe(rebuilt, operation, outcome, is_same=is_same)
        if not self._policy.watches(operation) or outcome.untrusted:
            return doubt
        if not is_same or (outcome.status == Status.DONE and not rebuilt.is_certain):
            self._remember_unknown(rebuilt, operation)
        elif outcome.status == Status.DONE:
            self._remember(rebuilt, operation, outcome)
        return doubt

    def _charges(self, rebuilt: RebuiltCall, operation: Operation, facts: Facts) -> list[Charge]:
        charges = {}
        for agent in filter(None, map(self._policy.agents.get, rebuilt.agents)):
            for limit in self._policy.reach(agent, operation).limits:
                if not limit.applies(facts):
                    continue
                try:
                    charge = limit.charge(operation, rebuilt.call.checked, facts)
                except Refused:
                    if limit.summed and rebuilt.record.is_redacted(limit.summed.text):
                        with contextlib.suppress(Refused):  # Then no call can use that counter.
                            counter = limit.counter(facts, rebuilt.call.checked)
                            unknown = Charge(counter, operation.name, ANY_AMOUNT)
                            self._shared.most.charge([unknown], facts.now)
                    continue
                charges[charge.counter.key] = charge
        return list(charges.values())

    def _label_resources(self, rebuilt: RebuiltCall, operation: Operation) -> None:
        call, record, run = rebuilt.call, rebuilt.record, rebuilt.run
        past, is_certain = rebuilt.past_operation, rebuilt.is_certain
        run.add_labels(operation.labels(call.resources), is_certain=is_certain)
        is_unlisted = any(resource.subtree for resource in call.resources) and not (
            past and rebuilt.past.depends_on_folder_contents(past)
        )
        lacks_names = record.parts_left_out or "resources" in record.redacted or is_unlisted
        if lacks_names or rebuilt.is_unprepared or (record.cached and finds_resources(operation)):
            past = past if record.verdict == Verdict.ALLOW and not rebuilt.is_unprepared else None
            given: Sequence[str] = record.new_labels if past else ()
            labels = unrecorded_labels(past, operation, set(given), run.recorded)
            run.add_labels(*labels, is_certain=is_certain)

    def _label_finds(self, rebuilt: RebuiltCall, outcome: OutcomeRecord, *, is_same: bool) -> None:
        """Label the run for personal data. The record tells only of what was looked for then."""
        now, then = (
            rebuilt.call.redaction,
            rebuilt.past.redaction(rebuilt.agents, rebuilt.past_operation),
        )
        unknown = now.styles.keys() - (then.styles.keys() if is_same else ())
        unknown |= {kind for kind, _ in now.patterns ^ then.patterns}
        certain = now.labels_for(set(outcome.redacted_kinds) - unknown)
        rebuilt.run.add_labels(certain, now.labels_for(unknown), is_certain=rebuilt.is_certain)

    def _observe(
        self, rebuilt: RebuiltCall, operation: Operation, outcome: OutcomeRecord, *, is_same: bool
    ) -> None:
        kept = payloads.find(self._tx, outcome.request_id)
        is_whole = (kept is not None or not outcome.payload_digest) and not outcome.result_masked
        is_whole = is_whole and not outcome.redacted_kinds
        if not (is_whole and is_same and rebuilt.same.trims and rebuilt.is_certain):
            self._miss_observation(rebuilt)
        if is_same and rebuilt.is_certain:
            data = kept and find_adapter(operation.tool.adapter).all_data(json.loads(kept))
            error = None if outcome.status == Status.DONE else outcome.message
            request, trusted = rebuilt.run.original[0], not outcome.untrusted
            seen = observe(rebuilt.call, data, request, error=error, trusted=trusted)
            rebuilt.run.index.add(outcome.request_id, operation.name, seen)

    def _miss_observation(self, rebuilt: RebuiltCall) -> None:
        if self._policy.observes(rebuilt.call):
            run, record = rebuilt.run, rebuilt.record
            run.unobserved = ResultSource(run.index.count, record.request_id, record.operation)

    def _remember_unknown(self, rebuilt: RebuiltCall, operation: Operation) -> None:
        """Note a call that may have succeeded, with any result."""
        if self._policy.watches(operation):
            run = rebuilt.run
            run.trace.has_diverged = True
            run.possible_marks |= self._policy.marks(operation, rebuilt.call.checked, None)
            run.unknown_results.add(operation.name)
            if rebuilt.record.redactions or rebuilt.is_unprepared:
                run.unknown_arguments.add(operation.name)

    def _remember(self, rebuilt: RebuiltCall, operation: Operation, outcome: OutcomeRecord) -> None:
        run, adapter = rebuilt.run, find_adapter(operation.tool.adapter)
        kept = payloads.find(self._tx, outcome.request_id)
        result: Any = None if kept is None else json.loads(kept)
        is_whole = kept is not None and not outcome.result_masked
        if not rebuilt.same.trims:
            run.trace.has_diverged = True
            was_trimmed = rebuilt.past_operation and Trimmer.of(rebuilt.past_operation)
            is_whole = is_whole and not was_trimmed
            trimmer = Trimmer.of(operation)
            result = adapter.trimmed(result, trimmer) if is_whole and trimmer else None
        data = None if result is None else adapter.data(result)
        run.marks |= self._policy.marks(operation, rebuilt.call.checked, data)
        if rebuilt.record.redactions:
            run.unknown_arguments.add(operation.name)
        if not is_whole:
            run.unknown_results.add(operation.name)


def _adapter_doubt(
    rebuilt: RebuiltCall, operation: Operation, outcome: OutcomeRecord
) -> str | None:
    if outcome.reason == Reason.DEFINITION_CHANGED or not finds_resources(operation):
        return None
    if rebuilt.is_filtered_as_before:
        return None
    if outcome.status == Status.DENIED:
        return "its adapter denied it while it ran, by rules that may now differ"
    if (
        outcome.status == Status.FAILED
        and (operation.tool.adapter, operation.short_name) in _COPIES
    ):
        return "it failed, perhaps by rules on reading that may now differ"
    if can_refuse(operation) and not rebuilt.is_no_more_restricted:
        return "its adapter may now deny it for what the record does not list, as behind a view"
    return None
