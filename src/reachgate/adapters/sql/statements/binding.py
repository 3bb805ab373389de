"""A statement's text, split as its database splits it, with its parameters bound.

A parser and a database must never disagree on where a string or a comment ends. So this module
builds the text for both. Neither has comments, and the parser's has no unusual strings.
"""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from reachgate.adapters.sql.config import DialectName
from reachgate.adapters.sql.statements import comparisons
from reachgate.adapters.sql.statements.pieces import PLACEHOLDER, Bound, BoundValue, Piece, assemble
from reachgate.base.errors import Refused
from reachgate.base.text import count, did_you_mean, quote
from reachgate.base.values import as_text

MAX_TOKENS = 100_000
MAX_NESTING = 32
MAX_LIST_ITEMS = 30_000
MAX_BOUND_CHARACTERS = 64 * 1024 * 1024
USE_BACKTICKS = "MySQL reads double quotes as text. Put a name in backticks."

Params = Sequence[Any] | Mapping[str, Any]
ParameterKey = Hashable
"""A position or a name in `params`. For an item of a list, that and the item's position."""

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_WORD = rf"[{_LETTER}][{_LETTER}0-9$]*+"
_SINGLE, _DOUBLE, _BACKTICK = (f"{q}(?>(?:[^{q}]++|{q}{q})*){q}" for q in "'\"`")
_SINGLE_ESCAPED, _DOUBLE_ESCAPED = (rf"{q}(?>(?:[^{q}\\]++|\\.|{q}{q})*){q}" for q in "'\"")
_SYMBOL = r"(?!/\*)[-(),.+*/%<>=!|&~^;]"
_MARK = rf"\?[0-9]{{0,5}}|\$[0-9]{{1,5}}|(?<![\w)])%s(?![\w$.])|%\({_WORD}\)s"


def _lexer(**kinds: str) -> re.Pattern[str]:
    kinds |= {
        "space": r"[ \t\r\n\f]+",
        "number": rf"(?>0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
        rf"(?![{_LETTER}$])",
        "word": _WORD,
    }
    order = ("space", "comment", "string", "name", "number", "word", "mark", "symbol")
    return re.compile("|".join(f"(?P<{kind}>{kinds[kind]})" for kind in order), re.S)


_LEXERS: dict[DialectName, re.Pattern[str]] = {
    "sqlite": _lexer(
        comment=r"--[^\n]*|/\*.*?\*/",
        string=_SINGLE,
        name=rf"{_DOUBLE}|{_BACKTICK}|\[[^\]]*\]",
        mark=rf"{_MARK}|[:@$]{_WORD}",
        symbol=_SYMBOL,
    ),
    "postgresql": _lexer(
        comment=r"--[^\r\n]*|/\*",
        string=rf"{_SINGLE}|[eE]{_SINGLE_ESCAPED}"
        rf"|\$(?P<tag>(?:[{_LETTER}][{_LETTER}0-9]*+)?)\$.*?\$(?P=tag)\$",
        name=_DOUBLE,
        mark=rf"(?!\?&|\?\|[^|])(?:{_MARK})|(?<![\w\])]):{_WORD}",  # Not ?|, nor a slice a[1:n].
        symbol=rf"::|{_SYMBOL}|[\[\]:@#?]",
    ),
    "mysql": _lexer(
        comment=r"(?:#|--(?=[\x00-\x20]|\Z))[^\n]*|/\*(?!M?!).*?\*/",
        string=f"{_SINGLE_ESCAPED}|{_DOUBLE_ESCAPED}",
        name=_BACKTICK,
        mark=rf"{_MARK}|:{_WORD}",
        symbol=_SYMBOL,
    ),
}
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_PLAIN_STRING = re.compile(r"'[\w .:$-]{0,100}'")
_ANY_VALUE = " '0' "
_LIST_AS_TEXT = re.compile(
    r"""\[\s*(?:["'\d-].*|[^,]*,.*)?\]|\((?:\s*["'\d-])[^,]*,.*\)|\{[^,:]*,[^:]*\}"""
    r"""|(["'])[^"']*\1\s*,.*["']|-?\d+(?>(?:\s*,\s*-?\d+)+)""",
    re.S,
)
_BEFORE_A_CONDITION = ("(", "WHERE", "AND", "OR", "WHEN", "HAVING", "ON")


class SqlToken(NamedTuple):
    kind: str
    text: str


