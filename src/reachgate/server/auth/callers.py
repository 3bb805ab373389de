"""Which agent a request acts as, and in which run."""

from urllib.parse import unquote_to_bytes

from starlette.types import Scope

from reachgate.base.errors import NotFound, NotPermitted
from reachgate.base.text import quote, visible
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.runs import caller_of
from reachgate.gateway.transport import Caller
from reachgate.server.auth.identity import Identity, caller_for
from reachgate.store import calls, records
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import RunRecord
from reachgate.store.tables import runs
from reachgate.store.tables.keys import KeyKind

_NAMES = {
    b"x-agent-id": "agent",
    b"x-reach-run": "run",
    b"x-reach-resource": "operation",
    b"x-reach-action": "action",
    b"x-reach-prompted-by": "prompted_by",
    b"idempotency-key": "idempotency_key",
}


def stated(scope: Scope) -> dict[str, str]:
    """What the headers say. Text beyond ASCII is UTF-8, as it is or percent-encoded."""
    return {
        _NAMES[name]: unquote_to_bytes(value).decode(errors="replace")
        for name, value in scope["headers"]
        if name in _NAMES
    }


def require_own_ticket(tx: Transaction, request_id: str) -> None:
    """Raises NotFound unless the call is in a run that an agent's own key acts in, or acted in."""
    run = runs.get(tx, calls.get(tx, request_id).run_id)
    # A standing run can end while a tool is running. Its first record says what it was.
    was_standing = run.standing or (
        not run.ancestors
        and isinstance(opening := next(records.stream(tx, run.id)), RunRecord)
        and opening.standing
    )
    if not was_standing or run.request or run.context:
        raise NotFound(f"There is no call {quote(request_id)} in the trace.")


async def caller_in(pipeline: Pipeline, identity: Identity, run_id: str | None) -> Caller:
    """A host acts in the run that it names. An agent can name only the one it is in already."""
    if identity.kind is KeyKind.HOST:
        if not run_id:
            raise NotPermitted(
                "permission denied: a host acts only in a run. Open one with POST /api/v1/runs, "
                "then use its key, or name it in X-Reach-Run."
            )
        return caller_of(await pipeline.store.aread(lambda tx: runs.get(tx, visible(run_id))))
    caller = caller_for(identity)
    if not run_id or run_id == caller.run_id:
        return caller
    if caller.run_id is None:
        run = await pipeline.store.aread(lambda tx: runs.find(tx, visible(run_id)))
        is_plain = run and run.standing and not run.request and not run.context
        if run and is_plain and run.agent_id == caller.agent_id:
            return caller
    raise NotPermitted(f"permission denied: this key is not for the run {quote(run_id)}.")


async def caller_as_stated(pipeline: Pipeline, identity: Identity, said: dict[str, str]) -> Caller:
    """For what is not a call, and so has no record in which a false claim could be refused."""
    caller = await caller_in(pipeline, identity, said.get("run"))
    if said.get("agent", caller.agent_id) != caller.agent_id:
        raise NotPermitted(
            f"permission denied: this key is {caller.agent_id}'s, and cannot act as "
            f"{quote(said['agent'])}."
        )
    return caller
