"""The shadow: a candidate policy that decides each call beside the live one, with no effect."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from reachgate.adapters import find_adapter, is_filtered
from reachgate.base.enums import Verdict
from reachgate.gateway.events import token_charges
from reachgate.gateway.transport import CallRequest
from reachgate.policy.call import Call
from reachgate.policy.decide import RuleResults, decide
from reachgate.policy.decision import Decision
from reachgate.policy.facts import Charge, Counter
from reachgate.policy.inputs import build_call, run_facts
from reachgate.policy.personal.replace import Replacer
from reachgate.project.project import Project
from reachgate.store.engine.transaction import Transaction
from reachgate.store.history import StoredHistory
from reachgate.store.records.kinds import CallRecord
from reachgate.store.tables import counters, observations, runs, shadows
from reachgate.store.tables.runs import StoredRun

log = logging.getLogger("reachgate")

_MARK, _LABEL, _LIVE_LABEL = "mark", "label", "live label"


@dataclass(frozen=True)
class Shadow:
    id: str
    """The id of its publication."""
    project: Project
    since: datetime

    def prepare(self, request: CallRequest) -> "ShadowCall | None":
        with contain_shadow_errors():
            return ShadowCall(self, request.prepare(self.project))
        return None

    def resume(self, call: Call) -> "ShadowCall":
        """The shadow's form of a ticket's call, which was prepared under the live policy."""
        parts = call.agent_id, call.name, call.arguments, call.checked, call.resources
        return ShadowCall(self, build_call(self.project.policy, *parts, askers=call.askers))

    def count_tokens(self, tx: Transaction, event_id: str, run: StoredRun, tokens: int) -> None:
        charges = token_charges(self.project.policy, run, tx.now, tokens)
        counters.charge(tx, shadows.own_charges(self.id, charges), event_id)


@dataclass(frozen=True)
class ShadowCall:
    """One call, as the candidate prepared it."""

    shadow: Shadow
    call: Call

    def labels(self, tx: Transaction, run: StoredRun) -> Set[str]:
        """The run's labels, with those that live decisions gave replaced by the shadow's own."""
        id, labels = self.shadow.id, set(run.labels)
        for run_id in (*run.ancestors, run.id):
            labels -= shadows.facts(tx, id, run_id, _LIVE_LABEL)
        for run_id in (*run.ancestors, run.id):
            labels |= shadows.facts(tx, id, run_id, _LABEL)
        return labels

    def decide(
        self,
        tx: Transaction,
        run: StoredRun,
        ahead: RuleResults | None,
        *,
        definition_changed: bool,
    ) -> Decision | None:
        """Decide the call, before the live decision uses anything up. None if the policy raised."""
        history, labels = self.history(tx, run), self.labels(tx, run)
        facts = run_facts(
            run, tx.now, history, labels=labels, definition_changed=definition_changed
        )
        with contain_shadow_errors():
            return decide(self.shadow.project.policy, self.call, facts, ahead)
        return None

    def load_marks(self, tx: Transaction, run: StoredRun) -> Callable[[str], bool | None]:
        """Read all the marks that the shadow sees in a run, as `runs.load_marks` does."""
        own = shadows.facts(tx, self.shadow.id, run.id, _MARK)
        older = runs.load_marks(tx, run) if run.opened_at < self.shadow.since else None
        return lambda mark: tx.digest(_MARK, mark) in own or (older(mark) if older else False)

    def record(self, tx: Transaction, run: StoredRun, decision: Decision, live: CallRecord) -> None:
        """Count the shadow's decision beside the `live` one, and apply it to the shadow's state."""
        id, verdicts = self.shadow.id, (live.verdict.value, decision.verdict.value)
        why = decision.reason.value, decision.rule or ""
        tally = shadows.Tally(live.agent_id, live.operation, *verdicts, *why, 1, live.request_id)
        shadows.count(tx, id, tally)
        shadows.learn(tx, id, [run.id], _LIVE_LABEL, live.new_labels)
        if decision.verdict is Verdict.ALLOW:
            counters.charge(tx, shadows.own_charges(id, decision.charges), live.request_id)
            askers = run.ancestors[len(run.ancestors) - len(run.askers) :]  # They see its result.
            shadows.learn(tx, id, [*askers, run.id], _LABEL, decision.labels)

    def marks(self, result: Any) -> Set[str]:
        policy, operation = self.shadow.project.policy, self.call.operation
        with contain_shadow_errors():
            if operation and policy.watches(operation):
                data = find_adapter(operation.tool.adapter).data(result)
                return policy.marks(operation, self.call.checked, data)
        return set()

    def found_labels(self, said: Any) -> Set[str]:
        """The labels that the candidate's `redact` gives for what the tool said."""
        replacer = Replacer(self.call.redaction)
        if self.call.redaction.labels:
            replacer(said)
        return self.call.redaction.labels_for(replacer.found)

    def relabel(self, tx: Transaction, run: StoredRun, live: Set[str], own: Set[str]) -> None:
        """Note the `live` labels that personal data gives a run, and the shadow's `own`."""
        askers = run.ancestors[len(run.ancestors) - len(run.askers) :]
        shadows.learn(tx, self.shadow.id, [run.id], _LIVE_LABEL, live - run.labels)
        shadows.learn(tx, self.shadow.id, [*askers, run.id], _LABEL, own)

    def observer(self, run: StoredRun) -> str:
        """The key of the observations that the shadow's guard reads.

        A run that is older than the shadow has only the live ones.
        """
        return observations.LIVE if run.opened_at < self.shadow.since else self.shadow.id

    def history(self, tx: Transaction, run: StoredRun) -> StoredHistory:
        return _ShadowHistory(tx, run, self)

    def remember(self, tx: Transaction, run: StoredRun, marks: Set[str]) -> None:
        shadows.learn(tx, self.shadow.id, [run.id], _MARK, (tx.digest(_MARK, m) for m in marks))

    def refund(self, tx: Transaction, charges: Sequence[Charge], request_id: str) -> None:
        counters.refund(tx, shadows.own_charges(self.shadow.id, charges), request_id)


class _ShadowHistory(StoredHistory):
    """The shadow's own marks and counters, with the live grants, approvals and suspensions."""

    def __init__(self, tx: Transaction, run: StoredRun, shadow_call: ShadowCall) -> None:
        policy = shadow_call.shadow.project.policy
        super().__init__(tx, run, policy, shadow_call.call, filtered=is_filtered(shadow_call.call))
        self._shadow, self._observer = shadow_call.shadow, shadow_call.observer(run)

    def remembers(self, mark: str) -> bool | None:
        tx, run = self._tx, self._run
        if shadows.knows(tx, self._shadow.id, run.id, _MARK, tx.digest(_MARK, mark)):
            return True
        return run.opened_at < self._shadow.since and runs.remembers(tx, run, mark)

    def spent(self, counter: Counter) -> Decimal:
        return super().spent(shadows.own(self._shadow.id, counter))

    def full_until(self, counter: Counter, calls: int) -> datetime | None:
        return super().full_until(shadows.own(self._shadow.id, counter), calls)


@contextlib.contextmanager
def contain_shadow_errors() -> Iterator[None]:
    """Log an error of the shadow's policy, so that it cannot change the live outcome."""
    try:
        yield
    except Exception as error:
        log.error("The candidate in shadow failed on a call: %s", type(error).__name__)
