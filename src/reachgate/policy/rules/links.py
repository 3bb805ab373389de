"""Finding the links in a text, in linear time.

linkify-it supplies the list of top-level domains. Its own finder prefers to miss a doubtful link,
such as one right after a Chinese word or with an unknown scheme, which a rule cannot afford.
"""

import heapq
import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from linkify_it.tlds import TLDS

from reachgate.base.lazy_patterns import lazy_pattern
from reachgate.policy.provenance.unspaced import UNSPACED

_LINK_START = lazy_pattern(
    r"(?:https?:|mailto:|(?<![a-z0-9])www\.|[a-z][a-z0-9]{1,19}://"
    # Markdown and HTML load a target that starts with // too.
    r"""|(?:(?<=\][(:])|(?<=\][(:][ <])|(?<==["'])|(?<=src=)|(?<=href=))//)(?=[^\s<>])""",
    re.IGNORECASE,
)
# An ideographic full stop before a letter is a dot to a browser, so it does not end a link.
_LINK_END = lazy_pattern(
    r"""[\s<>]|["`，、；：！？（）【】《》「」“”‘’]|\][(\[]|。(?![a-zA-Z0-9])"""
)
_MAY_END = lazy_pattern(r"[()\[\]{}'|*,;]")
_USER_PART = lazy_pattern(r"[^\s<>/?#@]{0,256}@")

# A label is in one kind of script, so that 见corp.example starts at the c.
_SPACED = rf"(?:[^\W_{UNSPACED}]|-)"
_UNSPACED = rf"(?:(?=\w)[{UNSPACED}])"
_LABEL = rf"(?:{_SPACED}+(?!{_SPACED})|{_UNSPACED}+(?!{_UNSPACED}))"
_BARE_HOST = lazy_pattern(
    rf"(?:(?<!{_SPACED})(?={_SPACED})|(?<!{_UNSPACED})(?={_UNSPACED}))"
    rf"(?P<host>{_LABEL}(?:\.{_LABEL})+)(?P<rest>\.?(?::[0-9]+|/|[?#](?=\w)))?"
)
_DISGUISE = lazy_pattern(
    r"&#x[0-9a-f]{1,8};?|&#[0-9]{1,8};?|&[a-z]{2,10};|\\([:/.])|(?<=[a-z0-9])[。．｡](?=[a-z]{2,20}/)",
    re.IGNORECASE,
)
_ORIGIN = lazy_pattern(r"^([^/]*/*[^/?#]*).*", re.DOTALL)
_MAIL_DOMAIN = lazy_pattern(r"@[\w-]++\.\w")
_MAIL_NAME = lazy_pattern(r"\w@")
_PRIVATE_ENDINGS = {"example", "test", "invalid", "localhost", "local", "internal", "onion"}
_ENDINGS = {ending.lower() for ending in TLDS} | _PRIVATE_ENDINGS
_ALSO_WORDS = "ac am as at be by cc do id in is it md me ml mk my no pl pm ps py rs sh so tf to"
_PLAIN_ENDINGS = {"com", "org", "net", "edu", "gov", "biz", "xyz", "top", "example", "onion"} | (
    {ending for ending in _ENDINGS if len(ending) == 2} - set(_ALSO_WORDS.split())
)
"""After one label and with no path, only these make a link: `notes.md` and `user.id` do not."""


def links(text: str) -> Iterator[str]:
    """Every link in a text, without the punctuation around it. With no scheme, it gets `https`.

    A mail or chat program decides what can be clicked, so this finds more than any one of them.
    """
    hosts = set()
    for link in _links_as_written(text):
        hosts.add(_ORIGIN.sub(r"\1", link))
        yield link
    if (decoded := _DISGUISE.sub(_undisguise, text)) != text:
        found = _links_as_written(decoded)
        yield from (link for link in found if _ORIGIN.sub(r"\1", link) not in hosts)


def _undisguise(found: re.Match[str]) -> str:
    """The character that a browser or a Markdown reader shows for an escape or a wide dot."""
    return html.unescape(found[0]) if found[0][0] == "&" else found[1] or "."


def _links_as_written(text: str) -> Iterator[str]:
    starts = _link_starts(text)
    start = next(starts, None)
    while start:
        end = _LINK_END.search(text, start.body)
        in_host = end and "/" not in text[start.body + 2 : end.start()]
        if end and in_host and (user := _USER_PART.match(text, end.start())):
            end = _LINK_END.search(text, user.end())  # It was a user name; the host comes now.
        position = end.start() if end else len(text)
        # In `[a](https://one/)https://two` the first has ended, though a URL could go on like that.
        mark = _MAY_END.search(text, start.body, position)
        while (following := next(starts, None)) and following.at < position:
            if start.is_host_alone or (mark and mark.end() <= following.at):
                yield _link(text, start, following.at)
                start = following
                if mark and mark.start() < start.body:
                    mark = _MAY_END.search(text, start.body, position)
        yield _link(text, start, position)
        start = following


class _Start(NamedTuple):
    """The beginning of a link: its scheme, or with none its host."""

    at: int
    body: int
    """Where that beginning ends."""
    is_bare: bool = False
    is_host_alone: bool = False


def _link_starts(text: str) -> Iterator[_Start]:
    """Each place where a link could start, in order."""
    with_scheme = (_Start(*found.span()) for found in _LINK_START.finditer(text))
    bare = (
        _Start(*found.span("host"), True, not found["rest"])
        for found in _BARE_HOST.finditer(text)
        if _is_bare_link(found)
    )
    return heapq.merge(with_scheme, bare, key=lambda start: start.at)


def _is_bare_link(found: re.Match[str]) -> bool:
    labels = found["host"].lower().split(".")
    if labels[0] == "www":
        return False  # `_LINK_START` has it.
    if labels[-1].isdigit():
        return len(labels) == 4 and bool(found["rest"])  # Without one it is a version number.
    ending = labels[-1][:63]
    is_known = (
        ending if ending.isascii() else f"xn--{ending.encode('punycode').decode()}"
    ) in _ENDINGS
    if found["rest"]:
        return is_known
    text, start = found.string, found.start()
    if _MAIL_NAME.match(text, max(0, start - 2), start) or _MAIL_DOMAIN.match(text, found.end()):
        return False  # A mail address.
    if len(labels) > 2:
        return is_known
    is_next_word = len(ending) == 2 and found["host"][-2:].istitle()  # As in Mr.Li.
    return ending in _PLAIN_ENDINGS and not is_next_word


def _link(text: str, start: _Start, end: int) -> str:
    written = text[start.at : start.body if start.is_host_alone else end]
    link = written.rstrip(".,;:!?'*_~)]}|(")
    if link.count("(") > link.count(")") and ")" in written:
        link += ")"
    if link.startswith("//"):
        return "https:" + link
    return "https://" + link if start.is_bare or link[:4].lower() == "www." else link
