"""Request headers that carry a run's user or context to an HTTP or MCP server."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any
from urllib.parse import quote as percent_encode

from pydantic import AfterValidator

from reachgate.adapters.base import Invocation, Site
from reachgate.adapters.errors import Misconfigured
from reachgate.adapters.headers import check_header_name
from reachgate.adapters.login.declarations import declared_login
from reachgate.base.text import quote
from reachgate.base.values import to_json
from reachgate.policy.references import Reference

MAX_LENGTH = 8000
"""The most characters in one encoded value. Many servers take 8 KB for a header."""
_RESERVED = ("authorization", "proxy-authorization", "cookie", "traceparent", "idempotency-key")
_RESERVED_PREFIXES = ("mcp-", "content-", "accept", "last-event-id")


def _check_names(headers: dict[str, str]) -> dict[str, str]:
    seen: list[str] = []
    for name in headers:
        check_header_name(name)
        if _folded(name) in _RESERVED or _folded(name).startswith(_RESERVED_PREFIXES):
            raise ValueError(f"{quote(name)} has a meaning of its own. Use a name like X-User.")
        check_apart([name], seen)
        seen.append(name)
    return headers


IdentityHeaders = Annotated[dict[str, Reference], AfterValidator(_check_names)]


def check_apart(identity: Iterable[str], others: Iterable[str]) -> None:
    """Raises ValueError if a server could take one of the `others` for an identity header."""
    taken = set(map(_folded, identity))
    for name in others:
        if _folded(name) in taken:
            raise ValueError(f"{quote(name)} is one of the identity_headers. Set it only once.")


def declared(site: Site) -> Mapping[str, str]:
    """The identity headers in a tool's config, as they are written."""
    written: Any = site.tool.config.get("identity_headers")
    return written if isinstance(written, dict) else {}


def references(site: Site) -> Sequence[str]:
    """What a tool needs of a run to tell its server who calls: by these headers, or by a login."""
    login = declared_login(site.tool)
    return [*declared(site).values(), *(["user.id"] if login and login.is_per_user else [])]


def render(headers: Mapping[str, str], invocation: Invocation) -> dict[str, str]:
    """The headers for one call. Raises Misconfigured for a value that cannot be sent.

    A value is percent-encoded UTF-8, so no two texts share a form. A list is joined by commas.
    """
    rendered = {}
    for name, reference in headers.items():
        value = invocation.resolve(reference)
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, dict | list | None) for item in items):
            raise Misconfigured(f"the {reference} of this run is not text, a number or a list.")
        texts = (item if isinstance(item, str) else to_json(item) for item in items)
        rendered[name] = ",".join(percent_encode(text, safe="@:/+|") for text in texts)
        if len(rendered[name]) > MAX_LENGTH:
            raise Misconfigured(
                f"the {reference} of this run is over the {MAX_LENGTH:,} characters of a header."
            )
    return rendered


def _folded(name: str) -> str:
    """A name as servers compare it. CGI, WSGI and PHP also read `_` as `-`."""
    return name.lower().replace("_", "-")
