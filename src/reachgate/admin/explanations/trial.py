"""Deciding a trial call, which is not made, on the state that a real call would find."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from reachgate.adapters import find_adapter, is_filtered
from reachgate.adapters.base import Invocation
from reachgate.adapters.errors import Denied, ToolError
from reachgate.admin.deployment import ASK_SECONDS, Deployment
from reachgate.base.enums import Verdict
from reachgate.base.secrets import Secrets
from reachgate.gateway.pipeline.admit import AdmittedCall
from reachgate.gateway.pipeline.placeholders import OverwriteCheck, could_overwrite
from reachgate.gateway.pipeline.redact import Redactor
from reachgate.gateway.pipeline.visibility import Visibility
from reachgate.policy.approvals import Approval
from reachgate.policy.call import Call
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.explain import RuleExplanation, consider
from reachgate.policy.facts import Counter, Grant, History, Suspension
from reachgate.policy.inputs import run_facts
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.project.project import Project
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.history import StoredHistory
from reachgate.store.records.kinds import CallRecord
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
        return self._if_open(super().approval())

    def overruled(self) -> Approval | None:
        return self._if_open(super().overruled())

    def _if_open(self, found: Approval | None) -> Approval | None:
        return found if found and found.created_at <= self._at < found.expires_at else None


class Trial(NamedTuple):
    """A trial call with the rules' decision on it, and the grants that its adapter sees."""

    run: StoredRun
    call: Call
    decision: Decision
    considered: list[RuleExplanation]
    grants: Sequence[Grant]


def decide_trial(
    tx: Transaction | None,
    project: Project,
    secrets: Secrets,
    run: StoredRun,
    call: Call,
    *,
    definition_changed: bool,
) -> Trial:
    """Decide the first call of a `run` that is not stored. With no `tx`, there is no history."""
    policy = project.policy
    history = _HistoryAt(tx, run, policy, call) if tx else History()
    facts = run_facts(run, run.opened_at, history, definition_changed=definition_changed)
    decision, considered = decide(policy, call, facts), list(consider(policy, call, facts))
    if tx and decision.verdict is not Verdict.DENY and could_overwrite(call):
        call.fault = OverwriteCheck(project, secrets, call).refusal(tx)
        decision = decide(policy, call, facts)
    grants = history.all_grants if isinstance(history, _HistoryAt) and is_filtered(call) else ()
    begun = [grant for grant in grants if grant.created_at <= run.opened_at]
    return Trial(run, call, decision, considered, begun)


def check_with_adapter(
    deployment: Deployment, project: Project, trial: Trial
) -> tuple[Decision, str | None]:
    """The decision after the adapter's own checks, and the cause if they could not be made."""
    decision, operation = trial.decision, trial.call.operation
    runs_tool = decision.verdict is Verdict.ALLOW and not decision.cached
    if not (runs_tool and operation and find_adapter(operation.tool.adapter).checks_live):
        return decision, None
    redactor = Redactor(deployment.secrets, trial.call)
    invocation = _invocation(project, operation, redactor, trial)
    try:
        deployment.ask_adapters(project, lambda tools: tools.check(project, invocation))
    except Denied as denial:
        message = redactor.error(str(denial))
        return Decision(Verdict.DENY, denial.reason, message, decision.arguments), None
    except ToolError as error:
        return decision, redactor.error(str(error))
    except TimeoutError:
        return decision, f"it did not answer within {ASK_SECONDS} seconds"
    return decision, None


def _invocation(
    project: Project, operation: Operation, redactor: Redactor, trial: Trial
) -> Invocation:
    """The call as its adapter would get it."""
    run, call, decision = trial.run, trial.call, trial.decision
    record = CallRecord(
        request_id=new_id("req"),
        operation=call.name,
        verdict=decision.verdict,
        reason=decision.reason,
        revision=project.revision,
        rules=decision.rules,
        approval_id=decision.approval.id if decision.approval else None,
    )
    admitted = AdmittedCall(
        project, call, operation, redactor, record, run, run.opened_at, (), is_large=False
    )
    admitted.grants = trial.grants
    return Invocation(
        operation,
        call.arguments,
        call.resources,
        Visibility(admitted, None),
        ASK_SECONDS,
        record.request_id,
        run.id,
        restrictions=project.policy.restrictions(operation.tool.name),
        user=run.user,
        context=run.original.context,
    )
