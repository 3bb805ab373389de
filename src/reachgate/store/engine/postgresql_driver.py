"""The driver for PostgreSQL, which sends many statements in one round trip.

A call's transaction takes two. The first begins it, takes the locks, and then reads the rows that
the jobs are expected to look up. The second has all the writes and the commit.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq.abc import PGresult
from sqlalchemy import Connection
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from reachgate.store.engine import locks
from reachgate.store.engine.postgresql import COMMIT, PostgresqlConnection, Statement
from reachgate.store.engine.prepared import (
    CacheKey,
    Lookup,
    Prepared,
    Row,
    RowCache,
    raw_connection,
)

MAX_DEFERRED = 1000
_DIALECT = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_BEGIN: Statement = "BEGIN ISOLATION LEVEL READ COMMITTED", []
# Plans are kept, and one that was made while a table was small must suit it when large. A lookup
# of a list of keys would be planned anew each time, were a generic plan not forced. For the same
# reason, the lists of locks are hidden from the planner in subqueries.
_START = """
SELECT CASE WHEN shared THEN {function}_shared(number) ELSE {function}(number) END,
  (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
FROM (
  SELECT set_config('enable_seqscan', 'off', true),
    set_config('plan_cache_mode', 'force_generic_plan', true),
    set_config('idle_in_transaction_session_timeout', $3, true)
) AS settings
LEFT JOIN unnest((SELECT $1::bigint[]), (SELECT $2::boolean[])) AS wanted (number, shared) ON true
"""
"""It gives a row for each lock, or one if there is none: whether it was taken, and the time."""
_LOCK = _START.format(function="pg_advisory_xact_lock")
_TRY_LOCK = _START.format(function="pg_try_advisory_xact_lock")


class PostgresqlDriver:
    """The PostgreSQL driver. It caches, for one transaction, the rows read after the locks."""

    def __init__(self, connection: Connection, idle_seconds: float) -> None:
        self.connection = connection
        self.cache = RowCache()
        self.commit_in_doubt = False
        self._raw: PostgresqlConnection = raw_connection(connection)
        self._idle_milliseconds = round(idle_seconds * 1000)
        self._deferred: list[Statement] = []
        self._loader = Transformer(self._raw)

    def begin(
        self, names: Set[str], /, expected: Collection[CacheKey], *, wait: bool
    ) -> tuple[int, Set[str]]:
        self.cache.clear()
        ordered = locks.in_order(names)
        numbers = ",".join([str(locks.number(name)) for name, _ in ordered])
        modes = ",".join(["t" if is_shared else "f" for _, is_shared in ordered])
        parameters = _encode(["{" + numbers + "}", "{" + modes + "}", self._idle_milliseconds])
        groups = _grouped(expected)
        reads = []
        for (lookup, values), keys in groups.items():
            named = dict(zip(lookup.parameters, values, strict=True))
            named |= {"keys": _array(keys)} if lookup.column else {}
            reads.append(_bind(lookup.many, named))
        # Each statement has a new snapshot, so the reads see all that the locks' last holders did.
        start = _LOCK if wait else _TRY_LOCK, parameters
        _, taken, *found = self._raw.pipelined([_BEGIN, start, *reads])
        for ((lookup, values), keys), result in zip(groups.items(), found, strict=True):
            for row in self._load(lookup.many, result):
                keys[getattr(row, lookup.column) if lookup.column else ""].append(row)
            for key, rows in keys.items():
                self.cache.put((lookup, key, values), rows)
        tried = () if wait else enumerate(ordered)
        busy = {name for index, (name, _) in tried if taken.get_value(index, 0) != b"t"}
        return int(taken.get_value(taken.ntuples - 1, 1) or b""), busy

    def rows(self, query: Prepared, values: Mapping[str, Any]) -> list[Row]:
        return self._load(query, self._send(_bind(query, values)))

    def run(self, statement: Prepared, values: Mapping[str, Any]) -> int:
        return self._send(_bind(statement, values)).command_tuples or 0

    def defer(self, statement: Prepared, values: Mapping[str, Any]) -> None:
        self._deferred.append(_bind(statement, values))
        if len(self._deferred) >= MAX_DEFERRED:
            self.flush()

    def flush(self) -> None:
        if self._deferred:
            self._send(self._deferred.pop())

    def commit(self) -> None:
        self._raw.check_open()  # A connection that is lost by now has certainly not committed.
        self._raw.prepare_all(self._deferred)
        self.commit_in_doubt = True
        try:
            status = self._send(COMMIT).command_status
        except psycopg.Error as error:
            # Only the server's own refusal is certain. A pooler reports a lost server as an error.
            self.commit_in_doubt = (error.sqlstate or "08").startswith(("08", "57P", "58", "XX"))
            raise
        self.commit_in_doubt = False
        if status != b"COMMIT":  # After an error that a job caught, COMMIT rolls back.
            raise psycopg.InternalError("the transaction had failed")

    def rollback(self) -> None:
        self._raw.rollback()

    def is_current(self) -> bool:
        return self._raw.is_current()

    def close(self) -> None:
        self.connection.close()

    def _send(self, last: Statement) -> PGresult:
        statements, self._deferred = [*self._deferred, last], []
        return self._raw.pipelined(statements)[-1]

    def _load(self, query: Prepared, result: PGresult) -> list[Row]:
        if not result.ntuples:
            return []
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, query.row_type._make)


def _grouped(
    expected: Iterable[CacheKey],
) -> dict[tuple[Lookup, tuple[Any, ...]], dict[str, list[Row]]]:
    """For each statement to send, its keys, each with an empty list for its rows."""
    groups: dict[tuple[Lookup, tuple[Any, ...]], dict[str, list[Row]]] = defaultdict(dict)
    for lookup, key, values in expected:
        if key.isprintable():  # Any other might come back changed, and match no key.
            groups[lookup, values][key] = []
    return groups


def _bind(statement: Prepared, values: Mapping[str, Any]) -> Statement:
    sql, parameters = statement.bind(_DIALECT, values)
    return sql, _encode(parameters)


def _encode(values: Iterable[Any]) -> list[bytes | None]:
    """Parameters in PostgreSQL's text format, which cannot hold NUL."""
    return [
        value.replace("\0", "\ufffd").encode()
        if isinstance(value, str)
        else (None if value is None else b"%d" % value)
        for value in values
    ]


def _array(texts: Iterable[str]) -> str:
    escaped = [text.replace("\\", "\\\\").replace('"', '\\"') for text in texts]
    return '{"' + '","'.join(escaped) + '"}'
