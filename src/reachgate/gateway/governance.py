"""What people do to agents' reach: approve, grant, stop. Each act is checked and recorded."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

from reachgate.base.errors import Misuse, NotFound, NotPermitted
from reachgate.base.text import did_you_mean, quote, remark, series
from reachgate.base.units import parse_duration
from reachgate.gateway import approvals
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.proposals import Proposal, propose, require_capable
from reachgate.policy.approvals import Approval
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.policy.facts import Grant, Scope, Suspension
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.project.lint.rules import lint_rule
from reachgate.project.project import Project
from reachgate.project.validation import validated
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.tables import approvals as stored_approvals
from reachgate.store.tables import grants, runs, suspensions
from reachgate.store.tables.runs import StoredRun


class Governance:
    """`by` names a person. The host vouches for it: an agent must never be able to choose it.

    Each method blocks for one transaction, and raises Misuse if the act cannot be done.
    """

    pipeline: Pipeline

    @property
    def project(self) -> Project:
        """The one in force now."""
        return self.pipeline.source.current()

    def approvals(self, *, answered: bool = False, limit: int | None = None) -> list[Approval]:
        """The pending requests, newest first; with `answered`, the others too."""
        with self.pipeline.store.read() as tx:
            return stored_approvals.listed(tx, answered=answered, limit=limit)

    def approval(self, approval_id: str) -> Approval:
        with self.pipeline.store.read() as tx:
            return stored_approvals.get(tx, approval_id)

    def approve(self, approval_id: str, *, by: str, reason: str = "") -> Approval:
        """Nothing runs now: the agent makes the same call again, and it is decided afresh."""
        return self._answer(approval_id, by, reason, agree=True)

    def reject(self, approval_id: str, *, by: str, reason: str = "") -> Approval:
        """The reason goes back to the model."""
        return self._answer(approval_id, by, reason, agree=False)

    def grants(self) -> list[Grant]:
        """The live ones, soonest to end first."""
        with self.pipeline.store.read() as tx:
            return grants.live(tx)

    def grant(
        self,
        agent: str,
        operation: str,
        *,
        duration: float | str,
        by: str,
        reason: str,
        resource: str | Sequence[str] | None = None,
        action: str | Sequence[str] | None = None,
        constraints: Mapping[str, Any] | None = None,
        uses: int | None = None,
    ) -> Grant:
        """Allow an agent one operation for a while. It never beats a deny or an ask."""
        project = self.project
        policy, target = project.policy, _operation(project.policy, operation)
        _require(policy, by, [target.owner], f"grant {target.name}")
        holder = policy.agent(agent)
        require_capable(policy, agent, target.name)
        if not reason.strip() or (uses is not None and not 0 < uses < 10**9):
            raise Misuse("A grant needs a reason, and at least one use.")
        try:
            life = timedelta(seconds=parse_duration(duration))
        except ValueError as error:
            raise Misuse(str(error)) from None
        narrowing = {"resource": resource, "action": action, "constraints": constraints}
        written = {key: value for key, value in narrowing.items() if value is not None}
        rule = validated(RuleSpec, {"effect": "allow", "operation": target.name, **written})
        findings = lint_rule(policy, policy.compile_rule("grant", rule), project.folder)
        if faults := [finding.message for finding in findings if not finding.warning]:
            raise Misuse(" ".join(faults))
        if deny := policy.bars(holder, target):
            raise Misuse(f"A grant never beats a deny, and {deny.spec.where} denies all of this.")

        def give(tx: Transaction) -> Grant:
            tx.lock(chain.chain_of(agent))
            end = tx.now + life
            grant = Grant(
                new_id("grt"), agent, target.name, rule, by, self._said(reason), tx.now, end, uses
            )
            grants.add(tx, grant)
            return grant

        return self.pipeline.store.write(give)

    def propose_grant(self, request_id: str, *, free: Collection[str] = ()) -> Proposal:
        """The narrowest grant that would admit a refused call. Nothing is given yet."""
        with self.pipeline.store.read() as tx:
            return propose(tx, self.project.policy, request_id, free)

    def revoke(self, grant_id: str, *, by: str) -> Grant:
        policy = self.project.policy

        def revoke(tx: Transaction) -> Grant:
            grant = grants.get(tx, grant_id)
            operation = policy.registry.find(grant.operation)
            owners = [grant.given_by, *([operation.owner] if operation else [])]
            _require(policy, by, owners, "revoke this grant")
            tx.lock(chain.chain_of(grant.agent_id))
            if grant.revoked_by is None:
                grants.revoke(tx, grant, by)
            return grants.get(tx, grant_id)

        return self.pipeline.store.write(revoke)

    def suspensions(self) -> list[Suspension]:
        with self.pipeline.store.read() as tx:
            return suspensions.current(tx)

    def suspend(self, scope: Scope, target: str = "*", *, by: str, reason: str = "") -> Suspension:
        """Stop an `agent`, an `operation`, a `run` or `everything`, from the next call on."""
        policy = self.project.policy

        def suspend(tx: Transaction) -> Suspension:
            name = _stoppable(tx, policy, scope, target, by)
            tx.lock(chain.CONTROL)
            return suspensions.add(tx, scope, name, by, self._said(reason))

        return self.pipeline.store.write(suspend)

    def lift(self, scope: Scope, target: str = "*", *, by: str) -> None:
        """End a suspension."""
        policy = self.project.policy

        def lift(tx: Transaction) -> None:
            try:
                name = _stoppable(tx, policy, scope, target, by)
            except NotFound:  # It has left the project since.
                _require(policy, by, [], "resume this")
                name = target
            if not suspensions.lift(tx, scope, name, by):
                raise NotFound(f"There is no suspension of {scope} {quote(name)}.")

        self.pipeline.store.write(lift)

    def runs(self, agent: str | None = None, *, limit: int = 50) -> list[StoredRun]:
        """Newest first."""
        with self.pipeline.store.read() as tx:
            return list(runs.newest(tx, agent, limit))

    def close_run(self, run_id: str, *, by: str | None = None) -> None:
        """End a run for good. The next standing run starts with no labels. No `by` is the host."""
        policy = self.project.policy

        def close(tx: Transaction) -> None:
            run = runs.hold(tx, run_id)
            if by is not None:
                _stoppable(tx, policy, "run", run_id, by)
            if run.closed_by is None:
                runs.close(tx, run, by or "host")

        self.pipeline.store.write(close)

    def close_standing_runs(self, agent: str, *, by: str | None = None) -> list[str]:
        """Close each of an agent's standing runs, and return their ids."""
        with self.pipeline.store.read() as tx:
            ids = [run.id for run in runs.standing_runs(tx, agent)]
        for id in ids:
            self.close_run(id, by=by)
        return ids

    def _answer(self, id: str, by: str, reason: str, *, agree: bool) -> Approval:
        people, said = self.project.policy.people, self._said(reason)
        return self.pipeline.store.write(
            lambda tx: approvals.answer(tx, people, id, by, said, agree=agree)
        )

    def _said(self, reason: str) -> str:
        return remark(self.pipeline.secrets.credential_mask.text(reason.replace("\0", "")))


