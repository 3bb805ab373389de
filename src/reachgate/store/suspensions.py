"""What is stopped."""

from collections.abc import Collection

from sqlalchemy import select

from reachgate.policy.facts import Scope, Suspension
from reachgate.store import chain
from reachgate.store.prepared import Prepared
from reachgate.store.tables import suspensions
from reachgate.store.transaction import Transaction, micros, moment

EVERYTHING = "*"
_ALL = Prepared(select(suspensions))


def current(tx: Transaction) -> list[Suspension]:
    if tx.suspensions is None:
        tx.suspensions = [
            Suspension(r.scope, r.target, r.by, r.reason, moment(r.since)) for r in tx.rows(_ALL)
        ]
    return tx.suspensions


def concerning(
    tx: Transaction, agents: Collection[str], runs: Collection[str], operation: str | None
) -> list[Suspension]:
    targets = {"agent": agents, "run": runs, "operation": [operation], "everything": [EVERYTHING]}
    return [
        suspension for suspension in current(tx) if suspension.target in targets[suspension.scope]
    ]


def add(tx: Transaction, scope: Scope, target: str, by: str, reason: str) -> Suspension:
    chain.append(tx, "suspend", {"scope": scope, "target": target, "by": by, "reason": reason})
    tx.put(suspensions, scope=scope, target=target, by=by, reason=reason, since=micros(tx.now))
    tx.suspensions = None
    return Suspension(scope, target, by, reason, tx.now)


def lift(tx: Transaction, scope: Scope, target: str, by: str) -> bool:
    tx.lock(chain.CONTROL)
    matching = (suspensions.c.scope == scope) & (suspensions.c.target == target)
    lifted = tx.run(suspensions.delete().where(matching)) > 0
    if lifted:
        tx.suspensions = None
        chain.append(tx, "resume", {"scope": scope, "target": target, "by": by})
    return lifted
