"""A call's tokens: looking them up before it is prepared, and checking them in its admission."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING

from reachgate.base.errors import Refused
from reachgate.gateway.runs import find_run
from reachgate.gateway.transport import CallRequest, RunTokens
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.operations import Operation
from reachgate.policy.personal.reveal import MAX_REVEALED, tokens_in
from reachgate.policy.personal.typed import NOTHING_TYPED, TypedValues, typed_in
from reachgate.policy.policy import Policy
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import personal
from reachgate.store.tables.runs import StoredRun

if TYPE_CHECKING:
    from reachgate.gateway.pipeline.prepare import PreparedCall

MAX_REVEALED_IN_RUN = 1000
"""The most values that a run can reveal. Each later result is searched for all of them."""


def with_tokens(store: Store, operations: Iterable[Operation], request: CallRequest) -> CallRequest:
    """The request with the values of the tokens that these operations would reveal. It blocks."""
    tokens = set[str]()
    with contextlib.suppress(Refused):  # Preparing the call says what is wrong.
        arguments = read_arguments(request.arguments)
        for operation in operations:
            tokens |= tokens_in(operation, operation.parameters.with_own_names(arguments))
    if not 0 < len(tokens) <= MAX_REVEALED:
        return request
    with store.read() as tx:
        run = find_run(tx, request.caller)
        found = (
            RunTokens(run.trace_id, personal.values_of(tx, run.trace_id, tokens)) if run else None
        )
    return dataclasses.replace(request, tokens=found)


def typed_by_agent(policy: Policy, request: CallRequest) -> TypedValues:
    """The personal values that the agent wrote out. A resumed call's were stored when held."""
    caller = request.caller
    may_type = policy.redacts and not request.resumes
    if may_type and policy.gives_tokens([caller.agent_id, *caller.askers]):
        with contextlib.suppress(Refused):
            return typed_in(read_arguments(request.arguments), policy.widest_redaction)
    return NOTHING_TYPED


def refusal(tx: Transaction, prepared: "PreparedCall", run: StoredRun) -> Refused | None:
    """Why the call may not have the values that were looked up for it."""
    tokens, request = prepared.call.revealed, prepared.request
    if not (tokens and (request.tokens or request.resumes)):
        return None
    # Its standing run was idle, and has been replaced.
    if not request.resumes and request.tokens and request.tokens.run_id != run.trace_id:
        return Refused(f"{min(tokens)} is not a token of this run. Read the value again.")
    if len(personal.revealed(tx, run.trace_id).keys() | tokens.keys()) > MAX_REVEALED_IN_RUN:
        return Refused(f"One run can use at most {MAX_REVEALED_IN_RUN:,} tokens. Tell the user.")
    return None
