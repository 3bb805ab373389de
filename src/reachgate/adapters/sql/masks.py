"""Making `trim.mask` and `trim.fields` hold in free SQL.

A statement may use a hidden column in one way only: as a whole column of its result, under the
column's own name. There it is masked or left out. Any other use is refused.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reachgate.adapters.errors import Denied
from reachgate.adapters.sql.analysis import Analysis
from reachgate.adapters.sql.catalog import Access, Table, name_key
from reachgate.adapters.sql.lineage import Lineage, accesses
from reachgate.adapters.sql.operations import Statement
from reachgate.base.enums import Action, Reason
from reachgate.base.secrets import MASK
from reachgate.base.text import quote
from reachgate.policy.declarations.tools import TrimSpec
from reachgate.policy.resources import COLUMN, EVERY_COLUMN
from reachgate.policy.rules.patterns import fold

READ = Action.READ


class ColumnTrim(NamedTuple):
    """One operation's `trim`, as far as it hides columns."""

    operation: str
    spec: TrimSpec
    applied: bool
    """Whether the gateway also applies this `trim` to the result of the running call."""

    def masks(self, table: str, column: str) -> bool:
        """Whether a mask names this column, or a key inside it."""
        return any(names_column(mask, table, column) for mask in self.spec.mask)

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


def columns_to_mask(trim: ColumnTrim, analysis: Analysis, lineage: Lineage) -> set[str]:
    """The result's columns that the adapter must mask. Raises Denied if that is not enough."""
    masked = set()
    for table, column, inspected in _columns_read(analysis, lineage):
        sources = lineage.follow([Access(table.name, column, READ)])
        hidden = _masked_among(trim, sources)
        if inspected and (hidden or trim.leaves_out(column)):
            raise _refusal(trim, hidden[0] if hidden else Access(table.name, column, READ))
        if hidden or trim.leaves_out(column):
            names = [(a.table or "", a.column) for a in hidden] or [(table.name, column)]
            if not all(c == column and trim.is_trimmed_later(t, c) for t, c in names):
                masked.add(column)
    # A view's filter and a trigger read columns without showing them.
    others = (a for a in accesses(analysis.uses) if a.column is None or a.action is not READ)
    if hidden := _masked_among(trim, lineage.follow([*others, *lineage.row_calls(analysis)])):
        raise _refusal(trim, hidden[0])
    return masked


def declared_columns_to_mask(
    trim: ColumnTrim, analysis: Analysis, lineage: Lineage, result: Sequence[str]
) -> set[str]:
    """The same for a declared statement, whose author decides how it uses a hidden column.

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


def refuse_placeholder(trim: ColumnTrim, statement: Statement) -> None:
    """Raises Denied for a statement that could store the mask over a masked value."""
    bound = statement.bound
    if MASK not in bound.text and not any(MASK in str(value) for value in bound.values):
        return
    for table, column, action, *_ in accesses(statement.analysis.uses):
        if action is Action.WRITE and table and column and trim.masks(table, column):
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


def _refusal(trim: ColumnTrim, access: Access) -> Denied:
    if access.table is None:
        return Denied(
            f"permission denied: {trim.operation} masks columns, and the database does not show "
            "what a view or a trigger in this statement reads."
        )
    return Denied(
        f"permission denied: the trim of {trim.operation} hides "
        f"{quote(f'{access.table}.{access.column}')}, and this statement could reveal it. Leave it "
        "out, or only list it by its own name in the outermost SELECT, with no DISTINCT and no "
        "column numbers in ORDER BY or GROUP BY."
    )