def bind(sql: str, params: Params, dialect: DialectName, untyped: Collection[str] = ()) -> Bound:
    """Bind the parameters. An `untyped` one can be text or a number. Raises Refused."""
    tokens = tokens_of(sql, dialect)
    keys = _keys(tokens, params, dialect)
    given: Any = params
    uses = Counter(keys.values())
    if sum(len(str(given[key])) * times for key, times in uses.items()) > MAX_BOUND_CHARACTERS:
        raise Refused(
            f"Its params come to over {MAX_BOUND_CHARACTERS >> 20} MiB, with each counted wherever "
            "it is used."
        )
    tokens, keys, given = _expand_lists(tokens, keys, given)
    tested = {i: keys.pop(i) for i in _null_tests(tokens, keys)} if dialect == "postgresql" else {}
    loose = {k for k in keys.values() if (k[0] if isinstance(k, tuple) else k) in untyped}
    parameters = {key: BoundValue(given[key], key in loose) for key in keys.values()}
    pieces = []
    for index, (kind, text) in enumerate(tokens):
        if index in tested:
            pieces.append(Piece(" NULL " if given[tested[index]] is None else " 0 ", _ANY_VALUE))
        elif index in keys:
            parameter = parameters[key := keys[index]]
            is_text = dialect == "mysql" and parameter.untyped
            # MySQL compares text with a number as numbers: 0 equals any name.
            if is_text and (isinstance(key, tuple) or not _counts_rows(tokens, index)):
                parameter = BoundValue(number_as_text(parameter.value))
            pieces.append(Piece(f" {PLACEHOLDER} ", _ANY_VALUE, parameter))
        else:
            # SQLite takes a string for a name in places, and has no escapes to disagree on.
            hidden = kind == "string" and dialect != "sqlite" and not _PLAIN_STRING.fullmatch(text)
            pieces.append(Piece(_for_database(text, dialect), _ANY_VALUE if hidden else text))
    if dialect == "sqlite" and any(comparisons.may_need_conversion(given[k]) for k in parameters):
        marked = (comparisons.marker(i) if i in keys else p.outline for i, p in enumerate(pieces))
        found = comparisons.find("".join(marked))
        for index, key in keys.items():
            text = comparisons.converted(pieces[index].text, given[key], found.get(index))
            pieces[index] = pieces[index]._replace(text=text)
    return assemble(pieces, dialect)


def _expand_lists(
    tokens: Sequence[SqlToken], keys: Mapping[int, ParameterKey], params: Any
) -> tuple[list[SqlToken], dict[int, ParameterKey], dict[ParameterKey, Any]]:
    """Give each item of a list in `IN (…)` a placeholder of its own."""
    in_lists, items = _in_lists(tokens), 0
    expanded: list[SqlToken] = []
    new_keys: dict[int, ParameterKey] = {}
    given = {key: params[key] for key in keys.values()}
    for index, token in enumerate(tokens):
        if index not in keys:
            expanded.append(token)
            continue
        key = keys[index]
        members = {key: given[key]}
        if index in in_lists and isinstance(given[key], list):
            members = {(key, at): item for at, item in enumerate(given[key])}
            if not members or any(isinstance(item, list) for item in members.values()):
                raise Refused("A list for IN needs at least one value, and no lists inside it.")
            if (items := items + len(members)) > MAX_LIST_ITEMS:
                raise Refused(f"The lists for IN have over {MAX_LIST_ITEMS:,} values in all.")
            given |= members
        if index in in_lists and len(members) == 1:
            _refuse_list_as_text(*members.values())
            if isinstance(given[key], str) and _is_excluded(tokens, index):
                _refuse_separators(given[key])
        for member in members:
            new_keys[len(expanded)] = member
            expanded += [token, SqlToken("symbol", ",")]
        expanded.pop()
    return expanded, new_keys, given


def _refuse_list_as_text(value: Any) -> None:
    """Refuse a list that is written as text, because it would match no row.

    The text is not split here, since the rules saw it as one value.
    """
    if isinstance(value, str) and _LIST_AS_TEXT.fullmatch(value.strip()):
        raise Refused("A value for IN is a list written as text. Send a real list, as in [1, 2].")


def _is_excluded(tokens: Sequence[SqlToken], index: int) -> bool:
    """Whether a placeholder comes right after `NOT IN (`."""
    before = (
        tokens[at].text.upper() for at in range(index - 1, -1, -1) if tokens[at].kind != "space"
    )
    return list(itertools.islice(before, 3)) == ["(", "IN", "NOT"]


