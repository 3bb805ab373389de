"""Proposing the narrowest grant that would have allowed a denied call."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from reachgate.admin.actor import Actor
from reachgate.base.enums import Reason, Verdict
from reachgate.base.errors import Misuse
from reachgate.base.phrases import phrase
from reachgate.base.text import did_you_mean, quote
from reachgate.base.values import Selector
from reachgate.policy.decide import apply_rules
from reachgate.policy.declarations.rules import ALL_ARGUMENTS, RuleSpec
from reachgate.policy.facts import Grant, GrantsOnlyHistory
from reachgate.policy.inputs import build_call, run_facts
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.resources import Resource
from reachgate.policy.rules.conditions import without
from reachgate.policy.rules.evaluation import evaluators_for, is_capable
from reachgate.policy.rules.patterns import is_pattern
from reachgate.project.validation import validated
from reachgate.store import browsing, calls
from reachgate.store.browsing import Period, Search
from reachgate.store.calls import RecordedCall
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.redactions import redacted_input
from reachgate.store.tables import runs

LOOK_BACK = timedelta(days=30)
MAX_TRIED = 200
_GONE = {"erased": phrase("erased"), "expired": phrase("expired"), "archived": phrase("archived")}


@dataclass(frozen=True)
class Proposal:
    """A grant for exactly one call. The fields are arguments of `Gateway.grant`."""

    agent: str
    operation: str
    resource: list[str]
    action: list[str]
    constraints: dict[str, Any]
    uses: int = 1
    user: str | None = None

    @property
    def fixed(self) -> list[str]:
        """The arguments that must have the values of the denied call."""
        return list(self.constraints[ALL_ARGUMENTS]["equals"])

    @property
    def open(self) -> list[str]:
        """The arguments that can have any value: the call's secret ones, and the `free` ones."""
        return list(self.constraints[ALL_ARGUMENTS].get("except", ()))

    @property
    def rule(self) -> RuleSpec:
        narrowing = {
            "resource": self.resource,
            "action": self.action,
            "constraints": self.constraints,
        }
        return validated(RuleSpec, {"effect": "allow", "operation": self.operation, **narrowing})


def propose(
    tx: Transaction, policy: Policy, request_id: str, free: Collection[str] = ()
) -> Proposal:
    """The grant that admits this call and no other, but for its secret and `free` arguments.

    Raises Misuse where no grant would help.
    """
    call = calls.get(tx, request_id)
    operation = _grantable_operation(policy, call)
    secret = [name for name in operation.spec.secret if _is_given(name, call.checked)]
    names = {*call.checked, *operation.parameters.shape.properties, *secret}
    for name in set(free) - names:
        raise Misuse(
            phrase(
                "The call has no argument %(name)s.%(hint)s",
                name=quote(name),
                hint=did_you_mean(name, names),
            )
        )

    left_open = sorted({*secret, *free})
    exact = {"equals": without(dict(call.checked), left_open)}
    for name in exact["equals"]:
        if call.decided.is_redacted(name, besides=left_open):
            raise Misuse(
                phrase(
                    "The trace does not hold the value of %(name)s, as it had a secret in it. To "
                    "allow any value there, name it as free.",
                    name=quote(name),
                )
            )
    user = runs.get(tx, call.run_id).user
    proposal = Proposal(
        call.agent_id,
        operation.name,
        list(dict.fromkeys(map(_exact_pattern, call.resources))),
        sorted({resource.action.value for resource in call.resources}),
        {ALL_ARGUMENTS: exact | ({"except": left_open} if left_open else {})},
        user=user.id if user else None,
    )
    if obstacle := _obstacle_to(tx, policy, operation, call, proposal):
        raise Misuse(
            phrase("Even with a grant, the answer would be: %(obstacle)s", obstacle=obstacle)
        )
    return proposal


def _grantable_operation(policy: Policy, call: RecordedCall) -> Operation:
    """A denied call's operation. Raises Misuse if the call lacked more than an allow."""
    if call.decided.erased:
        raise Misuse(
            phrase(
                "The call's arguments are %(gone)s, so no grant can match it.",
                gone=_GONE[call.decided.erased],
            )
        )
    operation = policy.registry.find(call.operation)
    reason = call.decided.reason
    if reason not in (Reason.NO_MATCHING_ALLOW, Reason.NEEDS_APPROVAL):
        raise Misuse(
            phrase(
                "A grant can only replace a missing allow, and this call's reason was %(reason)s.",
                reason=reason,
            )
        )
    if operation is None or call.agent_id not in policy.agents:
        raise Misuse(
            phrase(
                "%(agent_id)s or %(operation)s is no longer in the project.",
                agent_id=call.agent_id,
                operation=call.operation,
            )
        )
    require_capable(policy, call.agent_id, operation.name)
    if call.decided.problem:
        raise Misuse(
            phrase(
                "No grant would allow this call: %(message)s", message=call.decided.problem.message
            )
        )
    return operation


