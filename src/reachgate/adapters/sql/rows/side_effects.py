"""The cascades and triggers that keep to the run's own rows, and so need not be refused."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reachgate.adapters.errors import Denied
from reachgate.adapters.sql.catalog import (
    Access,
    ForeignKey,
    Table,
    Trigger,
    TriggerEvent,
    mentioned,
    name_key,
    words,
)
from reachgate.adapters.sql.databases.session import BadQuery, Session
from reachgate.adapters.sql.rows.new_rows import deciding_columns
from reachgate.adapters.sql.rows.reads import ReadFilter
from reachgate.adapters.sql.statements.analysis import ROW_IDS
from reachgate.adapters.sql.statements.pieces import Bound, assemble, compose, quoted
from reachgate.base.enums import Reason

_PARENT, _CHILD = "reachgate_parent", "reachgate_child"
_TEXT = re.compile(r"'(?:[^']|'')*'")
_UPDATE = re.compile(
    r"(?:(?<=\bbegin )|(?<=; ))update (?P<table>[^;]+?) set (?P<set>[^;]+?) "
    r"where (?P<where>[^;]+) ;"
)
_SAME_VALUE = re.compile(r"(?:(?!new |old )\w+ \. )?(\w+) (?:= =|=|is) (new|old) \. \1")


class CascadeCheck(NamedTuple):
    """A check, before the statement, that no hidden row refers to one of the run's rows."""

    parent: str
    child: str
    query: Bound

    def run(self, session: Session) -> None:
        """Raise Denied if the cascade would reach a row outside the filter."""
        try:
            if not session.select(self.query):
                return
            cause = f"some that refer to this run's {self.parent} are outside the row filter"
        except BadQuery as error:
            cause = f"they cannot be checked: {str(error).rstrip('.')}"
        raise Denied(
            f"This change to {self.parent} cascades to rows of {self.child}, and {cause}. "
            "Tell the tool's owner.",
            Reason.INVALID_ARGUMENTS,
        )


class SideEffects:
    def __init__(self, reads: ReadFilter) -> None:
        self._reads, self._coverage = reads, reads.coverage
        self._catalog = reads.coverage.catalog
        self.checks: dict[tuple[ForeignKey, ...], CascadeCheck] = {}
        """What must hold for the cascades that `unconfined` has left out."""

    def unconfined(self, table: Table, access: Access) -> Iterator[Access]:
        """What a change sets off, without what stays within the filters."""
        if self._coverage.filters(table.name):
            constraints: dict[tuple[str, str], list[ForeignKey]] = {}
            for key in table.referenced_by:
                constraints.setdefault((key.child, key.constraint), []).append(key)
            others = (k for k in constraints.values() if not self._confines(table, k, access))
            table = replace(
                table,
                referenced_by=[key for keys in others for key in keys],
                triggers=[self._without_own_row(table, each) for each in table.triggers],
            )
        return self._coverage.lineage.effects(table, access)

    def _confines(self, parent: Table, keys: Sequence[ForeignKey], access: Access) -> bool:
        """Whether a foreign key's cascade changes only the run's rows, which stay the run's."""
        child, filters = self._catalog.tables[keys[0].child], self._coverage.filters(keys[0].child)
        rule = next(filter(None, (key.rule_for(access) for key in keys)), None)
        if not (rule and filters):
            return False
        through_parent = [
            words(f"{key.child_column} in (select {key.column} from {parent.name})") for key in keys
        ]
        if rule == "CASCADE" and all(words(each.condition) in through_parent for each in filters):
            return True
        deletes = rule == "CASCADE" and access.event is TriggerEvent.DELETE
        deciding = deciding_columns(self._catalog, child, filters)
        if not deletes and any(key.child_column in deciding for key in keys):
            return False
        if tuple(keys) not in self.checks:
            query = self._hidden_children(parent, child, keys)
            self.checks[tuple(keys)] = CascadeCheck(parent.name, child.name, query)
        return True

    def _hidden_children(self, parent: Table, child: Table, keys: Sequence[ForeignKey]) -> Bound:
        reads, dialect = self._reads, self._catalog.settings.dialect

        def column(table: Table, name: str) -> str:
            exact = dict(zip(table.columns, table.exact_columns, strict=True))
            return quoted(exact.get(name, name), dialect)

        joins = " AND ".join(
            f"{_PARENT}.{column(parent, key.column)} = {_CHILD}.{column(child, key.child_column)}"
            for key in keys
        )
        pieces = compose(
            f"SELECT 1 FROM {reads.full_name(parent)} AS {_PARENT} "
            f"JOIN {reads.full_name(child)} AS {_CHILD} ON {joins} WHERE ",
            reads.condition(self._coverage.filters(parent.name), _PARENT),
            " AND CASE WHEN ",
            reads.condition(self._coverage.filters(child.name), _CHILD),
            " THEN 0 ELSE 1 END = 1 LIMIT 1",
        )
        return assemble(pieces, dialect)

    def _without_own_row(self, table: Table, trigger: Trigger) -> Trigger:
        """A trigger without its updates of the row that fired it. SQLite cannot assign to NEW."""
        if self._catalog.settings.dialect != "sqlite" or not trigger.body:
            return trigger
        deciding = deciding_columns(self._catalog, table, self._coverage.filters(table.name))
        unique = [{name} for name in ROW_IDS["sqlite"] - {*table.columns}]
        unique += [set(map(name_key, table.primary_key))] if table.primary_key else []

        def kept(update: re.Match[str]) -> str:
            terms = filter(None, map(_SAME_VALUE.fullmatch, update["where"].split(" and ")))
            # Before a change, the key in NEW can be that of another tenant's row.
            matched = {term[1] for term in terms if trigger.is_after or term[2] == "old"}
            is_own_row = (
                update["table"].split() == words(table.name)
                and any(columns <= matched for columns in unique)
                and {"select", "from"}.isdisjoint(update[0].split())
                and {"or", "case", "between"}.isdisjoint(update["where"].split())
                and not mentioned([*deciding, *ROW_IDS["sqlite"]], update["set"].split())
                and not re.search(r"\bin [^(]", update[0])  # `IN name` reads a table.
            )
            return ";" if is_own_row else update[0]

        code = " ".join(words(_TEXT.sub("0", trigger.body)))
        rest = _UPDATE.sub(kept, code)
        return trigger if rest == code else trigger._replace(body=rest)
