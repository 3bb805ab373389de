"""Hosts and mail addresses. Whatever two parsers could read differently has no answer."""

import ipaddress
import re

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
