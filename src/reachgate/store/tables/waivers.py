"""What an approval trusts for the rest of its run. It is kept among the run's marks."""

from collections.abc import Iterable

from reachgate.policy.guard.concerns import Concern
from reachgate.store.engine.transaction import Transaction
from reachgate.store.schema import marks
from reachgate.store.tables import runs
from reachgate.store.tables.runs import StoredRun


def digest(tx: Transaction, key: str) -> str:
    """The stored form of a concern's key, in an approval, a run's marks and a grant."""
    return runs.mark_digests(tx.digest, {_mark(key)})[0]


def has(tx: Transaction, run: StoredRun, key: str) -> bool:
    return bool(runs.remembers(tx, run, _mark(key)))


def add(tx: Transaction, run_id: str, approved: Iterable[Concern]) -> None:
    """Trust these stored concerns in a run, whose agent must be locked."""
    runs.remember(tx, runs.get(tx, run_id), [each.key for each in approved if each.lasts])


def withdraw(tx: Transaction, run_id: str, concerns: Iterable[Concern]) -> None:
    keys = [each.key for each in concerns]
    tx.run(marks.delete().where(marks.c.run_id == run_id, marks.c.digest.in_(keys)))


def _mark(key: str) -> str:
    return f"waived {key}"
