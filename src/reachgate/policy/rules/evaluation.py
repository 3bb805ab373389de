"""The rules step: what one agent's rules and grants say about each resource that a call touches."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from reachgate.base.enums import ALLOW, ASK, DENY, Verdict
from reachgate.policy.call import Call
from reachgate.policy.facts import Facts, Grant
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy
from reachgate.policy.resources import PATH, Resource
from reachgate.policy.rules.checks import Arguments, Check
from reachgate.policy.rules.index import PatternIndex
from reachgate.policy.rules.rule import Rule


@dataclass(slots=True)
class ResourceVerdict:
    verdict: Verdict
    resource: Resource
    rules: Sequence[Rule]
    """The rules that decided. With none, a deny is the default and an allow is observation."""
    granted: bool = False


class RuleEvaluator:
    """One agent's rules, applied to one call. Each rule's checks run at most once."""

    __slots__ = (
        "_grants",
        "_policy",
        "_unmet",
        "agent",
        "arguments",
        "facts",
        "operation",
        "reach",
    )

    def __init__(
        self, policy: Policy, agent: Agent, operation: Operation, arguments: Arguments, facts: Facts
    ) -> None:
        self.agent = agent
        self.operation = operation
        self.arguments = arguments
        self.facts = facts
        self.reach = policy.reach(agent, operation)
        self._policy = policy
        self._unmet: dict[Rule, list[Check]] = {}
        self._grants: list[Rule] | None = None

    def verdict_on(self, resource: Resource, *, lent: bool = False) -> ResourceVerdict:
        """The verdict on a resource: by a deny, an ask, an allow or grant, then `otherwise`.

        A call that is `lent` needs no allow, so any ask that fires holds it.
        """
        if denies := self._firing(self.reach.deny_index, resource):
            return ResourceVerdict(DENY, denies[0][1], [rule for rule, _ in denies])
        result = self._permit(resource)
        if self.reach.asks and (asks := self._firing(self.reach.ask_index, resource)):
            return self._hold(resource, asks, result, lent)
        return result

    def unmet(self, rule: Rule) -> list[Check]:
        unmet = self._unmet.get(rule)
        if unmet is None:
            unmet = self._unmet[rule] = rule.unmet(self.arguments, self.facts)
        return unmet

    @property
    def tried(self) -> Sequence[Rule]:
        """The rules whose checks have run."""
        return list(self._unmet)

    def covers(self, rule: Rule, resource: Resource) -> bool:
        is_own = resource.action is self.operation.action
        return rule.covers(resource) and (
            is_own or rule.selects(resource.action, opening=self.operation)
        )

    @property
    def grants(self) -> list[Rule]:
        """The agent's live grants. They are looked up only if no allow holds."""
        if self._grants is None:
            self._grants, given = [], self.facts.history.grants(self.agent.id)
            for grant in given and sorted(given, key=_cheapest_first):
                if grant.is_live(self.facts.now) and self._is_capable and not grant.waives:
                    self._grants.append(self._policy.compile_rule(grant.id, grant.rule))
        return self._grants

    @property
    def observed(self) -> bool:
        return self.agent.is_observed(self.facts.now) and self._is_capable

    @property
    def _is_capable(self) -> bool:
        return is_capable(self._policy, self.agent, self.operation.name)

    @property
    def open(self) -> bool:
        """Whether the agent has any access to the operation, and so may learn its schema."""
        return self.reach.open or self.observed or bool(self.grants)

    def _permit(self, resource: Resource) -> ResourceVerdict:
        askable = []
        for rule in self.reach.allow_index.candidates(resource):
            if self.covers(rule, resource):
                unmet = self.unmet(rule)
                if not unmet:
                    return ResourceVerdict(ALLOW, resource, (rule,))
                if rule.otherwise and not any(
                    check.on_run or self._fails_context(check) for check in unmet
                ):
                    askable.append(rule)
        for grant in self.grants:
            holds = self.covers(grant, resource) and not self.unmet(grant)
            if holds and self._context_permits(resource, grant):
                return ResourceVerdict(ALLOW, resource, (grant,), granted=True)
        if askable:
            return ResourceVerdict(ASK, resource, askable)
        observed = (
            self.observed
            and not self.operation.is_derived_execute(resource.action)
            and self._context_permits(resource, None)
        )
        return ResourceVerdict(ALLOW if observed else DENY, resource, ())

    def _fails_context(self, check: Check) -> bool:
        test = check.context_test
        return test is not None and not test(self.arguments, self.facts)

    def _context_permits(self, resource: Resource, instead: Rule | None) -> bool:
        """Whether a grant, an ask or observation (None) may stand in for the allows.

        It may not if each allow on the resource fails a `context` condition, as for another
        customer's id. The exception is a rule with its own condition on that very argument.
        """
        named = instead.subjects if instead else frozenset()
        permits = True
        for rule in self.reach.allow_index.candidates(resource):
            if self.covers(rule, resource):
                failed = list(filter(self._fails_context, self.unmet(rule)))
                if any(check.on_run for check in failed):
                    continue  # Its `when.context` says that the rule is for other runs.
                if all(check.subject in named for check in failed):
                    return True
                permits = False
        return permits

    def _hold(
        self,
        resource: Resource,
        asks: list[tuple[Rule, Resource]],
        result: ResourceVerdict,
        lent: bool,
    ) -> ResourceVerdict:
        """Apply the asks that fire. An owner's ask, or one on a part, opens no denied call."""
        opens = any(
            not rule.by_owner
            and part is resource
            and rule.selects(resource.action, opening=self.operation)
            and self._context_permits(resource, rule)
            for rule, part in asks
        )
        if not (opens or lent) and result.verdict is DENY:
            return result
        held = result.rules if result.verdict is ASK and not opens else ()
        granted = result.rules if result.granted and not opens else ()
        return ResourceVerdict(
            ASK, asks[0][1], [*(rule for rule, _ in asks), *held, *granted], bool(granted)
        )

    def _firing(self, rules: PatternIndex[Rule], resource: Resource) -> list[tuple[Rule, Resource]]:
        firing = []
        for rule in rules.candidates(resource):
            part = rule.touched(resource)
            if part is not None and (not self.unmet(rule) or self.fires_as_given(rule, resource)):
                firing.append((rule, part))
        return firing

    def fires_as_given(self, rule: Rule, resource: Resource) -> bool:
        """Whether a deny's or an ask's checks pass on the link that the agent gave for a path."""
        if resource.type != PATH or (given := resource.given_name) is None:
            return False
        arguments = self.arguments
        for template in self.operation.templates:
            if template.type == PATH and template.whole:
                arguments = template.whole.rewrite(
                    arguments, lambda name: given if name == resource.name else name
                )
        return not rule.unmet(arguments, self.facts)


def is_capable(policy: Policy, agent: Agent, operation: str) -> bool:
    """Whether an operation is within an agent's `capabilities`, if the agent lists any."""
    capabilities = agent.spec.capabilities
    return capabilities is None or operation in policy.registry.matching(capabilities)


def _cheapest_first(grant: Grant) -> tuple[bool, datetime]:
    """A sort key that puts grants with unlimited uses first, so that no use is wasted."""
    return grant.uses_left is not None, grant.expires_at


def evaluators_for(
    policy: Policy, call: Call, operation: Operation, facts: Facts
) -> list[RuleEvaluator]:
    """The evaluators for the agent and then for each asker, nearest first."""
    evaluators = [
        RuleEvaluator(policy, policy.agents[call.agent_id], operation, call.checked, facts)
    ]
    for agent_id in reversed(call.askers):
        evaluators.append(
            RuleEvaluator(policy, policy.agents[agent_id], operation, call.checked, facts)
        )
    return evaluators
