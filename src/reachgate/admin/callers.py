"""Which agent and run a key acts as, and the runs that a host opens for its agents."""

from datetime import timedelta

from reachgate.admin.actor import Actor, Identity
from reachgate.admin.keys import NewKey
from reachgate.base.errors import Misuse, NotFound, NotPermitted
from reachgate.base.text import quote, visible
from reachgate.gateway.events import require_open
from reachgate.gateway.runs import caller_of, enter
from reachgate.gateway.transport import Caller
from reachgate.store import calls, records
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import RunRecord
from reachgate.store.tables import keys, runs
from reachgate.store.tables.keys import KeyKind


def caller_for(identity: Identity) -> Caller:
    """An agent in its standing run, or in the run of its key. Raises NotPermitted for others."""
    if not identity.is_agent:
        raise NotPermitted(
            f"permission denied: this is for an agent's or a run's key, not a {identity.kind} key."
        )
    return Caller(identity.name, identity.run_id, context=identity.context, user=identity.user)


async def caller_in(actor: Actor, run_id: str | None) -> Caller:
    """The caller in a named run. A host can name its agents' runs, and an agent only its own."""
    if actor.is_host:
        if not run_id:
            raise NotPermitted(
                "permission denied: a host acts only in a run. Open one with POST /api/v1/runs, "
                "then use its key, or name it in X-Reach-Run."
            )
        named = await actor.store.aread(lambda tx: runs.get(tx, visible(run_id)))
        actor.require_host_of(named.agent_id)
        return caller_of(named)
    caller = caller_for(actor.identity)
    if not run_id or run_id == caller.run_id:
        return caller
    if caller.run_id is None:
        run = await actor.store.aread(lambda tx: runs.find(tx, visible(run_id)))
        if run and run.standing and run.agent_id == caller.agent_id and _opened_as(run, caller):
            return caller
    raise NotPermitted(f"permission denied: this key is not for the run {quote(run_id)}.")


async def checked_caller(actor: Actor, run_id: str | None, claimed_agent: str | None) -> Caller:
    """`caller_in`, for a request that is not a call. A call's false claim is denied on record."""
    caller = await caller_in(actor, run_id)
    if claimed_agent not in (None, caller.agent_id):
        raise NotPermitted(
            f"permission denied: this key is {caller.agent_id}'s, and cannot act as "
            f"{quote(claimed_agent)}."
        )
    return caller


async def caller_of_ticket(
    actor: Actor, request_id: str, run_id: str | None, claimed_agent: str | None
) -> Caller:
    """The caller that completes an admitted call. A host need not name the run."""
    if actor.is_host and run_id is None:
        call = await actor.store.aread(lambda tx: calls.get(tx, request_id))
        actor.require_host_of(call.agent_id)
        return Caller(call.agent_id if claimed_agent is None else claimed_agent)
    caller = await checked_caller(actor, run_id, claimed_agent)
    if caller.run_id is None:
        await actor.store.aread(lambda tx: _require_in_standing_run(tx, request_id, caller))
    return caller


def _require_in_standing_run(tx: Transaction, request_id: str, caller: Caller) -> None:
    """Raises NotFound unless the call is in a run that an agent's own key acts in, or acted in."""
    run = runs.get(tx, calls.get(tx, request_id).run_id)
    # A standing run can end while a tool is running. Its first record says what it was.
    was_standing = run.standing or (
        not run.ancestors
        and isinstance(first := next(records.stream(tx, run.id)), RunRecord)
        and first.standing
    )
    if not was_standing or not _opened_as(run, caller):
        raise NotFound(f"There is no call {quote(request_id)} in the trace.")


def _opened_as(run: runs.StoredRun, caller: Caller) -> bool:
    """Whether a run has the user and the context of an agent's key or token, and nothing more."""
    return not run.request and (run.user, run.original.context) == (caller.user, caller.context)


def open_run(
    actor: Actor, caller: Caller, *, with_key: bool, seconds: float | None = None
) -> tuple[str, NewKey | None]:
    """Open a caller's run unless it exists. Returns its id, and a new key for that run only."""
    actor.require_host_of(caller.agent_id)
    policy, mask = actor.policy, actor.deployment.secrets.credential_mask
    life = timedelta(seconds=seconds or policy.settings.server.run_key_life)

    def open_(tx: Transaction) -> tuple[str, NewKey | None]:
        run = enter(tx, caller, mask, policy)
        pairs = (
            (list(caller.request), list(run.original.request[:1])),
            (caller.context, run.original.context),
        )
        if caller.run_id and any(sent and sent != kept for sent, kept in pairs):
            raise Misuse(f"The run {run.id} keeps the request and the context that it began with.")
        require_open(tx, run)
        if not with_key:
            return run.id, None
        policy.agent(run.agent_id)
        issuer_id = actor.identity.key_id
        made = keys.add(tx, KeyKind.RUN, run.agent_id, life, run_id=run.id, issuer_id=issuer_id)
        return run.id, NewKey(*made)

    return actor.store.write(open_, locks=caller.locks)
