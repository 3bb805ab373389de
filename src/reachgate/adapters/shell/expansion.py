"""Expanding a word as the shell would, as far as the line itself gives the values."""

import fnmatch
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from reachgate.adapters.shell.syntax import (
    Arithmetic,
    Parameter,
    Piece,
    Substitution,
    Text,
    Token,
    Unparsable,
)
from reachgate.adapters.shell.words import (
    ANY_NAME,
    ANY_NUMBER,
    ANY_TEXT,
    UNKNOWN_WORD,
    Doubt,
    Word,
    is_secret_name,
)
from reachgate.base.text import quote

MAX_VALUES = 64
"""The most values that are followed for one word. With more, its value is not known."""
_MAX_LIST_ITEMS = 128
_MAX_WORD_LENGTH = 2 << 20
_MAX_TRIMMED_LENGTH = 256
_MAX_WORK = 32 << 20
"""The characters that a line's expansions may make. Each variable and each edit counts too."""
_WORK_OF_A_VARIABLE = 1000
_WORK_OF_AN_EDIT = 30_000
_BREAK = "\0"
"""Marks where an unquoted value is split into words. No line can hold it."""
NO_WORD = Word(_BREAK)
_NUMERIC = re.compile(rf"[-+\s\d{ANY_NUMBER}]*")
_OPTION = r"(?:[^{},]|\{[^{},]*\})*"
_BRACES = re.compile(rf"\{{({_OPTION}(?:,{_OPTION})+|-?\w+\.\.-?\w+(?:\.\.-?\d+)?)\}}")
_CODE = re.compile(r"`|\$\(")
_NUMBERS = {"?", "$", "#", "!", "RANDOM", "SECONDS", "PPID", "UID", "EUID", "LINENO", "PIPESTATUS"}

Values = tuple[Word, ...]
"""The values that a variable or a word may have."""
LIST = "[@]"
"""The variable `NAME[@]` holds all of an array, in order. `@[@]` holds the shell's arguments."""


