"""What decided a recorded call: the rule, limit or setting, with its agent, file and line."""

from typing import Literal, NamedTuple

from reachgate.admin.actor import Actor
from reachgate.admin.explanations.explain import rules_behind
from reachgate.audit.revisions import past_projects
from reachgate.base.enums import Reason, Verdict
from reachgate.policy import delegation
from reachgate.policy.approvals import Approval
from reachgate.policy.limits import Limit
from reachgate.policy.rules.rule import Rule
from reachgate.project.project import Project
from reachgate.store import calls
from reachgate.store.calls import RecordedCall
from reachgate.store.records.kinds import CallRecord
from reachgate.store.tables import runs


class DecisionCause(NamedTuple):
    kind: Literal["rule", "limit", "no allow", "sharing", "delegation"]
    agent_id: str | None = None
    """The agent whose declaration has it. None if it is the operation's, or is built in."""
    where: str | None = None
    """Its `FILE:LINE`. The revisions of earlier versions have that only for rules."""
    items: tuple[Rule | Limit, ...] = ()
    """The rule or the limit. For `no allow`, the agent's allows that did not fit the call."""
    readers: tuple[str, ...] = ()
    """For `sharing`, the agents that the output is not shared with."""


def causes_of(actor: Actor, call: RecordedCall) -> list[DecisionCause]:
    """A call's causes, as they were then. A suspension or a bad argument has none."""
    if call.is_stopped_later:  # Its record has only the allow that let it start.
        return []
    project, decided = actor.project, call.decided
    if project.revision != decided.revision:
        with actor.store.read() as tx:
            project = past_projects(tx)(decided.revision)
    if decided.reason is Reason.NO_MATCHING_ALLOW:
        return [_no_allow(project, id, call.operation) for id in _deciders(decided)]
    if decided.verdict is Verdict.DENY and decided.rule == delegation.RULE:
        return _sharing(project, decided) or [DecisionCause("delegation")]
    causes: dict[tuple[str | None, str], DecisionCause] = {}
    for agent_id in _deciders(decided) if decided.rules else ():
        for item in rules_behind(project.policy, [agent_id], call.operation, decided.rules):
            cause = _declared(project, agent_id, item)
            if decided.verdict is Verdict.ALLOW or not _only_allows(item):
                causes.setdefault((cause.agent_id, item.id), cause)
    return sorted(causes.values(), key=lambda cause: decided.rules.index(cause.items[0].id))


def rules_of_approval(actor: Actor, approval: Approval) -> list[Rule | Limit]:
    """The rules that held a call. Its approvers see them, unless they are only its user."""
    if not (actor.has_role and actor.sees_approval(approval)):
        return []
    with actor.store.read() as tx:
        if runs.get(tx, approval.trace_id).archive:
            return []
        call = calls.get(tx, approval.request_id)
    return [item for cause in causes_of(actor, call) for item in cause.items]


def _deciders(decided: CallRecord) -> list[str]:
    """The agents whose declarations decided. A refusal by rules begins with the one agent's id."""
    agents = [decided.agent_id, *decided.askers]
    named = [id for id in agents if decided.message.startswith(f"permission denied: {id} may not ")]
    return named or agents


def _no_allow(project: Project, agent_id: str, operation: str) -> DecisionCause:
    rules = rules_behind(project.policy, [agent_id], operation)
    tried = tuple(r for r in rules if isinstance(r, Rule) and r.effect is not Verdict.DENY)
    return DecisionCause("no allow", agent_id, project.positions.get(agent_id), tried)


def _sharing(project: Project, decided: CallRecord) -> list[DecisionCause]:
    causes = []
    for resource in decided.resources:
        writer = project.policy.agents.get(resource.name or "")
        if writer and resource.type == "output":
            allowed = writer.id, *writer.spec.shares_with
            readers = tuple(id for id in (decided.agent_id, *decided.askers) if id not in allowed)
            positions = project.positions
            where = positions.get(f"{writer.id}#shares_with") or positions.get(writer.id)
            causes.append(DecisionCause("sharing", writer.id, where, readers=readers))
    return causes


def _declared(project: Project, agent_id: str, item: Rule | Limit) -> DecisionCause:
    if isinstance(item, Rule):
        return DecisionCause("rule", None if item.by_owner else agent_id, item.spec.where, (item,))
    owner = agent_id if item.agent_id == agent_id else None
    return DecisionCause("limit", owner, project.positions.get(item.id), (item,))


def _only_allows(item: Rule | Limit) -> bool:
    return isinstance(item, Rule) and item.effect is Verdict.ALLOW and not item.otherwise
