"""`trim.mask`: hiding the values of named fields, in data and in text."""

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from reachgate.base.secrets import MASK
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
            rf"|<(?P<tag>{name})(?:\s[^<>]*)?>",
            re.I,
        )
        self._column = re.compile(
            rf"""(?:^\ufeff?|[,;\t]|\| *|^ +)"?(?:{name})"?(?:[,;\t]| *\||\r?$)""", re.I | re.M
        )

    def __bool__(self) -> bool:
        return bool(self.names)

    def data(self, value: Any, path: str = "", *, may_be_cut: bool = False) -> Any:
        """Mask JSON values at any depth, in any letter case, and inside their texts.

        With `may_be_cut`, a text may be only a part of the text that the tool read.
        """
        if path.endswith(self._suffixes):
            self.values.append(value)
            return MASK
        if isinstance(value, list):
            return [self.data(item, path, may_be_cut=may_be_cut) for item in value]
        if isinstance(value, dict):
            return {
                key: self.data(item, f"{path}.{fold(key)}", may_be_cut=may_be_cut)
                for key, item in value.items()
            }
        return self._text(value, path, may_be_cut) if isinstance(value, str) and self else value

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
                data = json.loads(stripped, parse_float=_exact, object_pairs_hook=_unique)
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
        """Withhold all that follows the header of a CSV or text table with a masked column."""
        position = 0
        while column := self._column.search(text, position):
            position = _line_end(text, column.start()) + 1
            header = text[text.rfind("\n", 0, column.start()) + 1 : position]
            row = text[position : _line_end(text, position)]
            cells = header.strip().rstrip(",;")
            if any(sign in cells and sign in row for sign in ",;\t|") or (
                column.start() == 0 and row and cells == column[0].strip()
            ):
                self.withheld = True
                return text[:position] + WITHHELD + "\n" * text.count("\n", position)
        return text


def json_text(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _exact(written: str) -> float:
    """Parse a number. Raises ValueError if writing it back would change it."""
    if Decimal(written) != Decimal(repr(number := float(written))):
        raise ValueError(written)
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object. Raises ValueError for a repeated key, whose first value would be missed."""
    if len(data := dict(pairs)) < len(pairs):
        raise ValueError("A key is repeated.")
    return data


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
