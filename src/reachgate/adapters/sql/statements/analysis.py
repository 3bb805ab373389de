"""What a statement touches: each table with its action, and the columns as the table's parts.

This step has no catalog, so a column counts for every table that it could belong to.

`*`, a whole row, `NATURAL JOIN`, a column list on an alias and `rowid` read every column, but
`count(*)` and `EXISTS (SELECT * …)` read none. `REPLACE` and an `INSERT` without a column list
write every column. `ALTER TABLE` reads and writes them all.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from sqlglot import exp

from reachgate.adapters.sql.catalog import TriggerEvent
from reachgate.adapters.sql.config import ParseSettings
from reachgate.adapters.sql.statements.changes import assigned_columns, events_of
from reachgate.adapters.sql.statements.functions import ROW_FUNCTIONS, SAFE_FUNCTIONS
from reachgate.adapters.sql.statements.parsing import CHANGES, DEFINITIONS, Parsed, parse
from reachgate.adapters.sql.statements.projection import json_path, result_columns
from reachgate.adapters.sql.statements.scopes import NodeContext, Scope, Scopes, Source, is_target
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.policy.resources import (
    COLUMN,
    EVERY_COLUMN,
    MAX_RESOURCES,
    NO_TABLE,
    TABLE,
    Resource,
)
from reachgate.policy.rules.ids import without_accents
from reachgate.policy.rules.patterns import fold

READ, WRITE, EXECUTE = Action.READ, Action.WRITE, Action.EXECUTE

ROW_IDS = {"sqlite": {"rowid", "oid", "_rowid_"}, "mysql": {"_rowid"}, "postgresql": set()}
_CHANGED_ROW = {"excluded", "old", "new"}
_MAX_CACHED_LENGTH = 20_000


class TableUse(NamedTuple):
    """How a statement uses one table that it names."""

    table: str
    actions: frozenset[Action]
    columns: frozenset[tuple[str, Action]]
    inspected: frozenset[str] = frozenset()
    """The columns that are read in any other way than as a whole column of the result."""
    events: frozenset[TriggerEvent] = frozenset()
    json_paths: frozenset[tuple[str, str]] = frozenset()
    """The columns of which a key is read, each with that key. This does not inspect them."""


class QualifiedName(NamedTuple):
    """A name written as `u.name`, which PostgreSQL can also read as the call `name(u)`."""

    name: str
    tables: tuple[str, ...]
    """The tables that `u` can be."""
    derived: bool
    """Whether `u` can be a subquery, a CTE or a table with renamed columns."""


class Analysis(NamedTuple):
    resources: tuple[Resource, ...]
    explains: bool
    uses: tuple[TableUse, ...]
    qualified_names: frozenset[QualifiedName]
    counts_changes: bool
    """Whether the database counts the rows that it changes. It does not inside a CTE."""
    calls: frozenset[str]
    """The names of the functions that it calls."""

    @property
    def action(self) -> Action:
        """The strongest action among the resources."""
        return max((resource.action for resource in self.resources), key=list(Action).index)

    @property
    def reads_its_target(self) -> bool:
        """Whether the statement reads values in a table that it changes."""
        return any(part.type == TABLE for whole in self.resources for part in whole.parts)


def analyse(outline: str, settings: ParseSettings, *, reviewed: bool = False) -> Analysis:
    """Analyse a statement. A `reviewed` one, by the tool's owner, may call any function.

    Raises Refused.
    """
    work = _analyse if len(outline) < _MAX_CACHED_LENGTH else _analyse.__wrapped__
    return work(outline, settings, reviewed)


@lru_cache(maxsize=512)
def _analyse(outline: str, settings: ParseSettings, reviewed: bool) -> Analysis:
    parsed = parse(outline, settings.dialect)
    scopes = Scopes(parsed.tree, settings)
    for name in () if reviewed else _calls(scopes):
        is_safe = name.removeprefix("pg_catalog.") in SAFE_FUNCTIONS[settings.dialect]
        if not is_safe and name not in settings.functions:
            raise Refused(
                f"The function {quote(name)} could reach beyond the tables, so it cannot be used."
            )
    return _Analyser(parsed, scopes).analysis()


def analyse_parsed(parsed: Parsed, settings: ParseSettings) -> Analysis:
    """Analyse a query from the catalog, which may call any function. Raises Refused."""
    return _Analyser(parsed, Scopes(parsed.tree, settings, allow_system=True)).analysis()


def resolve_names(parsed: Parsed, settings: ParseSettings) -> Scopes:
    """A statement's scopes, in which each source has its columns and events. Raises Refused."""
    scopes = Scopes(parsed.tree, settings, allow_system=True)
    _Analyser(parsed, scopes)
    return scopes


