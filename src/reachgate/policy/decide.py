"""Deciding a call. The first step that refuses it gives the reason."""

import copy
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from reachgate.base.enums import ALLOW, ASK, DENY, Reason
from reachgate.base.errors import Refused
from reachgate.base.phrases import sentences
from reachgate.base.text import N_
from reachgate.policy import delegation, messages
from reachgate.policy.always import rule_waiver
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.call import Call
from reachgate.policy.decision import ALWAYS, OBSERVED, RETRY, Decision
from reachgate.policy.facts import Charge, Facts
from reachgate.policy.guard.check import MAX_CONCERNS, find_concerns
from reachgate.policy.guard.concerns import GUARD, Concern
from reachgate.policy.limits import Excess, Limit
from reachgate.policy.operations import Operation
from reachgate.policy.people import RUN_USER, Approvers, approver_group
from reachgate.policy.policy import Policy
from reachgate.policy.references import missing
from reachgate.policy.rules.evaluation import ResourceVerdict, RuleEvaluator, evaluators_for

ResourceVerdicts = list[tuple[RuleEvaluator, ResourceVerdict]]


class _HoldReason(NamedTuple):
    """A reason to hold a call, other than a rule or the guard."""

    why: str
    approvers: Approvers


class RuleResults:
    """The parts of a decision whose cost grows with the call, computed ahead of `decide`.

    They stay valid while the run, the live grants and `time_checks_hold` stay the same.
    """

    def __init__(self, policy: Policy, call: Call, facts: Facts) -> None:
        assert call.operation is not None
        self._evaluators = evaluators_for(policy, call, call.operation, facts)
        self.decision, self.held = apply_rules(policy, call, self._evaluators)
        self._arguments = call.checked
        self.labels = call.operation.labels(call.resources)
        self.concerns = find_concerns(call, facts) if policy.guards(call) else []
        """The guard's concerns. They stay valid, as a later result cannot have caused the call."""
        limits = (limit for each in self._evaluators for limit in each.reach.limits)
        self._charges: dict[Limit, Charge | Refused] = {}
        for limit in limits:
            try:
                self._charges[limit] = limit.charge(call.operation, call.checked, facts)
            except Refused as fault:
                self._charges[limit] = fault
        self._time_state = self._state_at(facts)

    def charge(self, limit: Limit, facts: Facts) -> Charge:
        """The limit's amount from before, on the counter for the present time. Raises Refused."""
        if isinstance(charge := self._charges[limit], Refused):
            raise charge
        return charge._replace(counter=limit.counter(facts, self._arguments))

    def time_checks_hold(self, facts: Facts) -> bool:
        """Whether the conditions on the time still have the same answers."""
        return self._state_at(facts) == self._time_state

    def _state_at(self, facts: Facts) -> list[bool | None]:
        state: list[bool | None] = []
        for evaluator in self._evaluators:
            checks = (check for rule in evaluator.tried for check in rule.checks)
            state += [check.test({}, facts) for check in checks if check.on_clock]
            state.append(evaluator.agent.is_observed(facts.now))
        return state


