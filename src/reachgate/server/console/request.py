"""One request to the console: who asks, in which language, and how to answer them."""

import hashlib
import hmac
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime, tzinfo
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from reachgate.base.enums import Verdict
from reachgate.server.console import showing
from reachgate.server.console.i18n import Language, load_language, negotiate_language
from reachgate.server.console.queries import ConsoleQueries
from reachgate.server.http.state import AppState
from reachgate.store.browsing import Search
from reachgate.store.engine.transaction import Transaction

ROOT = "/console"
SESSION_COOKIE = "reachgate_session"
LANGUAGE_COOKIE = "reachgate_language"
PAGE_SIZE = 25
MAX_SEARCH_LENGTH = 200
MAX_RELATIVE_SECONDS = 60 * 86400
"""A time that is further from now than this is shown as a date."""


@cache
def _templates(language: Language) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        extensions=["jinja2.ext.i18n"],
        autoescape=True,
        finalize=showing.harmless,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # With `newstyle`, the values that fill a message's placeholders are escaped.
    templates.install_gettext_translations(language.translations, newstyle=True)  # type: ignore[attr-defined]
    templates.filters.update(showing.FILTERS, number=language.number)
    return templates


@cache
def asset(name: str) -> tuple[bytes, str]:
    """Its content, and a name for that version of it."""
    content = (files(__package__) / "static" / name).read_bytes()
    return content, hashlib.sha256(content).hexdigest()[:12]


def url(*parts: str, **query: object) -> str:
    """An address in the console. Empty values are left out."""
    path = "".join(f"/{quote(part, safe='', errors='replace')}" for part in parts)
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return ROOT + path + (f"?{urlencode(given, True, errors='replace')}" if given else "")


class AnonymousRequest:
    """A visit by someone who need not be signed in."""

    def __init__(self, request: Request, served: AppState, form: QueryParams) -> None:
        self.request, self.served, self.form = request, served, form
        self.query = request.query_params
        self.path: Mapping[str, str] = request.path_params
        self.policy = served.pipeline.source.project.policy
        chosen = request.cookies.get(LANGUAGE_COOKIE)
        accepted = request.headers.get("accept-language", "")
        self.language = load_language(negotiate_language(chosen, accepted))

    @property
    def here(self) -> str:
        """This page's own address, less the note of what was just done."""
        return self.varied()

    def varied(self, **changes: object) -> str:
        kept: dict[str, object] = {name: self.query.getlist(name) for name in self.query}
        path = self.request.scope["path"].removeprefix(ROOT).split("/")[1:]
        return url(*path, **kept | {"done": None} | changes)

    def read(self) -> AbstractContextManager[Transaction]:
        return self.served.pipeline.store.read()

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        page = _templates(self.language).get_template(f"{template}.html")
        return HTMLResponse(page.render(self._shared() | values), status)

    def redirect(self, address: str) -> Response:
        return RedirectResponse(address, 303)

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        """Lax, so that a link in a chat message finds its reader signed in."""
        secure = self.served.url(self.request.scope).startswith("https:")
        response.set_cookie(
            name, value, seconds, path=ROOT, secure=secure, httponly=True, samesite="lax"
        )

    def _shared(self) -> dict[str, Any]:
        style = url("static", "console.css", v=asset("console.css")[1])
        return {"visit": self, "language": self.language, "url": url, "style": style, "me": None}


class SignedInRequest(AnonymousRequest):
    """A visit by a person who is signed in."""

    def __init__(self, stranger: AnonymousRequest, access: ConsoleQueries, now: datetime) -> None:
        super().__init__(stranger.request, stranger.served, stranger.form)
        self.access, self.gateway, self.policy = access, access.gateway, access.policy
        self.me, self.now = access.identity.name, now

    @property
    def zone(self) -> tzinfo:
        return self.policy.zone

    @property
    def token(self) -> str:
        """Each form carries it. Another site can neither read it nor work it out."""
        secret = self.request.cookies[SESSION_COOKIE].encode()
        return hmac.digest(secret, b"form", "sha256").hex()

    @property
    def search(self) -> Search:
        verdict = next((v for v in Verdict if v == self.query.get("verdict")), None)
        text = self.query.get("q", "").strip()[:MAX_SEARCH_LENGTH]
        return Search(text, self.query.get("agent", ""), verdict)

    def number(self, name: str) -> int:
        """From the query. Anything but a whole number counts as 0."""
        given = self.query.get(name, "")
        return int(given) if given.isascii() and given.isdigit() and len(given) < 18 else 0

    def leaf(self, items: list[Any], size: int = PAGE_SIZE, name: str = "page") -> "Paginator":
        return Paginator(self, items, size, name)

    def local(self, timestamp: datetime, *skeletons: str) -> str:
        """Format a time in the project's time zone, with one part for each CLDR skeleton."""
        local = timestamp.astimezone(self.zone)
        return " ".join(self.language.time(local, skeleton) for skeleton in skeletons)

    def exact_time(self, timestamp: datetime) -> str:
        return f"{self.local(timestamp, 'yMMMd', 'Hms')} {timestamp.astimezone(self.zone):%Z}"

    def relative(self, timestamp: datetime) -> str:
        seconds = (timestamp.astimezone(UTC) - self.now).total_seconds()
        if abs(seconds) > MAX_RELATIVE_SECONDS:
            return self.local(timestamp, "yMMMd")
        return self.language.relative_time(seconds)

    def _shared(self) -> dict[str, Any]:
        return super()._shared() | {"me": self.me, "access": self.access}


class Paginator:
    """One page of a list that is held whole, such as the project's operations."""

    def __init__(self, visit: SignedInRequest, items: list[Any], size: int, name: str) -> None:
        number = min(visit.number(name), max(0, len(items) - 1) // size)
        self.items = items[number * size : (number + 1) * size]
        self.first, self.total = number * size + 1, len(items)
        self.last = number * size + len(self.items)
        self.previous = visit.varied(**{name: number - 1}) if number else None
        self.next = visit.varied(**{name: number + 1}) if self.last < self.total else None
