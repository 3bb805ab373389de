"""Rules and masks that name a column which the database does not have, and so protect nothing.

A missing table, or a pattern that also covers other tools, counts only if the database has a
similar name.
"""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from reachgate.adapters.sql.catalog import Catalog, mentioned, name_key, words
from reachgate.adapters.sql.masks import field_key, names_column
from reachgate.adapters.sql.operations import DESCRIBE, declared_sql
from reachgate.adapters.sql.rows.filters import RowFilter
from reachgate.base.enums import Action
from reachgate.base.text import did_you_mean, quote
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.resources import COLUMN, Resource, ResourcePattern
from reachgate.policy.rules.patterns import is_pattern
from reachgate.policy.rules.rule import Rule

_NEAR_ENOUGH = 0.8


def named_tables(tool: ToolSpec, rules: Sequence[Rule], filters: Sequence[RowFilter]) -> list[str]:
    """The names in rules, masks and row filters that the catalog must cover."""
    masks = [mask for spec in tool.operations.values() if spec.trim for mask in spec.trim.mask]
    filtered = [name for each in filters for name in (each.table, *each.reads)]
    return [*masks, *filtered, *(pattern.pattern or "" for _, pattern in _column_patterns(rules))]


def misspellings(catalog: Catalog, tool: ToolSpec, rules: Sequence[Rule]) -> Iterator[str]:
    """A sentence for each deny, ask or mask that names a missing column."""
    patterns = _column_patterns(rules)
    for rule, pattern in patterns:
        others = [other for _, other in patterns]
        if is_pattern(pattern.pattern or ""):
            is_shared = any(not name.startswith(f"{tool.name}.") for name in rule.operations)
            cause = _unmatched_pattern(catalog, pattern, others, is_shared=is_shared)
        else:
            cause = _missing(catalog, pattern, others)
        if cause:
            yield f"The rule {rule.id} names {pattern.text}, but {cause}"
    for name, spec in tool.operations.items():
        for mask in spec.trim.mask if spec.trim and name != DESCRIBE else ():
            if cause := _unmatched(catalog, spec, mask):
                yield f"The trim of {tool.name}.{name} masks {quote(mask)}, but {cause}"


def _column_patterns(rules: Sequence[Rule]) -> list[tuple[Rule, ResourcePattern]]:
    return [(rule, p) for rule in rules for p in rule.patterns if p.type == COLUMN and p.pattern]


def _missing(
    catalog: Catalog, pattern: ResourcePattern, patterns: Sequence[ResourcePattern]
) -> str | None:
    name, _, column = (pattern.pattern or "").rpartition(".")
    if tables := catalog.find(name):
        columns = [column for table in tables for column in table.columns]
        if catalog.is_complete(name) and name_key(column) not in columns:
            return f"{name} has no such column.{did_you_mean(column, columns)}"
        return None
    # A rule can name a table of another tool, or a future one. Only a near miss is a mistake.
    owners = [table.name for table in catalog.tables.values() if name_key(column) in table.columns]
    for near in get_close_matches(name, owners, cutoff=_NEAR_ENOUGH):
        meant = Resource(COLUMN, f"{near}.{column}", Action.READ)
        if not any(other.touches(meant) for other in patterns):
            return f"there is no table {name}. Did you mean {quote(near)}?"
    return None


def _unmatched_pattern(
    catalog: Catalog,
    pattern: ResourcePattern,
    patterns: Sequence[ResourcePattern],
    *,
    is_shared: bool,
) -> str | None:
    """The problem with a pattern that matches no column. `is_shared` if other tools have it too."""
    name, _, column = (pattern.pattern or "").rpartition(".")
    if pattern.everything or any(table.partial for table in catalog.tables.values()):
        return None
    key = name_key(column)
    columns = [(table.name, c) for table in catalog.tables.values() for c in table.exact_columns]

    def is_covered(table: str, column: str, by: Sequence[ResourcePattern]) -> bool:
        return any(each.touches(Resource(COLUMN, f"{table}.{column}", Action.READ)) for each in by)

    if any(
        is_covered(t, c, [pattern]) for t, c in columns if is_pattern(key) or name_key(c) == key
    ):
        return None
    cutoff = min(_NEAR_ENOUGH, 0.99 - 1 / max(len(key), 3))  # One wrong letter in a short name.
    near = get_close_matches(key, {name_key(c) for _, c in columns}, cutoff=cutoff)
    meant = [c for t, c in columns if name_key(c) in near and not is_covered(t, c, patterns)]
    if is_shared and not meant and not catalog.find(name):  # It may be for another tool.
        return None
    return f"no column matches it.{did_you_mean(column, meant)}"


def _unmatched(catalog: Catalog, spec: OperationSpec, mask: str) -> str | None:
    columns = [(table.name, c) for table in catalog.tables.values() for c in table.columns]
    if any(names_column(mask, table, column) for table, column in columns):
        return None
    if any(table.partial for table in catalog.tables.values()):
        return None
    if mentioned([field_key(mask).partition(".")[0]], words(declared_sql(spec) or "")):
        return None  # A declared statement can give a column of its result any name.
    hint = did_you_mean(field_key(mask).rpartition(".")[2], (column for _, column in columns))
    return f"no table has such a column.{hint or ' Write a key inside JSON as column.key.'}"
