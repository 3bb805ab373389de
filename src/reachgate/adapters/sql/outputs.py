"""The columns that each column of a statement's result is computed from.

`lineage` finds all that a statement reads. This follows only the values that reach the result, so
a column in a WHERE does not count. In doubt it includes more columns.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from reachgate.adapters.sql.catalog import Access, Catalog, Table, mentioned, name_key, words
from reachgate.adapters.sql.lineage import Lineage
from reachgate.adapters.sql.statements.binding import bind, parameter_names
from reachgate.adapters.sql.statements.parsing import CHANGES, parse
from reachgate.adapters.sql.statements.projection import json_path
from reachgate.adapters.sql.views import parse_query
from reachgate.base.enums import Action


class SourceColumn(NamedTuple):
    """A column of a table or a view that a value comes from."""

    table: str
    column: str
    unchanged: bool = True
    """Whether the value is that column's, and not computed from it."""
    path: str = ""
    """The key inside the column's JSON, if only that is used."""


class OutputColumn(NamedTuple):
    name: str
    origins: frozenset[SourceColumn]


Relations = Sequence[tuple[str, Sequence[OutputColumn]]]
"""The tables and subqueries that a query can see: the alias and the columns of each."""
Ctes = Mapping[str, Sequence[OutputColumn]]


def declared_outputs(catalog: Catalog, sql: str, names: Sequence[str] = ()) -> list[OutputColumn]:
    """The columns of a declared statement's result, under the `names` that it really has."""
    dialect = catalog.settings.dialect
    outline = bind(sql, dict.fromkeys(parameter_names(sql, dialect)), dialect).outline
    outputs = _Tracer(catalog).query(parse(outline, dialect).tree, [], {})
    return _aligned(outputs, list(map(name_key, names))) if names else outputs


class _Tracer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._tables: dict[Table, list[OutputColumn]] = {}

    def query(self, node: exp.Expr, outer: Relations, ctes: Ctes) -> list[OutputColumn]:
        with_ = node.args.get("with_")
        for cte in with_.expressions if with_ else ():
            ctes = self._with_cte(cte, outer, ctes)
        if isinstance(node, exp.Subquery):
            return self.query(node.this, outer, ctes)
        if isinstance(node, exp.SetOperation):
            left, right = (self.query(side, outer, ctes) for side in (node.this, node.expression))
            right = _aligned(right, [output.name for output in left])
            return [
                OutputColumn(a.name, a.origins | b.origins)
                for a, b in zip(left, right, strict=True)
            ]
        own: list[tuple[str, Sequence[OutputColumn]]] = []
        for source in _sources(node):
            columns = self._relation(source, [*own, *outer], ctes)
            own.append((name_key(source.alias_or_name), _renamed(columns, source)))
        listing = node.args.get("returning") if isinstance(node, CHANGES) else node
        outputs: list[OutputColumn] = []
        for item in listing.expressions if listing else ():
            if isinstance(item, exp.Star | exp.Column) and item.is_star:
                outputs += _columns_of(own, item.text("table"))
            else:
                origins = self._expression(item.unalias(), [*own, *outer], ctes)
                outputs.append(OutputColumn(name_key(item.alias_or_name), origins))
        return outputs

    def _with_cte(self, cte: exp.Expr, outer: Relations, ctes: Ctes) -> Ctes:
        """Add a CTE. A recursive one is traced until its origins stop growing."""
        name = name_key(cte.alias)
        columns = _renamed(self.query(cte.this, outer, ctes), cte)
        while any(name_key(table.name) == name for table in cte.this.find_all(exp.Table)):
            again = self.query(cte.this, outer, {**ctes, name: columns})
            again = _aligned(again, [column.name for column in columns])
            grown = [
                OutputColumn(a.name, a.origins | b.origins)
                for a, b in zip(columns, again, strict=True)
            ]
            if grown == columns:
                break
            columns = grown
        return {**ctes, name: columns}

    def _relation(self, node: exp.Expr, outer: Relations, ctes: Ctes) -> Sequence[OutputColumn]:
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            if not node.db and name_key(node.name) in ctes:
                return ctes[name_key(node.name)]
            name = self._catalog.name(node.db or self._catalog.settings.schema or "", node.name)
            return [column for table in self._catalog.find(name) for column in self._table(table)]
        if isinstance(node.this, exp.Query):
            return self.query(node.this, outer, ctes)
        origins = self._expression(node, outer, ctes)  # A function, whose columns are not known.
        return [OutputColumn("", _computed(origins))]

    def _table(self, table: Table) -> list[OutputColumn]:
        if table not in self._tables:
            self._tables[table] = []  # A view can name itself.
            parsed = parse_query(table.query, self._catalog.settings) if table.query else None
            behind = _aligned(self.query(parsed.tree, [], {}) if parsed else [], table.columns)
            code = words(table.query or "")
            is_traced = parsed is not None and not mentioned(self._catalog.functions, code)
            self._tables[table] = [
                OutputColumn(name, origins | self._from_catalog(table, name, is_traced=is_traced))
                for name, origins in behind
            ]
        return self._tables[table]

    def _from_catalog(self, table: Table, column: str, *, is_traced: bool) -> set[SourceColumn]:
        """The column itself, and what a generated column, a partition or a function reads."""
        start = [] if is_traced else [Access(table.name, column, Action.READ)]
        return {SourceColumn(table.name, column)} | {
            SourceColumn(access.table, access.column, unchanged=access.column == column)
            for access in Lineage(self._catalog).follow(start)
            if access.table and access.column
        }

    def _expression(
        self, node: exp.Expr, visible: Relations, ctes: Ctes
    ) -> frozenset[SourceColumn]:
        origins: set[SourceColumn] = set()
        for part in node.walk(prune=lambda n: isinstance(n, exp.Query) or _shows_no_value(n)):
            if isinstance(part, exp.Query):
                origins |= _all(self.query(part, visible, ctes))
            elif isinstance(part, exp.Column):
                path = json_path(part) or ""
                found = _all(_named(visible, part))
                origins |= {o._replace(path=path) if path and o.unchanged else o for o in found}
        return frozenset(origins) if isinstance(node.unnest(), exp.Column) else _computed(origins)