def _calls(scopes: Scopes) -> Iterator[str]:
    """The names of the functions that the statement calls.

    PostgreSQL also reads `(x).f`, and `x.f` where x is a function's result, as `f(x)`.
    """
    results: dict[str, set[str]] = {}
    for node, _ in scopes.nodes:
        if isinstance(node, exp.Anonymous):
            around = node.parent
            schema = around.this.sql() if isinstance(around, exp.Dot) else ""
            schema = around.db if isinstance(around, exp.Table) else schema
            yield f"{schema}.{node.name}".lstrip(".").lower()
        elif isinstance(node, exp.Dot) and not (
            isinstance(node.parent, exp.DataType)
            or isinstance(node.expression, exp.Anonymous | exp.Star)
        ):
            yield node.name.lower()
        if isinstance(node, exp.Unnest) or (
            isinstance(node, exp.Table | exp.Lateral)
            and not isinstance(node.this, exp.Identifier | exp.Subquery)
        ):
            alias = fold(node.alias)  # Without an alias it has the function's name.
            given = {*map(fold, node.alias_column_names), alias, "key", "value", "ordinality"}
            if isinstance(node.args.get("offset"), exp.Identifier):
                given.add(fold(node.args["offset"].name))
            results[alias] = results.get(alias, given) & given
    for node, _ in scopes.nodes if scopes.settings.dialect == "postgresql" else ():
        if isinstance(node, exp.Column) and node.table and not node.is_star:
            table = fold(node.table)
            known = table in SAFE_FUNCTIONS["postgresql"] or table in scopes.settings.functions
            for alias in (table, "") if known else (table,):
                if alias in results and fold(node.name) not in results[alias]:
                    yield node.name.lower()