class Expander:
    """Expands words. `variable` and `output` give the values that only the caller knows."""

    def __init__(
        self,
        variable: Callable[[str], Values | None],
        output: Callable[[Substitution], Values],
        assign: Callable[[str, Values], None],
        doubts: list[Doubt],
        strict: bool,
    ) -> None:
        self._strict = strict
        self.variable = variable
        self._output = output
        self._assign = assign
        self._doubts = doubts
        self._remaining = _MAX_WORK
        self._evaluates_text = self._holds_code = False

    def fields(self, token: Token) -> list[Values]:
        """The values of each word that a token's braces make. `split` makes words of a value."""
        found: list[Values] = []
        for pieces in _without_braces(token.pieces):
            values = self._joined(self._with_home(pieces), splits=True)
            if not any(map(_is_quoted, pieces)):
                values = tuple(value.with_text(value.text or _BREAK) for value in values)
            found.append(values)
        return found

    def with_breaks(self, values: Values) -> Values:
        """The values as if they were not quoted, ready for `split`."""
        settings = self.variable("IFS") or ()
        if settings:
            self._doubts.append(Doubt("IFS changes how words are split", is_minor=True))
        separators = [each.text if each.is_known else " \t\n" for each in settings] or [" \t\n"]
        tables = [dict.fromkeys(map(ord, each), _BREAK) for each in dict.fromkeys(separators)]
        return tuple(
            Word(text.translate(table), is_pattern or _has_wildcard(text), sources)
            for text, is_pattern, sources in values
            for table in tables
        )

    def note_values(self, values: Sequence[Word]) -> None:
        """Note text that the shell keeps. It could run a command if the line evaluates any text."""
        indexed = (v.text for v in values if "[" in v.text or v.text.startswith("("))
        self._holds_code |= any(map(has_code, indexed))
        self._check_code()

    def doubt_evaluation(self, cause: str, text: str = "") -> None:
        """Note that bash evaluates text as a number or as a variable's name."""
        self._doubts.append(Doubt(cause, is_minor=not has_code(text)))
        self._evaluates_text = True
        self._check_code()

    def _check_code(self) -> None:
        if self._holds_code and self._evaluates_text:
            self._doubts.append(Doubt("it may evaluate text that holds a command"))

    def _spend(self, work: int) -> None:
        self._remaining -= work
        if self._remaining < 0:
            raise Unparsable("its expansions are too many to follow")

    def values(self, pieces: Sequence[Piece]) -> Values:
        """The values of a word that is not split, as in an assignment."""
        return self._joined(self._with_home(pieces), splits=False)

    def evaluate(self, values: Values) -> None:
        """Note an arithmetic evaluation. Bash runs the command in a value such as `a[$(…)]`."""
        for value in values:
            text = value.text
            for name in re.findall(r"\b([A-Za-z_]\w*)\s*(?:[-+*/%]?=(?!=)|\+\+|--)", text):
                self._check_numeric(name)
                self._assign(name, (Word(ANY_NUMBER),))
            for name in dict.fromkeys(re.findall(r"[A-Za-z_]\w*", text)):
                self._check_numeric(name)
            if re.search(f"[$`{ANY_TEXT}{ANY_NAME}]", text) or value.is_pattern:
                self._doubt_arithmetic(text)

    def _check_numeric(self, name: str) -> None:
        for value in self.variable(name) or ([UNKNOWN_WORD] if name == "_" else ()):
            if not _NUMERIC.fullmatch(value.text):
                self._doubt_arithmetic(value.text)

    def _doubt_arithmetic(self, text: str) -> None:
        self.doubt_evaluation("arithmetic evaluates text that may not be a number", text)

    def _with_home(self, pieces: Sequence[Piece]) -> Sequence[Piece]:
        first = pieces[0] if pieces else None
        if not isinstance(first, Text) or first.quoted:
            return pieces
        found = re.match(r"(\w+=)?~([\w.+-]*)(?=/|$)", first.value)
        if not found or (found.end() == len(first.value) and pieces[1:]):
            return pieces
        home: Piece = Parameter({"": "HOME", "+": "PWD"}.get(found[2], "OLDPWD"), True)
        if found[2] not in ("", "+", "-"):
            home = Text(os.path.expanduser(f"~{found[2]}"), True)  # noqa: PTH111
        return [
            Text(found[1] or "", True),
            home,
            Text(first.value[found.end() :], False),
            *pieces[1:],
        ]

    def _joined(self, pieces: Sequence[Piece], *, splits: bool) -> Values:
        choices = [self._piece(piece, splits) for piece in pieces]
        combinations = itertools.islice(itertools.product(*choices), MAX_VALUES + 1)
        values = list(map(concatenated, combinations))
        self._spend(sum(len(value.text) + len(pieces) for value in values))
        return bounded_values(values)

    def _piece(self, piece: Piece, splits: bool) -> Values:
        if isinstance(piece, Arithmetic):
            self.evaluate(self._joined(piece.pieces, splits=False))
            return (Word(ANY_NUMBER),)
        if isinstance(piece, Text):
            return (Word(piece.value, splits and not piece.quoted and _has_wildcard(piece.value)),)
        if isinstance(piece, Parameter):
            values = self._whole_list(piece, splits) or self._parameter(piece)
        else:
            values = self._output(piece)
        self._spend(_WORK_OF_A_VARIABLE + sum(len(value.text) for value in values))
        return values if piece.quoted or not splits else self.with_breaks(values)

    def _whole_list(self, parameter: Parameter, splits: bool) -> Values:
        """The values of `"$@"` or `"${NAME[@]}"`, in which each item is a word of its own."""
        sign = parameter.subscript or parameter.name
        has_default = parameter.operator in ("-", ":-")
        if self._strict or sign not in ("@", "*") or parameter.prefix:
            return ()
        if parameter.operator and not has_default:
            return ()
        name = parameter.name if parameter.subscript else "@"
        lists = self.variable(name + LIST) or ()
        if any(each.text.startswith(ANY_TEXT) for each in lists):
            return ()  # The order is lost. The caller tries each item by itself.
        if has_default and not all(each.text.strip(_BREAK) for each in lists):
            lists += self._joined(parameter.operand or (), splits=splits)
        between = _BREAK if splits and sign == "@" else " "
        nothing = between.strip(" ")  # An empty list makes no word, even in quotes.
        return tuple(
            Word(text.replace(_BREAK, between) or nothing, is_pattern, sources | {f"${name}"})
            for text, is_pattern, sources in lists
        )

    def _named_by(self, parameter: Parameter) -> list[str]:
        """The variables that `${!NAME}` may stand for, if all are known and plain."""
        if self._strict or parameter.prefix != "!" or parameter.subscript:
            return []
        names = [value.text for value in self.variable(parameter.name) or ()]
        self._spend(_WORK_OF_A_VARIABLE * len(names))
        is_plain = all(name.isidentifier() for name in names) and parameter.operator != "@"
        return names if is_plain else []

    def _parameter(self, parameter: Parameter) -> Values:
        name, operator = parameter.name, parameter.operator
        if names := self._named_by(parameter):
            direct = (self._parameter(parameter._replace(name=each, prefix="")) for each in names)
            return bounded_values([value for values in direct for value in values])
        operand = self.values(parameter.operand or ())
        if parameter.subscript not in ("", "@", "*"):
            self.evaluate((Word(parameter.subscript.replace("$", " ")),))
        if parameter.prefix == "!" or operator == "@":
            is_keys = parameter.prefix and not operator and parameter.subscript in ("@", "*")
            is_minor = bool(is_keys) or (
                not parameter.prefix and operand[0].text in ("Q", "U", "L")
            )
            self._doubts.append(Doubt(f"{quote('$' + name)} is evaluated as text", is_minor))
        if operator == ":":
            self.evaluate(operand)
        if parameter.prefix == "#" or name in _NUMBERS:
            return (Word(ANY_NUMBER),)
        if operator.endswith("+"):
            return (*operand, Word(""))
        known = self.variable(name)
        if name == "IFS" and known is None:
            known = (Word(" "),)
        values = known or (UNKNOWN_WORD,)
        values = tuple(v._replace(sources=v.sources | {f"${name}"}) for v in values)
        if operator.endswith(("-", "=")):
            # The default says what kind of value a variable has, unless it is a credential.
            if known is None and not (self._strict or is_secret_name(name)):
                values = tuple(v._replace(sources=v.sources | {f"${name}"}) for v in operand)
            elif not all(value.text and value.is_known for value in values):
                values += operand
            if operator.endswith("="):
                self._assign(name, values)
        elif parameter.prefix or (operator and not operator.endswith("?")):
            self._spend(_WORK_OF_AN_EDIT * len(operand))
            values = bounded_values([_edited(v, operator, o) for v in values for o in operand])
        return values