def _sources(query: exp.Expr) -> list[exp.Expr]:
    """The tables, subqueries and functions that a query reads or changes, in their order."""
    clauses = [query.args.get("from_"), *(query.args.get("joins") or ())]
    waiting = [query.this] if isinstance(query, CHANGES) else []
    waiting += [clause.this for clause in clauses if clause]
    waiting += [child for child in query.iter_expressions() if child.arg_key == "using"]
    found = []
    for node in waiting:
        is_group = isinstance(node, exp.Subquery) and not isinstance(node.unnest(), exp.Query)
        node = node.this if isinstance(node, exp.Schema) else node.unnest() if is_group else node
        found += [node, *(_sources(node) if isinstance(node, exp.Table) else ())]
    return found


def _shows_no_value(node: exp.Expr) -> bool:
    is_count = isinstance(node, exp.Anonymous) and node.name.lower() == "count"
    return is_count or isinstance(node, exp.Exists)


def _columns_of(relations: Relations, alias: str) -> list[OutputColumn]:
    """The columns of the relation with this alias, or else of all of them."""
    named = [columns for name, columns in relations if alias and name == name_key(alias)]
    return [column for each in named or [c for _, c in relations] for column in each]


def _named(visible: Relations, column: exp.Column) -> Sequence[OutputColumn]:
    """The columns that a name can mean. It can also be a whole row, or a function's column."""
    name, columns = name_key(column.name), _columns_of(visible, column.table)
    if found := [each for each in columns if each.name == name]:
        return found
    if column.table or name in dict(visible):
        return _columns_of(visible, column.table or name)
    return [each for each in columns if not each.name]


def _renamed(columns: Sequence[OutputColumn], node: exp.Expr) -> list[OutputColumn]:
    """The columns under the names in `t (a, b)`."""
    names = list(map(name_key, node.alias_column_names))
    return _aligned(columns, [*names, *(column.name for column in columns[len(names) :])])


def _aligned(outputs: Sequence[OutputColumn], names: Sequence[str]) -> list[OutputColumn]:
    """The outputs under these names: by position, or by name if their numbers differ."""
    if len(outputs) == len(names):
        return [
            OutputColumn(name, output.origins) for name, output in zip(names, outputs, strict=True)
        ]
    others = [output for output in outputs if output.name not in names]
    return [OutputColumn(n, _all([o for o in outputs if o.name == n] or others)) for n in names]


def _all(outputs: Iterable[OutputColumn]) -> frozenset[SourceColumn]:
    return frozenset(origin for output in outputs for origin in output.origins)


def _computed(origins: Iterable[SourceColumn]) -> frozenset[SourceColumn]:
    return frozenset(origin._replace(unchanged=False) for origin in origins)
