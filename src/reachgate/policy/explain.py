"""Why each rule that concerns a call applied to it, or did not."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from reachgate.base.enums import Verdict
from reachgate.base.text import series
from reachgate.policy.call import Call
from reachgate.policy.facts import Facts
from reachgate.policy.policy import Policy
from reachgate.policy.rules.conditions import Truth
from reachgate.policy.rules.evaluation import RuleEvaluator
from reachgate.policy.rules.rule import Rule


class RuleExplanation(NamedTuple):
    rule: Rule
    applies: bool
    """Whether the rule applies to at least one resource of the call."""
    steps: list[tuple[str, Truth]]
    """Each of the rule's checks, with its result. None means unknown."""

    def fields(self) -> dict[str, Any]:
        """The rule and its results, as JSON values."""
        return {
            "id": self.rule.id,
            "where": self.rule.spec.where,
            "effect": self.rule.effect,
            "applies": self.applies,
            "checks": [{"check": text, "result": truth} for text, truth in self.steps],
        }


def consider(policy: Policy, call: Call, facts: Facts) -> Iterator[RuleExplanation]:
    """Explain each rule's result. A call that is refused before the rules has none."""
    agent = policy.agents.get(call.agent_id)
    if agent is None or call.operation is None or call.fault is not None:
        return
    evaluator = RuleEvaluator(policy, agent, call.operation, call.checked, facts)
    for rule in (
        *evaluator.reach.denies,
        *evaluator.reach.asks,
        *evaluator.reach.allows,
        *evaluator.grants,
    ):
        selects = any(
            evaluator.covers(rule, resource)
            if rule.effect is Verdict.ALLOW
            else rule.touched(resource)
            for resource in call.resources
        )
        steps = [(check.text, check.test(call.checked, facts)) for check in rule.checks]
        if rule.spec.resource or rule.spec.action or not selects:
            does = series(f"{action}s" for action in rule.spec.action or ())
            does = does or ("touches" if rule.spec.resource else "only reads or writes")
            steps.insert(
                0, (f"the call {does} {series(rule.spec.resource or ())}".strip(), selects)
            )
        as_given = rule.effect is not Verdict.ALLOW and any(
            evaluator.fires_as_given(rule, resource) for resource in call.resources
        )
        if as_given and evaluator.unmet(rule):
            steps.append(("its conditions hold for the link that was given", True))
        yield RuleExplanation(rule, selects and (as_given or not evaluator.unmet(rule)), steps)
