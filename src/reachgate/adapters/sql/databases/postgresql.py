"""PostgreSQL, through psycopg. Settings are made in each transaction, so a pooler keeps them."""

import contextlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Identifier
from psycopg.types.json import Jsonb, set_json_loads
from psycopg.types.numeric import Int4, Int8
from psycopg.types.string import TextLoader

from reachgate.adapters.errors import Interrupted, Misconfigured, ToolError, Unreachable
from reachgate.adapters.sql.catalog import Catalog
from reachgate.adapters.sql.config import INVALID_URL, SqlConfig, driver_url
from reachgate.adapters.sql.databases.postgresql_catalog import EXEMPTIONS, CatalogReader
from reachgate.adapters.sql.databases.session import (
    CONNECT_SECONDS,
    STORE_TABLES,
    BadName,
    BadValue,
    Column,
    Exemptions,
    Session,
    exact_number,
)
from reachgate.adapters.sql.operations import Statement
from reachgate.adapters.sql.results import Result, gather
from reachgate.adapters.sql.statements.binding import is_number
from reachgate.adapters.sql.statements.pieces import Bound
from reachgate.base.values import as_text

_LONGEST_TIMEOUT_MS = 2**31 - 1
_AS_TEXT = ("date", "time", "timetz", "timestamp", "timestamptz", "interval")
"""Types that are read as text. Python's have no `infinity`, and make a month thirty days."""
_LOGIN_REJECTED = re.compile(
    r"authentication failed|does not exist|no password|pg_hba|not permitted"
)
_ROLLED_BACK = ("40001", "40P01", "55P03")
_BEGIN = SQL(
    "BEGIN READ {}; SET LOCAL statement_timeout = {}; SET LOCAL search_path = {}; "
    "SET LOCAL standard_conforming_strings = on; SET LOCAL cursor_tuple_fraction = 1"
)
_SETTINGS = "FROM unnest($1::text[], $2::text[]) AS s(name, value)"
_CONFIGURE = f"SELECT pg_catalog.set_config(name, value, true) {_SETTINGS}"
_CHANGED = f"SELECT {_SETTINGS} WHERE pg_catalog.current_setting(name) != value"
_RELATIONS = """
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
"""
_COLUMNS = f"""
SELECT n.nspname, c.relname, a.attname, format_type(a.atttypid, a.atttypmod), NOT a.attnotnull,
  EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND a.attnum = ANY (indkey))
{_RELATIONS} AND has_column_privilege(c.oid, a.attnum, 'SELECT') ORDER BY 1, 2, a.attnum
"""
_STORE = f"""
SELECT 1 {_RELATIONS} AND c.relname = ANY ($1) GROUP BY n.oid HAVING count(DISTINCT c.oid) = $2
AND bool_or(has_table_privilege(c.oid, 'SELECT, INSERT, UPDATE, DELETE'))
"""


