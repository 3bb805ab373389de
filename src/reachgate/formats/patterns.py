"""The regular expressions that every provider can compile.

OpenAI refuses `\\p{L}`, DeepSeek a bare `[` in a class, and JavaScript clients `\\:`. llama.cpp
makes a grammar, and needs both anchors and no `\\S`, look-around or lazy repeat.
"""

import re

_CLASSES = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_TOKEN = re.compile(
    r"""
      (?P<set> \[ \^? (?: [^\x00-\x1f\\\[\]"] | \\[dw] )+ (?<! \[\^ ) \] )
    | (?P<atom> \\[dw] | \\[.()|{}+*?\[\]] | [^\x00-\x1f\\\[\](){}|*+?^$"] )
    | (?P<repeat> [*+?] | \{ \d{1,3} (?: , \d{0,3} )? \} )
    | (?P<open> \( (?: \?: )? ) | (?P<close> \) ) | (?P<choice> \| )
    """,
    re.VERBOSE | re.ASCII,
)
_SET_OPERATORS = re.compile(r"--|&&|~~|\|\||\\[dw]-[^\]]|[^\[]-\\[dw]")
_ENDS_A_PART = ("set", "atom", "close")
_ESCAPE = r"\\ (?: [dDwWsSfnrtv^$\\.*+?()\[\]{}|/] | x[\da-fA-F]{2} | u[\da-fA-F]{4} )"
_JAVASCRIPT_TOKEN = re.compile(
    rf"""
      \[ (?! \] | \^\] | [^\]]* (?: \\[dDwWsS]-[^\]] | [^\[\\]-\\[dDwWsS] ) )
      (?: {_ESCAPE} | \\- | [^\\\]] )+ \]
    | {_ESCAPE} | (?: \\[bB] | [$^] ) (?! [*+?{{] )
    | \( (?: \? (?: [:=!] | <[=!] ) | (?! \? ) )
    | (?: [*+?] | \{{ \d+ (?: , \d* )? \}} ) \?? (?! [*+?{{] ) | [^\\\[\]{{}}(*+?$^]
    """,
    re.VERBOSE | re.ASCII,
)


def is_javascript_pattern(pattern: str) -> bool:
    """Whether a valid pattern has only forms that JavaScript takes with its strict `u` flag."""
    position = 0
    while token := _JAVASCRIPT_TOKEN.match(pattern, position):
        position = token.end()
    return position == len(pattern)


def portable_pattern(pattern: str) -> str | None:
    """The pattern in a spelling that all providers take, or None if it has none."""
    if not (len(pattern) > 2 and pattern.startswith("^") and pattern.endswith("$")):
        return None
    pieces, position, depth, last = [], 1, 0, "open"
    while position < len(pattern) - 1:
        if not (token := _TOKEN.match(pattern, position, len(pattern) - 1)):
            return None
        kind, text = token.lastgroup, token[0]
        depth += (kind == "open") - (kind == "close")
        is_counted_group = last == "close" and text.startswith("{")  # Its grammar multiplies.
        if (
            depth < 0
            or (kind == "choice" and depth == 0)
            or (kind == "repeat" and (last not in _ENDS_A_PART or is_counted_group))
            or (kind in ("choice", "close") and last in ("open", "choice"))
            or (kind == "set" and _SET_OPERATORS.search(text))
        ):
            return None
        for short, members in _CLASSES.items():
            text = text.replace(short, members if kind == "set" else f"[{members}]")
        pieces.append("(" if kind == "open" else text)
        position, last = token.end(), kind or ""
    return None if depth else f"^{''.join(pieces)}$"
