"""Which entries of a run's context the decision on a call can read."""

from collections.abc import Iterator, Set

from reachgate.base.values import Selector
from reachgate.policy.call import Call
from reachgate.policy.policy import Policy
from reachgate.policy.references import CONTEXT


def entry_read(policy: Policy, call: Call, entries: Set[str]) -> str | None:
    """One of these entries that a rule or a limit on the call's tool may read, if there is one."""
    for name in _names_read(policy, call) if entries else ():
        for entry in sorted(entries):
            if name is None or entry in (name, Selector(name).steps[0]):
                return entry
    return None


def _names_read(policy: Policy, call: Call) -> Iterator[str | None]:
    """The names of the context's entries that a decision reads. None stands for any entry.

    A listing is filtered by the rules of the tool's other calls, so those count too.
    """
    yield from (name.removeprefix(CONTEXT) for name in call.references if name.startswith(CONTEXT))
    tool = call.operation and call.operation.tool.name
    operations = [each for each in policy.registry.operations.values() if each.tool.name == tool]
    for agent in filter(None, map(policy.agents.get, (call.agent_id, *call.askers))):
        for reach in (policy.reach(agent, operation) for operation in operations):
            yield from (li.per.text for li in reach.limits if li.per and not li.per_argument)
            for when in filter(None, (limit.spec.when for limit in reach.limits)):
                yield from when.context
                yield from (c.context for c in when.context.values() if c.context)
            for rule in (*reach.denies, *reach.asks, *reach.allows):
                yield from rule.spec.when.context if rule.spec.when else ()
                yield from (c.context for c in rule.conditions() if c.context)
                if "context" in (rule.spec.expr or ""):
                    yield None
