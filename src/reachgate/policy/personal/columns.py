"""The cells of tables that are written as text, such as CSV, each with its column's name."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from reachgate.base.lazy_patterns import lazy_pattern

_LINE = lazy_pattern(r"^[^\r\n]*", re.M)
_NAME = r"[\w .#/()\"'-]{0,48}"
# A comma before a space is prose or code. Anything can stand before the first name.
_HEADER = lazy_pattern(rf"[^,;|\t]{{0,64}}(?:(?:[,;](?! )|[|\t]){_NAME})+")
_SEPARATORS = ",;|\t"
_QUOTED_OR_SEPARATOR = lazy_pattern(r'(?<![^,;|\t])"(?:[^"]|"")*"(?![^,;|\t])|[,;|\t]')
_CONTENT = lazy_pattern(r"[^ \"](?:.*[^ \"])?")


def cells_under(text: str, is_wanted: Callable[[str], bool]) -> Iterator[tuple[int, str, str]]:
    """The start, the text and the column of each cell in a wanted column.

    A table ends at an empty line. A row counts only if it has as many cells as the header.
    """
    separator, width, wanted = "", 0, dict[int, str]()
    row = ""
    for line in _LINE.finditer(text) if "\n" in text else ():
        previous, row = row, line[0]
        if not row:
            wanted = {}
        elif wanted and len(cells := _cells(row, separator)) == width:
            for index, name in wanted.items():
                if (cell := cells[index]) and cell[0].strip("-=:"):  # Dashes are a ruled line.
                    yield line.start() + cell.start(), cell[0], name
        elif _HEADER.fullmatch(row) and (shape := _shape(row)) and shape != _shape(previous):
            names = [cell[0] if cell else "" for cell in _cells(row, shape[0])]
            if found := {index: name for index, name in enumerate(names) if is_wanted(name)}:
                (separator, width), wanted = shape, found


def _shape(row: str) -> tuple[str, int] | None:
    """A row's separator and width. A line with the shape of the line above it is no header.

    Prose has none, and nor has a title such as `Report,,`.
    """
    separator = max(_SEPARATORS, key=row.count)
    is_prose = separator in ",;" and row.count(f"{separator} ") == row.count(separator)
    if is_prose or separator not in row.rstrip(separator):
        return None
    return separator, len(_cells(row, separator)) if '"' in row else row.count(separator) + 1


def _cells(row: str, separator: str) -> list[re.Match[str] | None]:
    """A row's cells, without the spaces and quotes around them. An empty one is None."""
    cuts = (each.start() for each in _QUOTED_OR_SEPARATOR.finditer(row) if each[0] == separator)
    return [_CONTENT.search(row, start + 1, end) for start, end in pairwise([-1, *cuts, len(row)])]