def _refuse_separators(text: str) -> None:
    """Refuse a text such as "a,b". If it means two values, `NOT IN` with it selects every row."""
    if re.search("[,，、;；]", text):
        raise Refused("A text for NOT IN could be several values. Send a real list, even of one.")


def _in_lists(tokens: Sequence[SqlToken]) -> set[int]:
    """The indexes of the placeholders that are whole items of an `IN (…)`."""
    places = [index for index, token in enumerate(tokens) if token.kind != "space"]
    words = ["", *(tokens[index].text.upper() for index in places), ""]
    found, is_list = set(), [False]
    for index, before, word, after in zip(places, words, words[1:], words[2:], strict=False):
        if word in ("(", "["):
            opens = before == "IN" or (is_list[-1] and before in ("(", ","))
            is_list.append(word == "(" and opens and after not in ("SELECT", "WITH", "VALUES"))
        elif word in (")", "]") and len(is_list) > 1:
            is_list.pop()
        elif tokens[index].kind == "mark" and is_list[-1] and before in "(," and after in ",)":
            found.add(index)
    return found


def list_parameters(sql: str, dialect: DialectName) -> set[str | None]:
    """The names of the placeholders that can take a list, because they stand in `IN (…)`."""
    tokens = tokens_of(sql, dialect)
    return {_name(tokens[index].text) for index in _in_lists(tokens)}


def outline_of(sql: str, dialect: DialectName) -> str:
    """The parser's text for a statement without parameters. Raises Refused."""
    return bind(sql, (), dialect).outline


def _for_database(piece: str, dialect: DialectName) -> str:
    if dialect == "sqlite" and piece.startswith('"'):  # SQLite reads an unknown "name" as text.
        return "`" + piece[1:-1].replace('""', '"').replace("`", "``") + "`"
    return piece.replace("%", "%%") if dialect == "mysql" else piece


def _null_tests(tokens: Sequence[SqlToken], marks: Collection[int]) -> list[int]:
    """The placeholders that stand as in `:since IS NULL OR …`, where PostgreSQL finds no type."""
    places = [index for index, token in enumerate(tokens) if token.kind != "space"]
    words = [tokens[index].text.upper() for index in places]
    return [
        index
        for at, index in enumerate(places[1:], 1)
        if index in marks
        and words[at - 1] in _BEFORE_A_CONDITION
        and (
            words[at + 1 : at + 3] == ["IS", "NULL"]
            or words[at + 1 : at + 4] == ["IS", "NOT", "NULL"]
        )
    ]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def number_as_text(value: Any) -> Any:
    return as_text(value) if is_number(value) else value


def _counts_rows(tokens: Sequence[SqlToken], index: int) -> bool:
    nearby = (tokens[at] for at in range(index - 1, -1, -1))
    before = (t for t in nearby if t.kind in ("word", "symbol") and t.text != ",")
    return next(before, SqlToken("", "")).text.upper() in ("LIMIT", "OFFSET")


def parameter_names(sql: str, dialect: DialectName) -> list[str]:
    marks = [text for kind, text in tokens_of(sql, dialect) if kind == "mark"]
    if any(not _name(mark) and (mark, dialect) != ("?", "postgresql") for mark in marks):
        raise Refused("Give each placeholder a name, as in :customer_id.")
    return list(dict.fromkeys(filter(None, map(_name, marks))))


def _name(mark: str) -> str | None:
    if mark.startswith("%"):
        return mark[2:-2] or None
    return mark[1:] if re.fullmatch(_WORD, mark[1:]) else None


def _keys(
    tokens: Sequence[SqlToken], params: Params, dialect: DialectName
) -> dict[int, ParameterKey]:
    """For the index of each placeholder, its key in `params`."""
    marks = {index: text for index, (kind, text) in enumerate(tokens) if kind == "mark"}
    listed = bool(params) and not isinstance(params, Mapping)
    if dialect == "postgresql" and not (listed and set(marks.values()) == {"?"}):
        marks = {index: text for index, text in marks.items() if text != "?"}  # JSON's operator.
    keys: dict[int, ParameterKey] = {}
    for position, (index, mark) in enumerate(marks.items()):
        keys[index] = _name(mark) or (int(mark[1:]) - 1 if mark[1:].isdigit() else position)
    wanted = set(keys.values())
    given: set[ParameterKey] = (
        set(params) if isinstance(params, Mapping) else set(range(len(params)))
    )
    if wanted == given:
        return keys
    if listed and any(isinstance(key, str) for key in wanted):
        raise Refused('The placeholders have names, so "params" must be an object.')
    if listed or any(isinstance(key, int) for key in wanted):
        raise Refused(
            f'The statement has {count(len(wanted), "placeholder")}, so "params" must be a list '
            f"of {count(len(wanted), 'value')}, in their order."
        )
    if missing := sorted(map(str, wanted - given)):
        hint = did_you_mean(missing[0], map(str, given - wanted))
        raise Refused(f'"params" has no value for {quote(missing[0])}.{hint}')
    raise Refused(f"The statement has no placeholder for {quote(min(map(str, given - wanted)))}.")


