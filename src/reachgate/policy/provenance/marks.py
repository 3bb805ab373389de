"""Marks: the facts that a run remembers. Only this module knows how they are stored."""

from enum import StrEnum
from typing import Self


class MarkKind(StrEnum):
    SUCCESS = "after"
    """The operation succeeded with these arguments."""
    VALUE = "from"
    """The source gave this value, apart from letter case and a link's scheme."""
    IS_LINK = "linked"
    """The source gave this value as a link, so the next two kinds decide."""
    HTTPS_LINK = "https"
    """The source vouches for a link with exactly this path and query, under this scheme."""
    HTTP_LINK = "http"
    GAP = "gap"
    """The source gave more than was remembered, so a value's absence proves nothing."""


class Mark(str):
    """One fact about a run. The store keeps a digest of its text, which must never change."""

    __slots__ = ("kind", "source")
    kind: MarkKind
    source: str
    """An operation, or `operation:field`."""

    @classmethod
    def of(cls, kind: MarkKind, source: str, *values: str) -> Self:
        mark = cls(" ".join((kind, source, *values)))
        mark.kind, mark.source = kind, source
        return mark

    @property
    def operation(self) -> str:
        return self.source.partition(":")[0]
