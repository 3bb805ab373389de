"""Checks on calls between agents, which the caller's own rules cannot override."""

from reachgate.base.text import quote
from reachgate.policy.call import Call
from reachgate.policy.policy import Policy

RULE = "delegation"
MAX_DEPTH = 5
"""The longest chain of agents that can delegate one call."""


def refusal(policy: Policy, call: Call) -> str | None:
    """Why a call of the `agents` tool is refused though the caller's rules allow it."""
    if call.operation is None or call.operation.tool.adapter != "agents":
        return None
    for resource in call.resources:
        other = policy.agents.get(resource.name or "")
        if other is None:
            return f"permission denied: there is no agent {quote(resource.name)}."
        if resource.type == "output":
            for reader in (call.agent_id, *call.askers):
                if reader != other.id and reader not in other.spec.shares_with:
                    return f"permission denied: {other.id} does not share its output with {reader}."
        elif other.id in (call.agent_id, *call.askers):
            return f"permission denied: {other.id} is already working on this. Do it yourself."
        elif len(call.askers) >= MAX_DEPTH:
            return f"permission denied: a task can be passed on {MAX_DEPTH} times. Do it yourself."
    return None
