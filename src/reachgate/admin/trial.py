"""Deciding a call that is only imagined, on the state that a real call would find in the store."""

from collections.abc import Sequence
from datetime import datetime

from reachgate.adapters import is_filtered
from reachgate.base.enums import Verdict
from reachgate.base.secrets import Secrets
from reachgate.gateway.pipeline.placeholders import OverwriteCheck, could_overwrite
from reachgate.policy.approvals import Approval
from reachgate.policy.call import Call
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.explain import RuleExplanation, consider
from reachgate.policy.facts import Counter, Grant, History, Suspension
from reachgate.policy.inputs import run_facts
from reachgate.policy.policy import Policy
from reachgate.project.project import Project
from reachgate.store.engine.transaction import Transaction
from reachgate.store.history import StoredHistory
from reachgate.store.tables.runs import StoredRun


class _HistoryAt(StoredHistory):
    """The stored history, without what had not begun or will have ended when the run opens."""

    def __init__(self, tx: Transaction, run: StoredRun, policy: Policy, call: Call) -> None:
        tx.redis = None  # Its windows can only be used under a lock. The table has the same calls.
        super().__init__(tx, run, policy, call, filtered=is_filtered(call))
        self._at = run.opened_at

    def suspensions(self) -> Sequence[Suspension]:
        return [each for each in super().suspensions() if each.since <= self._at]

    def grants(self, agent_id: str) -> Sequence[Grant]:
        return [grant for grant in super().grants(agent_id) if grant.created_at <= self._at]

    def full_until(self, counter: Counter, calls: int) -> datetime | None:
        until = super().full_until(counter, calls) if self._at >= self._tx.now else None
        return until if until and until > self._at else None

    def approval(self) -> Approval | None:
        found = super().approval()
        return found if found and found.created_at <= self._at < found.expires_at else None


def decide_trial(
    tx: Transaction | None,
    project: Project,
    secrets: Secrets,
    run: StoredRun,
    call: Call,
    *,
    definition_changed: bool,
) -> tuple[Decision, list[RuleExplanation]]:
    """Decide the first call of a `run` that is not stored. With no `tx`, there is no history."""
    policy = project.policy
    history = _HistoryAt(tx, run, policy, call) if tx else History()
    facts = run_facts(run, run.opened_at, history, definition_changed=definition_changed)
    decision, considered = decide(policy, call, facts), list(consider(policy, call, facts))
    if tx and decision.verdict is not Verdict.DENY and could_overwrite(call):
        call.fault = OverwriteCheck(project, secrets, call).refusal(tx)
        decision = decide(policy, call, facts)
    return decision, considered
