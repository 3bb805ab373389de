"""What "always" covers when a person gives that answer to a rule's ask.

It covers the same call in any later run. If the rules ask only because of which files an operation
touches, it covers any call of that operation on the same files. It ends if such a rule changes.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from reachgate.base.enums import Action
from reachgate.base.values import canonical
from reachgate.policy.call import Call
from reachgate.policy.facts import Facts
from reachgate.policy.resources import PATH
from reachgate.policy.rules.rule import Rule


class RuleWaiver(NamedTuple):
    key: str
    """Equal for the calls that one answer covers. It is stored only as a keyed digest."""
    by_files: bool


def rule_waiver(call: Call, facts: Facts, asks: Sequence[Rule]) -> RuleWaiver:
    """What an "always" for this call would cover, given the rules that hold it."""
    operation = call.operation
    assert operation is not None
    by_files = (
        operation.action is not Action.EXECUTE
        and any(template.type == PATH for template in operation.templates)
        and all(rule.patterns and not rule.checks for rule in asks)
        and not any(resource.subtree for resource in call.resources)
    )
    # An adapter that has no root says in a file's parts which repository it is in.
    files = sorted({f"{p.action} {p}" for r in call.resources for p in (r, *r.parts)})
    rules = sorted(set(map(_as_written, asks)))
    who = [call.askers, facts.context, facts.user and facts.user.id, operation.owner]
    covered = files if by_files else call.canonical_arguments
    return RuleWaiver(canonical(["rules", rules, who, covered]), by_files)


@lru_cache(maxsize=1024)
def _as_written(rule: Rule) -> str:
    return rule.spec.model_dump_json(exclude_unset=True, exclude={"where"})
