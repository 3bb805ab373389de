"""MySQL and MariaDB, through PyMySQL."""

import contextlib
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE
from pymysql.converters import conversions
from pymysql.cursors import SSCursor

from reachgate.adapters.errors import Denied, Interrupted, Misconfigured, ToolError, Unreachable
from reachgate.adapters.sql.catalog import Catalog
from reachgate.adapters.sql.config import INVALID_URL, SqlConfig, driver_url
from reachgate.adapters.sql.databases.mysql_catalog import read_catalog
from reachgate.adapters.sql.databases.session import (
    CONNECT_SECONDS,
    BadName,
    BadValue,
    Column,
    Session,
    as_scalars,
    exact_number,
)
from reachgate.adapters.sql.operations import Statement
from reachgate.adapters.sql.results import Result, gather
from reachgate.adapters.sql.statements.pieces import Bound
from reachgate.base.enums import Reason
from reachgate.base.text import series

_AS_TEXT = (FIELD_TYPE.DATE, FIELD_TYPE.TIME, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP)
_URL_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key")
_URL_FLAGS = ("ssl_verify_cert", "ssl_verify_identity", "ssl_disabled")
_OTHER_GRAMMARS = re.compile(
    r"ANSI|ANSI_QUOTES|NO_BACKSLASH_ESCAPES|DB2|MAXDB|MSSQL|ORACLE|POSTG.*"
)
"""The modes that change what a statement's text means."""
_LOGIN_REJECTED = (1044, 1045, 1049, 1130, 1698)
_ROLLED_BACK = (1205, 1213)
_CONNECTION_ENDED = (1053, 1927, 4031)
_BAD_NAME = (1052, 1054, 1064, 1136, 1142, 1143, 1146)
_SAFE_TO_SHOW = (1048, 1364, 1406, 1451, 1452, 3819, 4025)
_DUPLICATE = (1022, 1062, 1586, 1761, 1762, 1859)
_INCOMPLETE_ROLLBACK = 1196
_TRUNCATED = 1292
_NUMBER_AT_START = re.compile(r"\s*([-+]?\.?[0-9][ -\[\]-~]{0,30})")
"""Text that starts as a number, as far as a warning quotes it unchanged."""
_COLUMNS = """
SELECT table_schema, table_name, column_name, column_type, is_nullable = 'YES', column_key = 'PRI'
FROM information_schema.columns
WHERE table_schema = database() OR database() IS NULL
ORDER BY 1, BINARY table_name, ordinal_position
"""


