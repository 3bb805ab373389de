"""What the body of a trigger or a function touches.

Bodies come in many languages, so they are not parsed. Each table and column that a body names
counts, and a body that builds statements from text can touch anything.
"""

import re
from collections.abc import Iterator, Sequence

from reachgate.adapters.sql.catalog import Access, Catalog, Table, TriggerEvent, mentioned, words
from reachgate.base.enums import Action
from reachgate.policy.resources import EVERY_COLUMN

READ, WRITE = Action.READ, Action.WRITE

_NOT_A_ROW = re.compile(
    r"'(new|old)'|\bRETURN\s+(COALESCE\s*\(\s*\w+\s*,\s*\w+\s*\)|NEW|OLD)\s*;", re.I
)
"""Uses of the words NEW and OLD that read nothing."""
_READS_BY_NAME = re.compile(
    r"(query|table|schema|database|cursor)_to_xml\w*|dblink\w*|crosstab\d?|connectby|ts_stat"
    r"|ts_rewrite"
)
"""PostgreSQL's functions that take a query, or the name of a table, as text."""
_VERBS = {
    "insert": {TriggerEvent.INSERT},
    "update": {TriggerEvent.UPDATE},
    "delete": {TriggerEvent.DELETE},
    "replace": {TriggerEvent.INSERT, TriggerEvent.DELETE},
    "merge": {TriggerEvent.INSERT, TriggerEvent.UPDATE, TriggerEvent.DELETE},
    "truncate": {TriggerEvent.TRUNCATE},
    "drop": {TriggerEvent.DELETE},
}
_BEFORE_A_TARGET = {"into", "from", "only", "table", "or", "ignore", "abort", "fail", "rollback"}
_BEFORE_A_STATEMENT = {";", "begin", "then", "else", "set", "loop"}


def called_bodies(catalog: Catalog, code: Sequence[str]) -> Iterator[str | None]:
    """The bodies of the database's own functions that this code calls, at any depth."""
    functions, seen = catalog.functions, set[str]()
    waiting = mentioned(functions, code)
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            for body in functions[name]:
                yield body
                waiting += mentioned(functions, words(body or ""))


def called_accesses(catalog: Catalog, code: Sequence[str], row: Table | None) -> Iterator[Access]:
    """The accesses of the functions that this code calls."""
    for body in called_bodies(catalog, code):
        yield from code_accesses(catalog, body, row)


def code_accesses(catalog: Catalog, body: str | None, row: Table | None) -> Iterator[Access]:
    """The accesses of procedural code, judged by the names that occur in it."""
    code = words(_NOT_A_ROW.sub(";", body or ""))
    if body is None or builds_statements(code):
        yield from (Access(None, None, action) for action in (READ, WRITE))
    if row:
        yield from _row_accesses(code, row)
        code = _without_header(code, row)
    for table in tables_in(catalog, code):
        events, is_read = _uses_in(code, table)
        columns = mentioned(table.columns, code)
        if is_read:
            whole = _reads_whole_rows(code)
            yield Access(table.name, None, READ)
            yield from (Access(table.name, c, READ) for c in (table.columns if whole else columns))
        for event in events:
            yield Access(table.name, None, WRITE, None if event is TriggerEvent.UPDATE else event)
            written = {TriggerEvent.UPDATE: columns, TriggerEvent.INSERT: table.columns}.get(
                event, ()
            )
            yield from (Access(table.name, column, WRITE, event) for column in written)


def tables_in(catalog: Catalog, code: Sequence[str]) -> list[Table]:
    """The tables that the code may name. Its search path is not known, so in any schema."""
    present = set(code)
    return [
        table
        for name, table in catalog.tables.items()
        if present.issuperset(words(name.rpartition(".")[2]))
    ]


def builds_statements(code: Sequence[str]) -> bool:
    """Whether the code runs statements that it puts together as text."""
    return any(
        _READS_BY_NAME.fullmatch(word)
        or (word == "execute" and after not in ("function", "procedure"))
        for word, after in zip(code, [*code[1:], ""], strict=False)
    )


def _without_header(code: list[str], table: Table) -> list[str]:
    """A trigger's definition without the name of its own table at the start."""
    own = words(table.name.rpartition(".")[2])
    start = 2 if code[1:2] == ["."] else 0
    return code[start + len(own) :] if code[start : start + len(own)] == own else code


def _row_accesses(code: Sequence[str], table: Table) -> Iterator[Access]:
    """The columns that a trigger reads or sets through NEW and OLD."""
    padded = ["", *code, "", "", ""]
    for at, word in enumerate(code, 1):
        if word not in ("new", "old"):
            continue
        before, (dot, name, after) = padded[at - 1], padded[at + 1 : at + 4]
        sets = before in _BEFORE_A_STATEMENT and after in ("=", ":")
        column = name if dot == "." and name in table.columns else EVERY_COLUMN
        yield Access(table.name, column, WRITE if sets else READ)


def _uses_in(code: Sequence[str], table: Table) -> tuple[set[TriggerEvent], bool]:
    """How the code changes a table that it names, and whether it also reads the table."""
    first = words(table.name.rpartition(".")[2])[:1]
    events, is_read = set[TriggerEvent](), False
    for at in (at for at, word in enumerate(code) if [word] == first):
        start = at - 2 if code[at - 1 : at] == ["."] else at
        verbs = set[TriggerEvent]()
        for word in reversed(code[: max(start, 0)]):
            if word not in _VERBS and word not in _BEFORE_A_TARGET:
                break
            verbs |= _VERBS.get(word, set())
        is_read |= (
            not verbs or TriggerEvent.UPDATE in verbs or "where" in code or "returning" in code
        )
        if TriggerEvent.INSERT in verbs and {"conflict", "duplicate"} & set(code):
            verbs.add(TriggerEvent.UPDATE)
        events |= verbs
    return events, is_read


def _reads_whole_rows(code: Sequence[str]) -> bool:
    """Whether the code has a star in a select list, or turns rows into JSON."""
    return any(
        (word == "*" and before in ("select", "distinct", "returning", ".", ","))
        or word.endswith(("to_json", "to_jsonb", "json_agg", "jsonb_agg"))
        for before, word in zip(["", *code], code, strict=False)
    )
