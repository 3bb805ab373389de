"""The places where a result showed `***` for a value. Only keyed digests of them are kept."""

from collections.abc import Iterable

from sqlalchemy import select

from reachgate.store.engine.transaction import Transaction
from reachgate.store.schema import placeholders

Place = tuple[str, ...]
_PER_QUERY = 500


def remember(tx: Transaction, places: Iterable[Place]) -> None:
    # Sorted, so that two transactions take the rows' locks in the same order.
    if digests := sorted({tx.digest("placeholder", *place) for place in places}):
        tx.insert_new(placeholders, [{"digest": digest} for digest in digests])


def remembered(tx: Transaction, places: Iterable[Place]) -> set[Place]:
    """The given places that were shown masked."""
    by_digest = {tx.digest("placeholder", *place): place for place in places}
    digests, found = list(by_digest), set[Place]()
    for start in range(0, len(digests), _PER_QUERY):
        some = placeholders.c.digest.in_(digests[start : start + _PER_QUERY])
        found.update(by_digest[row.digest] for row in tx.rows(select(placeholders).where(some)))
    return found
