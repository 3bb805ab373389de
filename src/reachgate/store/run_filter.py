"""Choosing runs, and so their calls and approvals, by user and context."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from json import loads
from typing import Any, NamedTuple, Self

from sqlalchemy import ColumnElement, and_, func, or_, select, true

from reachgate.base.errors import Misuse
from reachgate.base.phrases import phrase
from reachgate.base.text import quote
from reachgate.base.values import as_text, parse_json, plain, to_json
from reachgate.policy.users import User
from reachgate.store.engine.transaction import Transaction
from reachgate.store.schema import runs

MAX_ENTRIES = 20
_PAGE = 2000


class RunFilter(NamedTuple):
    """Which runs: those of a user, and with some entries in their context, at any depth."""

    user: str | None = None
    entries: tuple[tuple[str, str], ...] = ()
    """Each name with its value as text, so `7` finds 7, "7" and [7]. A name can be dotted."""

    @classmethod
    def of(cls, user: str | None, context: Mapping[str, Any] | None = None) -> Self:
        """Make a filter. Raises Misuse for a user or a context that cannot be searched for."""
        try:
            entries = plain({} if context is None else context)
        except ValueError as error:
            raise Misuse(f"The context to look for is {error}.") from None
        if not isinstance(entries, dict) or len(entries) > MAX_ENTRIES:
            raise Misuse(f"The context to look for is a mapping of at most {MAX_ENTRIES} entries.")
        for name, value in entries.items():
            if "=" in name or isinstance(value, dict | list | None):
                raise Misuse(
                    phrase("Look for %(name)s by a name and a text or a number.", name=quote(name))
                )
        texts = ((k, v if isinstance(v, str) else to_json(v)) for k, v in entries.items())
        return cls(None if user is None else User(user).id, tuple(texts))

    @classmethod
    def parse(cls, user: str | None, pairs: Iterable[str] | None) -> Self:
        """Like `of`, from entries that are written `KEY=VALUE`."""
        parts = [pair.partition("=") for pair in pairs or ()]
        if not all(equals for _, equals, _ in parts):
            raise Misuse(phrase("Write an entry of the context as KEY=VALUE."))
        return cls.of(user, {name: value for name, _, value in parts})

    @property
    def pairs(self) -> list[str]:
        """The entries as `parse` reads them."""
        return [f"{name}={value}" for name, value in self.entries]

    def on_runs(self, tx: Transaction) -> ColumnElement[bool]:
        """The condition on a row of `runs`."""
        conditions = [runs.c.user_id == self.user] if self.user else []
        for name, value in self.entries:
            others = tx.dialect.as_table([*_found_by_reading(tx, name, value)])
            as_written = map(_in_context, _spellings(name, value))
            conditions.append(or_(*as_written, runs.c.trace_id.in_(select(others.c.value))))
        return and_(true(), *conditions)

    def on(self, tx: Transaction, trace_id: ColumnElement[str]) -> ColumnElement[bool]:
        """The condition on a row with this column. All runs of a trace share a user and context."""
        return trace_id.in_(select(runs.c.id).where(self.on_runs(tx))) if any(self) else true()


def _spellings(name: str, value: str) -> Iterator[str]:
    """How the entry can be written in a context's JSON. A text in it has its quotes escaped."""
    forms = [to_json(value)]
    with contextlib.suppress(ValueError):
        forms += [value] if isinstance(parse_json(value), int | float) else []
    return (f"{a}{to_json(name)}:{form}{z}" for form in forms for a in "{," for z in ",}")


def _found_by_reading(tx: Transaction, name: str, value: str) -> Iterator[str]:
    """The root runs whose entry `_spellings` can miss, since it is nested or in a list.

    A redacted value is never matched, or whoever can list runs could find it by guessing.
    """
    last = name.rpartition(".")[2]
    key = f"{to_json(last)[1:]}:"
    is_nested = _in_context(f"{key}[" if last == name else key) & _in_context(to_json(value)[1:-1])
    query = select(runs.c.id, runs.c.context).order_by(runs.c.id).limit(_PAGE)
    query = query.where(runs.c.id == runs.c.trace_id, is_nested)
    after = ""
    while page := tx.rows(query.where(runs.c.id > after)):
        yield from (row.id for row in page if value in _texts_under(loads(row.context), name))
        after = page[-1].id


def _texts_under(value: Any, name: str, path: str = "") -> Iterator[str]:
    """The texts and numbers whose path ends with this name. A list's items have the list's path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts_under(item, name, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _texts_under(item, name, path)
    elif value is not None and path.endswith(f".{name}"):
        yield to_json(value) if isinstance(value, bool) else as_text(value)


def _in_context(text: str) -> ColumnElement[bool]:
    # LIKE ignores case in SQLite, and PostgreSQL's JSON types refuse a NUL.
    return func.replace(runs.c.context, text, "") != runs.c.context
