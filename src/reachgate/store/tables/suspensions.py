"""Suspensions of agents, runs, operations, or everything."""

from collections.abc import Collection

from sqlalchemy import select

from reachgate.policy.facts import CLOSED, Scope, Suspension
from reachgate.store import chain
from reachgate.store.engine.prepared import Lookup, Row
from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.records.kinds import ResumeRecord, SuspendRecord
from reachgate.store.schema import suspensions
from reachgate.store.tables import runs
from reachgate.store.tables.runs import StoredRun

EVERYTHING = "*"
_ALL = Lookup(suspensions, select(suspensions))


def _load(row: Row) -> Suspension:
    return Suspension(row.scope, row.target, row.by, row.reason, from_micros(row.since))


def current(tx: Transaction) -> list[Suspension]:
    return list(map(_load, tx.lookup(_ALL)))


def concerning(
    tx: Transaction, agents: Collection[str], run_ids: Collection[str], operation: str | None
) -> list[Suspension]:
    targets = {
        "agent": agents,
        "run": run_ids,
        "operation": [operation],
        "everything": [EVERYTHING],
    }
    return [_load(row) for row in tx.lookup(_ALL) if row.target in targets[row.scope]]


def of_run(tx: Transaction, run: StoredRun, operation: str | None = None) -> list[Suspension]:
    """The suspensions that stop a run's calls. A closed run, or a closed ancestor, is one."""
    for one in [run, *[runs.get(tx, id) for id in run.ancestors]]:
        if one.closed_by is not None:
            return [Suspension("run", one.id, one.closed_by, CLOSED, one.active_at)]
    return concerning(tx, (run.agent_id, *run.askers), (run.id, *run.ancestors), operation)


def add(tx: Transaction, scope: Scope, target: str, by: str, reason: str) -> Suspension:
    chain.append(tx, SuspendRecord(scope=scope, target=target, by=by, reason=reason))
    tx.put(suspensions, scope=scope, target=target, by=by, reason=reason, since=to_micros(tx.now))
    return Suspension(scope, target, by, reason, tx.now)


def lift(tx: Transaction, scope: Scope, target: str, by: str) -> bool:
    tx.lock(chain.CONTROL)
    matching = (suspensions.c.scope == scope) & (suspensions.c.target == target)
    lifted = tx.run(suspensions.delete().where(matching)) > 0
    if lifted:
        chain.append(tx, ResumeRecord(scope=scope, target=target, by=by))
    return lifted
