"""Approvals, grants, suspensions and runs: listing them, and changing them on the record."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any

from reachgate.admin.actor import Actor
from reachgate.admin.approvals import answers
from reachgate.admin.approvals.answers import may_answer
from reachgate.admin.proposals import Proposal, propose, require_capable
from reachgate.admin.run_access import own_teams, visible_run
from reachgate.admin.suspension_rights import owns, require_may_suspend, require_owns
from reachgate.base.errors import Misuse, NotFound, NotPermitted
from reachgate.base.phrases import phrase
from reachgate.base.text import quote
from reachgate.base.units import parse_duration
from reachgate.base.values import Json
from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.policy.facts import Grant, Scope, Suspension
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy
from reachgate.policy.users import User
from reachgate.project.lint.rules import lint_rule
from reachgate.project.validation import validated
from reachgate.store import browsing, calls, chain
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.run_filter import RunFilter
from reachgate.store.tables import approvals, grants, personal, runs, suspensions
from reachgate.store.tables.keys import KeyKind
from reachgate.store.tables.runs import StoredRun

if TYPE_CHECKING:
    from reachgate.audit.erasure import Erasure

ALWAYS_FOR = "30d"
MAX_SCANNED = 5000
"""How many rows one listing reads, for a person who may see only some of them."""


class Governance:
    """The actions that `Gateway` offers to people. Each raises Misuse if it cannot be done.

    A host names the person in `by`, and vouches for them: an agent must never choose that name.
    """

    def __init__(self, actor: Actor) -> None:
        actor.require(KeyKind.PERSON, KeyKind.HOST)
        self.actor = actor
        self._store = actor.store

    def approvals(
        self,
        *,
        answered: bool = False,
        limit: int | None = None,
        user: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> list[Approval]:
        """The requests for held calls, newest first; with `answered`, the others too.

        `user` and `context` keep only those of such runs.
        """
        only = RunFilter.of(user, context)
        scanned = limit if self.actor.sees_all else MAX_SCANNED if answered else None
        with self._store.read() as tx:
            found = approvals.listed(tx, only, answered=answered, limit=scanned)
            seen = islice(filter(self.actor.sees_approval, found), limit)
            return [for_actor(tx, self.actor, approval) for approval in seen]

    def approval(self, approval_id: str) -> Approval:
        with self._store.read() as tx:
            approval = for_actor(tx, self.actor, approvals.get(tx, approval_id))
        if not self.actor.sees_approval(approval):
            raise NotFound(
                phrase(
                    "There is no approval request %(approval_id)s.", approval_id=quote(approval_id)
                )
            )
        return approval

    def approve(
        self,
        approval_id: str,
        *,
        by: str | None = None,
        reason: str = "",
        always: bool | float | str = False,
        arguments: Mapping[str, Any] | None = None,
        version: int | None = None,
    ) -> Approval:
        """Approve a held call. Nothing runs until `call_approved`, or until the agent repeats it.

        `always` keeps the approval as a grant, for 30 days or for the duration that it gives.
        `arguments` are the ones to change first. With `version`, an edit that the person has not
        seen is refused.
        """
        life = _life(ALWAYS_FOR if always is True else always) if always else None
        person, found = self.actor.person(by), self.approval(approval_id)
        return answers.approve(self.actor, found, person, reason, life, arguments, version)

    def reject(self, approval_id: str, *, by: str | None = None, reason: str = "") -> Approval:
        """Reject a held call. The model is told the reason."""
        person = self.actor.person(by)
        return answers.reject(self.actor, self.approval(approval_id).id, person, reason)

    def grants(self) -> list[Grant]:
        """The live grants, soonest to end first."""
        with self._store.read() as tx:
            return list(filter(self.actor.sees_grant, grants.live(tx)))

    def grant(
        self,
        agent: str,
        operation: str,
        *,
        duration: float | str,
        by: str | None = None,
        reason: str,
        resource: str | Sequence[str] | None = None,
        action: str | Sequence[str] | None = None,
        constraints: Mapping[str, Any] | None = None,
        uses: int | None = None,
        user: str | None = None,
        run_id: str | None = None,
    ) -> Grant:
        """Allow an agent one operation for a while. A grant never beats a deny or an ask.

        `user` limits it to the runs of the user with that id, and `run_id` to one run.
        """
        self.actor.require_role()
        person, policy = self.actor.person(by), self.actor.policy
        target = policy.operation(operation)
        self.actor.require_acts_for(
            person, [target.owner], phrase("grant %(operation)s", operation=target.name)
        )
        if self.actor.is_host:
            self.actor.require_host_of(agent)
        holder = policy.agent(agent)
        require_capable(policy, agent, target.name)
        reason = self.actor.redact(reason)
        if not reason or (uses is not None and not 0 < uses < 10**9):
            raise Misuse(phrase("A grant needs a reason, and at least one use."))
        life = _life(duration)
        narrowing = {"resource": resource, "action": action, "constraints": constraints}
        written: Json = {key: value for key, value in narrowing.items() if value is not None}
        if user is not None:
            written["when"] = {"user": {"id": {"equals": User(user).id}}}
        rule = _checked_rule(policy, holder, target, written)

        def give(tx: Transaction) -> Grant:
            tx.lock(chain.chain_of(agent))
            end = tx.now + life
            if run_id is not None:
                _require_in_run(tx, agent, run_id, user)
            terms = agent, target.name, rule, person, reason, tx.now, end, uses
            new = Grant(new_id("grt"), *terms, user=user, run_id=run_id)
            grants.add(tx, new)
            return new

        return self._store.write(give)

    def propose_grant(self, request_id: str, *, free: Collection[str] = ()) -> Proposal:
        """The narrowest grant that would admit a denied call. Nothing is granted yet."""
        policy = self.actor.policy
        with self._store.read() as tx:
            call = calls.get(tx, request_id)
            if not self.actor.sees(call.agent_id, call.operation):
                raise NotFound(
                    phrase(
                        "There is no call %(request_id)s in the trace.",
                        request_id=quote(request_id),
                    )
                )
            return propose(tx, policy, request_id, free)

    def revoke(self, grant_id: str, *, by: str | None = None) -> Grant:
        person, policy = self.actor.person(by), self.actor.policy

        def revoke(tx: Transaction) -> Grant:
            grant = grants.get(tx, grant_id)
            if not self.actor.sees_grant(grant):
                raise NotFound(phrase("There is no grant %(grant_id)s.", grant_id=quote(grant_id)))
            operation = policy.registry.find(grant.operation)
            owners = [grant.given_by, *([operation.owner] if operation else [])]
            self.actor.require_acts_for(person, owners, phrase("revoke this grant"))
            tx.lock(chain.chain_of(grant.agent_id))
            if grant.revoked_by is None:
                grants.revoke(tx, grant, person)
            return grants.get(tx, grant_id)

        return self._store.write(revoke)

    def suspensions(self) -> list[Suspension]:
        self.actor.require_role()
        with self._store.read() as tx:
            return [
                each
                for each in suspensions.current(tx)
                if each.scope == "everything"
                or self.actor.sees_all
                or owns(self.actor, tx, each.scope, each.target)
            ]

    def suspend(
        self, scope: Scope, target: str | None = None, *, by: str | None = None, reason: str = ""
    ) -> Suspension:
        """Suspend an `agent`, an `operation`, a `run` or `everything`, from the next call on."""
        person, policy, reason = self.actor.person(by), self.actor.policy, self.actor.redact(reason)
        target = "*" if target is None else target

        def suspend(tx: Transaction) -> Suspension:
            name = require_may_suspend(self.actor, tx, policy, scope, target, person)
            tx.lock(chain.CONTROL)
            return suspensions.add(tx, scope, name, person, reason)

        return self._store.write(suspend)

    def lift(self, scope: Scope, target: str | None = None, *, by: str | None = None) -> None:
        """End a suspension."""
        person, policy = self.actor.person(by), self.actor.policy
        target = "*" if target is None else target

        def lift(tx: Transaction) -> None:
            try:
                name = require_may_suspend(self.actor, tx, policy, scope, target, person)
            except NotFound:  # The target has since been removed from the project.
                self.actor.require_acts_for(person, [], phrase("resume this"))
                name = target
            if not suspensions.lift(tx, scope, name, person):
                raise NotFound(
                    phrase(
                        "There is no suspension of %(scope)s %(name)s.",
                        scope=scope,
                        name=quote(name),
                    )
                )

        self._store.write(lift)

    def may_lift(self, suspension: Suspension) -> bool:
        with self._store.read() as tx:
            return owns(self.actor, tx, suspension.scope, suspension.target)

    def runs(
        self,
        agent: str | None = None,
        *,
        limit: int = 50,
        user: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> list[StoredRun]:
        """The newest runs. A run holds the user's words, so only its agent's owner sees it."""
        only = RunFilter.of(user, context)
        wanted: Sequence[str | None] = [agent]
        if not self.actor.sees_all:
            own = *self.actor.own_agents, *own_teams(self.actor)
            wanted = [id for id in own if id == agent or not agent]
        with self._store.read() as tx:
            found = [run for id in wanted for run in runs.newest(tx, id, limit, only)]
            found.sort(key=lambda run: run.opened_at, reverse=True)
            seen = filter(None, (visible_run(tx, self.actor, run) for run in found))
            return list(islice(seen, limit))

    def stored_run(self, run_id: str) -> StoredRun:
        with self._store.read() as tx:
            run = visible_run(tx, self.actor, runs.get(tx, run_id))
        if run is None:
            raise NotFound(phrase("There is no run %(run_id)s.", run_id=quote(run_id)))
        return run

    def require_sees_whole_run(self, run_id: str) -> None:
        """Require someone who sees a run and every agent that took part in its trace."""
        run = self.stored_run(run_id)
        with self._store.read() as tx:
            others = set(browsing.agents_of(tx, run.trace_id)) - {run.agent_id}
        if not all(map(self.actor.sees_agent, others)):
            raise NotPermitted("permission denied: other owners' agents took part. See its replay.")

    def close_run(self, run_id: str, *, by: str | None = None) -> None:
        """End a run for good. The next standing run has no labels. A host needs no `by`."""
        person = None if self.actor.is_host and by is None else self.actor.person(by)
        policy = self.actor.policy

        def close(tx: Transaction) -> None:
            if person is not None:
                require_may_suspend(self.actor, tx, policy, "run", run_id, person)
            else:
                require_owns(self.actor, tx, "run", run_id)
            run = runs.get_locked(tx, run_id)
            if run.closed_by is None or run.standing:  # An erased one still passes on its labels.
                runs.close(tx, run, person or "host")
                approvals.withdraw_all(tx, run)

        self._store.write(close)
        self.actor.deployment.send_webhooks()

    def erase(
        self,
        *,
        user: str | None = None,
        context: Mapping[str, Any] | None = None,
        by: str | None = None,
        reason: str = "",
        confirm: bool = False,
    ) -> "Erasure":
        """Erase a user's runs, or those with this context. Without `confirm`, it is a preview."""
        from reachgate.admin import erasure

        return erasure.erase(self.actor, user, context, by, reason, confirm=confirm)

    def close_standing_runs(self, agent: str, *, by: str | None = None) -> list[str]:
        """Close each of an agent's standing runs, and return their ids."""
        with self._store.read() as tx:
            require_owns(self.actor, tx, "agent", agent)
            ids = [run.id for run in runs.standing_runs(tx, agent)]
        for id in ids:
            self.close_run(id, by=by)
        return ids