class AlsoAllowed(NamedTuple):
    tried: int
    """How many of the agent's other denied or held calls on that operation were tried."""
    calls: list[RecordedCall]
    """The calls that the grant would have allowed, newest first."""


def also_allowed(actor: Actor, proposal: Proposal, besides: str) -> AlsoAllowed:
    """Try recent calls against today's rules plus a proposed grant. Uses and limits are ignored."""
    policy = actor.policy
    operation = policy.registry.operations[proposal.operation]
    scope = browsing.VisibilityScope((), [operation.name])
    with actor.store.read() as tx:
        found = [
            calls.get(tx, id)
            for verdict in (Verdict.DENY, Verdict.ASK)
            for id in browsing.newest_calls(
                tx,
                scope,
                Search("", proposal.agent, verdict, period=Period(tx.now - LOOK_BACK)),
                MAX_TRIED + 1,
            )
            if id != besides
        ]
        tried = sorted(filter(actor.sees_call, found), key=lambda call: -call.position)[:MAX_TRIED]
        allowed = [
            call
            for call in tried
            if wants_grant(call)
            and set(call.decided.askers) <= policy.agents.keys()
            and _obstacle_to(tx, policy, operation, call, proposal) is None
        ]
    return AlsoAllowed(len(tried), allowed)


def wants_grant(call: RecordedCall) -> bool:
    """Whether an allow may be all that the call lacked."""
    reasons = Reason.NO_MATCHING_ALLOW, Reason.NEEDS_APPROVAL
    return call.decided.reason in reasons and not (call.decided.problem or call.decided.erased)


def _exact_pattern(resource: Resource) -> str:
    """A resource's pattern. For a name with a star it is the type, and the arguments narrow it."""
    return resource.type if is_pattern(resource.name or "") else str(resource)


def _is_given(name: str, arguments: Mapping[str, Any]) -> bool:
    return any(value not in (None, ..., []) for value in Selector(name).select(arguments))


def require_capable(policy: Policy, agent_id: str, operation: str) -> None:
    """Raises Misuse if the operation is beyond the agent's `capabilities`."""
    if not is_capable(policy, policy.agent(agent_id), operation):
        raise Misuse(
            phrase(
                "%(operation)s is beyond the capabilities of %(agent_id)s, and no grant goes "
                "beyond them.",
                operation=operation,
                agent_id=agent_id,
            )
        )


def _obstacle_to(
    tx: Transaction, policy: Policy, operation: Operation, denied: RecordedCall, proposal: Proposal
) -> str | None:
    """Why the rules would still deny or hold a recorded call, given the proposed grant."""
    run = runs.get(tx, denied.run_id)
    end = tx.now + timedelta(hours=1)
    grant = Grant(
        "grant",
        run.agent_id,
        operation.name,
        proposal.rule,
        "",
        "",
        tx.now,
        end,
        user=proposal.user,
    )
    given = [grant] if grant.is_for(run.user, run.lineage) else []
    history = GrantsOnlyHistory(given, operation.name)
    facts = run_facts(run, tx.now, history)
    checked = denied.checked
    call = build_call(
        policy, run.agent_id, operation.name, checked, checked, denied.resources, askers=run.askers
    )
    decision, _ = apply_rules(policy, call, evaluators_for(policy, call, operation, facts))
    reach = policy.reach(policy.agent(run.agent_id), operation)
    # A rule on a redacted value cannot be tried again: the record says whether it fired.
    on_redacted = [
        r.id for r in (*reach.denies, *reach.asks) if redacted_input(denied.decided, r.spec)
    ]
    if fired := [id for id in on_redacted if id in denied.decided.rules]:
        return phrase("approval needed, by the rule %(rule)s.", rule=fired[0])
    if decision.rules and set(decision.rules) <= set(on_redacted):
        return None
    if decision.verdict is Verdict.ASK:
        return phrase("approval needed, by the rule %(rule)s.", rule=decision.rule)
    return decision.message or None
