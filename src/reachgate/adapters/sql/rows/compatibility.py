"""Edits that keep a statement's meaning when a subquery takes the place of a table."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from reachgate.adapters.sql.catalog import Table, name_key
from reachgate.adapters.sql.rows.editing import Editor
from reachgate.adapters.sql.rows.planning import is_aggregate
from reachgate.adapters.sql.statements.pieces import quoted
from reachgate.adapters.sql.statements.scopes import Source
from reachgate.policy.resources import EVERY_COLUMN
from reachgate.policy.rules.patterns import fold


def keep_column_references(editor: Editor, replaced: Sequence[Source]) -> None:
    """Rewrite `public.sales.id` as `sales.id`, since a subquery has no schema."""
    names = {fold(source.node.alias_or_name) for source in replaced}
    for column in editor.tree.find_all(exp.Column):
        if column.db and fold(column.table) in names:
            table = column.args["table"]
            editor.replace(editor.span(column.parts[0], table), editor.text(table))


def keep_result_names(editor: Editor) -> None:
    """Give each edited column of the result its old text as an alias.

    SQLite and MySQL name a computed column by its text.
    """
    for select in editor.tree.find_all(exp.Select) if editor.dialect != "postgresql" else ():
        for item in select.expressions:
            is_named = isinstance(item, exp.Alias | exp.Column | exp.Star)
            if not is_named and "span" in item.meta and editor.is_edited(span := editor.span(item)):
                written = "".join("?" if p.parameter else p.text for p in editor.original(span))
                written = written.replace("%%", "%") if editor.dialect == "mysql" else written
                longest = 255 if select is editor.tree else 64
                name = written.strip()[: longest if editor.dialect == "mysql" else None].rstrip()
                editor.insert_after(span.last, f" AS {quoted(name, editor.dialect)} ")


def keep_grouping(editor: Editor, source: Source, table: Table) -> None:
    """Add the used columns to a GROUP BY on the primary key.

    PostgreSQL lets GROUP BY a key stand for all columns of a table, but not of a subquery.
    """
    select, node = source.node.parent_select, source.node
    group = select.args.get("group") if select and editor.dialect == "postgresql" else None
    if not select or not group or not table.primary_key or node.alias_column_names:
        return
    keys = {
        name_key(column.name): key.unnest()
        for key in group.expressions
        if isinstance(column := _grouped(select, key.unnest(), table), exp.Column)
        and fold(column.table) in {"", *source.aliases}
    }
    if all(name_key(column) in keys for column in table.primary_key):
        used, alias = {name_key(c.name) for c in _ungrouped(select, source)}, editor.alias(node)
        columns = (c for c in table.exact_columns if {name_key(c), EVERY_COLUMN} & used)
        added = [f"{alias}.{quoted(column, editor.dialect)}" for column in columns]
        added += [alias] if name_key(node.alias_or_name) in used - {*table.columns} else []
        first = editor.span(keys[name_key(table.primary_key[0])]).first
        editor.insert_before(first, *(f" {item}, " for item in added))


def _grouped(select: exp.Select, key: exp.Expr, table: Table) -> exp.Expr:
    """What a key of GROUP BY stands for. It can be the number or the alias of a result column."""
    is_alias = isinstance(key, exp.Column) and not key.table and key.name not in table.exact_columns
    for position, item in enumerate(select.expressions, 1):
        if (key.is_int and key.name == str(position)) or (is_alias and item.alias == key.name):
            key = item.unalias()
            break
    return key


def _ungrouped(select: exp.Select, source: Source) -> Iterator[exp.Expr]:
    """The columns and stars that may be the table's, in the clauses that come after GROUP BY."""
    for clause in select.iter_expressions():
        if clause.arg_key in ("expressions", "having", "windows", "distinct", "order"):
            for node in clause.walk(prune=is_aggregate):
                is_own = isinstance(node, exp.Column) and fold(node.table) in {"", *source.aliases}
                if is_own or (node is clause and isinstance(node, exp.Star)):
                    yield node
