"""Changes to a statement's text, at the places that its syntax tree names.

The text is edited, and not generated from the tree, so all the rest runs exactly as it was written.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlglot import exp

from reachgate.adapters.sql.config import ParseSettings
from reachgate.adapters.sql.statements.analysis import resolve_names
from reachgate.adapters.sql.statements.parsing import Parsed, parse
from reachgate.adapters.sql.statements.pieces import Bound, Piece, compose
from reachgate.adapters.sql.statements.scopes import Scopes
from reachgate.base.errors import Refused

_MAX_CACHED_LENGTH = 5000


class PieceRange(NamedTuple):
    """The indexes of a node's first and last piece."""

    first: int
    last: int


@lru_cache(maxsize=256)
def _resolved(outline: str, settings: ParseSettings) -> tuple[Parsed, Scopes]:
    parsed = parse(outline, settings.dialect)
    return parsed, resolve_names(parsed, settings)


class Editor:
    """One statement and the edits to it. Its tree is shared, and must not be changed."""

    def __init__(self, bound: Bound, settings: ParseSettings) -> None:
        """Raises Refused."""
        resolve = _resolved if len(bound.outline) < _MAX_CACHED_LENGTH else _resolved.__wrapped__
        parsed, self.scopes = resolve(bound.outline, settings)
        self.tree, self._offset = parsed.tree, parsed.offset
        self.dialect = settings.dialect
        self.pieces = bound.pieces
        self._ends = list(itertools.accumulate(len(piece.outline) for piece in bound.pieces))
        self._before = defaultdict[int, list[Piece]](list)
        self._after = defaultdict[int, list[Piece]](list)
        self._replaced: dict[int, Sequence[Piece]] = {}

    def span(self, node: exp.Expr, last: exp.Expr | None = None) -> PieceRange:
        """The place of a node, or of all from it to `last`."""
        if isinstance(node, exp.Table | exp.Column) and last is None:
            return self.span(node.parts[0], node.parts[-1])
        start, end = _positions(node)[0], _positions(last or node)[1]
        return PieceRange(
            *(bisect.bisect_right(self._ends, at + self._offset) for at in (start, end))
        )

    def original(self, span: PieceRange) -> Sequence[Piece]:
        return self.pieces[span.first : span.last + 1]

    def text(self, node: exp.Expr) -> str:
        """A name as it is written."""
        return "".join(piece.text for piece in self.original(self.span(node)))

    def alias(self, table: exp.Table) -> str:
        """The name that qualifies the table's columns, as it is written."""
        return self.text(table.args["alias"].this if table.alias else table.this)

    def previous_word(self, index: int) -> int:
        """The index of the last piece before this one that is not a space."""
        return next(at for at in range(index - 1, -1, -1) if self.pieces[at].text.strip())

    def insert_before(self, index: int, *parts: str | Iterable[Piece]) -> None:
        self._before[index] += compose(*parts)

    def insert_after(self, index: int, *parts: str | Iterable[Piece]) -> None:
        self._after[index] += compose(*parts)

    def replace(self, span: PieceRange, *parts: str | Iterable[Piece]) -> None:
        self._replaced |= dict.fromkeys(range(span.first, span.last + 1), ())
        self._replaced[span.first] = compose(" ", *parts, " ")

    def is_edited(self, span: PieceRange) -> bool:
        return any(at in self._replaced for at in range(span.first, span.last + 1))

    def edited(self, span: PieceRange | None = None) -> list[Piece]:
        """The pieces of the statement, or of a part of it, with the edits."""
        first, last = span or (0, len(self.pieces) - 1)
        found: list[Piece] = []
        for at in range(first, last + 1):
            found += self._before.get(at, ())
            found += self._replaced.get(at, [self.pieces[at]])
            found += self._after.get(at, ())
        return found


def _positions(node: exp.Expr) -> tuple[int, int]:
    if "start" in node.meta and isinstance(node, exp.Identifier | exp.Literal | exp.Star):
        return node.meta["start"], node.meta["end"]
    if "span" not in node.meta:
        raise Refused("Row filters cannot be applied to this statement. Write it more simply.")
    start, end = node.meta["span"]
    return start, end
