"""Why a call was decided as it was, how one would be decided, and who can reach what."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from reachgate.admin.actor import Actor
from reachgate.admin.deployment import FolderDeployment
from reachgate.admin.explanations.trial import Trial, check_with_adapter, decide_trial
from reachgate.admin.governance import Governance
from reachgate.base.errors import Misuse, NotPermitted, StoreUnavailable
from reachgate.base.phrases import phrase
from reachgate.base.units import parse_timestamp
from reachgate.gateway.pipeline.redact import Redactor
from reachgate.gateway.pipeline.tokens import with_tokens
from reachgate.gateway.runs import caller_of
from reachgate.gateway.transport import CallRequest
from reachgate.policy.call import Call
from reachgate.policy.decision import Decision
from reachgate.policy.explain import RuleExplanation
from reachgate.policy.facts import Grant, Suspension
from reachgate.policy.guard.concerns import explain_concerns
from reachgate.policy.limits import Limit
from reachgate.policy.personal.echoes import HiddenValue
from reachgate.policy.policy import Policy
from reachgate.policy.references import resolve
from reachgate.policy.rules.rule import Rule
from reachgate.policy.users import GivenUser, read_user
from reachgate.project.project import Project, run_inputs
from reachgate.project.repository_rules import folders_of_call, with_repository_rules
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.tables import grants, suspensions
from reachgate.store.tables.runs import StoredRun

if TYPE_CHECKING:
    from reachgate.control.reach import ReachMap

T = TypeVar("T")


class LiveState(NamedTuple):
    """What people have granted and suspended, as of `now`."""

    now: datetime
    grants: Sequence[Grant] = ()
    suspensions: Sequence[Suspension] = ()


def live_state(actor: Actor) -> LiveState:
    """Read the grants and suspensions in force, whoever owns them. Show none of them unfiltered."""
    actor.require_person_or_host()

    def read(tx: Transaction | None) -> LiveState:
        if tx is None:
            return LiveState(datetime.now(UTC))
        allowing = [grant for grant in grants.live(tx) if not grant.waives]
        return LiveState(tx.now, allowing, suspensions.current(tx))

    return _read_if_stored(actor, read)


def _read_if_stored(actor: Actor, read: Callable[[Transaction | None], T]) -> T:
    """Call `read`, with None if a folder has no store within reach, as in a fresh checkout."""
    deployment = actor.deployment
    if not deployment.may_have_store:
        return read(None)
    try:
        with actor.store.read() as tx:
            return read(tx)
    except (Misuse, StoreUnavailable) as error:
        if not isinstance(deployment, FolderDeployment):
            raise
        deployment.warn(
            f"Grants and suspensions are left out, as the store cannot be read: {error}"
        )
        return read(None)


class Explanation(NamedTuple):
    call: Call
    decision: Decision
    considered: list[RuleExplanation]
    not_checked: str | None
    """Why the checks that need the tool's database could not be made."""

    def fields(self) -> dict[str, Any]:
        """The explanation as JSON values."""
        call, decision = self.call, self.decision
        return {
            "verdict": decision.verdict,
            "reason": decision.reason,
            "message": decision.message,
            "rule": decision.rule,
            "guard": list(map(str, explain_concerns(decision.concerns))),
            "not_checked": self.not_checked,
            "arguments": call.arguments,
            "resources": [{"resource": str(r), "action": r.action} for r in call.resources],
            "rules": [considered.fields() for considered in self.considered],
        }


def try_call(
    actor: Actor,
    agent_id: str,
    operation: str,
    arguments: object,
    *,
    request: str | None = None,
    context: Mapping[str, Any] | None = None,
    user: GivenUser = None,
    labels: Set[str] = frozenset(),
    at: str | None = None,
    run_id: str | None = None,
    folders: Sequence[str] = (),
) -> Explanation:
    """Decide a call as the first of a new run, on all that a real call would find in force.

    Nothing runs, and nothing is recorded. `at` is a time to decide at, in the project's zone.
    With `run_id`, it is decided as the next call of that run, which gives the request and the rest.
    A repository's rules are read from the folders that the call names, or else from `folders`.
    """
    actor.require_person_or_host()
    project, secrets = actor.project, actor.deployment.secrets
    if not actor.sees(agent_id, operation):
        raise NotPermitted(
            phrase("This is for the owner of the agent or the operation, or an admin.")
        )
    folders = folders_of_call(project, operation, arguments) or folders
    project = with_repository_rules(project, folders)
    given_time = _parse_time(at, project) if at else None
    (messages, entries), run_user = run_inputs(request, context), read_user(user)
    stored = Governance(actor).stored_run(run_id) if run_id else None
    if stored and (stored.agent_id != agent_id or request or context or user or labels):
        raise Misuse(f"The run {run_id} is {stored.agent_id}'s, with its own request and context.")
    if stored:
        entries, run_user = dict(stored.original.context), stored.user
    tokens = _token_values(actor, project, stored, operation, arguments) if stored else None
    resolver = partial(resolve, context=entries, user=run_user)
    call = project.prepare(agent_id, operation, arguments, resolver, tokens)
    call.not_connected = actor.deployment.why_not_connected(project, call, run_user)
    changed = actor.deployment.definition_changed(project, call)

    def decide(tx: Transaction | None) -> Trial:
        now = given_time or (tx.now if tx else datetime.now(UTC))
        run = StoredRun(
            new_id("run"), call.agent_id, messages, entries, now, now, frozenset(labels)
        )
        run.user = run_user
        if stored:
            run, stored.opened_at = stored, now
        return decide_trial(tx, project, secrets, run, call, definition_changed=changed)

    trial = _read_if_stored(actor, decide)
    decision, not_checked = check_with_adapter(actor.deployment, project, trial)
    explanation = Explanation(call, decision, trial.considered, not_checked)
    return _with_tokens_back(explanation, Redactor(secrets, call)) if call.revealed else explanation


def _parse_time(text: str, project: Project) -> datetime:
    try:
        return parse_timestamp(text, project.policy.zone)
    except ValueError as error:
        raise Misuse(str(error)) from None


def _token_values(
    actor: Actor, project: Project, run: StoredRun, operation: str, arguments: object
) -> Mapping[str, HiddenValue] | None:
    """The values of the run's personal-data tokens that a call would be given."""
    if not (found := project.policy.registry.find(operation)):
        return None
    request = CallRequest(caller_of(run), operation, arguments)
    tokens = with_tokens(actor.store, [found], request).tokens
    return tokens.values if tokens else None


def _with_tokens_back(explanation: Explanation, redactor: Redactor) -> Explanation:
    """An explanation without the values of its call's tokens, which only an approver may see."""
    call, decision = explanation.call, explanation.decision
    arguments, checked = redactor.personal(call.arguments), redactor.personal(call.checked)
    resources = tuple(map(redactor.resource, call.resources))
    call = replace(call, arguments=arguments, checked=checked, resources=resources, revealed={})
    concerns = [replace(each, value=redactor.text(each.value)) for each in decision.concerns]
    message = redactor.message(decision.message, decision.resource)
    decision = replace(decision, message=message, arguments=arguments, concerns=concerns)
    return explanation._replace(call=call, decision=decision)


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
