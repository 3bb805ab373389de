"""A statement as a list of pieces, which keeps its values apart from its text."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from reachgate.adapters.sql.config import DialectName

PLACEHOLDER = "\0"
"""Where a piece's value goes. No statement can hold this character."""


@dataclass(frozen=True, eq=False)
class BoundValue:
    """A bound value. Pieces that share the object share a numbered placeholder."""

    value: Any
    untyped: bool = False
    """Whether the agent may give it as text or as a number."""


class Piece(NamedTuple):
    text: str
    """The text for the database."""
    outline: str = ""
    """The text for the parser."""
    parameter: BoundValue | None = None


class Bound(NamedTuple):
    text: str
    """The text for the database, with its driver's placeholders."""
    values: Sequence[Any]
    outline: str
    """The text for the parser."""
    untyped: Collection[int]
    """The positions of the values that the agent may give as text or as a number."""
    pieces: Sequence[Piece]


def assemble(pieces: Sequence[Piece], dialect: DialectName) -> Bound:
    """Join the pieces, and give each parameter the driver's placeholder."""
    used = [piece.parameter for piece in pieces if piece.parameter]
    slots = {parameter: slot for slot, parameter in enumerate(dict.fromkeys(used), 1)}
    style = {"sqlite": "?{}", "postgresql": "${}", "mysql": "%s"}[dialect]
    text = "".join(
        text.replace(PLACEHOLDER, style.format(slots[parameter])) if parameter else text
        for text, _, parameter in pieces
    )
    bound = used if dialect == "mysql" else list(slots)
    untyped = {at for at, parameter in enumerate(bound) if parameter.untyped}
    outline = "".join(piece.outline for piece in pieces)
    return Bound(text, [parameter.value for parameter in bound], outline, untyped, pieces)


def compose(*parts: str | Iterable[Piece]) -> list[Piece]:
    """One list of pieces from SQL text and other pieces."""
    return [p for part in parts for p in ([Piece(part)] if isinstance(part, str) else part)]


def joined(separator: str, parts: Iterable[Iterable[Piece]]) -> list[Piece]:
    return [piece for part in parts for piece in compose(separator, part)][1:]


def quoted(name: str, dialect: DialectName) -> str:
    """A name as the text of a piece."""
    mark = '"' if dialect == "postgresql" else "`"
    text = mark + name.replace(mark, mark * 2) + mark
    return text.replace("%", "%%") if dialect == "mysql" else text