def decide(policy: Policy, call: Call, facts: Facts, ahead: RuleResults | None = None) -> Decision:
    """Decide a call. `ahead` has the results of its rules, if they were computed earlier."""
    for agent_id in (call.agent_id, *call.askers):
        if agent_id not in policy.agents:
            return _deny(call, Reason.UNKNOWN_AGENT, messages.unknown_agent(agent_id))
    suspensions = facts.history.suspensions()
    for suspension in suspensions:
        if suspension.scope != "operation":
            return _deny(call, Reason.AGENT_SUSPENDED, messages.suspended(suspension))

    operation = call.operation
    if operation is None:
        message = messages.not_registered(policy, policy.agents[call.agent_id], call.name)
        return _deny(call, Reason.NOT_REGISTERED, message)
    if not operation.active:
        return _deny(call, Reason.DISABLED, messages.disabled(operation))
    if suspensions:
        return _deny(call, Reason.DISABLED, messages.suspended(suspensions[0]))
    if facts.definition_changed:
        return _deny(call, Reason.DEFINITION_CHANGED, messages.definition_changed(call.name))
    if call.claimed_action is not None and call.claimed_action.lower() != operation.action:
        message = messages.action_mismatch(operation, call.claimed_action)
        return _deny(call, Reason.ACTION_MISMATCH, message)

    evaluators = evaluators_for(policy, call, operation, facts)
    if call.references and (lacking := _missing_reference(call, facts)):
        return _refuse_arguments(policy, call, evaluators[0], lacking)
    if call.fault is not None or not call.resources:
        fault = call.fault or Refused(N_("They name nothing to act on."))
        return _refuse_arguments(policy, call, evaluators[0], fault)

    if ahead:
        decision, held = copy.copy(ahead.decision), ahead.held
    else:
        decision, held = apply_rules(policy, call, evaluators)
    if decision.verdict is DENY:
        return decision
    if why := delegation.refusal(policy, call):
        return _deny(call, Reason.DENIED_BY_RULE, why, [delegation.RULE])
    if call.not_connected:  # Refuse it before a limit is charged or anyone is asked.
        return _deny(call, call.not_connected.reason, call.not_connected.message)
    if held and _is_waived(call, facts, decision, held):
        decision.verdict, decision.reason, held = ALLOW, Reason.ALLOWED, []
        decision.rules = [ALWAYS, *decision.rules]
    if policy.guards(call):
        _apply_guard(facts, decision, ahead.concerns if ahead else find_concerns(call, facts))
    causes: list[_HoldReason] = []
    if earlier := facts.history.overruled():
        _hold(decision, RETRY)
        causes.append(_HoldReason(messages.why_retry_is_held(earlier), earlier.approvers))
    if evaluators[0].reach.limits or call.askers:
        decision = _apply_limits(call, operation, evaluators, facts, decision, ahead, causes)
    if decision.verdict is ASK:
        decision = _apply_approval(policy, call, facts, decision, held, causes)
    if decision.verdict is ALLOW:
        decision.labels = ahead.labels if ahead else operation.labels(call.resources)
    return decision


def _deny(call: Call, reason: Reason, message: str, rules: Sequence[str] = ()) -> Decision:
    return Decision(DENY, reason, message, call.arguments, rules)


def _missing_reference(call: Call, facts: Facts) -> Refused | None:
    # In SQL an empty list matches no row. To a server, an empty header can mean anything.
    takes_empty = call.operation and call.operation.tool.adapter == "sql"
    try:
        for reference in call.references:
            if facts.resolve(reference) == [] and not takes_empty:
                return missing(reference)
    except Refused as fault:
        return fault
    return None


def _refuse_arguments(
    policy: Policy, call: Call, evaluator: RuleEvaluator, fault: Refused
) -> Decision:
    """Deny a call for its arguments. An agent with no access is told only that it has none."""
    if evaluator.open:
        return _deny(
            call,
            fault.reason,
            messages.argument_problem(evaluator.operation, fault.reason, fault.message),
        )
    if rule := policy.unconditional_deny(evaluator.agent, evaluator.operation):
        return _deny(
            call, Reason.DENIED_BY_RULE, messages.no_access(policy, evaluator, [rule]), [rule.id]
        )
    return _deny(call, Reason.NO_MATCHING_ALLOW, messages.no_access(policy, evaluator, []))


