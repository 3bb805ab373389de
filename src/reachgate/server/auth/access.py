"""Who sees and decides what.

A host is trusted, and an admin sees all. Any other person sees and decides what they own: an
agent, an operation, and all that either took part in. An agent sees none of it.

The methods that read the store block. Whether an act can be done is `Governance`'s to say.
"""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from reachgate.api import Gateway
from reachgate.audit.usage import GROUPS, Usage, usage
from reachgate.base.enums import Verdict
from reachgate.base.errors import Misuse, NotFound, NotPermitted
from reachgate.base.text import quote
from reachgate.gateway.approvals import may_answer
from reachgate.gateway.proposals import Proposal
from reachgate.policy.approvals import Approval
from reachgate.policy.facts import Grant, Scope, Suspension
from reachgate.policy.policy import Policy
from reachgate.server.auth.identity import Identity
from reachgate.store import calls
from reachgate.store.calls import RecordedCall, Selection
from reachgate.store.tables import grants, runs
from reachgate.store.tables.keys import KeyKind
from reachgate.store.tables.runs import StoredRun

MOST_SCANNED = 5000
"""How many rows one listing looks at, for a person who may see only some of them."""


@dataclass
class Refusals:
    """One agent's refused calls."""

    agent_id: str
    count: int
    last_at: datetime
    last_message: str
    reasons: dict[str, int] = field(default_factory=dict)
    operations: dict[str, int] = field(default_factory=dict)
    """Names that are not registered are counted together, as `?`."""


