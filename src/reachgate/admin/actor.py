"""Who is acting, and what they may see.

A host is trusted: a program with a host key, an embedded gateway, or the command line. It sees
everything, and names the person for whom it acts. Admins and auditors also see everything. Any
other person sees the agents and operations that they own, and all that those take part in. Someone
who has signed in but has no role sees only their own requests. Agents see nothing.
A limited host key is no admin: it runs and sees its own agents, and may be unable to name a person.
A `ci` key sees the policy and what a change would do to verdicts, and nothing that a call held.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reachgate.admin.deployment import Deployment
from reachgate.base.errors import Misuse, NotPermitted
from reachgate.base.phrases import one_of, phrase
from reachgate.base.text import clean_reason, quote
from reachgate.policy.approvals import Approval
from reachgate.policy.facts import Grant
from reachgate.policy.people import RUN_USER, Claims, People
from reachgate.policy.personal.replace import masked
from reachgate.policy.policy import Policy
from reachgate.policy.users import User
from reachgate.project.project import Project
from reachgate.store.browsing import VisibilityScope
from reachgate.store.calls import RecordedCall
from reachgate.store.engine.store import Store
from reachgate.store.tables.keys import HostLimits, KeyKind


@dataclass(frozen=True)
class Identity:
    """Whom a key, a token or a session stands for."""

    kind: KeyKind
    name: str
    """The agent's id or the person's name; for the other kinds, the kind."""
    run_id: str | None = None
    key_id: str | None = None
    """None for a JWT."""
    limits: HostLimits | None = None
    claims: Claims | None = None
    """Set for a person whom the provider of `sign_in` has vouched for."""
    user: User | None = None
    """The user whom a verified token names. An agent's calls are then made for them."""
    context: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The context that such a token's claims give those calls."""

    @property
    def is_agent(self) -> bool:
        return self.kind in (KeyKind.AGENT, KeyKind.RUN)


HOST = Identity(KeyKind.HOST, "host")