def apply_rules(
    policy: Policy, call: Call, evaluators: Sequence[RuleEvaluator]
) -> tuple[Decision, ResourceVerdicts]:
    """The strictest verdict over all resources, for the agent and for each agent that asked it."""
    held: ResourceVerdicts = []
    uncovered: ResourceVerdicts = []
    rules: list[str] = []
    grants: list[str] = []
    for index, evaluator in enumerate(evaluators):
        lent = index > 0 and evaluators[index - 1].agent.lends(call.name, to=evaluator.agent.id)
        for resource in call.resources:
            result = evaluator.verdict_on(resource, lent=lent)
            if result.verdict is DENY and result.rules:
                return _denial(policy, call, evaluator, result), []
            if lent and not any(rule.effect is ASK for rule in result.rules):
                continue  # Lending replaces the asker's allow, never its deny or ask.
            if result.granted:
                grants.append(result.rules[-1].id)
            if result.verdict is ALLOW:
                rules.append(result.rules[0].id if result.rules else OBSERVED)
            elif result.verdict is ASK:
                held.append((evaluator, result))
            else:
                uncovered.append((evaluator, result))
    if uncovered:
        return _denial(policy, call, *uncovered[0]), []

    verdict, reason, resource = ALLOW, Reason.ALLOWED, call.resources[0]
    if OBSERVED in rules:
        rules.insert(0, OBSERVED)
    if held:
        verdict, reason, resource = ASK, Reason.NEEDS_APPROVAL, held[0][1].resource
        rules = [rule.id for _, result in held for rule in result.rules] + rules
    rules = list(dict.fromkeys(rules)) if len(rules) > 1 else rules
    decision = Decision(verdict, reason, "", call.arguments, rules, resource)
    if grants:
        decision.grants = list(dict.fromkeys(grants))
    return decision, held


def _denial(
    policy: Policy, call: Call, evaluator: RuleEvaluator, result: ResourceVerdict
) -> Decision:
    reason = Reason.DENIED_BY_RULE if result.rules else Reason.NO_MATCHING_ALLOW
    text = (
        messages.denied(evaluator, result)
        if evaluator.open
        else messages.no_access(policy, evaluator, result.rules)
    )
    rules = [rule.id for rule in result.rules]
    return Decision(DENY, reason, text, call.arguments, rules, result.resource)


def _is_waived(call: Call, facts: Facts, decision: Decision, held: ResourceVerdicts) -> bool:
    """Whether an earlier answer of "always" replaces the approval that the rules ask for."""
    asks = [rule for _, result in held for rule in result.rules if rule.id not in decision.grants]
    waiver = rule_waiver(call, facts, asks)
    if facts.history.has_waiving_grant(waiver.key) and not _is_answered(facts):
        return True
    decision.waiver = waiver
    return False


def _is_answered(facts: Facts) -> bool:
    """Whether this exact call was approved or rejected. That answer then comes first."""
    approval = facts.history.approval()
    return approval is not None and approval.state is not ApprovalState.PENDING


def _apply_guard(facts: Facts, decision: Decision, concerns: Sequence[Concern]) -> None:
    """Hold the call for the concerns that nobody has approved yet."""
    unapproved = [concern for concern in concerns if not facts.history.is_waived(concern.key)]
    if concerns and not unapproved:
        unapproved = list(concerns) if _is_answered(facts) or len(concerns) >= MAX_CONCERNS else []
    if unapproved:
        _hold(decision, GUARD)
        decision.concerns = unapproved


def _hold(decision: Decision, rule: str) -> None:
    """Turn a decision into an ask. The rule that first held the call stays first."""
    is_held = decision.verdict is ASK
    decision.rules = [*decision.rules, rule] if is_held else [rule, *decision.rules]
    decision.verdict, decision.reason = ASK, Reason.NEEDS_APPROVAL


def _guard_approvers(policy: Policy, call: Call) -> set[tuple[str, ...]]:
    guards = (policy.agents[id].spec.guard for id in (call.agent_id, *call.askers))
    return {approver_group(g.approvers) for g in guards if not isinstance(g, bool) and g.approvers}