@dataclass(frozen=True)
class Access:
    gateway: Gateway
    policy: Policy
    identity: Identity

    @property
    def is_host(self) -> bool:
        return self.identity.kind is KeyKind.HOST

    @property
    def sees_all(self) -> bool:
        is_person = self.identity.kind is KeyKind.PERSON
        return self.is_host or (is_person and self.policy.people.is_admin(self.identity.name))

    def require(self, *kinds: KeyKind) -> None:
        if self.identity.kind not in kinds:
            raise NotPermitted(
                f"permission denied: this needs a key of the kind {' or '.join(kinds)}, and this "
                f"one's is {self.identity.kind}."
            )

    def require_overseer(self) -> None:
        self.require(KeyKind.PERSON, KeyKind.HOST)

    def require_admin(self) -> None:
        if not self.sees_all:
            raise NotPermitted("permission denied: this is for an admin or a host.")

    def actor(self, by: str | None) -> str:
        """The person in whose name something is decided. Only a host vouches for another."""
        self.require_overseer()
        if self.is_host:
            if not by:
                raise Misuse("A host acts for a person: name them in `by`.")
            return by
        if by not in (None, self.identity.name):
            raise NotPermitted(
                f"This key is {self.identity.name}'s, and cannot act as {quote(by)}."
            )
        return self.identity.name

    def owns_agent(self, agent_id: str) -> bool:
        agent = self.policy.agents.get(agent_id)
        return self._owns(agent.spec.owner if agent else None)

    def owns_operation(self, name: str) -> bool:
        operation = self.policy.registry.find(name)
        return self._owns(operation.owner if operation else None)

    def sees(self, agent_id: str, operation: str) -> bool:
        """What that agent does with that operation."""
        return self.owns_agent(agent_id) or self.owns_operation(operation)

    def approvals(self, *, answered: bool = False, limit: int | None = None) -> list[Approval]:
        self.require_overseer()
        scanned = limit if self.sees_all else MOST_SCANNED if answered else None
        found = self.gateway.approvals(answered=answered, limit=scanned)
        return list(islice(filter(self._sees_approval, found), limit))

    def approval(self, approval_id: str) -> Approval:
        self.require_overseer()
        approval = self.gateway.approval(approval_id)
        if not self._sees_approval(approval):
            raise NotFound(f"There is no approval request {quote(approval_id)}.")
        return approval

    def grants(self) -> list[Grant]:
        self.require_overseer()
        return list(filter(self._sees_grant, self.gateway.grants()))

    def grant(self, grant_id: str) -> Grant:
        self.require_overseer()
        with self.gateway.pipeline.store.read() as tx:
            grant = grants.get(tx, grant_id)
        if not self._sees_grant(grant):
            raise NotFound(f"There is no grant {quote(grant_id)}.")
        return grant

    def proposal(self, request_id: str, free: Collection[str] = ()) -> Proposal:
        self.require_overseer()
        with self.gateway.pipeline.store.read() as tx:
            call = calls.get(tx, request_id)
        if not self._sees_call(call):
            raise NotFound(f"There is no call {quote(request_id)} in the trace.")
        return self.gateway.propose_grant(request_id, free=free)

    def suspensions(self) -> list[Suspension]:
        self.require_overseer()
        return [
            stop
            for stop in self.gateway.suspensions()
            if stop.scope == "everything" or self._owns_target(stop.scope, stop.target)
        ]

    def stopper(self, scope: Scope, target: str, by: str | None) -> str:
        """`actor`, for stopping and resuming. A project with no `people` lets anyone at its
        command line do that, but a key reaches only what its holder owns."""
        name = self.actor(by)
        if not self._owns_target(scope, target):
            raise NotPermitted(
                f"{quote(name)} cannot stop or resume this {scope}. That is for its owner or an "
                "admin."
            )
        return name

    def runs(self, agent_id: str | None = None, *, limit: int = 50) -> list[StoredRun]:
        """Newest first. A run holds the user's words, so it is only for its agent's owner."""
        self.require_overseer()
        if self.sees_all:
            return self.gateway.runs(agent_id, limit=limit)
        wanted = filter(self.owns_agent, [agent_id] if agent_id else list(self.policy.agents))
        found = [run for id in wanted for run in self.gateway.runs(id, limit=limit)]
        return sorted(found, key=lambda run: run.opened_at, reverse=True)[:limit]

    def run(self, run_id: str) -> StoredRun:
        self.require_overseer()
        with self.gateway.pipeline.store.read() as tx:
            run = runs.get(tx, run_id)
        if not self.owns_agent(run.agent_id):
            raise NotFound(f"There is no run {quote(run_id)}.")
        return run

    def calls(
        self, selection: Selection, limit: int, *, past: int | None = None, newest: bool = False
    ) -> tuple[list[RecordedCall], int | None]:
        """A page of the trace, and the position to go on from, if there may be more."""
        self.require_overseer()
        page: list[RecordedCall] = []
        size = limit if self.sees_all else max(limit, 200)
        with self.gateway.pipeline.store.read() as tx:
            for _ in range(max(1, MOST_SCANNED // size)):
                if newest:
                    found = calls.latest(tx, selection, size, before=past)
                else:
                    found = list(calls.matching(tx, selection, after=past or 0, limit=size))
                for call in found:
                    past = call.position
                    if self._sees_call(call):
                        page.append(call)
                    if len(page) == limit:
                        return page, past
                if len(found) < size:
                    return page, None
        return page, past

    def refusals(self, since: datetime) -> list[Refusals]:
        """By agent, the most refused first."""
        self.require_overseer()
        groups: dict[str, Refusals] = {}
        with self.gateway.pipeline.store.read() as tx:
            for call in calls.matching(tx, Selection(disposition=Verdict.DENY, since=since)):
                if not self._sees_call(call):
                    continue
                group = groups.setdefault(call.agent_id, Refusals(call.agent_id, 0, call.at, ""))
                group.count += 1
                group.last_at, group.last_message = call.at, call.message
                reason = call.decided.reason
                name = call.operation if call.operation in self.policy.registry.operations else "?"
                group.reasons[reason] = group.reasons.get(reason, 0) + 1
                group.operations[name] = group.operations.get(name, 0) + 1
        return sorted(groups.values(), key=lambda group: (-group.count, group.agent_id))

    def usage(
        self,
        since: datetime | None = None,
        until: datetime | None = None,
        by: Sequence[str] = GROUPS,
        agent_id: str | None = None,
    ) -> Usage:
        """A budget can span operations of several owners, so it is for its agent's owner."""
        self.require_overseer()
        with self.gateway.pipeline.store.read() as tx:
            used = usage(tx, self.policy, since, until, by, agent=agent_id, visible=self._sees_call)
        budgets = [budget for budget in used.budgets if self.owns_agent(budget.agent)]
        return dataclasses.replace(used, budgets=budgets)

    def _sees_call(self, call: RecordedCall) -> bool:
        return self.sees(call.agent_id, call.operation)

    def _owns(self, owner: str | None) -> bool:
        if self.identity.kind is not KeyKind.PERSON:
            return self.is_host
        return self.policy.people.acts_for(self.identity.name, [owner] if owner else [])

    def _sees_grant(self, grant: Grant) -> bool:
        return self.sees(grant.agent_id, grant.operation) or self._owns(grant.given_by)

    def _sees_approval(self, approval: Approval) -> bool:
        return self.sees(approval.agent_id, approval.operation) or may_answer(
            self.policy.people, approval, self.identity.name
        )

    def _owns_target(self, scope: Scope, target: str) -> bool:
        if self.sees_all:
            return True
        if scope == "run":
            with self.gateway.pipeline.store.read() as tx:
                run = runs.find(tx, target)
            return run is not None and self.owns_agent(run.agent_id)
        if scope == "operation":
            return self.owns_operation(target)
        return scope == "agent" and self.owns_agent(target)
