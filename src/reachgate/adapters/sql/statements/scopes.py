"""Which table each name in a statement stands for, and which tables a column could belong to.

sqlglot's own scopes serve an optimiser: they skip a CTE that deletes, and take a forward
reference for a table. These follow each database's rules, and in doubt include more tables.
"""

import re
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from reachgate.adapters.sql.catalog import TriggerEvent
from reachgate.adapters.sql.config import ParseSettings
from reachgate.adapters.sql.statements.parsing import CHANGES, DEFINITIONS
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.policy.rules.patterns import fold

MAX_TABLES = 500

_SYSTEM_TABLES = {
    "sqlite": re.compile(r"(sqlite|pragma)_.*|dbstat|bytecode|tables_used|fsdir|zipfile"),
    "postgresql": re.compile(r"pg_.*|information_schema\..*"),
    "mysql": re.compile(r"(information_schema|performance_schema|mysql|sys)\..*"),
}


class SystemTable(Refused):
    """The statement names one of the database's own tables."""


@dataclass(eq=False)
class Source:
    """One mention of a real table."""

    name: str
    node: exp.Table
    aliases: set[str]
    """The names, case-folded, that can qualify a column of this table."""
    actions: set[Action] = field(default_factory=set)
    columns: set[tuple[str, Action]] = field(default_factory=set)
    inspected: set[str] = field(default_factory=set)
    """The columns that are read in any other way than as a whole column of the result."""
    json_paths: set[tuple[str, str]] = field(default_factory=set)
    """The columns of which a key is read, each with that key. This does not inspect them."""
    events: set[TriggerEvent] = field(default_factory=set)


@dataclass(eq=False)
class Scope:
    outer: list["Scope"] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    others: set[str] = field(default_factory=set)
    """The aliases of subqueries and CTEs, whose columns are analysed in their own scopes."""
    node: exp.Expr | None = None

    def visible_scopes(self) -> list["Scope"]:
        """This scope, and all outer scopes in which a name is looked up."""
        found = {self: None}
        waiting = [self]
        while waiting:
            fresh = [scope for scope in waiting.pop().outer if scope not in found]
            found |= dict.fromkeys(fresh)
            waiting += fresh
        return list(found)


class NodeContext(NamedTuple):
    scope: Scope
    ctes: Mapping[str, Scope]
    returned: bool = False
    """Whether the node is inside RETURNING."""


class Scopes:
    def __init__(
        self, tree: exp.Expr, settings: ParseSettings, *, allow_system: bool = False
    ) -> None:
        self.settings = settings
        self._allow_system = allow_system
        self.sources: list[Source] = []
        self.nodes: list[tuple[exp.Expr, NodeContext]] = []
        self._cte_names: set[str] = set()
        self._of: dict[int, Scope] = {}
        waiting = [(tree, NodeContext(Scope(), {}))]
        while waiting:  # Not recursive: a thousand ORs are a thousand levels.
            node, context = waiting.pop()
            waiting += reversed(list(self._visit(node, context)))

    def of(self, node: exp.Expr) -> Scope:
        return self._of.setdefault(id(node), Scope(node=node))

    def _visit(
        self, node: exp.Expr, context: NodeContext
    ) -> Iterator[tuple[exp.Expr, NodeContext]]:
        if isinstance(node, exp.In) and (named := node.args.get("field")):
            _expand_in_table(node, named)
        around = list(context.scope.outer) if _is_derived_table(node) else [context.scope]
        if with_ := node.args.get("with_"):
            ctes = yield from self._with(with_, around, context)
            context = context._replace(ctes=ctes)
        if _has_scope(node):
            self.of(node).outer += around
            context = context._replace(scope=self.of(node))
        elif isinstance(node, exp.Table) and _names_a_source(node):
            self._table(node, context)
        elif isinstance(node, exp.Subquery):
            context.scope.others.add(fold(node.alias))
        self.nodes.append((node, context))
        for child in node.iter_expressions():
            if child is not with_:
                yield child, self._inside(node, child, context)

    def _inside(self, node: exp.Expr, child: exp.Expr, context: NodeContext) -> NodeContext:
        if isinstance(child, exp.Returning):
            return context._replace(returned=True)
        if isinstance(node, exp.Insert) and isinstance(child, exp.Query):
            return context._replace(scope=Scope(context.scope.outer))
        # `(SELECT …) ORDER BY x`, and MySQL's ON DUPLICATE KEY UPDATE, see into the query.
        query = node.expression if isinstance(child, exp.OnConflict) else None
        if isinstance(node, exp.Subquery | exp.SetOperation):
            query = None if child.arg_key in ("this", "expression", "joins", "alias") else node
        if query is not None:
            inner = [self.of(select) for select in _branches(query)]
            return context._replace(scope=Scope([context.scope, *inner]))
        return context

    def _with(
        self, with_: exp.With, around: list[Scope], context: NodeContext
    ) -> Generator[tuple[exp.Expr, NodeContext], None, Mapping[str, Scope]]:
        dialect = self.settings.dialect
        if len(with_.expressions) + len(context.ctes) > MAX_TABLES:
            raise Refused(f"A statement can have at most {MAX_TABLES} CTEs.")
        names = [self._fold(cte.args["alias"].this) for cte in with_.expressions]
        if dialect == "mysql" and not self._cte_names.isdisjoint(map(fold, names)):
            # MariaDB 10.11 can lose the connection over a CTE that shadows another.
            raise Refused("Give each CTE in the statement a name of its own.")
        self._cte_names.update(map(fold, names))
        bodies = [(name, Scope(list(around))) for name in names]
        for index, cte in enumerate(with_.expressions):
            if dialect == "sqlite" or (with_.recursive and dialect == "postgresql"):
                seen = bodies
            else:
                seen = bodies[: index + bool(with_.recursive)]
            # From inside a CTE, MariaDB does not always find those of an outer WITH.
            ctes = {**({} if dialect == "mysql" else context.ctes), **dict(seen)}
            yield cte.this, NodeContext(bodies[index][1], ctes, context.returned)
        return {**context.ctes, **dict(bodies)}

    def _table(self, node: exp.Table, context: NodeContext) -> None:
        aliases = {fold(node.alias_or_name)}
        body = None if node.db else context.ctes.get(self._fold(node.this))
        if body is not None:
            # SQLite pastes a CTE in where it is used, and there it sees other columns.
            body.outer += context.scope.outer if self.settings.dialect == "sqlite" else ()
            if not is_target(node):
                context.scope.others |= aliases
                return
        name = self._name(node)
        if self.settings.dialect == "mysql" and name.lower() == "dual" and not node.this.quoted:
            return
        around = node.parent
        while isinstance(around, exp.Subquery | exp.Join | exp.Table):  # As in `(a JOIN b) AS x`.
            aliases |= {fold(around.alias)} if isinstance(around, exp.Subquery) else set()
            around = around.parent
        self.sources.append(Source(name, node, aliases - {""}))
        context.scope.sources.append(self.sources[-1])
        if len(self.sources) > MAX_TABLES:
            raise Refused(f"A statement can name tables at most {MAX_TABLES} times.")

    def _name(self, node: exp.Table) -> str:
        """The table's name in rules: case-folded, and without the default schema."""
        dialect, default = self.settings.dialect, self.settings.schema or ""
        name = self._fold(node.this)
        schema = self._fold(node.args["db"]) if node.db else default
        full = name if schema == default else f"{schema}.{name}"
        if is_system_table(full, self.settings) and not self._allow_system:
            raise SystemTable(f"{quote(full)} is a system table. To see the tables, use describe.")
        if schema != default and (dialect == "sqlite" or schema.lower() == default.lower()):
            raise Refused(f"Leave the schema off {quote(full)}.")
        if not name or (dialect != "sqlite" and "." in schema + name):
            raise Refused(f"No rule can name the table {quote(full)}. Reach it through a view.")
        return full

    def _fold(self, name: exp.Expr) -> str:
        if not isinstance(name, exp.Identifier):
            raise Refused(f"{quote(name.sql())} cannot be analysed as the name of a table.")
        return self.settings.fold(name.name, quoted=name.quoted)


