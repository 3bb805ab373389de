"""`trim.mask`: hiding the values of named fields, in data and in text."""

import json
import re
from collections.abc import Iterable, Iterator, Set
from decimal import Decimal
from typing import Any

from reachgate.base.text import MASK
from reachgate.base.values import unique_keys
from reachgate.policy.rules.patterns import fold

WITHHELD = f"{MASK} (withheld: it may hold a hidden field)"

_STRING = r""""(?>(?:[^"\\]|\\.)*)"|'(?>(?:[^'\\]|\\.)*)'"""
_WHOLE_STRING = re.compile(rf"""(?:{_STRING})(?!["'\w])""", re.S)
_STRING_OR_BRACKET = re.compile(rf"""{_STRING}|[][{{}}()"']""", re.S)
_SCALAR = re.compile(r"(?:[-+.\deE]+|true|false|null)(?=\s*(?:[,}\]]|\Z))")
_JSON_STRING_OR_BRACKET = re.compile(r'"(?>(?:[^"\\\n]|\\.)*)"|"(?>(?:[^"\\\n]|\\.)*)|[][{}]')
_END_OF_JSON = re.compile(r'"\s*[:,}\]]')
_GAP = re.compile(r"(\n[^\n]{0,3}(?:…|\.\.\.)[^\n]{0,60}(?:left out|truncated|omitted).{0,60}\n)")
_INDENT = re.compile(r"[ \t]*(?:- +)?")
_HEADER_KEY = re.compile(r"col|head|field|keys|names|meta|schema", re.I)
_NAME_KEYS = ("name", "field", "key", "id", "label", "title", "text", "column", "column_name")
_ROW_KEYS = ("row", "cells", "values", "data", "f", "c")
_ROWS_START = re.compile(r"""\[\s*+[\[(]|^\[(?=["'\d])|"(?:row|cells|f|c)"\s*+:\s*+\[""", re.M)
_HEADER_RULE = re.compile(r"[\s|:+=-]*")


