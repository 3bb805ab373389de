"""Why each rule that concerns a call applied to it, or did not."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from reachgate.base.enums import Action, Verdict
from reachgate.base.phrases import one_of, phrase
from reachgate.policy.call import Call
from reachgate.policy.facts import Facts
from reachgate.policy.policy import Policy
from reachgate.policy.rules.conditions import Truth
from reachgate.policy.rules.evaluation import RuleEvaluator
from reachgate.policy.rules.rule import Rule

_DOES = {
    Action.READ: phrase("reads"),
    Action.WRITE: phrase("writes"),
    Action.EXECUTE: phrase("executes"),
}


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
            steps.insert(0, (_selection(rule), selects))
        as_given = rule.effect is not Verdict.ALLOW and any(
            evaluator.fires_as_given(rule, resource) for resource in call.resources
        )
        if as_given and evaluator.unmet(rule):
            steps.append((phrase("its conditions hold for the link that was given"), True))
        yield RuleExplanation(rule, selects and (as_given or not evaluator.unmet(rule)), steps)


def _selection(rule: Rule) -> str:
    """What a call must do for the rule to select it."""
    does = one_of(_DOES[action] for action in rule.spec.action or ())
    if rule.spec.resource:
        on = one_of(rule.spec.resource)
        return phrase(
            "the call %(does)s %(resources)s", does=does or phrase("touches"), resources=on
        )
    return phrase("the call %(does)s", does=does or phrase("only reads or writes"))