def tokens_of(sql: str, dialect: DialectName) -> list[SqlToken]:
    """The tokens of exactly one statement, without its semicolon."""
    tokens: list[SqlToken] = []
    last, depth, words, ended = SqlToken("", ""), 0, 0, False
    for number, token in enumerate(_scan(sql, dialect)):
        words += token.kind != "space"
        if words > MAX_TOKENS or number > 4 * MAX_TOKENS:  # The rest are spaces and comments.
            raise Refused(f"The statement has over {MAX_TOKENS:,} words and symbols. Split it up.")
        if token.text == ";":
            ended = True
            continue
        if token.kind != "space":
            if ended:
                raise Refused("Send one statement in each call.")
            depth += (token.text in ("(", "[")) - (token.text in (")", "]"))
            if depth > MAX_NESTING:
                raise Refused(f"The statement is nested more than {MAX_NESTING} levels deep.")
            if token.kind == last.kind == "string" and last.text[0] in "eE":
                raise Refused("Join an E'…' string to the next with ||.")  # The next inherits E.
            if token.text == "." and last.kind == "string" and last.text[0] == '"':
                raise Refused(USE_BACKTICKS)
            if token.text == last.text == "-":  # With a comment cut out, MySQL would see another.
                tokens.append(SqlToken("space", " "))
            last = token
        tokens.append(token)
    if not last.text:
        raise Refused("The statement is empty.")
    return tokens


def _scan(sql: str, dialect: DialectName) -> Iterator[SqlToken]:
    if "\0" in sql:
        raise Refused('The statement holds a NUL character. Pass such text in "params".')
    if sql.lstrip().startswith("```"):
        raise Refused("The statement is in a Markdown fence. Send it without the ``` lines.")
    at = int(sql.startswith("\ufeff"))
    while at < len(sql):
        found = _LEXERS[dialect].match(sql, at)
        if found is None or found.lastgroup is None:
            raise Refused(_syntax_message(sql[at : at + 20], dialect))
        kind, text, at = found.lastgroup, found[0], found.end()
        if text == "/*":
            at = _end_of_nested_comment(sql, at)
        elif kind == "word" and not text.isascii():
            _check_word(text)
        elif text in ("u", "U") and dialect == "postgresql" and sql[at : at + 2] in ("&'", '&"'):
            raise Refused("Write the characters themselves, without U& escapes.")
        yield SqlToken("space", " ") if kind == "comment" else SqlToken(kind, text)


def _end_of_nested_comment(sql: str, at: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, at):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    raise Refused(_syntax_message("/*", "postgresql"))


def _check_word(word: str) -> None:
    """Refuse a word whose letters the parser could read as a space or a keyword."""
    if odd := re.search(r"[\s，；（）＝‘’“”]", word):
        raise Refused(
            f"The statement has {quote(odd[0])} (U+{ord(odd[0]):04X}) outside quotes. "
            "Use ASCII spaces and punctuation, or quote the name."
        )
    if word.upper().isascii() and not re.search("ß", word):
        raise Refused(f"Quote the name {quote(word)}.")


def _syntax_message(rest: str, dialect: DialectName) -> str:
    if rest.startswith(("/*!", "/*M!")):
        return "A comment that the database would run cannot be used. Write its content out."
    if rest[0] == "`" and dialect == "postgresql":
        return "PostgreSQL has no backticks. Put a name in double quotes."
    if rest.startswith(("/*", "'", '"', "`", "[")) or re.match(r"\$\w*\$", rest):
        return f"The quote or comment at {quote(rest)} is never closed."
    if rest[0].isdigit():
        return f"Put a space after the number in {quote(rest)}, or quote the name."
    if rest[0] == "@":
        return 'Variables cannot be used. Pass values in "params".'
    return f"The statement cannot be read at {quote(rest)}."