def _apply_limits(
    call: Call,
    operation: Operation,
    evaluators: Sequence[RuleEvaluator],
    facts: Facts,
    decision: Decision,
    ahead: RuleResults | None,
    causes: list[_HoldReason],
) -> Decision:
    """The decision with its charges, or a refusal. A limit that asks is added to `causes`."""
    charges = {}
    excesses: list[Excess] = []
    for limit in (limit for evaluator in evaluators for limit in evaluator.reach.limits):
        if limit.checks and not limit.applies(facts):
            continue
        try:
            charge = (
                ahead.charge(limit, facts)
                if ahead
                else limit.charge(operation, call.checked, facts)
            )
        except Refused as fault:
            message = messages.argument_problem(operation, fault.reason, fault.message)
            return _deny(call, fault.reason, message, [limit.id])
        if charge.amount:
            charges[charge.counter.key] = charge  # Limits that share a counter charge it once.
        if excess := limit.excess(charge, facts):
            excesses.append(excess)
    if refusing := [excess for excess in excesses if not excess.limit.asks]:
        return _over_limit(call, operation, facts, decision, refusing)
    decision.charges = list(charges.values())
    for excess in excesses:
        _hold(decision, excess.limit.id)
        group = approver_group(excess.limit.spec.approvers or ()) or (operation.owner,)
        causes.append(_HoldReason(messages.why_limit_asks(operation, excess), [group]))
    return decision


def _over_limit(
    call: Call, operation: Operation, facts: Facts, decision: Decision, excesses: Sequence[Excess]
) -> Decision:
    """The decision on a call that limits refuse: an answer from the cache, or a denial."""
    use_cache = call.only_reads and all(
        excess.limit.spec.on_exceeded == "cache" for excess in excesses
    )
    if use_cache and decision.verdict is ALLOW and facts.history.has_cached_result():
        decision.cached = True
        return decision

    def wait(excess: Excess) -> timedelta:
        return excess.retry_at - facts.now if excess.retry_at else timedelta.max

    longest = max(excesses, key=lambda excess: (wait(excess), excess.limit.reason))
    message = messages.over_limit(operation, longest, facts.now)
    refusal = _deny(call, longest.limit.reason, message, [longest.limit.id])
    refusal.retry_after = wait(longest).total_seconds() if longest.retry_at else None
    return refusal


def _apply_approval(
    policy: Policy,
    call: Call,
    facts: Facts,
    decision: Decision,
    held: ResourceVerdicts,
    causes: Sequence[_HoldReason],
) -> Decision:
    """Find who must approve a held call, and apply their answer if they have given one."""
    assert call.operation is not None
    operation = call.operation
    rules = [rule for _, result in held for rule in result.rules if rule.id not in decision.grants]
    groups = {approver_group(rule.spec.approvers or ()) or (operation.owner,) for rule in rules}
    if decision.concerns:
        groups = groups | _guard_approvers(policy, call) or {(operation.owner,)}
    groups |= {tuple(group) for cause in causes for group in cause.approvers}
    if facts.user is None:
        groups = {tuple(name for name in group if name != RUN_USER) for group in groups}
        if () in groups:
            cause = N_("It needs the approval of the run's user, and this run has no user.")
            message = messages.argument_problem(operation, Reason.DENIED_BY_RULE, cause)
            return _deny(call, Reason.DENIED_BY_RULE, message, decision.rules)
    decision.approvers = [list(group) for group in sorted(groups)]
    by_rule = [messages.why_held(*held[0]), *messages.origins(rules)] if held else []
    decision.why_held = sentences(*by_rule, *(cause.why for cause in causes))
    decision.message = messages.held(
        decision.why_held, decision.approvers, rules, decision.concerns
    )

    approval = facts.history.approval()
    if approval is None:
        maximum = policy.settings.approvals
        bounds = (
            (maximum.max_pending_per_run, "this run"),
            (maximum.max_pending_per_agent, "this agent"),
        )
        for already_held, (bound, whose) in zip(facts.history.held_calls(), bounds, strict=True):
            if already_held >= bound:
                message = messages.too_many_held(operation, bound, whose)
                return _deny(call, Reason.RATE_LIMITED, message, decision.rules)
    elif approval.state is ApprovalState.REJECTED:
        decision = _deny(
            call, Reason.APPROVAL_REJECTED, messages.rejected(approval), decision.rules
        )
    elif approval.state is ApprovalState.APPROVED and not approval.still_needed(
        policy.people, decision.approvers
    ):
        decision.verdict, decision.reason, decision.message = ALLOW, Reason.ALLOWED, ""
    decision.approval = approval
    return decision
