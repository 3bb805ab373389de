"""Who may suspend and resume an agent, an operation, a run or everything."""

from reachgate.admin.actor import Actor
from reachgate.base.errors import Misuse, NotPermitted
from reachgate.base.phrases import phrase
from reachgate.base.text import quote
from reachgate.policy.facts import Scope
from reachgate.policy.policy import Policy
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import runs, suspensions

_SCOPES = {
    "agent": phrase("this agent"),
    "operation": phrase("this operation"),
    "run": phrase("this run"),
    "everything": phrase("everything"),
}


def owns(actor: Actor, tx: Transaction, scope: Scope, target: str) -> bool:
    """Whether the actor owns the agent, the operation or the run's agent, or is an admin."""
    if actor.is_admin:
        return True
    if scope == "run":
        run = runs.find(tx, target)
        return run is not None and actor.owns_agent(run.agent_id)
    if scope == "operation":
        return actor.owns_operation(target)
    return scope == "agent" and actor.owns_agent(target)


def require_owns(actor: Actor, tx: Transaction, scope: Scope, target: str) -> None:
    if owns(actor, tx, scope, target):
        return
    what = _SCOPES[scope]
    if actor.is_host:
        raise NotPermitted(
            f"This host key is limited, so it cannot stop or resume {what}, whoever it names. "
            "Use a host key without limits, or that person's own key."
        )
    who = phrase("an admin") if scope == "everything" else phrase("its owner or an admin")
    name = quote(actor.identity.name)
    raise NotPermitted(
        phrase(
            "%(name)s cannot stop or resume %(what)s. That is for %(who)s.",
            name=name,
            what=what,
            who=who,
        )
    )


def require_may_suspend(
    actor: Actor, tx: Transaction, policy: Policy, scope: Scope, target: str, person: str
) -> str:
    """Check that this person may suspend and resume the target. Returns its registered name."""
    require_owns(actor, tx, scope, target)
    owner = None
    if scope == "operation":
        operation = policy.operation(target)
        target, owner = operation.name, operation.owner
    elif scope == "agent":
        owner = policy.agent(target).spec.owner
    elif scope == "run":
        agent = policy.agents.get(runs.get(tx, target).agent_id)
        owner = agent.spec.owner if agent else None
    elif scope == "everything":
        target = suspensions.EVERYTHING
    else:
        raise Misuse(phrase("You can suspend an agent, an operation, a run or everything."))
    # A project with no people has no admin, so there a host can name anyone.
    owners = [owner] if owner and not policy.people.takes_any_name else []
    what = _SCOPES[scope]
    actor.require_acts_for(person, owners, phrase("stop or resume %(what)s", what=what))
    return target
