"""A cached result may answer a call only while the agent could still see all that it holds."""

import re
from collections.abc import Sequence
from typing import Any

from reachgate.base.enums import Action
from reachgate.policy.call import Call
from reachgate.policy.facts import Facts, Grant
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.rules.rule import Rule


def trim_scope(operation: Operation) -> list[Any]:
    """What shapes an operation's result for every agent, as JSON values for the cache key."""
    return [operation.spec.trim and operation.spec.trim.model_dump_json()]


def filter_scope(
    policy: Policy, call: Call, facts: Facts, grants: Sequence[Grant], run_state: Any
) -> list[Any]:
    """What decides which items a filtered result shows, as JSON values for the cache key.

    A search is filtered by the rules of its sibling operations, so this covers the whole tool: its
    declaration, the rules and grants on its reads, and the state of their conditions. `run_state`
    changes whenever the run remembers something new.
    """
    assert call.operation is not None
    tool = call.operation.tool
    every = (policy.registry.operations[f"{tool.name}.{name}"] for name in tool.operations)
    operations = [each for each in every if each.action is Action.READ or each is call.operation]
    rules = _rules(policy, call, operations)
    names = {operation.name for operation in operations}
    live = (grant for grant in grants if grant.operation in names and grant.is_live(facts.now))
    rules += [policy.compile_rule(grant.id, grant.rule) for grant in live]
    observed = [policy.agents[id].is_observed(facts.now) for id in (call.agent_id, *call.askers)]
    states = [_state(rule, call, facts, run_state) for rule in rules]
    return [tool.model_dump_json(), observed, states]


def _rules(policy: Policy, call: Call, operations: Sequence[Operation]) -> list[Rule]:
    agents = [policy.agents[id] for id in (call.agent_id, *call.askers)]
    reaches = (policy.reach(agent, operation) for agent in agents for operation in operations)
    found = (rule for reach in reaches for rule in (*reach.denies, *reach.asks, *reach.allows))
    return list(dict.fromkeys(found))


def _state(rule: Rule, call: Call, facts: Facts, run_state: Any) -> list[Any]:
    """A rule, and whatever else its answer about one item of a result can depend on."""
    spec = rule.spec
    state: list[Any] = [spec.model_dump_json()]
    state += [check.test(call.checked, facts) for check in rule.checks if check.on_run]
    after = (spec.when and spec.when.after) or ()
    if any(each.same for each in after) or any(each.from_ for each in rule.conditions()):
        state += [run_state, list(facts.request)]
    if spec.expr and re.search(r"\bnow\b", spec.expr):
        state.append(facts.now.isoformat())
    return state