def is_system_table(name: str, settings: ParseSettings) -> bool:
    spellings = (name, name if "." in name else f"{settings.schema}.{name}")
    return any(_SYSTEM_TABLES[settings.dialect].fullmatch(text.lower()) for text in spellings)


def is_target(node: exp.Table) -> bool:
    """Whether the node names the table that a statement changes, which is never a CTE."""
    whole = node.parent if isinstance(node.parent, exp.Schema) else node
    if isinstance(whole.parent, CHANGES):
        return whole.arg_key == "this"
    return isinstance(whole.parent, (*DEFINITIONS, exp.Into))


def _has_scope(node: exp.Expr) -> bool:
    if isinstance(node.parent, exp.When):  # A branch of MERGE works on the tables of the whole.
        return False
    return isinstance(node, (exp.Select, *CHANGES)) or (
        isinstance(node, DEFINITIONS) and node.parent is None
    )


def _names_a_source(node: exp.Table) -> bool:
    """Whether the node names a table, and not a function, an index or an alias."""
    around = node.parent
    if isinstance(around, exp.Drop) and around.kind not in ("TABLE", "VIEW"):
        return False
    if isinstance(around, exp.Lock) or node.arg_key == "indexed":
        return False
    if isinstance(around, exp.Delete) and node.arg_key == "tables":
        return False
    return not (node.this is None or isinstance(node.this, exp.Func))


def _is_derived_table(node: exp.Expr) -> bool:
    """Whether the node is a subquery in FROM, which cannot see the tables beside it."""
    if not isinstance(node, exp.Select):
        return False
    while isinstance(node.parent, exp.Subquery) and node.arg_key == "this":
        node = node.parent
    return isinstance(node.parent, exp.From | exp.Join) and node.arg_key == "this"


def _branches(query: exp.Expr) -> Iterator[exp.Select]:
    waiting = [query]
    while waiting:
        node = waiting.pop()
        if isinstance(node, exp.Select):
            yield node
        elif isinstance(node, exp.Subquery | exp.SetOperation):
            waiting += filter(None, (node.this, node.expression))


def _expand_in_table(node: exp.In, named: exp.Expr) -> None:
    """Rewrite SQLite's `x IN users` as `x IN (SELECT * FROM users)`."""
    if isinstance(named, exp.Column):
        table = exp.Table(this=named.this, db=named.args.get("table"))
        node.set("field", None)
        node.set("query", exp.Select(expressions=[exp.Star()], from_=exp.From(this=table)))
    elif not isinstance(named, exp.Anonymous):
        raise Refused("Put what follows IN in parentheses, with a placeholder for each value.")
