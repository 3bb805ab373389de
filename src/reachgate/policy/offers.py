"""What an agent is shown: the operations that it could be allowed, and on what terms."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reachgate.base.enums import Action, Verdict
from reachgate.policy.arguments.shapes import Schema
from reachgate.policy.arguments.wire_names import reword
from reachgate.policy.descriptions import scope
from reachgate.policy.facts import Grant
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy
from reachgate.policy.rules.conditions import without
from reachgate.policy.rules.evaluation import is_capable
from reachgate.policy.rules.rule import Rule

_MAX_TERMS = 8


@dataclass(frozen=True)
class Offer:
    """An operation as an agent sees it. The fields are JSON values, for the HTTP API."""

    name: str
    wire_name: str
    action: Action
    description: str
    parameters: Schema
    examples: Sequence[Mapping[str, Any]]
    terms: str
    """The values and ranges that the policy allows, in words. Empty if it allows all."""
    bound: Sequence[str] = ()
    """The arguments that the run fills. They are for a host that shows schemas of its own."""
    wire_names: Mapping[str, str] = field(default_factory=dict)
    """The name for models of each argument whose own name providers refuse. Calls take either."""
    identifiers: Mapping[str, str] = field(default_factory=dict)
    """`wire_names` for Gemini, which takes no `-`, `.` or leading digit. Calls take these too."""


def offers(policy: Policy, agent: Agent, grants: Iterable[Grant], *, observed: bool) -> list[Offer]:
    """The operations to show to an agent, given its live `grants`."""
    granted: dict[str, list[Rule]] = {}
    for grant in grants:
        granted.setdefault(grant.operation, []).append(policy.compile_rule(grant.id, grant.rule))
    return [
        Offer(
            operation.name,
            operation.wire_name,
            operation.action,
            operation.description,
            operation.schema,
            [without(example, operation.spec.bind) for example in operation.spec.examples],
            "" if observed else _terms(policy, agent, operation, granted.get(operation.name, [])),
            list(operation.spec.bind),
            operation.wire_names,
            operation.identifiers,
        )
        for operation in policy.registry.operations.values()
        if operation.active
        and (observed or operation.name in granted or policy.reach(agent, operation).open)
        and is_capable(policy, agent, operation.name)
        and not policy.unconditional_deny(agent, operation)
    ]


def _terms(policy: Policy, agent: Agent, operation: Operation, granted: list[Rule]) -> str:
    reach = policy.reach(agent, operation)
    allows = [*reach.allows, *granted]
    unbounded = any(not _is_bounded(rule) for rule in allows)
    sentences = [] if unbounded or not allows else [f"Allowed {_alternatives(allows)}."]
    if not unbounded and any(rule.spec.otherwise for rule in allows):
        sentences.append("Other values need a person's approval.")
    if asks := [rule for rule in reach.asks if _is_bounded(rule)]:
        sentences.append(f"Needs a person's approval {_alternatives(asks)}.")
    if len(asks) < len(reach.asks):
        sentences.append("Each call needs a person's approval.")
    if denies := [rule for rule in reach.denies if _is_bounded(rule)]:
        sentences.append(f"Refused {_alternatives(denies)}.")
    return reword(" ".join(sentences), operation.wire_names)


def _is_bounded(rule: Rule) -> bool:
    narrow = any(not pattern.everything for pattern in rule.patterns)
    return (
        narrow or bool(rule.checks) or (rule.effect is not Verdict.ALLOW and bool(rule.spec.action))
    )


def _alternatives(rules: Sequence[Rule]) -> str:
    ways = dict.fromkeys(scope(rule).removesuffix(" with approval") for rule in rules)
    return "; or ".join(list(ways)[:_MAX_TERMS])
