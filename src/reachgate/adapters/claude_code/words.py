"""The words of a shell command, as the shell will hand them to the program."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tree_sitter import Node

from reachgate.base.errors import Refused
from reachgate.base.text import quote

_ESCAPED = re.compile(r"\\(.)", re.S)
_ESCAPED_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')


class Word(NamedTuple):
    written: str
    text: str | None
    """The word's value. None if it is known only at run time, as with `$HOME`, `~` or `{a,b}`."""
    is_pattern: bool = False

    def literal(self, what: str) -> str:
        """The word's fixed value. Raises Refused if it has none."""
        if self.text is None or self.is_pattern:
            raise cannot_check(
                f"{what} {quote(self.written)} is known only when it runs", "Write it out"
            )
        return self.text


def cannot_check(cause: str, hint: str = "Write it as plain commands") -> Refused:
    return Refused(f"What this line would do cannot be told: {cause}. {hint}.")


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def unescaped(text: str) -> str:
    """The text with each escaped character replaced, so that only active syntax remains."""
    return _ESCAPED.sub("_", text)


def words_of(nodes: Sequence[Node]) -> list[Word]:
    """Join adjacent nodes into words. The parser splits some words, such as `'a'\\!`."""
    groups: list[list[Node]] = []
    for node in nodes:
        if not groups or groups[-1][-1].end_byte != node.start_byte:
            groups.append([])
        groups[-1] += _pieces(node)
    return list(map(_word, groups))


def _pieces(node: Node) -> list[Node]:
    if node.type in ("concatenation", "command_name"):
        return [piece for child in node.children for piece in _pieces(child)]
    return [node]


def _word(pieces: Sequence[Node]) -> Word:
    written, values = "".join(map(text_of, pieces)), list(map(_value, pieces))
    bare = "".join(unescaped(text_of(p)) if p.type == "word" else "_" for p in pieces)
    # After `=~` the parser takes operators for text; `{name}>` sets a variable.
    if any(p.type == "regex" for p in pieces) or re.search(r"[ \t]|^\{\w+\}$", bare):
        raise cannot_check(f"{quote(written)} is not one plain word", "Put it in quotes")
    if None in values or bare.startswith("~") or _has_braces(bare):
        return Word(written, None)
    return Word(written, "".join(filter(None, values)), not set("*?[").isdisjoint(bare))


def _has_braces(bare: str) -> bool:
    inside = bare.partition("{")[2].rpartition("}")[0]
    return "," in inside or ".." in inside


def _value(node: Node) -> str | None:
    text = text_of(node)
    if node.type == "raw_string":
        return text[1:-1]
    if node.type == "string" and all(c.type == "string_content" for c in node.named_children):
        return _ESCAPED_IN_QUOTES.sub(lambda match: match[1] or "", text[1:-1])
    if node.type in ("word", "number", "variable_name", "==", "=~") and "$" not in unescaped(text):
        return _ESCAPED.sub(r"\1", text)
    return None
