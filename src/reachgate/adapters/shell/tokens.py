"""Reading bash's words: quotes, escapes, parameters, substitutions and here-documents."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from reachgate.adapters.shell.syntax import (
    Arithmetic,
    Parameter,
    Piece,
    Redirection,
    Script,
    Substitution,
    Text,
    Token,
    Unparsable,
)
from reachgate.base.text import quote

MAX_DEPTH = 100
MAX_WORDS = 10_000
TOO_MANY_WORDS = f"it has too many arguments, as a line has at most {MAX_WORDS:,}"
_MAX_SPECIALS = 100_000
TOO_DEEP = f"a line nests at most {MAX_DEPTH} deep"

_WORD_ENDS = " \t\n;&|()<>"
_BARE = re.compile(r"""[^ \t\n;&|()<>\\'"`$]+""")
_INNER = re.compile(r"""[^\\'"`$(){}\]]+|.""", re.S)
_EXTENDED_GLOB = re.compile(r"\([\w.|*?/-]+\)")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_BRACED = re.compile(
    r"\{([#!](?!\}))?([A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*#?$!-])"
    r"""(?:\[((?:[\w@*$+ -]|"\$?[\w.-]*"|(?<=\$)\{#?\w+(?:\[@\])?\})+)\])?"""
    r"(:?[-+=?]|##?|%%?|/[/#%]?|\^\^?|,,?|[:@]|(?=\}))"
)
_SINGLE_QUOTED = re.compile(r"'([^']*)'")
_PLAIN_QUOTED = re.compile(r"""'[^'"`$\\}]*'""")
_C_QUOTED = re.compile(r"'((?:[^'\\]|\\.)*)'", re.S)
_BACKQUOTED = re.compile(r"`((?:[^`\\]|\\.)*)`", re.S)
_C_ESCAPE = re.compile(
    r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|[0-7]{1,3}|c[@-Za-z]|.)", re.S
)
_C_LETTERS = dict(zip("abefnrtv\\'\"", "\a\b\x1b\f\n\r\t\v\\'\"", strict=True))


def unescape(text: str) -> str:
    """The text with its C escapes replaced, as in `$'…'` and by `printf`."""

    def replace(found: re.Match[str]) -> str:
        code = found[1]
        if code[0] in "xuU" and code[1:]:
            return chr(min(int(code[1:], 16), sys.maxunicode)).encode(errors="replace").decode()
        if code[0] == "c" and code[1:]:
            return chr(ord(code[1]) % 32)
        if code[0] in "01234567":
            return chr(int(code, 8) % 256)
        return _C_LETTERS.get(code, found[0])

    return _C_ESCAPE.sub(replace, text)


