"""Each policy that was in force, under the name of its content."""

from sqlalchemy import bindparam, func, select

from reachgate.base.errors import NotFound
from reachgate.store.engine.transaction import Transaction, to_micros
from reachgate.store.schema import revisions

_SNAPSHOT = select(revisions.c.snapshot).where(revisions.c.id == bindparam("id"))


def keep(tx: Transaction, id: str, snapshot: str) -> None:
    """Store a revision. If it is known, only the positions of its rules are brought up to date."""
    tx.insert_new(revisions, [{"id": id, "first_seen": to_micros(tx.now), "snapshot": snapshot}])
    stored, content = revisions.c.snapshot, snapshot[: snapshot.find("\n") + 1]
    has_moved = (stored != snapshot) & (func.substr(stored, 1, len(content)) == content)
    if content:
        tx.run(revisions.update().where(revisions.c.id == id, has_moved).values(snapshot=snapshot))


def snapshot(tx: Transaction, id: str) -> str:
    row = tx.row(_SNAPSHOT, id=id)
    if row is None:
        raise NotFound(f"There is no revision {id}.")
    return str(row.snapshot)
