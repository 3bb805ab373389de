"""Reading the catalog of a SQLite database."""

import contextlib
import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from reachgate.adapters.sql.catalog import (
    Catalog,
    ForeignKey,
    Table,
    Trigger,
    mentioned,
    name_key,
    words,
)
from reachgate.adapters.sql.config import ParseSettings

MAX_CACHED = 16

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|[\w$]+|.""", re.S
)
_SHADOW = re.compile(
    r"(.+)_(content|data|idx|docsize|config|segments|segdir|stat|node|parent|rowid)", re.S
)
_GENERATED = (2, 3)

_cached: dict[tuple[Any, ...], Catalog] = {}
"""By the schema's whole text, because each call opens the file again."""
_lock = threading.Lock()


def read_catalog(db: sqlite3.Connection, settings: ParseSettings) -> Catalog:
    entries = db.execute(
        "SELECT type, tbl_name, sql FROM sqlite_master WHERE type != 'index' AND sql IS NOT NULL"
    ).fetchall()
    key = (settings, *entries)
    catalog = _cached.get(key) or _build(db, settings, entries)
    with _lock:
        _cached[key] = catalog
        if len(_cached) > MAX_CACHED:
            del _cached[next(iter(_cached))]
    return catalog


def _build(db: sqlite3.Connection, settings: ParseSettings, entries: Sequence[Any]) -> Catalog:
    catalog = Catalog(settings)
    virtual: dict[str, list[str]] = {}
    for kind, name, sql in entries:
        table = catalog.add("main", name)
        tokens = [" " if t.startswith(("--", "/*")) else t for t in _TOKEN.findall(sql)]
        text = "".join(tokens)
        if kind == "trigger":
            table.triggers.append(Trigger.from_definition(text))
            continue
        with contextlib.suppress(sqlite3.OperationalError):  # Then no statement can use it either.
            _read_columns(db, table, tokens)
            table.primary_key = _primary_key(db, table.name)
            _read_foreign_keys(db, catalog, table)
        if kind == "view":
            start = next(at for at, token in enumerate(tokens) if token.upper() == "AS")
            table.query = "".join(tokens[start + 1 :])
        elif re.match(r"CREATE\s+VIRTUAL\b", text, re.I):
            virtual[table.name] = list(_module_arguments(tokens))
        else:
            table.replaces_rows = bool(re.search(r"\bCONFLICT\s+REPLACE\b", text, re.I))
    for name, table in catalog.tables.items():
        if (shadow := _SHADOW.fullmatch(name)) and shadow[1] in virtual:
            table.mirrors.append(shadow[1])
        table.mirrors += [t for t in mentioned(catalog.tables, virtual.get(name, ())) if t != name]
    return catalog


def _read_columns(db: sqlite3.Connection, table: Table, tokens: Sequence[str]) -> None:
    listing = "SELECT name, hidden FROM pragma_table_xinfo(?) WHERE hidden != 1"
    definitions = _items(tokens)
    for position, (name, hidden) in enumerate(db.execute(listing, [table.name]).fetchall()):
        table.add_column(name, definitions[position] if hidden in _GENERATED else None)


def _primary_key(db: sqlite3.Connection, table: str) -> list[str]:
    listing = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return [name for (name,) in db.execute(listing, [table])]


def _read_foreign_keys(db: sqlite3.Connection, catalog: Catalog, table: Table) -> None:
    rows = db.execute("SELECT * FROM pragma_foreign_key_list(?)", [table.name]).fetchall()
    for id, at, parent, own, column, on_update, on_delete, _ in rows:
        columns = [column] if column else _primary_key(db, parent)[at : at + 1]
        catalog.add("main", parent).referenced_by += [
            ForeignKey(table.name, name_key(own), name_key(name), on_delete, on_update, str(id))
            for name in columns
        ]


def _module_arguments(tokens: Sequence[str]) -> Iterator[str]:
    """The words in a virtual table's definition that can name the table whose data it shows."""
    has_columns = re.search(r"\bUSING\s+(fts[345]|rtree\w*)\s*\(", "".join(tokens), re.I)
    for argument in map(words, _items(tokens)):
        if not has_columns or argument[:2] == ["content", "="]:
            yield from argument[2:] if has_columns else argument


def _items(tokens: Sequence[str]) -> list[str]:
    """The items of the first list in parentheses, such as a table's column definitions."""
    items, depth = [""], 0
    for token in tokens:
        depth -= token == ")"
        if depth == 1 and token == ",":
            items.append("")
        elif depth:
            items[-1] += token
        depth += token == "("
    return items
