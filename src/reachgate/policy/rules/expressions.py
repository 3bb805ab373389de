"""CEL expressions, for conditions across arguments."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from reachgate.base.text import N_, clip
from reachgate.policy.users import FIELDS, User

MAX_LENGTH = 4000
"""The longest expression. One ten times as long makes the CEL library crash the process."""
MAX_LOOPED = 2000
"""The most values for an expression with a loop such as `filter`, which takes quadratic time."""
MAX_VALUES = 200_000
"""The most values for any expression. The library stops all other threads while it reads them."""
MAX_COPIED = 100_000_000
"""The most values times characters, where each turn of a loop may copy the arguments again."""
VARIABLES = ("args", "context", "user", "now")
FUNCTIONS = (
    *("size", "contains", "startsWith", "endsWith", "matches"),
    *("int", "uint", "double", "string", "bytes", "dyn", "type", "timestamp", "duration"),
    *("getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"),
    *("getHours", "getMinutes", "getSeconds", "getMilliseconds"),
)
_TEXT = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_ARGUMENT = re.compile(rf"(?<![\w.])args((?:\.\w+\b(?!\s*\()|\[{_TEXT}\])+)|{_TEXT}")
_CODE = re.compile(rf"{_TEXT}|\b(args\b|size(?=\s*\()|(?:all|exists\w*|map|filter)(?=\s*\())")
_ENTRY = rf"(?:(?:double|int|timestamp|duration)\()?context(?:\.\w+|\[{_TEXT}\])+(?![\w(])\)?"
_BOUND_OR_TEXT = re.compile(rf"{_TEXT}|[<>]=?\s*{_ENTRY}|{_ENTRY}\s*[<>]")
_CONTEXT = re.compile(r"(?<![\w.])context\b")
_USER = re.compile(rf"""{_TEXT}|(?<![\w.])(user)\b(?:\.(\w+)\b(?!\s*\()|\[["'](\w+)["']\])?""")
_LOOP_OVER_USER = re.compile(
    rf"{_TEXT}|\.(all|exists\w*|map|filter)\s*\((?:\s*\w+\s*,)?\s*user\s*,"
)
_RUN_ENTRY = r"(context|user)\.(\w+)\b"
_SAME_ID = re.compile(
    rf"\bargs\.(\w+)\s*[=!]=\s*{_RUN_ENTRY}|\b{_RUN_ENTRY}\s*[=!]=\s*args\.(\w+)\b"
)
_OPERATOR = re.compile(rf"{_TEXT}|&&|\|\||//|[?()\[\]{{}}]")
_SIZE = "size_in_characters"  # The library's own `size` counts a text's bytes.


class _UnsupportedValue(Exception):
    """The library would misread a value, or take too long over it."""


class Expression:
    """A rule's `expr`, compiled."""

    def __init__(self, text: str) -> None:
        import cel  # Slow to import, and most policies have no expression.

        if len(text) > MAX_LENGTH:
            raise ValueError(f"An expr has at most {MAX_LENGTH:,} characters. Split the rule.")
        self.text = text
        try:
            self.program = cel.compile(text)
            self._runs = cel.compile(_CODE.sub(lambda m: _SIZE if m[1] == "size" else m[0], text))
        except ValueError as error:
            cause = str(error).partition("ERROR: <input>:")[2].partition("\n")[0] or str(error)
            raise ValueError(
                N_("This is not a CEL expression: %(error)s") % {"error": f"at {clip(cause, 200)}"}
            ) from None
        words = _CODE.findall(text)
        self.loops = bool(set(words) - {"", "args", "size"})
        self._copies = self.loops and words.count("args") > 1
        self._ids = [(a or f, b or d, c or e) for a, b, c, d, e, f in _SAME_ID.findall(text)]
        self.reads_user = _names_user(text) and not any(_LOOP_OVER_USER.findall(text))
        """Whether it reads the run's user. It cannot, if `user` is the variable of a loop in it."""
        self._takes_all = "\\" in text or words.count("args") != len(self.arguments)

    @property
    def arguments(self) -> list[str]:
        """The arguments that it names, as selectors: `args.a["b"]` is `a.b`."""
        paths = filter(None, _ARGUMENT.findall(self.text))
        return [re.sub(r"""\[["'](.*?)["']\]""", r".\1", path)[1:] for path in paths]

    def context_part(self) -> "Expression | None":
        """The terms of `a && b` that read the user, or the context except as in `<= context.x`."""
        terms = _terms(self.text)
        reading = [
            term
            for term in terms
            if _CONTEXT.search(_BOUND_OR_TEXT.sub(" ", term))
            or (self.reads_user and _names_user(term))
        ]
        if len(reading) == len(terms):
            return self
        return Expression("&&".join(reading)) if reading else None

    @property
    def unknown_functions(self) -> list[str]:
        """The unknown functions in the expression. The library finds them only at run time."""
        named = (name for name in self.program.functions() if name[0].isalpha())
        return [name for name in named if name not in FUNCTIONS]

    @property
    def unknown_user_fields(self) -> list[str]:
        named = (a or b for _, a, b in _USER.findall(self.text)) if self.reads_user else ()
        return [name for name in named if name and name not in FIELDS]

    def test(
        self,
        arguments: Mapping[str, Any],
        context: Mapping[str, Any],
        now: datetime,
        user: User | None = None,
    ) -> bool | None:
        """Evaluate the expression. An error or a non-boolean result gives None."""
        if not self._takes_all:
            arguments = {name: value for name, value in arguments.items() if name in self.text}
        run = {"context": context}
        if self.reads_user:
            run["user"] = user.fields() if user else {}
        for name, source, entry in self._ids:  # As in a `context` condition, "1" equals 1.
            pair = arguments.get(name), run.get(source, {}).get(entry)
            if set(map(type, pair)) == {int, str} and str(pair[0]) == str(pair[1]):
                run[source] = {**run[source], entry: pair[0]}
        maximum = MAX_LOOPED if self.loops else MAX_VALUES
        remaining: list[float] = [maximum]
        try:
            given = {"args": _present(arguments, remaining), **_present(run, [math.inf])}
            if self._copies and (maximum - remaining[0]) * len(str(arguments)) > MAX_COPIED:
                return None
            # The library takes no time in a named zone.
            result = self._runs.execute({**given, "now": now.astimezone(UTC), _SIZE: len})
        except Exception:
            return None
        return result if isinstance(result, bool) else None


def _names_user(text: str) -> bool:
    return any(found[1] for found in _USER.finditer(text))


def _terms(text: str) -> list[str]:
    """The terms that an expression joins with `&&`. If it has another form, the whole of it."""
    if "\\" in text or '"""' in text or "'''" in text:  # Raw and long texts end elsewhere.
        return [text]
    terms, start, depth = [], 0, 0
    for found in _OPERATOR.finditer(text):
        sign = found[0]
        depth += (sign in ("(", "[", "{")) - (sign in (")", "]", "}"))
        if sign == "//" or (depth == 0 and sign in ("||", "?")):
            return [text]
        if depth == 0 and sign == "&&":
            terms.append(text[start : found.start()])
            start = found.end()
    return [*terms, text[start:]]


def _present(value: Any, remaining: list[float]) -> Any:
    """Copy a value without its null fields, so that two absent fields are never equal."""
    remaining[0] -= 1
    if remaining[0] < 0 or (type(value) is int and not -(2**63) <= value < 2**64):
        raise _UnsupportedValue  # The library rounds such an integer, so two ids could be equal.
    if isinstance(value, Mapping):
        return {name: _present(item, remaining) for name, item in value.items() if item is not None}
    return [_present(item, remaining) for item in value] if isinstance(value, list) else value
