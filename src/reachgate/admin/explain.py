"""Why a call was decided as it was, how one would be decided, and who can reach what."""

from collections.abc import Collection, Mapping, Sequence, Set
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from reachgate.admin.actor import Actor
from reachgate.admin.deployment import FolderDeployment
from reachgate.audit.revisions import past_projects
from reachgate.base.errors import Misuse, NotPermitted, StoreUnavailable
from reachgate.base.units import parse_timestamp
from reachgate.policy.approvals import Approval
from reachgate.policy.call import Call
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.explain import Considered, consider
from reachgate.policy.facts import Grant, Granted, Suspension
from reachgate.policy.inputs import new_run_facts
from reachgate.policy.limits import Limit
from reachgate.policy.policy import Policy
from reachgate.policy.rules.rule import Rule
from reachgate.project.project import opening
from reachgate.store import calls
from reachgate.store.calls import RecordedCall
from reachgate.store.tables import grants, suspensions

if TYPE_CHECKING:
    from reachgate.control.reach import ReachMap, Route


class LiveState(NamedTuple):
    """What people have granted and suspended, as of `now`."""

    now: datetime
    grants: Sequence[Grant] = ()
    suspensions: Sequence[Suspension] = ()


def live_state(actor: Actor) -> LiveState:
    """Read the grants and suspensions in force, whoever owns them. Show none of them unfiltered.

    A folder may have no store within reach, as in a fresh checkout in CI. Then there are none.
    """
    actor.require_person_or_host()
    deployment = actor.deployment
    folder = deployment if isinstance(deployment, FolderDeployment) else None
    if not deployment.may_have_store:
        return LiveState(datetime.now(UTC))
    try:
        with actor.store.read() as tx:
            return LiveState(tx.now, grants.live(tx), suspensions.current(tx))
    except (Misuse, StoreUnavailable) as error:
        if folder is None:
            raise
        folder.warn(f"Grants and suspensions are left out, as the store cannot be read: {error}")
        return LiveState(datetime.now(UTC))


class Explanation(NamedTuple):
    call: Call
    decision: Decision
    considered: list[Considered]

    def fields(self) -> dict[str, Any]:
        """The explanation as JSON values."""
        call, decision = self.call, self.decision
        return {
            "verdict": decision.verdict,
            "reason": decision.reason,
            "message": decision.message,
            "rule": decision.rule,
            "arguments": call.arguments,
            "resources": [{"resource": str(r), "action": r.action} for r in call.resources],
            "rules": [considered.fields() for considered in self.considered],
        }


class _NewRun(Granted):
    """The history of a new run: the grants and suspensions that had begun by `now`, and no use."""

    def __init__(self, state: LiveState, call: Call, now: datetime) -> None:
        super().__init__([grant for grant in state.grants if grant.created_at <= now], call.name)
        targets = {("agent", call.agent_id), ("operation", call.name), ("everything", "*")}
        self._suspensions = [
            each
            for each in state.suspensions
            if each.since <= now and (each.scope, each.target) in targets
        ]

    def suspensions(self) -> Sequence[Suspension]:
        return self._suspensions

    def remembers(self, mark: str) -> bool:
        return False


def try_call(
    actor: Actor,
    agent_id: str,
    operation: str,
    arguments: object,
    *,
    request: str | None = None,
    context: Mapping[str, Any] | None = None,
    labels: Set[str] = frozenset(),
    at: str | None = None,
) -> Explanation:
    """Decide a call as the first of a new run, with the grants and suspensions in force.

    Nothing runs, and nothing is recorded. `at` is a time to decide at, in the project's zone.
    """
    project, state = actor.project, live_state(actor)
    if not actor.sees(agent_id, operation):
        raise NotPermitted("This is for the owner of the agent or the operation, or an admin.")
    try:
        now = parse_timestamp(at, project.policy.zone) if at else state.now
    except ValueError as error:
        raise Misuse(str(error)) from None
    call = project.prepare(agent_id, operation, arguments)
    history = _NewRun(state, call, now)
    facts = new_run_facts(now, *opening(request, context), labels=labels, history=history)
    policy = project.policy
    return Explanation(call, decide(policy, call, facts), list(consider(policy, call, facts)))


def rules_of_call(actor: Actor, call: RecordedCall) -> list[Rule | Limit]:
    """The rules behind a recorded call, as they were in the revision that decided it."""
    project, decided = actor.project, call.decided
    if project.revision != decided.revision:
        with actor.store.read() as tx:
            project = past_projects(tx)(decided.revision)
    agents = call.agent_id, *decided.askers
    return rules_behind(project.policy, agents, call.operation, decided.rules)


def rules_of_approval(actor: Actor, approval: Approval) -> list[Rule | Limit]:
    """The rules that held a call. Its approvers see them, even if they own no part of the call."""
    with actor.store.read() as tx:
        call = calls.get(tx, approval.request_id)
    return rules_of_call(actor, call) if actor.sees_approval(approval) else []


def rules_behind(
    policy: Policy, agent_ids: Sequence[str], name: str, deciding: Collection[str] = ()
) -> list[Rule | Limit]:
    """The rules and limits with the `deciding` ids, or else all these agents' rules on it."""
    operation = policy.registry.operations.get(name)
    agents = filter(None, map(policy.agents.get, agent_ids))
    reaches = [policy.reach(agent, operation) for agent in agents] if operation else []
    found: list[Rule | Limit] = [
        rule for reach in reaches for rule in (*reach.denies, *reach.asks, *reach.allows)
    ]
    if deciding:
        found += (limit for reach in reaches for limit in reach.limits)
    return [one for one in dict.fromkeys(found) if not deciding or one.id in deciding]


def reach_map(actor: Actor) -> "ReachMap":
    """What every agent can reach, grants included. Show only the pairs that `actor.sees`."""
    from reachgate.control.reach import ReachMap

    state = live_state(actor)
    return ReachMap(actor.project, state.grants, state.now)


def who_can(actor: Actor, reach: "ReachMap", target: str) -> list["Route"]:
    """The routes to an operation or a resource, if the actor sees every agent on them."""
    return visible_routes(actor, reach.who_can(target))


def visible_routes(actor: Actor, routes: list["Route"]) -> list["Route"]:
    return [route for route in routes if all(actor.sees(id, route.operation) for id in route.path)]
