"""Finding the run that a caller works in, and opening runs."""

import dataclasses
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from reachgate.base.errors import Misuse
from reachgate.base.masking import Mask
from reachgate.base.text import MASK, clip
from reachgate.base.values import to_json
from reachgate.gateway.personal import redact_input
from reachgate.gateway.transport import Caller
from reachgate.policy.policy import Policy
from reachgate.policy.users import GivenUser, read_user
from reachgate.project.project import run_inputs
from reachgate.store import chain
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.tables import counters, runs, suspensions
from reachgate.store.tables.runs import RunInput, StoredRun

STANDING_IDLE = timedelta(minutes=30)


def new_caller(
    agent_id: str,
    request: str | None,
    context: Mapping[str, Any] | None,
    user: GivenUser = None,
    *,
    standing: bool = False,
) -> Caller:
    """The caller of a new run. Raises Misuse for a request, context or user that is unusable."""
    messages, entries = run_inputs(request, context)
    run_id = None if standing else new_id("run")
    return Caller(clip(agent_id, 200), run_id, messages, entries, user=read_user(user))


def caller_of(run: StoredRun) -> Caller:
    return Caller(run.agent_id, run.id, askers=tuple(run.askers), user=run.user)


async def stored_caller(store: Store, caller: Caller) -> Caller:
    """The caller with its run's original context and user, which a run's key does not bring.

    Neither ever changes, so they can be read before the admission. Raises StoreUnavailable.
    """
    run_id = caller.run_id
    run = await store.aread(lambda tx: runs.find(tx, run_id)) if run_id else None
    if run is None:
        return caller
    return dataclasses.replace(caller, context=run.original.context, user=caller.user or run.user)


def enter(tx: Transaction, caller: Caller, mask: Mask, policy: Policy) -> StoredRun:
    """Lock the caller's agent and get its run, opening it if need be."""
    tx.lock(chain.chain_of(caller.agent_id))
    if caller.run_id is None:
        return _standing(tx, caller, mask, policy)
    run = runs.find(tx, caller.run_id) or runs.add(
        tx, _new(tx, caller.run_id, caller, mask, policy)
    )
    if run.agent_id != caller.agent_id or tuple(run.askers) != caller.askers:
        raise Misuse(f"The run {run.id} belongs to another agent.")
    if caller.user and caller.user != run.user and not run.erased:
        raise Misuse(f"The run {run.id} keeps the user that it began with.")
    return run


def find_run(tx: Transaction, caller: Caller) -> StoredRun | None:
    """The caller's run, if it is in the store."""
    if caller.run_id:
        return runs.find(tx, caller.run_id)
    run = runs.find_standing(tx, _standing_key(tx, caller))
    return run if run and (run.erased or run.user == caller.user) else None


def open_child(
    tx: Transaction, parent_id: str, agent_id: str, request_id: str | None, *, asked: bool
) -> StoredRun:
    """Open a run for an agent that the parent's agent `asked`, or else for a team's step."""
    parent = runs.get_locked(tx, parent_id)
    if parent.erased:
        raise Misuse(f"The run {parent.id} is closed for good. Open a new one.")
    tx.lock(chain.chain_of(agent_id))
    child = StoredRun(new_id("run"), agent_id, parent.request, parent.context, tx.now, tx.now)
    child.labels, child.unmasked, child.user = parent.labels, parent.unmasked, parent.user
    child.ancestors = [*parent.ancestors, parent.id]
    child.askers = [*parent.askers, parent.agent_id] if asked else parent.askers
    child.parent_request_id = request_id
    return runs.add(tx, child)


def pass_labels(tx: Transaction, giver_id: str, taker_id: str) -> None:
    """Copy one run's labels to another. Do this before it sees what the first one wrote."""
    runs.label(tx, runs.get_locked(tx, taker_id), runs.get(tx, giver_id).labels)


def _new(tx: Transaction, id: str, caller: Caller, mask: Mask, policy: Policy) -> StoredRun:
    original = RunInput(list(caller.request), dict(caller.context))
    request, context = redact_input(tx, policy.redaction([caller.agent_id]), id, mask(original))
    run = StoredRun(id, caller.agent_id, request, context, tx.now, tx.now, user=caller.user)
    run.unmasked = original if (request, context) != original or MASK in to_json(original) else None
    return run


def _standing_key(tx: Transaction, caller: Caller) -> str:
    key = tx.digest("bare", caller.agent_id)
    if caller.request or caller.context or caller.user or caller.session:
        known = caller.standing_keys  # A long request is hashed once, and not on each call.
        key = known.get(key) or known.setdefault(key, tx.digest("standing", caller.identity))
    return key


def _standing(tx: Transaction, caller: Caller, mask: Mask, policy: Policy) -> StoredRun:
    """Get the standing run.

    Unless it is suspended, it is replaced once it is idle, or its user's groups or email have
    changed. It then passes on its labels, and if it was not idle its counters and what it read.
    """
    key = _standing_key(tx, caller)
    old, continued = runs.find_standing(tx, key), None
    if old is not None:
        idle = old.closed_by or tx.now - old.active_at >= STANDING_IDLE
        if not (idle or old.user != caller.user) or suspensions.concerning(tx, (), [old.id], None):
            runs.touch(tx, old)
            # Its key was made of the original values, so the caller has them.
            if old.lost_entries and not old.erased:
                later = old.request[len(caller.request) :]
                runs.keep_unmasked(tx, old, RunInput([*caller.request, *later], caller.context))
            return old
        runs.retire(tx, old)
        continued = None if idle else old
    run = _new(tx, new_id("run"), caller, mask, policy)
    run.standing, run.labels = key, old.labels if old else frozenset()
    if continued:
        counters.copy_run(tx, continued.id, run.id)
        run.continues = [*continued.continues, continued.id][-runs.MAX_CONTINUED :]
    return runs.add(tx, run)
