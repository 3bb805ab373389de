"""Making `trim.mask` and `trim.fields` hold in free SQL.

A statement may use a hidden column in one way only: as a whole column of its result, under the
column's own name. There it is masked or left out. Any other use is refused, except reading a key
of a JSON column that no mask names.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reachgate.adapters.errors import Denied
from reachgate.adapters.sql.catalog import Access, Catalog, Table, TriggerEvent, name_key
from reachgate.adapters.sql.lineage import Lineage, accesses
from reachgate.adapters.sql.operations import Statement, declared_sql
from reachgate.adapters.sql.outputs import OutputColumn, SourceColumn, declared_outputs
from reachgate.adapters.sql.statements.analysis import Analysis
from reachgate.base.enums import Action, Reason
from reachgate.base.text import MASK, quote
from reachgate.policy.declarations.tools import ToolSpec, TrimSpec
from reachgate.policy.resources import COLUMN, EVERY_COLUMN
from reachgate.policy.rules.patterns import fold

READ, WRITE = Action.READ, Action.WRITE


class ColumnTrim(NamedTuple):
    """One operation's `trim`, as far as it hides columns."""

    operation: str
    spec: TrimSpec
    applied: bool
    """Whether the gateway also applies this `trim` to the result of the running call."""

    def masks(self, table: str, column: str) -> bool:
        """Whether a mask names this column, or a key inside it."""
        return any(names_column(mask, table, column) for mask in self.spec.mask)

    def masks_key(self, table: str, column: str, path: str) -> bool:
        """Whether a mask names this key of a JSON column, a key inside it, or one around it."""
        keys = (f"{column}.{name_key(path)}", f"{name_key(table)}.{column}.{name_key(path)}")
        masks = [mask for mask in self.spec.mask if names_column(mask, table, column)]
        is_named = any(f".{field_key(mask)}." in f".{name_key(path)}." for mask in self.spec.mask)
        return is_named or any(_overlap(key, mask) for key in keys for mask in masks)

    def leaves_out(self, column: str) -> bool:
        """Whether `fields` leaves out this column, or a part of it."""
        return bool(self.spec.fields) and column not in map(field_key, self.spec.fields)

    def is_trimmed_later(self, table: str, column: str) -> bool:
        """Whether the gateway's own trimming, which knows no tables, hides enough of the column."""
        masks = [mask for mask in self.spec.mask if names_column(mask, table, column)]
        return self.applied and all(f"{fold(m)}.".startswith(f"{column}.") for m in masks)


def field_key(field: str) -> str:
    """An entry of `mask` or `fields`, spelt as the catalog's names are."""
    return name_key(field.replace("[]", "").removeprefix(f"{COLUMN}:").strip())


def names_column(mask: str, table: str, column: str) -> bool:
    """Whether a mask names this column or a key inside it, with or without the table."""
    return _leads_into(column, mask) or _leads_into(f"{name_key(table)}.{column}", mask)


def _leads_into(name: str, field: str) -> bool:
    return f"{field_key(field)}.".startswith(f"{name}.")


def _overlap(name: str, field: str) -> bool:
    return _leads_into(name, field) or _leads_into(field_key(field), name)


def columns_to_mask(trim: ColumnTrim, analysis: Analysis, lineage: Lineage) -> set[str]:
    """The result's columns that the adapter must mask. Raises Denied if that is not enough."""
    masked = set()
    for table, column, inspected in _columns_read(analysis, lineage):
        sources = lineage.follow([Access(table.name, column, READ)])
        hidden = _masked_among(trim, sources)
        for path in _json_paths(analysis, column):
            # A view or a generated column can have a masked key under any other name.
            is_computed = table.query is not None or column in table.generated
            inspected |= is_computed or trim.leaves_out(column)
            inspected |= any(trim.masks_key(a.table or "", column, path) for a in hidden)
            inspected |= any(a.column != column for a in hidden)
        if inspected and (hidden or trim.leaves_out(column)):
            raise _refusal(trim, hidden[0] if hidden else Access(table.name, column, READ))
        if hidden or trim.leaves_out(column):
            names = [(a.table or "", a.column) for a in hidden] or [(table.name, column)]
            if not all(c == column and trim.is_trimmed_later(t, c) for t, c in names):
                masked.add(column)
    # A view's filter and a trigger read columns without showing them.
    if hidden := _masked_among(trim, lineage.follow(lineage.row_calls(analysis))):
        raise _refusal(trim, hidden[0])
    for access in sorted(accesses(analysis.uses), key=str):
        is_shown = access.column is not None and access.action is READ
        if not is_shown and (hidden := _masked_among(trim, lineage.follow([access]))):
            raise _refusal(trim, hidden[0], access)
    return masked


def _json_paths(analysis: Analysis, column: str) -> set[str]:
    return {p for use in analysis.uses for name, p in use.json_paths if name_key(name) == column}


def declared_columns_to_mask(
    trim: ColumnTrim, analysis: Analysis, lineage: Lineage, result: Sequence[str]
) -> set[str]:
    """Like `columns_to_mask`, for a declared statement, which may use a hidden column freely.

    Raises Denied if a mask matches no column of the `result`, which may have it under an alias.
    """
    shown, masked = set(map(name_key, result)), set()
    tables = [use.table for use in analysis.uses] or [""]
    for mask in trim.spec.mask if shown else ():
        single = trim._replace(spec=TrimSpec(mask=[mask]))
        matched = {c for c in shown if any(names_column(mask, table, c) for table in tables)}
        masked |= {c for c in matched if not all(single.is_trimmed_later(t, c) for t in tables)}
        derived = {
            column
            for table, column, _ in _columns_read(analysis, lineage)
            if column in shown - matched
            and _masked_among(single, lineage.follow([Access(table.name, column, READ)]))
        }
        if not matched and not derived:
            raise Denied(
                f"The trim of {trim.operation} masks {quote(mask)}, but its result has no such "
                "column. The tool's owner must correct the mask.",
                Reason.DISABLED,
            )
        masked |= derived
    return masked


