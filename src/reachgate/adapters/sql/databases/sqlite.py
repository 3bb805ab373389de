"""SQLite sessions. Each call opens the file again, so it sees a file that was replaced."""

import contextlib
import re
import sqlite3
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from reachgate.adapters.errors import Misconfigured, ToolError, Unreachable
from reachgate.adapters.sql.catalog import Catalog
from reachgate.adapters.sql.config import SqlConfig
from reachgate.adapters.sql.databases.session import (
    STORE_TABLES,
    BadName,
    BadValue,
    Column,
    Session,
    as_scalars,
)
from reachgate.adapters.sql.databases.sqlite_catalog import read_catalog
from reachgate.adapters.sql.databases.sqlite_memory import longest_value
from reachgate.adapters.sql.operations import Statement
from reachgate.adapters.sql.results import Result, gather
from reachgate.adapters.sql.statements.pieces import Bound
from reachgate.base.text import N_

BUSY_SECONDS = 5
_STEPS_BETWEEN_CHECKS = 20_000


class SqliteSession(Session):
    Error = (sqlite3.Error, OverflowError)
    reusable = False
    _catalog: Catalog | None = None

    def __init__(self, config: SqlConfig, folder: Path) -> None:
        super().__init__(config, folder)
        path = (folder / Path(config.file or "").expanduser()).resolve()
        mode = "ro" if "mode=ro" in config.url.partition("?")[2] else "rw"  # Neither creates it.
        try:
            self._db = sqlite3.connect(
                f"{path.as_uri()}?mode={mode}", timeout=BUSY_SECONDS, isolation_level=None, uri=True
            )
        except sqlite3.Error as error:
            cause = error if path.exists() else N_("there is no such file")
            raise Misconfigured(
                N_("%(file)s cannot be opened: %(error)s") % {"file": path.name, "error": cause}
            ) from None
        self._db.text_factory = _decode
        self._db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        self._db.set_progress_handler(self.stopped.is_set, _STEPS_BETWEEN_CHECKS)

    def begin(self, *, writes: bool, seconds: float) -> None:
        self._db.execute("PRAGMA foreign_keys = ON" if writes else "PRAGMA query_only = ON")
        self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")

    def run(self, statement: Statement, *, writes: bool) -> Result:
        text, values = statement.bound.text, as_scalars(statement.bound.values)
        if not statement.analysis.explains:
            longest = longest_value(self._db.execute(f"EXPLAIN {text}", values))
            self._db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
        with contextlib.closing(self._db.execute(text, values)) as cursor:
            names = [column[0] for column in cursor.description or ()]
            result = gather(names, cursor, self.config.max_rows)
        if writes:  # The driver's own count misses a statement that starts with WITH.
            result["changed"] = self._db.execute("SELECT changes()").fetchone()[0]
        return result

    def _select(self, query: Bound) -> Sequence[Any]:
        return self._db.execute(query.text, as_scalars(query.values)).fetchall()

    def columns(self) -> Sequence[Column]:
        found = []
        for table in self._tables():
            with contextlib.suppress(sqlite3.OperationalError):  # A broken view hides no others.
                found += [
                    Column("main", table, name, type_, not (required or key), bool(key))
                    for name, type_, required, key in self._db.execute(
                        'SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?) '
                        "WHERE hidden != 1",
                        [table],
                    )
                ]
        return found

    def catalog(self, tables: Collection[str], *, writes: bool) -> Catalog:
        if self._catalog is None:  # A session has one transaction, which sees one schema.
            self._catalog = read_catalog(self._db, self.settings)
        return self._catalog

    def holds_store(self) -> bool:
        try:
            return set(STORE_TABLES) <= set(self._tables())
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise Misconfigured(N_("its file is not a SQLite database")) from None
            raise

    def _tables(self) -> list[str]:
        listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
        return [name for (name,) in self._db.execute(listing)]

    def commit(self) -> None:
        self._db.commit()

    def rollback(self) -> bool:
        self._db.rollback()
        return True

    def interrupt(self) -> None:
        self._db.interrupt()

    def classify(self, error: Exception) -> ToolError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return Unreachable(str(error))
        if code == sqlite3.SQLITE_TOOBIG:
            maximum = self._db.getlimit(sqlite3.SQLITE_LIMIT_LENGTH)
            return ToolError(
                f"a value or a row is too big: this statement has room for {maximum:,} bytes in "
                "each. "
                "One that computes fewer rows or columns has more"
            )
        message = str(error)
        if re.match(r"no such |ambiguous |near |table \S+ has (no column|\d+ columns)", message):
            return BadName(message)
        return ToolError(message) if code == sqlite3.SQLITE_CONSTRAINT else BadValue(message)

    def close(self) -> None:
        self._db.close()


def _decode(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise ToolError(
            "a value in the result is text that is not UTF-8. Select its column as "
            "CAST(name AS BLOB) to get the bytes as base64"
        ) from None