def split(values: Iterable[Word]) -> list[Word]:
    """The words that these values of `Expander.fields` become."""
    words = []
    for value in values:
        if _BREAK not in value.text:
            words.append(value)
            continue
        for text in filter(None, value.text.split(_BREAK)):
            words.append(Word(text, value.is_pattern and _has_wildcard(text), value.sources))
    return words


def has_code(text: str) -> bool:
    """Whether a text holds a command substitution."""
    return _CODE.search(text) is not None


def bounded_values(values: Sequence[Word]) -> Values:
    """Each value once, or an unknown one if they are too many to follow."""
    distinct = tuple(dict.fromkeys(values))
    if len(values) <= MAX_VALUES or len(distinct) < MAX_VALUES:
        return distinct
    return (Word(ANY_TEXT, False, frozenset().union(*(value.sources for value in values))),)


def as_list(items: Sequence[Values]) -> Values:
    """The values of a whole list, from those of each item. A long one is not known."""
    combinations = itertools.islice(itertools.product(*items), MAX_VALUES + 1)
    lists = bounded_values([concatenated(words, _BREAK) for words in combinations])
    is_long = sum(each.text.count(_BREAK) for each in lists) >= _MAX_LIST_ITEMS
    return (UNKNOWN_WORD,) if is_long else lists


def with_item(lists: Values, index: int, values: Values) -> Values:
    """The values of a whole list, after one of its items is assigned."""
    if any(each.text.startswith(ANY_TEXT) for each in lists):
        return ()
    items = (split([each]) for each in lists)
    changed = ([*words[:index], v, *words[index + 1 :]] for words in items for v in values)
    return bounded_values([concatenated(words, _BREAK) for words in changed])