class PostgresqlSession(Session):
    Error = (psycopg.Error,)

    def __init__(self, config: SqlConfig, folder: Path) -> None:
        super().__init__(config, folder)
        try:
            given = conninfo_to_dict(driver_url("postgresql", config.url))
        except (psycopg.Error, UnicodeError):
            raise Misconfigured(INVALID_URL) from None
        if "search_path" in str(given.get("options")) and not config.default_schema:
            raise Misconfigured("its url sets a search_path. Set config.default_schema instead")
        options: dict[str, Any] = {
            "connect_timeout": CONNECT_SECONDS,
            "application_name": "reachgate",
            **given,
            "client_encoding": "UTF8",
        }
        try:
            self._db = psycopg.connect(
                autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **options
            )
        except psycopg.Error as error:  # No code comes with a failure to connect.
            cause = str(error).partition("\n")[0]
            raise (Misconfigured if _LOGIN_REJECTED.search(cause) else Unreachable)(cause) from None
        for name in _AS_TEXT:
            self._db.adapters.register_loader(name, TextLoader)
        set_json_loads(partial(json.loads, parse_float=Decimal, parse_int=_integer), self._db)
        self._catalog = CatalogReader(self._db, self.settings)

    def begin(self, *, writes: bool, seconds: float) -> None:
        milliseconds = min(int(seconds * 1000), _LONGEST_TIMEOUT_MS)
        schema = Identifier(self.config.default_schema or "public")
        self._db.execute(_BEGIN.format(SQL("WRITE" if writes else "ONLY"), milliseconds, schema))

    def run(self, statement: Statement, *, writes: bool) -> Result:
        bound = statement.bound
        values = [_typed(value) for value in bound.values]
        numbers = [at for at in bound.untyped if is_number(bound.values[at])]
        if not numbers:
            return self._run(statement, values, writes=writes)
        self._db.execute("SAVEPOINT numbers")
        try:
            return self._run(statement, values, writes=writes)
        except (psycopg.errors.UndefinedFunction, psycopg.errors.DatatypeMismatch):
            self._db.execute("ROLLBACK TO numbers")
        for at in numbers:  # The statement needs text there. PostgreSQL infers the type of text.
            values[at] = as_text(bound.values[at])
        return self._run(statement, values, writes=writes)

    def _run(self, statement: Statement, values: Sequence[Any], *, writes: bool) -> Result:
        bound, maximum = statement.bound, self.config.max_rows
        is_lazy = not writes and not statement.analysis.explains
        with (
            psycopg.RawServerCursor(self._db, "reachgate", scrollable=False)
            if is_lazy
            else self._db.cursor()
        ) as cursor:
            cursor.execute(bound.text.encode(), values)
            names = [column.name for column in cursor.description or ()]
            if is_lazy and names:
                return self._fetch(names, maximum)
            result = gather(names, cursor if names else (), maximum)
            return {**result, "changed": max(cursor.rowcount, 0)} if writes else result

    def _fetch(self, names: Sequence[str], maximum: int) -> Result:
        """Fetch rows one at a time, so that the server computes none beyond the limit."""
        with self._db.cursor() as cursor:
            rows: Any = cursor.stream(SQL("FETCH {} FROM reachgate").format(maximum + 1))
            with contextlib.closing(rows):  # Closing cancels the remaining rows.
                result = gather(names, rows, maximum)
                next(rows, None)  # Usually none remain, and then no cancel is needed.
        return result

    def _select(self, query: Bound) -> Sequence[Any]:
        with self._db.transaction():  # A savepoint.
            return self._db.execute(query.text.encode(), [*map(_typed, query.values)]).fetchall()

    def configure(self, values: Mapping[str, str]) -> None:
        self._db.execute(_CONFIGURE, [list(values), list(values.values())])

    def has_settings(self, values: Mapping[str, str]) -> bool:
        return not self._db.execute(_CHANGED, [list(values), list(values.values())]).fetchone()

    def exemptions(self, uses: Collection[tuple[int, int]]) -> Exemptions:
        rows = self._db.execute(EXEMPTIONS, [list(each) for each in zip(*uses, strict=True)])
        return {(role, table): (name, cause) for role, table, name, cause in rows if cause}

    def columns(self) -> Sequence[Column]:
        return [Column(*row) for row in self._db.execute(_COLUMNS)]

    def catalog(self, tables: Collection[str], *, writes: bool) -> Catalog:
        return self._catalog.current()

    def holds_store(self) -> bool:
        return bool(self._db.execute(_STORE, [list(STORE_TABLES), len(STORE_TABLES)]).fetchone())

    def commit(self) -> None:
        self._db.execute("COMMIT")

    def rollback(self) -> bool:
        self._db.rollback()
        return True

    def interrupt(self) -> None:
        self._db.cancel_safe(timeout=CONNECT_SECONDS)

    def classify(self, error: Exception) -> ToolError:
        assert isinstance(error, psycopg.Error)
        # Leave out the detail, which quotes whole rows: "Failing row contains …".
        message = error.diag.message_primary or str(error).partition("\n")[0]
        code = error.sqlstate or ""
        if self._db.closed or code.startswith(("57P", "40003")):
            return Interrupted(f"the connection was lost: {message}")
        if code in _ROLLED_BACK:
            return Unreachable(message)
        if code == "42P18":
            message += ". Cast it, as in CAST(:name AS text)"
        if code.startswith("42"):
            return BadName(message)
        safe_to_show = code.startswith(("23", "25", "57"))
        return ToolError(message) if safe_to_show else BadValue(message)

    def close(self) -> None:
        self._db.close()


def _typed(value: Any) -> Any:
    """A value for the driver.

    A number gets the type that PostgreSQL gives the same number written in a statement.
    """
    if isinstance(value, dict):
        return Jsonb(value)
    if isinstance(value, list):
        if value and all(type(item) is int and abs(item) < 2**31 for item in value):
            return [Int4(item) for item in value]
        if any(isinstance(item, float | Decimal) for item in value):
            return [Decimal(str(item)) if is_number(item) else item for item in value]
        return [_typed(item) if isinstance(item, list) else item for item in value]
    if type(value) is int and abs(value) < 2**63:
        return Int4(value) if abs(value) < 2**31 else Int8(value)
    return exact_number(value)


def _integer(digits: str) -> int | Decimal:
    """A whole number inside JSON. Python limits the digits of an int."""
    return int(digits) if len(digits) <= 18 else Decimal(digits)
