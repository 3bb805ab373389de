"""Hosts, mail addresses and links. Whatever two parsers could read differently has no answer."""

import ipaddress
import re
from collections.abc import Iterator

import idna

from reachgate.base.text import quote
from reachgate.policy.rules.patterns import Matcher, glob

_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_NUMERIC = re.compile(r"[0-9]+|0x[0-9a-f]*")
_URL = re.compile(
    r"https?://(?:[^/?#\\@\s]*@)?(\[[0-9a-f:.]+\]|[^/?#\\@:\s]+)(?::[0-9]*)?(?:[/?#][^\0-\x1f]*)?",
    re.IGNORECASE,
)
_ADDRESS = r"[\w.+'=&#$*/?^`{}~-]{1,64}@([^\s@,;<>()\[\]\"]{1,255})"
_MAILBOX = re.compile(rf"{_ADDRESS}|[\w .'-]{{0,100}}<{_ADDRESS}>")
_LINK_START = re.compile(
    r"(?:https?:|mailto:|(?<![a-z0-9])www\.|[a-z][a-z0-9]{1,19}://"
    # Markdown and HTML load a target that starts with // too.
    r"""|(?:(?<=\][(:])|(?<=\][(:][ <])|(?<==["'])|(?<=src=)|(?<=href=))//)(?=[^\s<>])""",
    re.IGNORECASE,
)
# An ideographic full stop before a letter is a dot to a browser, so it does not end a link.
_LINK_END = re.compile(r"""[\s<>]|["`，、；：！？（）【】《》「」“”‘’]|\][(\[]|。(?![a-zA-Z0-9])""")
_MAY_END = re.compile(r"[)\]}'|*,;]")
_USER_PART = re.compile(r"[^\s<>/?#@]{0,256}@")


def _canonical_host(host: str) -> str | None:
    if not 0 < len(host) < 256:
        return None
    try:
        if host.startswith("["):
            address = ipaddress.IPv6Address(host.strip("[]"))
            return str(address.ipv4_mapped or address)
        host = host.lower() if host.isascii() else idna.encode(host, uts46=True).decode()
        host = host.removesuffix(".")
        if _NUMERIC.fullmatch(host.rpartition(".")[2]):  # 0x7f.1 and 2130706433 are addresses too.
            return str(ipaddress.IPv4Address(host))
    except ValueError:
        return None
    return host if _HOST.fullmatch(host) else None


def host_pattern(pattern: str) -> Matcher:
    """`corp.example` is that host alone; `*.corp.example` is every host beneath it."""
    if pattern == "*":
        return lambda host: True
    beneath = pattern.startswith("*.")
    name = pattern.removeprefix("*.")
    host = _canonical_host(f"[{name.strip('[]')}]" if name.count(":") > 1 else name)
    if host is None:
        raise ValueError(
            f"{quote(pattern)} is not a host name. Write it like corp.example or *.corp.example, "
            "with no scheme, @, port or path."
        )
    return glob(f"*.{host}" if beneath else host)


def url_host(text: str) -> str | None:
    match = _URL.fullmatch(text)
    return _canonical_host(match[1]) if match else None


def email_domain(text: str) -> str | None:
    """The domain of exactly one address, bare or as `Name <address>`."""
    # Some mail programs decode an =?…?= word, and it can spell another @.
    match = None if "=?" in text else _MAILBOX.fullmatch(text)
    return _canonical_host(match[1] or match[2]) if match else None


def links(text: str) -> Iterator[str]:
    """Every link in a text, without the punctuation around it. `www.` stands for `http://www.`."""
    position = 0
    while start := _LINK_START.search(text, position):
        end = _LINK_END.search(text, start.end())
        in_host = end and "/" not in text[start.end() + 2 : end.start()]
        if end and in_host and (user := _USER_PART.match(text, end.start())):
            end = _LINK_END.search(text, user.end())  # It was a user name; the host comes now.
        position = end.start() if end else len(text)
        # In `[a](https://one/)https://two` the first has ended, though a URL could go on like that.
        while (mark := _MAY_END.search(text, start.end(), position)) and (
            following := _LINK_START.search(text, mark.end(), position)
        ):
            yield _link(text[start.start() : following.start()])
            start = following
        yield _link(text[start.start() : position])


def _link(written: str) -> str:
    link = written.rstrip(".,;:!?'*_~)]}|(")
    if link.count("(") > link.count(")") and ")" in written:
        link += ")"
    if link.startswith("//"):
        return "http:" + link
    return "http://" + link if link[:4].lower() == "www." else link
