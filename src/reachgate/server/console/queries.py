"""The console's queries: pages of history, the reach matrix, and revisions.

As in `Access`, a person sees what they own and all that it took part in. An admin sees all.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from reachgate.audit import timeline
from reachgate.audit.timeline import Step
from reachgate.audit.usage import BudgetUse, budgets
from reachgate.base.errors import NotFound, NotPermitted
from reachgate.base.text import quote
from reachgate.control import publishing
from reachgate.control.diff.compare import Diff, Difference
from reachgate.control.reach import ReachMap, Route
from reachgate.policy.approvals import Approval
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent
from reachgate.server.auth.access import Access
from reachgate.store import browsing, calls
from reachgate.store.browsing import Search, VisibilityScope
from reachgate.store.calls import RecordedCall
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import approvals, grants, publications, runs
from reachgate.store.tables.publications import Publication
from reachgate.store.tables.runs import StoredRun

T = TypeVar("T")
APPROVALS_SCANNED = 1000


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    older: str | None
    """What to give as `before` for the next page, if there may be one."""


class Review(NamedTuple):
    """A publication, as one person may see it."""

    publication: Publication
    diff: Diff
    shown: list[Difference]
    whole: bool
    """Whether the person sees every difference: they are its author, a reviewer or an admin."""

    @property
    def has_stake(self) -> bool:
        return self.whole or bool(self.shown)


class ConsoleQueries(Access):
    @cached_property
    def agents(self) -> dict[str, Agent]:
        return {id: agent for id, agent in self.policy.agents.items() if self.owns_agent(id)}

    @cached_property
    def operations(self) -> dict[str, Operation]:
        registered = self.policy.registry.operations
        return {name: op for name, op in registered.items() if self.owns_operation(name)}

    @property
    def visibility(self) -> VisibilityScope | None:
        return None if self.sees_all else VisibilityScope(list(self.agents), list(self.operations))

    @property
    def visible_agents(self) -> list[str]:
        """The agents that the person sees. An operation's owner sees all, as any may call it."""
        return list(self.policy.agents if self.operations else self.agents)

    @property
    def visible_operations(self) -> list[str]:
        return list(self.policy.registry.operations if self.agents else self.operations)

    def agent(self, agent_id: str) -> Agent:
        if agent_id not in self.agents:
            raise NotFound(f"There is no agent {quote(agent_id)}.")
        return self.agents[agent_id]

    def require_visible(self, agent_id: str, operation: str) -> None:
        if not self.sees(agent_id, operation):
            raise NotPermitted("This is for the owner of the agent or the operation, or an admin.")

    def call(self, tx: Transaction, request_id: str) -> RecordedCall:
        call = calls.get(tx, request_id)
        if not self.sees(call.agent_id, call.operation):
            raise NotFound(f"There is no call {quote(request_id)} in the trace.")
        return call

    def root_run(self, tx: Transaction, name: str) -> StoredRun | None:
        """Find the root run of a run or a call. Only the owners of its agents may see it."""
        try:
            root = timeline.root_run(tx, name)
        except NotFound:
            return None
        took_part = browsing.agents_of(tx, root.id)
        return root if self.sees_all or not self.agents.keys().isdisjoint(took_part) else None

    def sees_step(self, step: Step) -> bool:
        """Whether the person may see a step's content, given that they may see its run."""
        return step.kind == "user" or self.sees(step.agent_id, step.title if step.call else "")

    def find_calls(
        self, tx: Transaction, search: Search, size: int, before: str
    ) -> Page[RecordedCall]:
        ids = browsing.find_calls(tx, self.visibility, search, size + 1, before=before)
        older = ids[size - 1] if len(ids) > size else None
        return Page([calls.get(tx, id) for id in ids[:size]], older)

    def find_runs(self, tx: Transaction, search: Search, size: int, before: str) -> Page[StoredRun]:
        if named := self.root_run(tx, search.text):
            return Page([named], None)
        owned = None if self.sees_all else list(self.agents)
        ids, older = browsing.find_runs(tx, owned, search, size, before)
        return Page([runs.get(tx, id) for id in ids], older)

    def find_approvals(
        self, tx: Transaction, search: Search, size: int, before: str, *, pending: bool
    ) -> Page[Approval]:
        ids = browsing.find_approvals(tx, search, APPROVALS_SCANNED, pending=pending, before=before)
        seen: list[Approval] = []
        for approval in filter(self._sees_approval, (approvals.get(tx, id) for id in ids)):
            if len(seen) == size:
                return Page(seen, seen[-1].id)
            seen.append(approval)
        return Page(seen, ids[-1] if len(ids) == APPROVALS_SCANNED else None)

    def budgets(self, tx: Transaction) -> list[BudgetUse]:
        """Return the budgets of the person's agents, the fullest first."""
        own = (use for use in budgets(tx, self.policy) if use.agent in self.agents)
        return sorted(own, key=lambda use: -share_of(use))

    def reach_map(self, tx: Transaction) -> ReachMap:
        return ReachMap(self.policy, grants.live(tx), tx.now)

    def who_can(self, tx: Transaction, target: str) -> list[Route]:
        found = self.reach_map(tx).who_can(target)
        return [r for r in found if all(self.sees(id, r.operation) for id in r.path)]

    def review(self, tx: Transaction, name: str) -> Review:
        publication, viewer = publications.get(tx, name), self.identity.name
        diff = publishing.changes(tx, publication, lambda: self.gateway.pipeline.source.project)
        people = self.policy.people
        groups = [[publication.author], *publication.approvers]
        whole = any(people.acts_for(viewer, group) for group in groups)
        shown = [d for d in diff.differences if whole or self._owns_any(d.agent_id, d.operations)]
        return Review(publication, diff, shown, whole)

    def decide_on(self, name: str, action: Callable[[Transaction, str], T]) -> T:
        """Do something to a publication in this person's name, if any of it is theirs."""
        store, viewer = self.gateway.pipeline.store, self.actor(None)
        with store.read() as tx:
            if not self.review(tx, name).has_stake:
                raise NotPermitted("This revision changes nothing that you own.")
        done = store.write(lambda tx: action(tx, viewer))
        self.gateway.pipeline.source.refresh()  # So that the very next page shows what is live.
        return done

    def _owns_any(self, agent_id: str | None, operations: Iterable[str]) -> bool:
        return agent_id in self.agents or any(name in self.operations for name in operations)


def share_of(use: BudgetUse) -> float:
    return float(use.used / use.budget) if use.budget else 1.0