def without_first(values: Values, count: int) -> Values:
    """The values of a whole list, without its first items."""
    return tuple(
        v if v.text == ANY_TEXT else v.with_text(_BREAK.join(v.text.split(_BREAK)[count:]))
        for v in values
    )


def concatenated(words: Sequence[Word], between: str = "") -> Word:
    if sum(len(word.text) for word in words) > _MAX_WORD_LENGTH:
        raise Unparsable("a word grows too long")
    text, is_pattern = between.join(w.text for w in words), any(w.is_pattern for w in words)
    return Word(text, is_pattern, frozenset().union(*(w.sources for w in words)))


def widened(before: Values, after: Values) -> Values:
    """The values of a variable that a loop changes, after any number of rounds."""
    if all(_NUMERIC.fullmatch(value.text) for value in (*before, *after)):
        return (Word(ANY_NUMBER),)
    return (Word(ANY_TEXT, False, frozenset().union(*(v.sources for v in (*before, *after)))),)


def merged(first: Mapping[str, Values], second: Mapping[str, Values]) -> Mapping[str, Values]:
    """The variables after either of two branches."""
    if first is second:
        return first
    unset = (UNKNOWN_WORD,)
    return {
        name: bounded_values((*first.get(name, unset), *second.get(name, unset)))
        for name in {**first, **second}
    }


def _edited(value: Word, operator: str, operand: Word) -> Word:
    """A value after an operator such as `%` or `/`."""
    text, pattern = value.text, operand.text
    is_small = len(text) <= _MAX_TRIMMED_LENGTH and len(pattern) <= _MAX_TRIMMED_LENGTH
    if not (is_small and operand.is_known and operator[:1] in ("#", "%", "/")) or ANY_TEXT in text:
        return value.with_text(ANY_TEXT)
    if re.search(r"&|\[[\^[]", pattern):  # Bash gives these a meaning that Python does not.
        return value.with_text(ANY_TEXT)
    if operator[0] == "/":
        old, _, new = pattern.partition("/")
        if _has_wildcard(old) or operator not in ("/", "//"):
            return value.with_text(ANY_TEXT)
        return value.with_text(text.replace(old, new, 1 if operator == "/" else -1))
    sizes = range(len(text) + 1)
    for size in reversed(sizes) if len(operator) == 2 else sizes:
        cut = size if operator[0] == "#" else len(text) - size
        removed, kept = (text[:cut], text[cut:])[:: 1 if operator[0] == "#" else -1]
        if fnmatch.fnmatchcase(removed, pattern):
            return value.with_text(kept)
    return value


def _has_wildcard(text: str) -> bool:
    return "*" in text or "?" in text or ("[" in text and text not in ("[", "[]"))


def _is_quoted(piece: Piece) -> bool:
    return not isinstance(piece, Arithmetic) and piece.quoted


def _without_braces(pieces: Sequence[Piece]) -> Iterator[Sequence[Piece]]:
    """The words that `{a,b}` and `{1..3}` stand for."""
    bare = [p.value if isinstance(p, Text) and not p.quoted else _BREAK for p in pieces]
    if not _BRACES.search("".join(bare)):
        yield pieces
        return
    # Each other piece is marked by its index, so that braces can span it.
    waiting = ["".join(f"\0{i}\0" if text == _BREAK else text for i, text in enumerate(bare))]
    for _ in range(16 * MAX_VALUES):
        text = waiting.pop()
        if found := _BRACES.search(text):
            options = _brace_options(found[1])
            waiting += (text[: found.start()] + o + text[found.end() :] for o in reversed(options))
        else:
            parts = enumerate(text.split(_BREAK))
            yield [pieces[int(part)] if i % 2 else Text(part, False) for i, part in parts if part]
        if not waiting:
            return
    raise Unparsable("braces make too many words")


def _brace_options(inside: str) -> list[str]:
    if "," in inside:
        return inside.split(",")
    if found := re.fullmatch(r"([1-9]?\d)\.\.([1-9]?\d)", inside):
        numbers = range(int(found[1]), int(found[2]) + 1)
        if 0 < len(numbers) <= 16:
            return list(map(str, numbers))
    return [ANY_NUMBER if re.fullmatch(r"[-\d.]+", inside) else ANY_NAME]