class Tokenizer(ABC):
    """A position in a text, from which words are read. A word can hold a whole script."""

    def __init__(self, text: str, depth: int = 0) -> None:
        self.text = text
        self.at = 0
        self._depth = depth
        self._substitutions = self._words = self._specials = 0
        self._documents: list[Redirection] = []
        """The here-documents whose text starts after the next line break."""

    @abstractmethod
    def script(self, *ends: str) -> Script:
        """Read commands, up to one of `ends` or, with none, to the end of the text."""

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def skip(self, literal: str) -> bool:
        if is_there := self.text.startswith(literal, self.at):
            self.at += len(literal)
        return is_there

    def unexpected(self) -> Unparsable:
        rest = self.text[self.at : self.at + 20]
        return Unparsable(f"it does not parse as bash at {quote(rest) if rest else 'its end'}")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise Unparsable(TOO_DEEP)
        yield
        self._depth -= 1

    def token(self) -> Token | None:
        """Read one word, if one starts here."""
        start, text = self.at, self.text
        pieces: list[Piece] = []
        while self.at < len(text):
            if found := self.take(_BARE):
                is_glob = found[0][-1] in "?*+@!" and self.take(_EXTENDED_GLOB)
                pieces.append(Text(found[0][:-1] + "*" if is_glob else found[0], False))
            elif self.skip("<(") or self.skip(">("):
                pieces.append(Substitution(self._substitution(), True, is_file=True))
            elif text[self.at] in _WORD_ENDS:
                break
            elif self.skip("\\\n"):
                # Joined lines could spell a keyword, an assignment or a longer variable.
                if text[self.at : self.at + 1] not in _WORD_ENDS and text[self.at - 3] not in ",/":
                    raise Unparsable("a word goes on in the next line")
            else:
                pieces += self._special(quoted=False)
        self._words += bool(pieces)
        if self._words > MAX_WORDS:
            raise Unparsable(TOO_MANY_WORDS)
        return Token(text[start : self.at], pieces) if pieces else None

    def arithmetic(self) -> Arithmetic | None:
        """Read `((…))`. None if the brackets turn out to open two subshells."""
        start = self.at
        if not self.skip("(("):
            return None
        pieces = self._pieces(")", quoted=True)
        if self.skip(")"):
            return Arithmetic(pieces)
        if any(not isinstance(piece, Text | Parameter) for piece in pieces):
            raise self.unexpected()  # To read it again at each level would take exponential time.
        self.at = start
        return None

    def read_documents(self) -> None:
        """Read the here-documents that wait for this line break."""
        waiting, self._documents = self._documents, []
        for redirection in waiting:
            marker = redirection.target
            if not all(isinstance(piece, Text) for piece in marker.pieces) or "$" in marker.written:
                raise Unparsable(f"{quote(marker.written)} is an unusual end for a here-document")
            end = "".join(piece.value for piece in marker.pieces if isinstance(piece, Text))
            body = self._document(end, redirection.operator == "<<-", end == marker.written)
            pieces: list[Piece] = [Text(body, True)]
            if end == marker.written:
                pieces = type(self)(body, self._depth + 1)._pieces("", quoted=True)
            redirection.target = Token(marker.written, pieces)

    def _document(self, end: str, strips_tabs: bool, is_expanded: bool) -> str:
        lines, joined = list[str](), ""
        while self.at < len(self.text):
            stop = self.text.find("\n", self.at)
            line = self.text[self.at : stop if stop >= 0 else None]
            self.at = min(self.at + len(line) + 1, len(self.text))
            if is_expanded and (len(line) - len(line.rstrip("\\"))) % 2:
                joined += line[:-1]
                continue
            line, joined = (joined + line).lstrip("\t" if strips_tabs else ""), ""
            if line == end:
                return "".join(lines)
            if self._substitutions and line.startswith(end) and ")" in line:
                break  # Versions of bash differ on whether this ends the text.
            lines.append(line + "\n")
        raise Unparsable(f"the here-document does not end at a line {end}")

    def _pieces(self, end: str, *, quoted: bool) -> list[Piece]:
        """Read up to the character `end`, and past it. With none, read to the end of the text."""
        pieces: list[Piece] = []
        specials = "\\`$" + ('"' if end in (")", "}") else "") + ("" if quoted else "'")
        brackets = 0
        with self.nested():
            while self.at < len(self.text):
                char = self.text[self.at]
                if char == end and not brackets:
                    self.at += 1
                    return pieces
                if char in specials:
                    pieces += self._special(quoted=quoted, escapable=end)
                    continue
                if char == "'" and end == "}" and (plain := self.take(_PLAIN_QUOTED)):
                    pieces.append(Text(plain[0], quoted))
                    continue
                if char == "'" and end in (")", "}"):
                    raise Unparsable("a quote in ${…} or ((…)) can be read in two ways")
                if char == "(" and end == "}" and self.text[self.at - 1] in "<>":
                    raise self.unexpected()
                brackets += (char == "(") - (char == ")") if end == ")" else 0
                found = self.take(_INNER)
                pieces.append(Text(found[0] if found else "", quoted))
        if end:
            raise self.unexpected()
        return pieces

    def _special(self, *, quoted: bool, escapable: str = "") -> list[Piece]:
        """Read what starts with a backslash, a quote, a backquote or a dollar."""
        self._specials += 1
        if self._specials > _MAX_SPECIALS:
            raise Unparsable("it has too many quotes and expansions")
        if self.skip("\\"):
            char = self.text[self.at : self.at + 1]
            self.at += len(char)
            if char == "\n":
                return []
            if not char:
                raise self.unexpected()
            is_escape = not quoted or char in "$`\\" + escapable
            return [Text(char if is_escape else "\\" + char, True)]
        if self.skip('"'):
            return [Text("", True), *self._pieces('"', quoted=True)]
        if found := self.take(_SINGLE_QUOTED):
            return [Text(found[1], True)]
        if found := self.take(_BACKQUOTED):
            inner = re.sub(r'\\([$`\\"])' if escapable == '"' else r"\\([$`\\])", r"\1", found[1])
            return [Substitution(type(self)(inner, self._depth + 1).script(), quoted)]
        if self.skip("$"):
            return [self._dollar(quoted)]
        raise self.unexpected()

    def _dollar(self, quoted: bool) -> Piece:
        if arithmetic := self.arithmetic():
            return arithmetic
        if self.skip("("):
            return Substitution(self._substitution(), quoted)
        if found := self.take(_BRACED):
            prefix, name, index, operator = found.groups("")
            operand = self._pieces("}", quoted=quoted)
            return Parameter(name, quoted, prefix, index, operator, operand)
        if found := self.take(_NAME):
            return Parameter(found[0], quoted)
        if not quoted and (found := self.take(_C_QUOTED)):
            return Text(unescape(found[1]).partition("\0")[0], True)
        if self.text.startswith(("{", "[", "\\\n"), self.at):
            raise self.unexpected()
        return Text("$" if quoted or not self.text.startswith('"', self.at) else "", True)

    def _substitution(self) -> Script:
        outer, self._documents = self._documents, []
        self._substitutions += 1
        script = self.script(")")
        if self._documents or not self.skip(")"):
            raise self.unexpected()
        self._substitutions -= 1
        self._documents = outer
        return script