class FieldMask:
    """Replaces the values of named fields with `***`, and remembers what it did.

    In data and in whole JSON text, `user.email` is an `email` directly inside a `user`. Other text
    may not show what a field is inside of, so there it is any `email`.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(sorted({fold(name.replace("[]", "")) for name in names}))
        self.values: list[Any] = []
        """The values that were replaced."""
        self.withheld = False
        """Whether text was left out because the mask could not be applied to it."""
        self._suffixes = tuple(f".{name}" for name in self.names)
        name = "|".join(_any_spelling(name.rpartition(".")[2]) for name in self.names)
        self._key = re.compile(
            rf"""(?:(?<![A-Za-z0-9_])|(?<=\\[nrt]))(?:{name})"""
            rf"""(?:(?P<quote>["'])\s*+(?::|=>?)\s*|(?:\\+["'])?[ \t]*+(?:[:：]|=(?!=))[ \t]*)"""
            rf"|<(?P<tag>(?:[\w.-]++:)?(?:{name}))(?:\s[^<>]*)?>"
            # Labels in Markdown and HTML: **name**:, _name_:, <b>name</b>:, or a heading.
            rf"|(?<![A-Za-z0-9_])_{{0,3}}(?:{name})"
            r"(?:[*_`]{1,3}|</\w{1,9}>){1,3} ?[:：][ \t]*"
            rf"|(?<![A-Za-z0-9_])_{{1,3}}(?:{name})[:：]_{{1,3}}[ \t]*"
            rf"|^[ >+-]{{0,20}}(?:\*\*|__)(?:{name})(?:\*\*|__)[ \t]*"
            rf"|^#{{1,6}} (?:{name})(?=[ \t]*+\r?$)",
            re.I | re.M,
        )
        self._column = re.compile(
            rf"""(?:^\ufeff?|[,;\t]|\| *+|^ ++)["*_`]{{0,3}}(?:{name}):?["*_`]{{0,3}}"""
            r"(?:[,;\t]| *+\|| *+\r?$)",
            re.I | re.M,
        )
        self._html_cell = re.compile(
            r"<(?:t[hd]|dt)(?:\s[^<>]*+)?>(?:\s*+<(?!/?t[hdr]\b)[^<>]*+>){0,8}"
            rf"(?:\s|&nbsp;){{0,200}}(?:{name})(?:[\s:：]|&nbsp;){{0,200}}(?=<)",
            re.I,
        )
        self._listed_name = re.compile(
            rf"""(?:[\[(,]|["'](?:{"|".join(_NAME_KEYS)})["']\s*+:)\s*+"""
            rf"""["'](?:\w{{1,64}}\.)?(?:{name})["'](?=\s*+[,\])}}])""",
            re.I,
        )
        self._last_names = {name.rpartition(".")[2] for name in self.names}

    def __bool__(self) -> bool:
        return bool(self.names)

    def data(self, value: Any, path: str = "", *, may_be_cut: bool = False) -> Any:
        """Mask JSON values at any depth, in any letter case, and inside their texts.

        With `may_be_cut`, a text may be only a part of the text that the tool read.
        """
        return self._data(value, path, may_be_cut, frozenset()) if self else value

    def _data(self, value: Any, path: str, may_be_cut: bool, columns: Set[int]) -> Any:
        """`columns` are the positions to mask in any rows, by a header beside them."""
        if path.endswith(self._suffixes):
            self.values.append(value)
            return MASK
        if isinstance(value, list):
            items = self._rows(value, columns)
            return [self._data(item, path, may_be_cut, columns) for item in items]
        if isinstance(value, dict):
            columns = {i for header in _headers(value) for i in self._positions(header)} or columns
            return {
                key: self._data(item, f"{path}.{fold(key)}", may_be_cut, columns)
                for key, item in value.items()
            }
        return self._text(value, path, may_be_cut) if isinstance(value, str) else value

    def _positions(self, header: list[Any]) -> set[int]:
        """The positions of the masked columns in a header, which has names or descriptions."""
        return {
            position
            for position, column in enumerate(header)
            for name in (map(column.get, _NAME_KEYS) if isinstance(column, dict) else [column])
            if isinstance(name, str) and fold(name).rpartition(".")[2] in self._last_names
        }

    def _rows(self, items: list[Any], columns: Set[int]) -> list[Any]:
        """Mask these columns in each item that is a row. The first row can be the header itself."""
        first = items[0] if items and isinstance(items[0], list) else []
        if all(isinstance(name, str) for name in first) and (own := self._positions(first)):
            return [first, *(self._row(row, own | columns) for row in items[1:])]
        return [self._row(row, columns) for row in items] if columns else items

    def _row(self, row: Any, columns: Set[int]) -> Any:
        if isinstance(row, dict):
            listed = (key for key in _ROW_KEYS if isinstance(row.get(key), list))
            return row | {key: self._row(row[key], columns) for key in listed}
        if not isinstance(row, list):
            return row
        self.values += [cell for position, cell in enumerate(row) if position in columns]
        return [MASK if position in columns else cell for position, cell in enumerate(row)]

    def lines(self, text: str) -> str:
        """Mask a text of any format. Every line keeps its number, so it can then be paged."""
        if not self:
            return text
        text, pieces, position = self._without_table(text), [], 0
        while key := self._key.search(text, position):
            end = _value_end(text, key)
            value = text[key.end() : end]
            self.values.append(value.strip(" \r\n\"'"))
            quote = key["quote"] or ""
            pieces += [text[position : key.end()], quote + MASK + quote, "\n" * value.count("\n")]
            position = end
        return "".join([*pieces, text[position:]])

    def _text(self, text: str, path: str, may_be_cut: bool) -> str:
        stripped = text.lstrip("\ufeff \t\r\n")
        if stripped.startswith(("{", "[", '"')):
            try:
                data = json.loads(stripped, parse_float=_exact, object_pairs_hook=unique_keys)
                masked = self.data(data, path, may_be_cut=may_be_cut)
                return text if masked == data else json_text(masked)
            except RecursionError:
                self.withheld = True
                return MASK
            except ValueError:
                pass
        if not may_be_cut:
            return self.lines(text)
        return "".join(self.lines(self._without_cut_start(part)) for part in _GAP.split(text))

    def _without_cut_start(self, text: str) -> str:
        """Withhold the start of a text that begins inside JSON, where a value may lack its key."""
        if not _END_OF_JSON.search(text) and not text.rstrip().endswith(("\n}", "\n]")):
            return text
        depth = end = 0
        for token in _JSON_STRING_OR_BRACKET.finditer(text):
            # A string that its line does not close began before the cut: brackets follow it.
            is_string = len(token[0]) > 1 and token[0].endswith('"')
            for character in "" if is_string else token[0]:
                depth += (character in "[{") - (character in "]}")
                if depth < 0:
                    depth, end = 0, token.end()
        self.withheld |= end > 0
        return WITHHELD + text[end:] if end else text

    def _without_table(self, text: str) -> str:
        """Withhold all that follows the header of a table with a masked column."""
        start = min(self._table_starts(text), default=None)
        if start is None:
            return text
        self.withheld = True
        return text[:start] + WITHHELD + "\n" * text.count("\n", start)

    def _table_starts(self, text: str) -> Iterator[int]:
        """Where the values start in the first such table of each format: HTML, JSON and text."""
        if cell := self._html_cell.search(text):
            yield cell.end()
        if (name := self._listed_name.search(text)) and (rows := _ROWS_START.search(text)):
            yield min(name.end(), rows.start())
        position = 0
        while column := self._column.search(text, position):
            position = _line_end(text, column.start()) + 1
            header = text[text.rfind("\n", 0, column.start()) + 1 : position]
            row = text[position : _line_end(text, position)]
            cells = header.strip().rstrip(",;")
            is_header = "-" in row and _HEADER_RULE.fullmatch(row)
            if cells.startswith("|") and column[0].endswith("|") and not is_header:
                yield column.end()  # In `| phone | 555 |` the value is beside its name.
                return
            if any(sign in cells and sign in row for sign in ",;\t|") or (
                column.start() == 0 and row and cells == column[0].strip()
            ):
                yield position
                return


def _headers(data: dict[str, Any], depth: int = 3) -> Iterator[list[Any]]:
    """The lists in a mapping that may name a table's columns, such as `schema.fields`."""
    for key, value in data.items():
        if isinstance(value, list) and _HEADER_KEY.search(key):
            yield value
        elif isinstance(value, dict) and depth > 1:
            yield from _headers(value, depth - 1)


def json_text(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _exact(written: str) -> float:
    """Parse a number. Raises ValueError if writing it back would change it."""
    if Decimal(written) != Decimal(repr(number := float(written))):
        raise ValueError(written)
    return number


def _any_spelling(name: str) -> str:
    """A pattern for a name whose characters may be full-width, or written as JSON escapes."""

    def character(plain: str) -> str:
        forms = {plain, plain.upper()[0]}
        forms |= {chr(ord(form) + 0xFEE0) for form in forms if "!" <= form <= "~"}
        escapes = (form.encode("utf-16-be").hex(" ", 2).split() for form in forms)
        escaped = ("".join(rf"\\{{1,16}}u{unit}" for unit in units) for units in escapes)
        return f"(?:{'|'.join(sorted([*map(re.escape, forms), *escaped]))})"

    return "".join(map(character, name))


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _value_end(text: str, key: re.Match[str]) -> int:
    """Where the value that follows a key ends. One that is never closed ends with the text."""
    start = key.end()
    if key["tag"]:
        closing = text.find(f"</{key['tag']}>", start)
        return len(text) if closing < 0 else closing
    if text.startswith(('"', "'"), start):
        string = _WHOLE_STRING.match(text, start)
        return string.end() if string else len(text)
    if text.startswith(("{", "[", "("), start):
        end = _bracket_end(text, start)
        return end if key["quote"] else _line_end(text, end)
    if key["quote"] and (scalar := _SCALAR.match(text, start)):
        return scalar.end()
    return _block_end(text, key)


def _bracket_end(text: str, start: int) -> int:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        if token[0] in ('"', "'"):
            break
        depth += (token[0] in ("[", "{", "(")) - (token[0] in ("]", "}", ")"))
        if depth == 0:
            return token.end()
    return len(text)


def _block_end(text: str, key: re.Match[str]) -> int:
    """The end of an unquoted value: its line, and the lines indented under it, as in YAML."""
    margin = _INDENT.match(text, text.rfind("\n", 0, key.start()) + 1)
    indent = len(margin[0]) if margin else 0
    end = position = _line_end(text, key.end())
    is_empty = not text[key.end() : end].strip()
    while position < len(text):
        start, position = position + 1, _line_end(text, position + 1)
        if not (content := text[start:position].lstrip()):
            continue
        depth = position - start - len(content)
        if not (is_empty or depth > indent or (depth == indent and content.startswith("- "))):
            break
        end, is_empty = position, False
    return end