def _life(duration: float | str) -> timedelta:
    try:
        return timedelta(seconds=parse_duration(duration))
    except ValueError as error:
        raise Misuse(str(error)) from None


def _checked_rule(policy: Policy, holder: Agent, target: Operation, written: Json) -> RuleSpec:
    """A grant's rule. Raises Misuse if it has a mistake, or if a deny covers all of it."""
    rule = validated(RuleSpec, {"effect": "allow", "operation": target.name, **written})
    problems = lint_rule(policy, policy.compile_rule("grant", rule))
    if errors := [problem.message for problem in problems if not problem.warning]:
        raise Misuse(" ".join(errors))
    if deny := policy.unconditional_deny(holder, target):
        raise Misuse(
            phrase(
                "A grant never overrides a deny, and %(where)s denies all of this.",
                where=deny.spec.where,
            )
        )
    return rule


def _require_in_run(tx: Transaction, agent_id: str, run_id: str, user: str | None) -> None:
    """Raises Misuse or NotFound if a grant for this run could never be used."""
    run = runs.get(tx, run_id)
    if run.agent_id != agent_id and agent_id not in browsing.agents_of(tx, run.trace_id):
        raise Misuse(f"{agent_id} did not take part in the run {run.id}.")
    if run.closed_by:
        raise Misuse(f"The run {run.id} is closed for good.")
    if user is not None and user != (run.user and run.user.id):
        raise Misuse(f"The run {run.id} is not for the user {quote(user)}.")


def for_actor(tx: Transaction, actor: Actor, approval: Approval) -> Approval:
    """An approval with its personal data, while it waits and if the actor may answer it."""
    is_approver = actor.is_host or may_answer(actor.people, approval, actor.identity.name)
    is_shown = is_approver and approval.state is ApprovalState.PENDING
    return personal.with_original_fields(tx, approval) if is_shown else approval
