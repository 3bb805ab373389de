"""A tool's `row_filters`: each is a condition on one table, with values from the run."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from sqlglot import exp

from reachgate.adapters.errors import Unusable
from reachgate.adapters.sql.catalog import name_key
from reachgate.adapters.sql.config import DialectName, ParseSettings, SqlConfig
from reachgate.adapters.sql.rows.editing import Editor
from reachgate.adapters.sql.statements.binding import (
    bind,
    list_parameters,
    number_as_text,
    tokens_of,
)
from reachgate.adapters.sql.statements.pieces import Bound
from reachgate.base.errors import Refused
from reachgate.base.text import quote, series
from reachgate.policy.references import check_reference
from reachgate.policy.rules.patterns import fold

Lookup = Callable[[str], Any]
"""Gives the run's value for a name such as `context.tenant`. Raises Refused if there is none."""

_PREFIX = "SELECT 1 FROM reachgate_row WHERE "


class RowFilter(NamedTuple):
    table: str
    """The table's name in rules."""
    condition: str
    """As it was declared."""
    query: str
    """A query with the condition as its WHERE, and the placeholders `:p0`, `:p1` and so on."""
    names: tuple[str, ...]
    """For each placeholder, its value's name in the run."""
    reads: frozenset[str]
    """The tables in its subqueries."""
    columns: frozenset[str]
    """The names that stand for a column of its table, or for the whole row."""

    def bind(self, lookup: Lookup, dialect: DialectName) -> Bound:
        lists = list_parameters(self.query, dialect)
        values = {}
        for at, name in enumerate(self.names):
            value = lookup(name)
            if isinstance(value, list | tuple) and f"p{at}" in lists:
                value = [_typed(item, dialect) for item in value] or [None]  # NULL equals nothing.
            values[f"p{at}"] = _typed(value, dialect)
        return bind(self.query, values, dialect)


def _typed(value: Any, dialect: DialectName) -> Any:
    """A filter's value for the driver. A server gets a number as text.

    A server gives text the type of its column. To MySQL, the number 0 would equal any name.
    """
    return value if dialect == "sqlite" else number_as_text(value)


def row_filters(config: SqlConfig) -> Sequence[RowFilter]:
    """The tool's filters, in the first dialect that can read them. Raises Unusable."""
    declared = tuple(config.row_filters.items())
    *earlier, last = config.parse_settings()
    for settings in earlier:
        with contextlib.suppress(Unusable):
            return _read_all(declared, settings)
    return _read_all(declared, last)


@lru_cache(maxsize=64)
def _read_all(declared: tuple[tuple[str, str], ...], settings: ParseSettings) -> list[RowFilter]:
    found: dict[str, RowFilter] = {}
    for table, condition in declared:
        try:
            row_filter = _read(table, condition, settings)
            if found.setdefault(name_key(row_filter.table), row_filter) is not row_filter:
                raise Refused("The table has another filter. Join the two with AND.")
        except Refused as error:
            raise Unusable(error.message, "config", "row_filters", table) from None
    _refuse_cycles(found)
    return list(found.values())


def _refuse_cycles(filters: Mapping[str, RowFilter]) -> None:
    reads = {name: set(map(name_key, each.reads)) - {name} for name, each in filters.items()}
    try:
        TopologicalSorter(reads).prepare()
    except CycleError as error:
        message = f"The filters of {series(sorted(set(error.args[1])), 'and')} read each other."
        raise Unusable(message, "config", "row_filters") from None


def _read(table: str, condition: str, settings: ParseSettings) -> RowFilter:
    if re.search(r"""[*?"`]|^table:""", table):
        raise Refused("Name one table, without quotes, as in sales or hr.staff.")
    text, names = _number_placeholders(condition, settings.dialect)
    table = table.removeprefix(f"{settings.schema}.")
    found = RowFilter(table, condition, _PREFIX + text, names, frozenset(), frozenset())
    editor = Editor(found.bind(lambda name: None, settings.dialect), settings)
    tree = editor.tree
    clauses = {key for key, value in tree.args.items() if value}
    if clauses != {"expressions", "from_", "where"} or tree.find(exp.With):
        raise Refused("A filter is one condition, as after WHERE, and has no WITH.")
    if not tree.find(exp.Column):
        raise Refused("The filter names no column, so it would choose all rows or none.")
    for literal in tree.find_all(exp.Literal):
        if re.fullmatch(r"':[A-Za-z_][\w.]*'", written := editor.text(literal)):
            raise Refused(f"{written} is text. Write a placeholder without quotes.")
    others = (s.name for s in editor.scopes.sources if s.node is not tree.args["from_"].this)
    columns = (name_key(column.name) for column, _ in own_columns(editor, table))
    return found._replace(reads=frozenset(others), columns=frozenset(columns))


def own_columns(editor: Editor, table: str) -> Iterator[tuple[exp.Column, set[str]]]:
    """A filter's mentions of its table's columns, each with the aliases of subqueries around it."""
    outermost = editor.scopes.of(editor.tree).visible_scopes()
    name = fold(table.rpartition(".")[2])
    for node, context in editor.scopes.nodes:
        if isinstance(node, exp.Column):
            scopes = [scope for scope in context.scope.visible_scopes() if scope not in outermost]
            inner = {alias for scope in scopes for s in scope.sources for alias in s.aliases}
            inner = inner.union(*(scope.others for scope in scopes))
            if (fold(node.table) == name and name not in inner) or not (node.table or scopes):
                yield node, inner


def _number_placeholders(condition: str, dialect: DialectName) -> tuple[str, tuple[str, ...]]:
    """The condition with `:p0` in place of `:tenant` or `:user.id`, and the names that they had."""
    tokens = tokens_of(condition, dialect)
    text, names = [], list[str]()
    while tokens:
        kind, word = tokens.pop(0)
        if kind == "mark" and (word, dialect) != ("?", "postgresql"):  # That is JSON's operator.
            if not word.startswith(":"):
                raise Refused(f"Write {quote(word)} as :tenant, :context.tenant or :user.id.")
            while len(tokens) > 1 and tokens[0].text == "." and tokens[1].kind == "word":
                word += tokens.pop(0).text + tokens.pop(0).text
            names.append(word[1:] if "." in word else f"context.{word[1:]}")
            try:
                check_reference(names[-1])
            except ValueError as error:
                raise Refused(str(error)) from None
            word = f" :p{len(names) - 1} "
        text.append(word)
    return "".join(text), tuple(names)
