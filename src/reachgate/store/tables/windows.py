"""Sliding windows that all agents share, counted in Redis so that agents need not wait for a lock.

Each call is in the table `hits` all the same. A copy in Redis counts only while `about` holds its
epoch, and then it has every call that the table has:

- a copy is filled from the table, and given a new epoch, with the operation locked;
- a call is added to the table either after the copy has taken it, under the shared lock; or with
  the operation locked, and then the epoch is deleted in the same transaction;
- Redis answers only for a copy that has the epoch, and is on the server that it was filled on.

A window never has both an epoch and a row in `window_counts`, as Redis's calls do not add to that
row. Whoever makes one of them deletes the other, with the operation locked.

So a failure can leave a call in the copy that never ran, but never the reverse.
"""

from sqlalchemy import bindparam, select

from reachgate.policy.facts import Counter
from reachgate.store.engine.locks import operation_lock, shared
from reachgate.store.engine.prepared import Lookup, Prepared
from reachgate.store.engine.transaction import Transaction, new_id, to_micros
from reachgate.store.schema import about, hits, window_counts

_EPOCH = Lookup(about, select(about), about.c.name)
_DROP_COUNT = Prepared(window_counts.delete().where(window_counts.c.name == bindparam("name")))
_DROP_EPOCH = Prepared(about.delete().where(about.c.name == bindparam("name")))
_LIVE = Prepared(
    select(hits.c.request_id, hits.c.expires_at).where(
        hits.c.key == bindparam("key"),
        hits.c.operation == bindparam("operation"),
        hits.c.expires_at > bindparam("now"),
    )
)


def count_name(counter: Counter) -> str:
    """A window's name in `window_counts`. Operations share keys, but not the locks on them."""
    return f"{counter.key} {min(counter.operations)}" if counter.key.is_shared else counter.key


class Window:
    """An operation's `rate_limit`, for one call."""

    def __init__(self, tx: Transaction, counter: Counter, request_id: str) -> None:
        (self._operation,) = counter.operations
        self._tx = tx
        self._counter = counter
        self._span = int((counter.window or 0) * 1_000_000)
        self._call = request_id
        self._lock = operation_lock(self._operation)
        self._name = f"window {self._operation} {counter.window}"

    def full_until(self, maximum: int) -> int | None:
        """When Redis next has room, or 0 for now. None means that the table must be asked."""
        tx, now = self._tx, to_micros(self._tx.now)
        if tx.redis and tx.redis.is_up:
            tx.lock(shared(self._lock))
            for find in self._epoch, self._fill:
                if tx.redis.is_up and (epoch := find()):
                    answer = tx.redis.full_until(self._copy, epoch, self._call, maximum, now)
                    if answer is not None:
                        tx.counted[self._name, self._call] = epoch, maximum
                        return answer
        tx.lock(self._lock)
        return None

    def take(self) -> None:
        """Add the call. If the window has filled meanwhile, it is decided again under the lock."""
        tx = self._tx
        if tx.redis and (counted := tx.counted.get((self._name, self._call))):
            (epoch, maximum), now = counted, to_micros(tx.now)
            if (
                tx.redis.full_until(self._copy, epoch, self._call, maximum, now, take=self._span)
                == 0
            ):
                return
        self.invalidate()

    def refund(self) -> None:
        tx = self._tx
        tx.lock(shared(self._lock))
        if not (tx.redis and tx.redis.remove(self._copy, self._call)):
            self.invalidate()

    @property
    def _copy(self) -> str:
        return self._tx.digest(self._name)

    def _epoch(self) -> str | None:
        rows = self._tx.lookup(_EPOCH, self._name)
        return rows[0].value if rows else None

    def _fill(self) -> str | None:
        tx, epoch = self._tx, new_id("epoch")
        assert tx.redis is not None
        tx.lock(self._lock)
        live = tx.rows(
            _LIVE, key=self._counter.key, operation=self._operation, now=to_micros(tx.now)
        )
        if not tx.redis.fill(self._copy, epoch, live, self._span):
            return None
        tx.put(about, name=self._name, value=epoch)
        tx.write(_DROP_COUNT, name=count_name(self._counter))
        return epoch

    def invalidate(self) -> None:
        """Make the copy in Redis invalid. Do so even with no Redis here: others may have one."""
        self._tx.lock(self._lock)
        if not self._tx.dialect.is_local:
            self._tx.write(_DROP_EPOCH, name=self._name)
