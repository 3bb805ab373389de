"""The `sql` adapter, for SQLite, PostgreSQL, MySQL and MariaDB.

Before the decision, `operations` makes a call's statement, and `statements` finds the tables and
columns that it names. That needs no connection.

After the decision, a transaction is opened on one of the `databases`. There `checks` reads the
`catalog`, and asks the rules about all that `lineage` finds behind the names (`views`, `routines`).
It checks the `masks`, and runs that same text with the tool's row filters added by `rows`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from reachgate.adapters.base import Adapter, Invocation, Site
from reachgate.adapters.errors import Misconfigured, Unusable
from reachgate.adapters.sql import results
from reachgate.adapters.sql.checks import CheckedStatement, read_catalog
from reachgate.adapters.sql.config import SqlConfig
from reachgate.adapters.sql.databases.pool import Pool
from reachgate.adapters.sql.databases.session import CONNECT_SECONDS, BadName, BadValue, Session
from reachgate.adapters.sql.describing import describe, read_columns, table_names
from reachgate.adapters.sql.misspellings import misspellings, named_tables
from reachgate.adapters.sql.operations import (
    DESCRIBE,
    SqlBinding,
    Statement,
    declared_sql,
    operations,
    statement,
    touched,
)
from reachgate.adapters.sql.rows.filters import row_filters
from reachgate.adapters.sql.rows.refusals import open_tables, unused_session
from reachgate.adapters.sql.rows.running import filter_problems
from reachgate.adapters.sql.rows.session_values import CHANGED, may_change
from reachgate.adapters.threads import in_thread
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.masking import report_masking
from reachgate.base.secrets import REFERENCE, Secrets
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.operations import Operation
from reachgate.policy.resources import NO_TABLE, TABLE, Resource
from reachgate.policy.rules.rule import Rule


class SqlAdapter(Adapter):
    Config = SqlConfig
    Binding = SqlBinding
    config: SqlConfig
    checks_live = True

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        found = operations(site.tool)
        config = SqlConfig.model_validate(site.tool.config)
        row_filters(config)
        for name, spec in found.items():
            if config.session and may_change(declared_sql(spec) or "", config.session):
                raise Unusable(CHANGED, "operations", name, "sql")
        return found

    @classmethod
    def references(cls, site: Site, operation: Operation) -> Sequence[str]:
        if operation.short_name == DESCRIBE:
            return ()
        config = SqlConfig.model_validate(site.tool.config)
        names = (name for each in row_filters(config) for name in each.names)
        return list(dict.fromkeys([*names, *config.session.values()]))

    @classmethod
    def resources(
        cls, site: Site, operation: Operation, arguments: Mapping[str, Any]
    ) -> Sequence[Resource]:
        if operation.short_name == DESCRIBE:
            return [Resource(TABLE, NO_TABLE, Action.READ)]
        candidates = SqlConfig.model_validate(site.tool.config).parse_settings()
        analysis = statement(operation, arguments, candidates).analysis
        return touched(operation, arguments, analysis, candidates)

    @classmethod
    def guarded(cls, site: Site) -> Sequence[Path]:
        """The SQLite database's files. Reading them as files would bypass the table rules."""
        config = SqlConfig.model_validate(site.tool.config)
        file = config.model_copy(update={"url": Secrets(site.folder).peek(config.url)}).file
        if not file or REFERENCE.search(file):
            return ()
        return [Path(file + end).expanduser() for end in ("", "-wal", "-shm", "-journal")]

    @classmethod
    def data(cls, result: Any) -> Any:
        return results.cells(result) if _has_rows(result) else result

    @classmethod
    def trimmed(cls, result: Any, trim: Callable[[Any], Any]) -> Any:
        return results.trimmed(result, trim) if _has_rows(result) else trim(result)

    def __init__(self, site: Site, config: SqlConfig, secrets: Secrets) -> None:
        super().__init__(site, config, secrets)
        self._settings = config.parse_settings()[0]
        connect = partial(_session_type(self._settings.dialect), config, site.folder)
        self._pool = Pool(
            connect, config.max_connections, sqlite=self._settings.dialect == "sqlite"
        )

    async def call(self, invocation: Invocation) -> Any:
        seconds = invocation.timeout
        if invocation.operation.short_name == DESCRIBE:
            columns, catalog = await self._pool.run(
                partial(read_columns, invocation=invocation),
                writes=False,
                seconds=seconds,
            )
            return await in_thread(describe, columns, catalog, invocation)
        found = await in_thread(self._recheck, invocation)
        checked = CheckedStatement(invocation, found)
        try:
            result = await self._pool.run(checked.run, writes=checked.writes, seconds=seconds)
        except BadValue as error:
            hide = found.analysis.reads_its_target or checked.column_trims
            raise (error.without_value() if hide else error) from None
        except BadName as error:
            raise error.with_hint(found.bound.outline) from None
        if checked.has_masked:
            report_masking()
        if not checked.writes:
            results.refuse_if_nothing_fits(result)
        return result

    async def check(self, invocation: Invocation) -> None:
        work = partial(read_catalog, invocation=invocation, tables=[])
        if invocation.operation.short_name == DESCRIBE:
            await self._pool.run(work, writes=False, seconds=invocation.timeout)
        else:
            checked = CheckedStatement(invocation, await in_thread(self._recheck, invocation))
            await self._pool.run(checked.check, writes=False, seconds=invocation.timeout)

    def _recheck(self, invocation: Invocation) -> Statement:
        """Parse the statement again in the real dialect, which a secret url may have hidden."""
        operation, arguments = invocation.operation, invocation.arguments
        try:
            found = statement(operation, arguments, [self._settings])
        except Refused as error:
            raise Misconfigured(error.message) from None
        actual = touched(operation, arguments, found.analysis, [self._settings])
        decided = {resource[:3]: set(resource.parts) for resource in invocation.resources}
        if not all(
            resource[:3] in decided
            and (decided[resource[:3]] >= set(resource.parts) or invocation.may(resource))
            for resource in actual
        ):
            raise Misconfigured(
                f"{self._settings.dialect} reads this statement differently from how it was "
                "checked. Name tables exactly, without the default schema. The tool's owner can "
                "fix this with config.dialect and config.default_schema."
            )
        return found

    async def probe(self) -> None:
        await self._pool.run(lambda session: None, writes=False, seconds=CONNECT_SECONDS)

    async def problems(self, tool: ToolSpec, restrictions: Sequence[Rule]) -> list[str]:
        def find(session: Session) -> list[str]:
            filters = row_filters(self.config)
            names = named_tables(tool, restrictions, filters)
            catalog = session.catalog(names, writes=bool(filters))
            found = open_tables(session, catalog, table_names(session.columns(), catalog))
            return [
                *misspellings(catalog, tool, restrictions),
                *filter_problems(session, catalog, filters),
                *dict.fromkeys(found.values()),
                *unused_session(session, catalog),
            ]

        return await self._pool.run(find, writes=False, seconds=CONNECT_SECONDS)

    async def close(self) -> None:
        await self._pool.close()


def _has_rows(result: Any) -> bool:
    return isinstance(result, dict) and "rows" in result and "columns" in result


def _session_type(dialect: str) -> type[Session]:
    try:
        if dialect == "postgresql":
            from reachgate.adapters.sql.databases.postgresql import PostgresqlSession

            return PostgresqlSession
        if dialect == "mysql":
            from reachgate.adapters.sql.databases.mysql import MysqlSession

            return MysqlSession
    except ImportError:
        raise Misconfigured(f"it needs a driver: pip install 'reachgate[{dialect}]'") from None
    from reachgate.adapters.sql.databases.sqlite import SqliteSession

    return SqliteSession


ADAPTER = SqlAdapter
