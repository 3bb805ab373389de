"""The rules behind a decision: one that was recorded, or one that is only tried."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from reachgate.policy.call import Call
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.explain import Considered, consider
from reachgate.policy.facts import Facts, Granted, Suspension
from reachgate.policy.limits import Limit
from reachgate.policy.policy import Policy
from reachgate.policy.rules.rule import Rule
from reachgate.project.project import Project
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import grants, suspensions


class Tried(NamedTuple):
    call: Call
    decision: Decision
    considered: list[Considered]


class _NewRun(Granted):
    """What people have granted and stopped holds. Nothing has happened in the run, or been used."""

    def __init__(self, tx: Transaction, call: Call) -> None:
        super().__init__(grants.live(tx), call.name)
        targets = {("agent", call.agent_id), ("operation", call.name)}
        self._stops = [
            stop
            for stop in suspensions.current(tx)
            if stop.scope == "everything" or (stop.scope, stop.target) in targets
        ]

    def suspensions(self) -> Sequence[Suspension]:
        return self._stops

    def remembers(self, mark: str) -> bool:
        return False


def try_call(
    tx: Transaction,
    project: Project,
    agent_id: str,
    name: str,
    arguments: str,
    request: Sequence[str],
    context: Mapping[str, Any],
) -> Tried:
    """As the first call of a new run, now. Nothing runs, and nothing is recorded."""
    call = project.prepare(agent_id, name, arguments.strip() or None)
    facts = Facts(tx.now, request, context, history=_NewRun(tx, call))
    policy = project.policy
    return Tried(call, decide(policy, call, facts), list(consider(policy, call, facts)))


def behind(
    policy: Policy, agent_ids: Sequence[str], name: str, deciding: Collection[str]
) -> list[Rule | Limit]:
    """The rules and limits with the `deciding` ids. Where none is named, as when no allow held,
    all the rules of these agents that concern the operation."""
    operation = policy.registry.operations.get(name)
    agents = filter(None, map(policy.agents.get, agent_ids))
    reaches = [policy.reach(agent, operation) for agent in agents] if operation else []
    found: list[Rule | Limit] = [
        rule for reach in reaches for rule in (*reach.denies, *reach.asks, *reach.allows)
    ]
    if deciding:
        found += (limit for reach in reaches for limit in reach.limits)
    return [one for one in dict.fromkeys(found) if not deciding or one.id in deciding]