class MysqlSession(Session):
    Error = (pymysql.Error,)

    def __init__(self, config: SqlConfig, folder: Path) -> None:
        super().__init__(config, folder)
        self._options = _options(config)
        self._db = self._connect()
        self._id = self._db.thread_id()
        self._mariadb = "mariadb" in self._db.get_server_info().lower()
        self._mode: str | None = None

    def _connect(self) -> Any:
        try:
            return pymysql.connect(**self._options)
        except pymysql.Error as error:
            rejected = error.args[0] in _LOGIN_REJECTED
            raise (Misconfigured if rejected else Unreachable)(str(error.args[-1])) from None

    def _query(self, sql: str, *values: Any) -> Sequence[Any]:
        with self._db.cursor() as cursor:
            cursor.execute(sql, values or None)
            return list(cursor)

    def begin(self, *, writes: bool, seconds: float) -> None:
        if self._mode is None:
            modes = self._query("SELECT @@session.sql_mode")[0][0].split(",")
            self._mode = ",".join(mode for mode in modes if not _OTHER_GRAMMARS.fullmatch(mode))
        limit = "max_statement_time" if self._mariadb else "max_execution_time"
        self._query(
            f"SET SESSION sql_mode = %s, {limit} = %s, sql_select_limit = DEFAULT",
            self._mode,
            min(seconds, 86_400) if self._mariadb else int(min(seconds, 86_400) * 1000),
        )
        # Set for the session, because DDL would commit a read-only transaction and then run.
        self._query(f"SET SESSION TRANSACTION READ {'WRITE' if writes else 'ONLY'}")
        if writes and self.config.row_filters:  # New rows are checked by counting in a snapshot.
            self._query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self._query("START TRANSACTION")

    def run(self, statement: Statement, *, writes: bool) -> Result:
        bound, maximum = statement.bound, self.config.max_rows
        if not writes:
            self._query("SET SESSION sql_select_limit = %s", maximum + 1)
        cursor = self._db.cursor(SSCursor)
        cursor.execute(bound.text, [_literal(value) for value in as_scalars(bound.values)])
        names = [column[0] for column in cursor.description or ()]
        result = gather(names, cursor if names else (), maximum)
        if result["truncated"] and not writes and cursor.fetchone() is not None:
            # The statement's LIMIT is higher, and the protocol cannot skip the remaining rows.
            self.reusable = False
            with contextlib.suppress(ToolError, pymysql.Error):
                self.interrupt()
            with contextlib.suppress(pymysql.Error):
                cursor.close()
            return result
        for _ in cursor if names else ():
            pass  # RETURNING gives a row for each that was changed, and that is the only count.
        changed = cursor.rownumber if names else cursor.rowcount
        cursor.close()
        # In an agent's own statement, the warning could be about a row that it may not see.
        if statement.is_declared and cursor.warning_count:
            self._refuse_truncated(bound.values)
        return {**result, "changed": changed} if writes else result

    def _refuse_truncated(self, values: Sequence[Any]) -> None:
        """Raises Denied if MySQL read a value such as `8abc` as 8. Limits took it for another."""
        warnings = (text for _, code, text in self._db.show_warnings() if code == _TRUNCATED)
        quoted = [text.partition("value: '")[2].lstrip() for text in warnings]
        for value in values:
            start = isinstance(value, str) and _NUMBER_AT_START.match(value)
            if start and any(text.startswith(start[1]) for text in quoted):
                raise Denied(
                    "A parameter starts as a number or a date, but has other text after that. "
                    "Give the exact value.",
                    Reason.INVALID_ARGUMENTS,
                )

    def _select(self, query: Bound) -> Sequence[Any]:
        with self._db.cursor() as cursor:
            cursor.execute(query.text, [_literal(value) for value in as_scalars(query.values)])
            return list(cursor)

    def columns(self) -> Sequence[Column]:
        return [Column._make([*row[:4], *map(bool, row[4:])]) for row in self._query(_COLUMNS)]

    def catalog(self, tables: Collection[str], *, writes: bool) -> Catalog:
        return read_catalog(self._query, self.settings, tables, writes=writes)

    def holds_store(self) -> bool:
        return False  # A store is SQLite or PostgreSQL.

    def commit(self) -> None:
        self._db.commit()

    def rollback(self) -> bool:
        with self._db.cursor() as cursor:
            cursor.execute("ROLLBACK")
            warnings = self._db.show_warnings() if cursor.warning_count else ()
        return all(code != _INCOMPLETE_ROLLBACK for _, code, _ in warnings)  # As on MyISAM.

    def interrupt(self) -> None:
        with self._connect() as other, other.cursor() as cursor:
            cursor.execute("KILL QUERY %s", [self._id])

    def classify(self, error: Exception) -> ToolError:
        code, message = error.args[0], str(error.args[-1])
        if not self._db.open or code in _CONNECTION_ENDED:
            return Interrupted(f"the connection was lost: {message}")
        if code in _ROLLED_BACK:
            return Unreachable(message)
        if code in _DUPLICATE:  # A key's value can include columns that the statement did not name.
            key = re.search(r" for key '[^']*'\Z", message)
            return ToolError(f"Duplicate entry{key[0] if key else ''}")
        if code in _BAD_NAME:
            return BadName(message)
        return ToolError(message) if code in _SAFE_TO_SHOW else BadValue(message)

    def close(self) -> None:
        self._db.close()


def _literal(value: Any) -> Any:
    """A value for the driver. A float becomes a decimal, if MySQL's decimals can hold it."""
    return exact_number(value) if isinstance(value, float) and 1e-12 < abs(value) < 1e35 else value


def _options(config: SqlConfig) -> dict[str, Any]:
    try:
        url = urlsplit(driver_url("mysql", config.url))
        port = url.port
    except ValueError:
        raise Misconfigured(INVALID_URL) from None
    given = dict(parse_qsl(url.query))
    known = (*_URL_OPTIONS, *_URL_FLAGS, "charset")
    if unknown := given.keys() - set(known):
        raise Misconfigured(f"its url has the option {min(unknown)}. It takes {series(known)}")
    return {
        **{name: given[name] for name in _URL_OPTIONS if name in given},
        **{name: given[name].lower() not in ("0", "false") for name in _URL_FLAGS if name in given},
        "host": url.hostname,
        "port": port or 3306,
        "user": unquote(url.username or ""),
        "password": unquote(url.password or "").encode(),
        "database": config.default_schema or unquote(url.path[1:]) or None,
        "charset": "utf8mb4",  # In GBK and its like, a backslash can be half of a character.
        "conv": {kind: read for kind, read in conversions.items() if kind not in _AS_TEXT},
        "client_flag": CLIENT.FOUND_ROWS,  # Count the rows that matched, as the others do.
        "connect_timeout": CONNECT_SECONDS,
        "autocommit": True,
    }
