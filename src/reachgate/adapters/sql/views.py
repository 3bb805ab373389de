"""What a view's query reads when only some of the view's columns are used."""

from functools import lru_cache

from sqlglot import exp

from reachgate.adapters.sql.catalog import Catalog, Table, name_key
from reachgate.adapters.sql.config import ParseSettings
from reachgate.adapters.sql.statements.analysis import Analysis, analyse_parsed
from reachgate.adapters.sql.statements.binding import outline_of
from reachgate.adapters.sql.statements.parsing import Parsed, parse
from reachgate.adapters.sql.statements.projection import has_independent_columns
from reachgate.base.errors import Refused


def analyse_view(catalog: Catalog, view: Table, column: str | None) -> Analysis | None:
    """The reads behind one column, or with None behind the rows alone. None if it is not known."""
    parsed = parse_query(view.query or "", catalog.settings)
    if parsed is None:
        return None
    tree = parsed.tree.copy()
    if has_independent_columns(tree):
        items = _without_star(catalog, tree)
        if len(items) == len(view.columns) and not any(item.is_star for item in items):
            used = _names_outside_the_select_list(tree)
            kept = [
                item
                for name, item in zip(view.columns, items, strict=True)
                if name == column or name_key(item.alias) in used or _affects_rows(item, catalog)
            ]
            tree.set("expressions", kept or [exp.Null()])
    try:
        return analyse_parsed(parsed._replace(tree=tree), catalog.settings)
    except Refused:
        return None


@lru_cache(maxsize=1024)
def parse_query(query: str, settings: ParseSettings) -> Parsed | None:
    try:
        return parse(outline_of(query, settings.dialect), settings.dialect)
    except Refused:
        return None


def _without_star(catalog: Catalog, select: exp.Expr) -> list[exp.Expr]:
    """The select list, with a star over a single table replaced by that table's columns."""
    source = select.args["from_"].this if select.args.get("from_") else None
    if not isinstance(source, exp.Table) or select.args.get("joins") or select.args.get("with_"):
        return list(select.expressions)
    table = catalog.tables.get(catalog.settings.fold(source.name, quoted=True))
    if table is None:
        return list(select.expressions)
    items: list[exp.Expr] = []
    for item in select.expressions:
        items += [exp.column(name) for name in table.columns] if item.is_star else [item]
    return items


def _names_outside_the_select_list(select: exp.Expr) -> set[str]:
    """The names by which another clause can refer to an alias in the select list."""
    clauses = (child for child in select.iter_expressions() if child.arg_key != "expressions")
    columns = (column for clause in clauses for column in clause.find_all(exp.Column))
    return {name_key(column.name) for column in columns if not column.table}


def _affects_rows(item: exp.Expr, catalog: Catalog) -> bool:
    """Whether it may call a PostgreSQL function that returns a set, which multiplies the rows."""
    names = (call.name.lower() for call in item.find_all(exp.Anonymous))
    return catalog.settings.dialect == "postgresql" and any(
        name.startswith(("unnest", "generate_", "regexp_matches", "jsonb_path_query"))
        or name.endswith(("_to_table", "_elements", "_each", "_text", "_keys", "_recordset"))
        for name in names
    )
