"""Finding credentials in a folded text: by their format, or by the name that stands before them."""

import re
from collections.abc import Iterator

from reachgate.base.lazy_patterns import lazy_pattern
from reachgate.policy.personal.kinds import CREDENTIAL, TOKEN, Find

_KNOWN_FORMAT = lazy_pattern(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----[^-]*(?:-(?!----)[^-]*){0,16}"
    r"(?:-----END [A-Z ]{0,40}-----)?"
    r"|(?<![A-Za-z0-9])(?:"
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b|LTAI[A-Za-z0-9]{12,24}\b|AKID[A-Za-z0-9]{32}\b|AIza[\w-]{35}"
    r"|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{40,}|glpat-[\w-]{20,}|npm_[A-Za-z0-9]{36}"
    r"|pypi-AgE[\w-]{50,}|hf_[A-Za-z]{34}\b|xox[abeprs]-[0-9][\w-]{18,}|SG\.[\w-]{22}\.[\w-]{43}"
    r"|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/=]{24,}"
    r"|sk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{32,}|[A-Za-z0-9]{32,})"
    r"|(?<![_-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,})",
    re.A,
)
_IN_URL = lazy_pattern(
    r"://[^\s:/?#@\"'\\]{0,128}:(?![0-9]{1,5}[/?#,;])([^\s/\"\\]{1,256})@(?=[\w\[])"
)
_IN_HEADER = lazy_pattern(
    r"(?:authorization[\\\"' ]{0,4}[:=][\\\"' \[]{0,4}(?:bearer|basic|token) +"
    r"|\bbearer +(?=[\w.~+/-]{16})(?=[a-z._~+/-]{0,64}[0-9]))([\w.~+/-]{4,}=*)",
    re.I | re.A,
)
_SCHEME = lazy_pattern(r"(?:bearer|basic|token) +", re.I)

_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|_pass|secret|(?:secret|access|account|api|app|private)[ _-]?key"
    r"|(?:access|api|auth|bot|private|refresh|security|session)[ _-]?token"
    r"|密[码碼钥鑰]|秘钥|口令)"
)
_SECRET_KEY = lazy_pattern(rf"(?:{_NAME}|authorization)$", re.I)
_ASSIGNMENT = lazy_pattern(
    rf"(?:{_NAME}(?:\\{{0,3}}[\"'])?[ \t]{{0,8}}"
    r"(?P<sign>:=|=>|=(?!=)|:(?!:)|[是为為]:?|(?<= )is:? )"
    r"|(?<=密[码碼])(?= ?[A-Za-z]{0,16}[0-9]))[ \t]{0,8}(?P<quote>\\{0,3}[\"'`]|[“「])?",
    re.I,
)
_IN_ELEMENT = lazy_pattern(
    rf"<[\w.:-]{{0,32}}(?i:{_NAME})>(?:<!\[CDATA\[)?([^<\n]{{4,256}}?)(?:\]\]>)?</"
)
# A plain word after an option is from a sentence or a help text.
_AFTER_OPTION = lazy_pattern(
    rf"--[a-z-]{{0,32}}(?i:{_NAME}) (?!-|id=|(?:[A-Z_]+|[A-Za-z][a-z]*)[.,:;]?(?!\S))"
    r"""["']?((?<=["'])[^"'\n]{4,256}|(?![\[{(])[!#-&(-~]{4,256})"""
)
_QUOTED = lazy_pattern(r"(?:[^\"\\\n]|\\[^\n])*")
_UP_TO_QUOTE = {
    "'": lazy_pattern(r"[^'\"\n]*"),
    **dict.fromkeys("`“「", lazy_pattern(r"[^`”」\"\n]*")),
    '\\"': lazy_pattern(r'[^"\n]*(?<!\\)'),
}
# A separator ends the value only before the next `name=`.
_BARE = lazy_pattern(r"(?:(?![,;&][\w-]{1,32}[:=]|\\+\"|</)[!#-~])*(?<![,;&)\]}'\\])", re.A)
_PLACEHOLDER = lazy_pattern(
    r"\*{3,}(?![^\s\"'\\,;&.)\]}])|\$\{|\{\{|<[\w -]{1,40}>|\$[A-Z_]{3,40}\b"
)
_CODE = lazy_pattern(
    r"[\[{(]|(?:null|none|nil|true|false|undefined|str|string|required|optional)(?![\w!@#-])"
    r"|[a-z_.]{1,64}[(\[]|(?:self|this|os|env|config|settings|process|args)\.[a-z_]"
    r"|/(?:home|users|tmp|var|usr|root|opt|srv)\b",
    re.I,
)
_PROSE = lazy_pattern(r"[A-Za-z][a-z]{0,15}(?: [a-z]{1,20}\b(?![:=]))")
_WORD = lazy_pattern(r"[A-Za-z][a-z]{0,15}(?![^\s.,;!])")
_MIN_LENGTH = 4


def find_credentials(text: str, key: str) -> Iterator[Find]:
    """The credentials in a text. `key` is the field that holds the text."""
    spans = [found.span() for found in _KNOWN_FORMAT.finditer(text)]
    places = _IN_URL, _IN_HEADER, _IN_ELEMENT, _AFTER_OPTION
    named = [found.span(1) for each in places for found in each.finditer(text)]
    named += (span for span in _assigned(text) if span[1] - span[0] >= _MIN_LENGTH)
    if is_secret_key(key) and text.strip():
        scheme = _SCHEME.match(text)
        named.append((scheme.end() if scheme else 0, len(text)))
    spans += (span for span in named if not _is_placeholder(text, span[0]))
    return (Find(start, end, CREDENTIAL, text[start:end]) for start, end in spans)


def is_secret_key(key: str) -> bool:
    return bool(_SECRET_KEY.search(key[-32:]))


def can_be_secret(text: str) -> bool:
    """Whether a text is one word that a person could have chosen, and not prose or code."""
    return len(text) >= _MIN_LENGTH and text.isascii() and " " not in text and not _CODE.match(text)


def _assigned(text: str) -> Iterator[tuple[int, int]]:
    """The values after names such as `password=`."""
    position = 0
    while name := _ASSIGNMENT.search(text, position):
        position, quote = name.end(), name["quote"]
        if quote and text.startswith((",", ")", "}", "]"), position):  # The quote ends a prompt.
            continue
        if quote:
            shape = _UP_TO_QUOTE.get(quote[-2:]) or _UP_TO_QUOTE.get(quote[-1], _QUOTED)
        elif _is_code_or_prose(text, position, name["sign"] or ""):
            continue
        else:
            shape = _BARE
        if value := shape.match(text, position):
            yield value.span()
            position = value.end()


def _is_code_or_prose(text: str, start: int, sign: str) -> bool:
    """Whether it goes on as in `password = input()` or `Wrong password: please try again`."""
    words = _WORD if sign.lower() == "is " else _PROSE if sign == ":" else None
    return bool(_CODE.match(text, start) or (words and words.match(text, start)))


def _is_placeholder(text: str, start: int) -> bool:
    return bool(_PLACEHOLDER.match(text, start) or TOKEN.match(text, start))