def computed_columns_to_mask(
    trim: ColumnTrim, catalog: Catalog, sql: str, result: Sequence[str]
) -> set[str]:
    """The columns of a declared statement's result that repeat or use a masked column."""
    origins = declared_outputs(catalog, sql, result)
    masks = _by_origin(trim, origins)

    def is_masked(origin: SourceColumn) -> bool:
        if origin.path:
            return masks.masks_key(origin.table, origin.column, origin.path)
        return masks.masks(origin.table, origin.column)

    return {
        name
        for name, behind in origins
        if any(map(is_masked, behind))
        and not (trim.masks("", name) and trim.is_trimmed_later("", name))
    }


def _by_origin(trim: ColumnTrim, result: Sequence[OutputColumn]) -> ColumnTrim:
    """The trim with each mask also on the columns that its column is only another name for."""
    masks = [
        f"{origin.table}.{origin.column}{field_key(mask).partition(name)[2]}"
        for mask in trim.spec.mask
        for name, origins in result
        for origin in origins
        if origin.unchanged and _leads_into(name, mask)
    ]
    named = (
        f"{origin.table}.{origin.column}"
        for _, origins in result
        if any(o.unchanged and _is_whole(trim, o) for o in origins)
        for origin in origins
        if origin.unchanged
    )
    return trim._replace(spec=TrimSpec(mask=[*trim.spec.mask, *masks, *named]))


def _is_whole(trim: ColumnTrim, origin: SourceColumn) -> bool:
    """Whether a mask names all of this column, and not only a key inside it."""
    names = origin.column, f"{name_key(origin.table)}.{origin.column}"
    return any(field_key(mask) in names for mask in trim.spec.mask)


def _tool_masks(tool: ToolSpec, catalog: Catalog) -> Iterator[ColumnTrim]:
    """The masks of all the tool's operations, by the columns that they really hide."""
    for name, spec in tool.operations.items():
        if spec.trim and spec.trim.mask:
            sql = declared_sql(spec)
            result = declared_outputs(catalog, sql) if sql else []
            yield _by_origin(ColumnTrim(name, spec.trim, applied=False), result)


def refuse_placeholder(tool: ToolSpec, statement: Statement, lineage: Lineage) -> None:
    """Raises Denied for a statement that could store the mask over a masked value."""
    bound = statement.bound
    if MASK not in bound.text and not any(MASK in str(value) for value in bound.values):
        return
    trims = list(_tool_masks(tool, lineage.catalog))
    writes = [access for access in accesses(statement.analysis.uses) if access.action is WRITE]
    if all(access.event in (None, TriggerEvent.INSERT) for access in writes):
        writes = [access for access in writes if access.column != EVERY_COLUMN]
    # Without their events, the writes lead through views and set off no trigger.
    for table, column, *_ in sorted(lineage.follow(a for a in writes if not a.event), key=str):
        if table and column and any(trim.masks(table, column) for trim in trims):
            raise Denied(
                f"{MASK} stands for a masked value, and storing it in {table}.{column} would "
                "lose the real one. Leave that column out of the statement.",
                Reason.INVALID_ARGUMENTS,
            )


def _columns_read(analysis: Analysis, lineage: Lineage) -> Iterator[tuple[Table, str, bool]]:
    """Each existing column that the statement reads, and whether it does more than show it."""
    whole_rows = {access.table for access in lineage.row_calls(analysis)}
    for use in analysis.uses:
        read = {name_key(column) for column, action in use.columns if action is READ}
        inspected = set(map(name_key, use.inspected))
        inspected |= {EVERY_COLUMN} if use.table in whole_rows else set()
        for table in lineage.catalog.find(use.table):
            for column in table.columns:
                if {column, EVERY_COLUMN} & (read | inspected):
                    yield table, column, bool({column, EVERY_COLUMN} & inspected)


def _masked_among(trim: ColumnTrim, found: set[Access]) -> list[Access]:
    reads = (access for access in found if access.action is READ and trim.spec.mask)
    hidden = (a for a in reads if a.table is None or (a.column and trim.masks(a.table, a.column)))
    return sorted(hidden, key=str)


def _refusal(trim: ColumnTrim, access: Access, through: Access | None = None) -> Denied:
    """The refusal of a statement that uses a hidden column.

    `through` is the statement's own access, if a trigger or a view's filter does the reading.
    """
    if access.table is None:
        return Denied(
            f"permission denied: {trim.operation} masks columns, and the database does not show "
            "what a view or a trigger in this statement reads."
        )
    column = quote(f"{access.table}.{access.column}")
    hides = f"permission denied: the trim of {trim.operation} hides {column}"
    if through:
        reader = "the view" if through.action is READ else "a trigger that fires on a change to"
        return Denied(
            f"{hides}, and {reader} {quote(through.table)} reads it. No other wording of the "
            "statement avoids that. The tool's owner can declare it as an operation."
        )
    return Denied(
        f"{hides}, and this statement could reveal it. Leave it out, or only list it by its own "
        "name in the outermost SELECT, with no DISTINCT, and do not sort or group by it. After a "
        "*, sort by a column's name and not by its number."
    )