def _operation(policy: Policy, name: str) -> Operation:
    operation = policy.registry.find(name)
    if operation is None:
        hint = did_you_mean(name, policy.registry.operations)
        raise NotFound(f"There is no operation {quote(name)}.{hint}")
    return operation


def _agent_owners(policy: Policy, agent_id: str) -> list[str]:
    return list(filter(None, [policy.agent(agent_id).spec.owner]))


def _stoppable(tx: Transaction, policy: Policy, scope: Scope, target: str, by: str) -> str:
    """The target's own name, if `by` may stop and resume it."""
    owners: list[str] = []
    if scope == "operation":
        operation = _operation(policy, target)
        target, owners = operation.name, [operation.owner]
    elif scope == "agent":
        owners = _agent_owners(policy, target)
    elif scope == "run":
        agent_id = runs.get(tx, target).agent_id
        owners = _agent_owners(policy, agent_id) if agent_id in policy.agents else []
    elif scope == "everything":
        target = suspensions.EVERYTHING
    else:
        raise Misuse("One can suspend an agent, an operation, a run or everything.")
    # With no people there are no admins, and a stop must never wait for one.
    what = scope if scope == "everything" else f"this {scope}"
    _require(policy, by, owners if policy.declarations.people else [by], f"stop or resume {what}")
    return target


def _require(policy: Policy, by: str, owners: Sequence[str], action: str) -> None:
    if not policy.people.acts_for(by, owners if owners or policy.declarations.people else [by]):
        who = series([*dict.fromkeys(owners), "an admin"])
        raise NotPermitted(f"{quote(by)} cannot {action}. That is for {who}.")
