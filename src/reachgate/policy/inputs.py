"""The inputs of `decide`. This is the only module that builds a `Call` or `Facts`.

Admission, listings, the shadow, proposals, explanations, cases, token budgets and the backtest all
come here, so that none of them can leave out something that a real call is decided on.
"""

from collections.abc import Mapping, Sequence, Set
from datetime import datetime
from typing import Any, Protocol

from reachgate.base.errors import Refused
from reachgate.base.values import leaves
from reachgate.policy.call import Call
from reachgate.policy.facts import NO_HISTORY, Facts, History
from reachgate.policy.policy import Policy
from reachgate.policy.resources import Resource
from reachgate.policy.users import User


class RunState(Protocol):
    """What a decision reads of a run, whether that is stored or rebuilt from the trace."""

    @property
    def original(self) -> tuple[Sequence[str], Mapping[str, Any]]:
        """The user's messages and the context, with nothing masked."""

    @property
    def context(self) -> Mapping[str, Any]:
        """The context as it is shown, with credentials and personal data masked."""

    @property
    def user(self) -> User | None: ...

    @property
    def labels(self) -> Set[str]: ...

    @property
    def trace_id(self) -> str: ...


def run_facts(
    run: RunState,
    now: datetime,
    history: History = NO_HISTORY,
    *,
    labels: Set[str] | None = None,
    definition_changed: bool = False,
) -> Facts:
    """The facts of a call in an existing run. `labels`, if given, replace the run's own."""
    request, context = run.original
    labels = run.labels if labels is None else labels
    facts = Facts(now, request, context, labels, run.trace_id, definition_changed, history)
    facts.user = run.user
    if context is not run.context:
        facts.hidden_values = set(leaves(context)) - set(leaves(run.context))
    return facts


def new_run_facts(
    now: datetime,
    request: Sequence[str] = (),
    context: Mapping[str, Any] | None = None,
    user: User | None = None,
    *,
    labels: Set[str] = frozenset(),
    history: History = NO_HISTORY,
) -> Facts:
    """The facts of a call in a run that is only imagined, as for a case or an explanation."""
    return Facts(now, request, context or {}, labels, history=history, user=user)


def build_call(
    policy: Policy,
    agent_id: str,
    name: str,
    arguments: Mapping[str, Any],
    checked: Mapping[str, Any] | None = None,
    resources: Sequence[Resource] = (),
    *,
    askers: Sequence[str] = (),
    claimed_action: str | None = None,
    fault: Refused | None = None,
) -> Call:
    """A call of the operation that `name` means in this policy, from parts that are known already.

    For arguments as a caller sent them, use `Project.prepare`, which derives the other parts.
    """
    operation = policy.registry.find(name)
    return Call(
        agent_id,
        operation.name if operation else str(name),
        operation,
        arguments,
        arguments if checked is None else checked,
        tuple(resources),
        fault,
        claimed_action,
        tuple(askers),
        policy.registry.secret_arguments(operation),
        redaction=policy.redaction((agent_id, *askers), operation),
    )
