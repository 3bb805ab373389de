"""A candidate that decides each call beside the live policy, and can change no outcome."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from reachgate.adapters import find_adapter, is_filtered
from reachgate.base.enums import Verdict
from reachgate.gateway.events import token_charges
from reachgate.gateway.pipeline.prepare import prepare
from reachgate.gateway.transport import CallRequest
from reachgate.policy.call import Call
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.facts import Charge, Counter, Facts
from reachgate.project.project import Project
from reachgate.store import calls
from reachgate.store.engine.transaction import Transaction
from reachgate.store.history import StoredHistory
from reachgate.store.tables import counters, runs, shadows
from reachgate.store.tables.runs import StoredRun

log = logging.getLogger("reachgate")

_MARK, _LABEL, _LIVE_LABEL = "mark", "label", "live label"


@dataclass(frozen=True)
class Shadow:
    id: str
    """Its publication's."""
    project: Project
    since: datetime

    async def prepare(self, intent: CallRequest) -> "ShadowCall | None":
        with _harmless():
            return ShadowCall(self, await prepare(self.project, intent))
        return None

    def hear(
        self, tx: Transaction, request_id: str, checked: Mapping[str, Any], result: Any
    ) -> None:
        """Record a framework-run call's true arguments and result for the shadow policy."""
        done = calls.get(tx, request_id)
        if done.decided.shadow is None:  # So the candidate allowed it too.
            operation = self.project.policy.registry.find(done.operation)
            trial = ShadowCall(self, Call(done.agent_id, done.operation, operation, {}, checked))
            trial.remember(tx, runs.get(tx, done.run_id), trial.marks(result))

    def count_tokens(self, tx: Transaction, event_id: str, run: StoredRun, tokens: int) -> None:
        charges = token_charges(self.project.policy, run, tx.now, tokens)
        counters.charge(tx, shadows.own_charges(self.id, charges), event_id)


@dataclass(frozen=True)
class ShadowCall:
    """One call, as the candidate prepared it."""

    shadow: Shadow
    call: Call

    def decide(self, tx: Transaction, run: StoredRun, live: Facts) -> Decision | None:
        """Before the live decision has used up anything. None if the candidate broke."""
        id = self.shadow.id
        # Labels that came from elsewhere count; those that live decisions gave are replaced.
        labels = set(run.labels)
        for run_id in (*run.ancestors, run.id):
            labels -= shadows.facts(tx, id, run_id, _LIVE_LABEL)
        for run_id in (*run.ancestors, run.id):
            labels |= shadows.facts(tx, id, run_id, _LABEL)
        history = _OwnHistory(tx, run, self)
        facts = replace(live, labels=labels, history=history)
        with _harmless():
            return decide(self.shadow.project.policy, self.call, facts)
        return None

    def record(
        self,
        tx: Transaction,
        run: StoredRun,
        decision: Decision,
        tally: shadows.Tally,
        live_labels: Set[str],
    ) -> None:
        id = self.shadow.id
        shadows.count(tx, id, tally)
        shadows.learn(tx, id, [run.id], _LIVE_LABEL, live_labels)
        if decision.verdict is Verdict.ALLOW:
            counters.charge(tx, shadows.own_charges(id, decision.charges), tally.example)
            askers = run.ancestors[len(run.ancestors) - len(run.askers) :]  # They get the answer.
            shadows.learn(tx, id, [*askers, run.id], _LABEL, decision.labels)

    def marks(self, result: Any) -> Set[str]:
        policy, operation = self.shadow.project.policy, self.call.operation
        with _harmless():
            if operation and policy.watches(operation):
                data = find_adapter(operation.tool.adapter).data(result)
                return policy.marks(operation, self.call.checked, data)
        return set()

    def remember(self, tx: Transaction, run: StoredRun, marks: Set[str]) -> None:
        shadows.learn(tx, self.shadow.id, [run.id], _MARK, (tx.digest(_MARK, m) for m in marks))

    def refund(self, tx: Transaction, charges: Sequence[Charge], request_id: str) -> None:
        counters.refund(tx, shadows.own_charges(self.shadow.id, charges), request_id)


class _OwnHistory(StoredHistory):
    """Grants, approvals and suspensions are people's acts, and so are shared with the live one."""

    def __init__(self, tx: Transaction, run: StoredRun, trial: ShadowCall) -> None:
        policy = trial.shadow.project.policy
        super().__init__(tx, run, policy, trial.call, filtered=is_filtered(trial.call))
        self._shadow = trial.shadow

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
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.error("The candidate in shadow failed on a call: %s", type(error).__name__)