@dataclass(frozen=True)
class Actor:
    """An identity on a deployment, with the checks of what it may see and do."""

    deployment: Deployment
    identity: Identity = HOST
    pinned: Project | None = None
    """The project to use throughout one request. Without it, each use gets the one in force."""

    @property
    def store(self) -> Store:
        return self.deployment.store

    @property
    def project(self) -> Project:
        return self.pinned or self.deployment.provider.current()

    @property
    def policy(self) -> Policy:
        return self.project.policy

    @property
    def people(self) -> People:
        """The project's people, with the actor among them if they signed in with the provider."""
        return self.policy.people.including(self.with_claims({}))

    def with_claims(self, others: Mapping[str, Claims], by: str | None = None) -> dict[str, Claims]:
        """Claims by name, once the actor has acted as `by`. Earlier claims of that name go."""
        name, own = by or self.identity.name, self.identity.claims
        kept = {other: claims for other, claims in others.items() if other != name}
        return kept | {name: own} if own else kept

    @property
    def has_role(self) -> bool:
        return self.identity.claims is None or self.people.has_role(self.identity.name)

    @property
    def is_auditor(self) -> bool:
        return self.identity.kind is KeyKind.PERSON and self.people.is_auditor(self.identity.name)

    @property
    def is_host(self) -> bool:
        return self.identity.kind is KeyKind.HOST

    @property
    def is_ci(self) -> bool:
        return self.identity.kind is KeyKind.CI

    @property
    def is_admin(self) -> bool:
        """Whether the actor is an admin, or a host without limits."""
        return self.owns(None)

    @property
    def sees_all(self) -> bool:
        return self.is_admin or self.is_auditor

    def require(self, *kinds: KeyKind) -> None:
        """Require one of these kinds. What is for hosts alone is not for a limited host key."""
        if self.identity.kind not in kinds:
            raise NotPermitted(
                f"permission denied: this needs a key of the kind {' or '.join(kinds)}, and this "
                f"key's kind is {self.identity.kind}."
            )
        if self.identity.limits and KeyKind.PERSON not in kinds:
            raise NotPermitted("permission denied: this needs a host key without limits.")

    def require_host_of(self, agent_id: str) -> None:
        """Require a host that may open this agent's runs, and act in them."""
        if not self.is_host:
            self.require(KeyKind.HOST)
        if not self.owns_agent(agent_id):
            raise NotPermitted(f"permission denied: this key is not for {quote(agent_id)}.")

    def require_person_or_host(self) -> None:
        self.require(KeyKind.PERSON, KeyKind.HOST)
        self.require_role()

    def require_role(self) -> None:
        if not self.has_role:
            raise NotPermitted(
                phrase("permission denied: you can see and answer only your own requests.")
            )

    def require_auditor(self) -> None:
        """Require someone who sees everything. That gives no right to change anything."""
        if not (self.is_auditor or self.is_admin):
            raise NotPermitted(
                phrase(
                    "permission denied: this is for an auditor, an admin or %(host)s.",
                    host=self._a_host,
                )
            )

    def require_admin(self) -> None:
        if not self.is_admin:
            raise NotPermitted(
                phrase("permission denied: this is for an admin or %(host)s.", host=self._a_host)
            )

    @property
    def _a_host(self) -> str:
        return phrase("a host key without limits") if self.is_host else phrase("a host")

    def require_reviewer(self) -> None:
        self.require(KeyKind.PERSON, KeyKind.HOST, KeyKind.CI)
        self.require_role()

    def require_publisher(self) -> None:
        """Require someone who may see the whole policy, which a diff against it shows."""
        if not (self.is_ci or self.is_admin):
            raise NotPermitted("permission denied: this is for a ci key, an admin or a host.")

    def require_acts_for(self, person: str, owners: Sequence[str], action: str) -> None:
        """Require a person who acts for one of these owners. `action` is for the message."""
        people = self.people
        needed = [person] if people.takes_any_name and not owners else owners
        if not people.acts_for(person, needed):
            who = one_of([*dict.fromkeys(owners), phrase("an admin")])
            unknown = people.why_unknown(person)
            raise NotPermitted(
                phrase(
                    "%(person)s cannot %(action)s. That is for %(who)s.%(unknown)s",
                    person=quote(person),
                    action=action,
                    who=who,
                    unknown=unknown,
                )
            )

    def person(self, by: str | None = None) -> str:
        """The person in whose name an action is recorded. Only a host can name someone else."""
        self.require(KeyKind.PERSON, KeyKind.HOST)
        if self.identity.limits and not self.identity.limits.can_approve:
            raise NotPermitted(
                "permission denied: this key was made with --no-approve, so it cannot act in a "
                "person's name."
            )
        if self.is_host:
            if by is None:
                raise Misuse("A host acts for a person: name them in `by`, or with --as.")
            return by
        if by not in (None, self.identity.name):
            raise NotPermitted(
                f"This key is {self.identity.name}'s, and cannot act as {quote(by)}."
            )
        return self.identity.name

    def redact(self, text: str, *others: Project) -> str:
        """A reason or note as it is stored.

        It lacks the credentials of this project and `others`, and all that any `redact` here hides.
        """
        secrets = self.deployment.secrets
        trusted = (project for project in others if project.is_trusted)
        for project in (self.project, *trusted) if text else ():
            secrets.learn(project.policy.settings.model_dump(exclude_unset=True))
            for name, tool in project.policy.declarations.tools.items():
                secrets.of_tool(name).learn(tool.config)
        text = clean_reason(secrets.credential_mask.text(text.replace("\0", "")))
        return text and masked(text, self.policy.widest_redaction)

    def owns(self, owner: str | None) -> bool:
        """Whether the actor is this owner, is in this group, or is an admin or a host."""
        if self.identity.kind is not KeyKind.PERSON:
            return self.is_host and not self.identity.limits
        return self.people.acts_for(self.identity.name, [owner] if owner else [])

    def owns_agent(self, agent_id: str) -> bool:
        if limits := self.identity.limits:
            return limits.agents is None or agent_id in limits.agents
        agent = None if self.is_host else self.policy.agents.get(agent_id)
        return self.owns(agent.spec.owner if agent else None)

    def owns_operation(self, name: str) -> bool:
        operation = None if self.is_host else self.policy.registry.find(name)
        return self.owns(operation.owner if operation else None)

    def sees_agent(self, agent_id: str) -> bool:
        """Whether the actor sees all of this agent, as its owner does."""
        return self.owns_agent(agent_id) or self.is_auditor

    def sees_operation(self, name: str) -> bool:
        return self.owns_operation(name) or self.is_auditor

    def sees(self, agent_id: str, operation: str) -> bool:
        """Whether the actor may see what this agent does with this operation."""
        return self.sees_agent(agent_id) or self.owns_operation(operation)

    def sees_call(self, call: RecordedCall) -> bool:
        return self.sees(call.agent_id, call.operation)

    def sees_grant(self, grant: Grant) -> bool:
        return self.sees(grant.agent_id, grant.operation) or self.owns(grant.given_by)

    def sees_approval(self, approval: Approval) -> bool:
        names = {name for group in approval.approvers for name in group}
        is_asked = RUN_USER in names and self.is_user(approval.user)
        is_approver = is_asked or any(map(self.owns, names - {RUN_USER}))
        return is_approver or self.sees(approval.agent_id, approval.operation)

    def is_user(self, user: User | None) -> bool:
        """Whether the actor is this user in person, and not an agent that acts for them."""
        is_person = self.identity.kind is KeyKind.PERSON
        return is_person and user is not None and user.id == self.identity.name

    @property
    def own_agents(self) -> list[str]:
        """The agents that the actor owns or audits."""
        return list(filter(self.sees_agent, self.policy.agents))

    @property
    def own_operations(self) -> list[str]:
        return list(filter(self.sees_operation, self.policy.registry.operations))

    @property
    def visible_agents(self) -> list[str]:
        """The agents that the actor can ask about. Any agent may try an operation of theirs."""
        return list(self.policy.agents) if self.own_operations else self.own_agents

    @property
    def visible_operations(self) -> list[str]:
        """The operations that the actor can ask about. An agent of theirs may try any."""
        return list(self.policy.registry.operations) if self.own_agents else self.own_operations

    @property
    def scope(self) -> VisibilityScope | None:
        """The calls that the actor sees, as a filter for the store. None stands for all."""
        self.require_person_or_host()
        return None if self.sees_all else VisibilityScope(self.own_agents, self.own_operations)