class _Analyser:
    def __init__(self, parsed: Parsed, scopes: Scopes) -> None:
        self._tree = parsed.tree
        self._explains = parsed.explains
        self._shown = {id(node) for node in result_columns(parsed.tree)}
        self._qualified: set[QualifiedName] = set()
        self._scopes = scopes
        self._dialect = scopes.settings.dialect
        self._assigned: set[int] = set()
        self._visible_scopes = cache(Scope.visible_scopes)
        self._seen: set[tuple[Scope, str, str, bool, bool, str | None]] = set()
        self._remaining_steps = 10 * MAX_RESOURCES
        for node, context in scopes.nodes:
            if isinstance(node, CHANGES) and context.scope.node is node:
                self._change(node, context.scope)
        self._define()
        for source in scopes.sources:
            source.actions = source.actions or {READ}
        for node, context in scopes.nodes:
            self._visit(node, context)
        if not isinstance(self._tree, DEFINITIONS) or self._tree.find(exp.Select):
            readable = [source for source in scopes.sources if not _is_insert_only(source)]
            for word in set(parsed.unresolved_words):
                self._touch(readable, word, READ)
        if isinstance(self._tree, exp.Create) and self._tree.kind == "TABLE":
            for source in (s for s in scopes.sources if is_target(s.node)):
                source.columns, source.inspected = set(), set()  # A new table has no rows to read.

    def analysis(self) -> Analysis:
        uses = (
            TableUse(
                s.name,
                frozenset(s.actions),
                frozenset(s.columns),
                frozenset(s.inspected),
                frozenset(s.events),
                frozenset(s.json_paths),
            )
            for s in self._scopes.sources
        )
        resources, qualified = tuple(self._resources()), frozenset(self._qualified)
        counts = isinstance(self._tree, CHANGES) and not self._explains
        calls, distinct = frozenset(_calls(self._scopes)), tuple(dict.fromkeys(uses))
        return Analysis(resources, self._explains, distinct, qualified, counts, calls)

    def _resources(self) -> Iterator[Resource]:
        tables: dict[str, list[Source]] = {}
        for source in self._scopes.sources:
            tables.setdefault(source.name, []).append(source)
        for name, sources in tables.items():
            actions = {action for source in sources for action in source.actions}
            columns = sorted({column for source in sources for column in source.columns})
            for action in (action for action in (EXECUTE, WRITE, READ) if action in actions):
                parts = [
                    Resource(COLUMN, f"{name}.{column}", how)
                    for column, how in columns
                    if how is action or how not in actions
                ]
                # A WHERE reads its table. `checks` looks for the allow, which can be on `query`.
                if action is not READ and any(part.action is READ for part in parts):
                    parts.append(Resource(TABLE, name, READ))
                yield Resource(TABLE, name, action, parts=tuple(parts))
        if self._reaches_unnamed():
            yield Resource(TABLE, None, EXECUTE)
        elif not tables:
            yield Resource(TABLE, NO_TABLE, READ)

    def _reaches_unnamed(self) -> bool:
        """Whether the statement changes tables that it does not name, as CASCADE does."""
        return isinstance(self._tree, DEFINITIONS) and (
            not self._scopes.sources
            or self._tree.text("option").lower() == "cascade"
            or any(drop.args.get("cascade") for drop in self._tree.find_all(exp.Drop))
        )

    def _change(self, node: exp.Expr, scope: Scope) -> None:
        targets = [source for source in scope.sources if is_target(source.node)]
        if self._dialect == "mysql" and (len(scope.sources) > 1 or not targets):
            targets = self._joined_targets(node, scope)
        if not targets:
            raise Refused("The gateway cannot tell which table the statement changes.")
        for source in targets:
            source.actions.add(WRITE)
            source.events |= events_of(node)
            source.aliases |= _CHANGED_ROW | {fold(source.node.name)}
        whens = node.args.get("whens")
        branches = [when.args.get("then") for when in whens.expressions] if whens else ()
        for part in (node, node.args.get("conflict"), *branches):
            for column in assigned_columns(part) if isinstance(part, exp.Expr) else ():
                self._assigned.add(id(column))
                named = isinstance(column, exp.Column | exp.Identifier)
                # In PostgreSQL's `SET address.city = …` the column comes first.
                name = column.name
                if self._dialect == "postgresql" and isinstance(column, exp.Column):
                    name = column.parts[0].name
                owners = _with_alias(targets, column.text("table")) or targets
                self._touch(owners, name if named else EVERY_COLUMN, WRITE)

    def _joined_targets(self, node: exp.Expr, scope: Scope) -> list[Source]:
        """The tables that a MySQL join changes. All count as read, as values can be copied."""
        for source in scope.sources:
            source.actions.add(READ)
        if isinstance(node, exp.Update):
            names = [column.text("table") for column in assigned_columns(node)]
        else:
            listed = node.args.get("tables") or node.this.find_all(exp.Table)
            names = [table.name for table in listed]
        return [s for name in set(names) for s in _with_alias(scope.sources, name) or scope.sources]

    def _define(self) -> None:
        for source in self._scopes.sources:
            if isinstance(source.node.parent, exp.Into):
                source.actions.add(EXECUTE)
        tree = self._tree
        for source in self._scopes.of(tree).sources if isinstance(tree, DEFINITIONS) else ():
            source.actions.add(EXECUTE)
            if isinstance(tree, exp.TruncateTable):
                source.events.add(TriggerEvent.TRUNCATE)
            elif isinstance(tree, exp.Drop) and (tree.kind, self._dialect) == ("TABLE", "sqlite"):
                source.events.add(
                    TriggerEvent.DELETE
                )  # SQLite deletes the rows first, with cascades.
            # A new name, a copy or a constraint can show what any column holds.
            if isinstance(tree, exp.Alter) or not is_target(source.node):
                source.columns |= {(EVERY_COLUMN, READ), (EVERY_COLUMN, WRITE)}
                source.inspected.add(EVERY_COLUMN)

    def _visit(self, node: exp.Expr, context: NodeContext) -> None:
        sources = context.scope.sources
        if (
            isinstance(node, exp.Column)
            and id(node) not in self._assigned
            and not _is_default(node)
        ):
            path = json_path(node)
            shown = id(node) in self._shown or path is not None
            self._column(context, fold(node.table), node.name, shown=shown, path=path)
            if node.table and self._dialect == "postgresql":
                self._qualify(context, fold(node.table), node.this)
        elif isinstance(node, exp.Dot):  # SQLite takes 'users'.'password' for a column.
            self._column(context, "", node.name)
        elif isinstance(node, exp.Star) and _shows_all(node):
            targets = [s for s in sources if not isinstance(s.node.parent, exp.Into)]
            self._read(targets, EVERY_COLUMN, context, shown=id(node) in self._shown)
        elif isinstance(node, exp.Match) and self._dialect == "sqlite":
            # A full-text query can name any other column of its table.
            self._column(context, fold(node.this.text("table")), EVERY_COLUMN)
        elif isinstance(node, exp.Join):
            if node.method == "NATURAL":
                self._read(sources, EVERY_COLUMN, context)
            for name in node.args.get("using") or ():
                self._read(sources, name.name, context)
        elif isinstance(node, exp.TableAlias) and node.columns and node.parent:
            # `users AS u(a, b)` gives the columns other names.
            if not isinstance(node.parent.parent, exp.Insert):
                self._read(_with_alias(sources, node.name), EVERY_COLUMN, context)
        elif isinstance(node, exp.Lock) and node.parent and not node.index:
            locked = {id(table) for table in node.parent.find_all(exp.Table)}
            for source in self._scopes.sources:
                if id(source.node) in locked:
                    source.actions.add(WRITE)

    def _qualify(self, context: NodeContext, table: str, name: exp.Expr) -> None:
        scopes = self._visible_scopes(context.scope)
        self._spend(len(scopes) // 10)
        sources = _with_alias((source for scope in scopes for source in scope.sources), table)
        derived = not sources or any(table in scope.others for scope in scopes)
        derived |= any(source.node.alias_column_names for source in sources)
        folded = self._scopes.settings.fold(name.name, quoted=bool(name.args.get("quoted")))
        self._qualified.add(QualifiedName(folded, tuple(s.name for s in sources), derived))

    def _column(
        self,
        context: NodeContext,
        table: str,
        name: str,
        *,
        shown: bool = False,
        path: str | None = None,
    ) -> None:
        if (key := (context.scope, table, name, context.returned, shown, path)) in self._seen:
            return
        self._seen.add(key)
        scopes = self._visible_scopes(context.scope)
        sources = [source for scope in scopes for source in scope.sources]
        self._spend((len(scopes) + len(sources)) // 10)
        folded = fold(name)
        if table:
            elsewhere = any(table in scope.others for scope in scopes)
            sources = _with_alias(sources, table) or ([] if elsewhere else sources)
        if self._dialect == "postgresql":
            whole = _with_alias(sources, name) if not table else []
            whole = sources if table and ROW_FUNCTIONS.fullmatch(folded) else whole
        else:  # A full-text table has a column of its own name, which searches all the others.
            whole = [s for s in sources if self._dialect == "sqlite" and fold(s.name) == folded]
        if path:
            for source in sources:
                source.json_paths.add((name, path))
        self._read(whole, EVERY_COLUMN, context)
        self._read(
            [source for source in sources if source not in whole], name, context, shown=shown
        )

    def _read(
        self, sources: Sequence[Source], name: str, context: NodeContext, *, shown: bool = False
    ) -> None:
        self._touch(sources, name, READ, shown=shown)
        for source in sources if context.returned else ():
            source.actions.add(READ)

    def _touch(
        self, sources: Sequence[Source], name: str, action: Action, *, shown: bool = False
    ) -> None:
        names = {self._scopes.settings.fold(name, quoted=True).lower()}
        if self._dialect == "mysql" and not name.isascii():
            names.add(without_accents(name))
        if names & ROW_IDS[self._dialect]:  # Another name for the key, whichever column that is.
            names, shown = {EVERY_COLUMN}, False
        self._spend(len(sources))
        for source in sources:
            source.columns |= {(column, action) for column in names}
            # The result has another name for a column of `(a JOIN b)`, or one with other accents.
            renamed = len(names) > 1 or (shown and source.node.find_ancestor(exp.Subquery))
            if action is READ and (renamed or not shown):
                source.inspected |= names

    def _spend(self, steps: int) -> None:
        self._remaining_steps -= steps
        if self._remaining_steps < 0:
            raise Refused("The statement names too many tables and columns. Split it up.")


def _with_alias(sources: Iterable[Source], name: str) -> list[Source]:
    folded = fold(name)
    return [source for source in sources if folded in source.aliases]


def _is_default(column: exp.Column) -> bool:
    """Whether this is the keyword in `SET a = DEFAULT`, which the parser takes for a column."""
    is_bare = isinstance(column.this, exp.Identifier) and not (column.this.quoted or column.table)
    return is_bare and column.name.upper() == "DEFAULT"


def _is_insert_only(source: Source) -> bool:
    insert = source.node.find_ancestor(exp.Select, *CHANGES)
    return isinstance(insert, exp.Insert) and not (
        insert.args.get("conflict") or insert.args.get("returning")
    )


def _shows_all(star: exp.Star) -> bool:
    """Whether a star reads every column, unlike `count(*)` and `EXISTS (SELECT * …)`."""
    around = star.parent
    if isinstance(around, exp.Anonymous):
        return around.name.lower() != "count"
    if isinstance(around, exp.Select) and isinstance(around.parent, exp.Exists):
        return any(around.args.get(key) for key in ("distinct", "group", "order"))
    return not isinstance(around, exp.Column)
