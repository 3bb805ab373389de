"""A request to the console: who sent it, their language, and helpers that build the response."""

import hashlib
import hmac
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, cached_property, partial
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from reachgate.adapters.login.declarations import declared_login
from reachgate.admin.actor import Actor
from reachgate.admin.approvals.queue import ApprovalQueue, approval_queue
from reachgate.admin.erasure import omits_archived
from reachgate.admin.governance import Governance
from reachgate.admin.keys import ConsoleSessions
from reachgate.admin.models import Period, Publication, RunFilter, Search
from reachgate.admin.queries import time_range
from reachgate.admin.review.reviewers import waiting_for_actor
from reachgate.base.enums import Verdict
from reachgate.base.errors import Misuse, NotPermitted
from reachgate.base.phrases import redact_phrase
from reachgate.base.units import show_timestamp
from reachgate.policy.facts import Suspension
from reachgate.policy.policy import Agent
from reachgate.server.console import filters
from reachgate.server.console.i18n import Language, load_language, negotiate_language
from reachgate.server.console.notices import NOTICE_COOKIE, Notice
from reachgate.server.http.state import AppState

ROOT = "/console"
SESSION_COOKIE = "reachgate_session"
LANGUAGE_COOKIE = "reachgate_language"
NOTICE_SECONDS = 600
"""A banner may have to wait while its reader signs in again."""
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
        finalize=lambda value: filters.escape_hidden(language.words(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # With `newstyle`, the values that fill a message's placeholders are escaped.
    templates.install_gettext_translations(language.translations, newstyle=True)  # type: ignore[attr-defined]
    templates.filters.update(
        filters.FILTERS,
        number=language.number,
        words=language.words,
        recognize=language.recognize,
        error=language.error,
        prose=partial(filters.prose, language),
    )
    return templates


@cache
def asset(name: str) -> tuple[bytes, str]:
    """Return a static file's content, and a hash that identifies this version of it."""
    content = (files(__package__) / "static" / name).read_bytes()
    return content, hashlib.sha256(content).hexdigest()[:12]


def url(*parts: str, **query: object) -> str:
    """Build a console URL. Empty query values are left out."""
    path = "".join(f"/{quote(part, safe='', errors='replace')}" for part in parts)
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return ROOT + path + (f"?{urlencode(given, True, errors='replace')}" if given else "")


def local_address(given: str) -> str:
    """Return the URL if it is inside the console, or else the console's root."""
    inside = given == ROOT or given.startswith((f"{ROOT}/", f"{ROOT}?"))
    return given if inside and given.isprintable() else ROOT


class AnonymousRequest:
    """A request from someone who may not be signed in."""

    def __init__(self, http: Request, state: AppState, form: QueryParams) -> None:
        self.http, self.state, self.form = http, state, form
        self.query = http.query_params
        self.path: Mapping[str, str] = http.path_params
        self.project = state.pipeline.provider.project
        chosen = http.cookies.get(LANGUAGE_COOKIE)
        accepted = http.headers.get("accept-language", "")
        self.language = load_language(negotiate_language(chosen, accepted))
        self.next_notice: Notice | None = None
        """The banner that the response leaves for the next page."""

    @property
    def current_url(self) -> str:
        return self.url_with()

    @property
    def referring_page(self) -> str:
        _, found, rest = self.http.headers.get("referer", "").partition(ROOT)
        return local_address(found + rest)

    @property
    def token(self) -> str:
        """The CSRF token that each form carries. Another site cannot read or compute it."""
        secret = self.http.cookies[SESSION_COOKIE].encode()
        return hmac.digest(secret, b"form", "sha256").hex()

    def require_token(self) -> None:
        if not hmac.compare_digest(self.form.get("token", "").encode(), self.token.encode()):
            raise NotPermitted(
                self.language.gettext("That form is out of date. Load its page again.")
            )

    @cached_property
    def nonce(self) -> str:
        """A random value that tells this page's forms from those of every other page load."""
        return secrets.token_urlsafe(16)

    @cached_property
    def pending_notice(self) -> Notice:
        """The banner in the browser's cookie. It may be for another page, or have no kind."""
        return Notice.decode(self.http.cookies.get(NOTICE_COOKIE, ""))

    @property
    def notice(self) -> Notice | None:
        """This page's banner. A refresh by the script shows none, and so uses none up."""
        notice, http = self.pending_notice, self.http
        is_shown = http.method == "GET" and "x-refresh" not in http.headers
        is_known = notice.kind in self.language.labels["done"]
        return notice if is_shown and is_known and notice.is_for(http.scope["path"]) else None

    def url_with(self, **changes: object) -> str:
        kept: dict[str, object] = {name: self.query.getlist(name) for name in self.query}
        path = self.http.scope["path"].removeprefix(ROOT).split("/")[1:]
        return url(*path, **kept | changes)

    @property
    def sessions(self) -> ConsoleSessions:
        return ConsoleSessions(self.state.deployment, self.project.policy)

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        page = _templates(self.language).get_template(f"{template}.html")
        response = HTMLResponse(page.render(self._template_globals() | values), status)
        if self.notice:
            self.set_cookie(response, NOTICE_COOKIE, "", 0)
        return response

    def describe(self, error: Misuse | str) -> str:
        """An error as the person reads it: in their language, and with no secret."""
        text, mask = str(error), self.state.pipeline.secrets.mask
        # Translating can split a secret, so it is masked first.
        return self.language.error(redact_phrase(text, mask.text))

    def redirect(self, address: str) -> Response:
        return RedirectResponse(address, 303)

    def done(self, kind: str, address: str, subject: str = "") -> Response:
        """Answer a form: go to a page that says, once, what it did. See `Notice`."""
        response, self.next_notice = self.redirect(address), Notice(kind, address, subject)
        self.set_cookie(response, NOTICE_COOKIE, self.next_notice.encode(), NOTICE_SECONDS)
        return response

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        """Set a cookie. It is SameSite=Lax, so that links from chat messages keep the session."""
        secure = self.state.url(self.http.scope).startswith("https:")
        response.set_cookie(
            name, value, seconds, path=ROOT, secure=secure, httponly=True, samesite="lax"
        )

    def _template_globals(self) -> dict[str, Any]:
        style = url("static", "console.css", v=asset("console.css")[1])
        return {
            "request": self,
            "language": self.language,
            "url": url,
            "style": style,
            "script": url("static", "console.js", v=asset("console.js")[1]),
            "viewer": None,
        }


class SignedInRequest(AnonymousRequest):
    """A request from a person who is signed in."""

    def __init__(self, anonymous: AnonymousRequest, actor: Actor, now: datetime) -> None:
        super().__init__(anonymous.http, anonymous.state, anonymous.form)
        self.actor, self.governance = actor, Governance(actor)
        self.project, self.policy = actor.project, actor.policy
        self.viewer, self.now = actor.identity.name, now

    @cached_property
    def own_agents(self) -> dict[str, Agent]:
        return {id: self.policy.agents[id] for id in self.actor.own_agents}

    @cached_property
    def approval_queue(self) -> ApprovalQueue:
        return approval_queue(self.actor)

    @cached_property
    def waiting_revisions(self) -> list[Publication]:
        return waiting_for_actor(self.actor)

    @cached_property
    def global_suspension(self) -> Suspension | None:
        """The suspension of everything, which every operator's page shows."""
        current = self.governance.suspensions() if self.actor.has_role else ()
        return next((each for each in current if each.scope == "everything"), None)

    @cached_property
    def is_operator(self) -> bool:
        """Whether the person owns or audits anything. Others need only their own requests."""
        actor = self.actor
        return actor.has_role and bool(actor.sees_all or self.own_agents or actor.own_operations)

    @property
    def has_logins(self) -> bool:
        return any(map(declared_login, self.policy.declarations.tools.values()))

    @property
    def zone(self) -> tzinfo:
        return self.policy.zone

    @property
    def search(self) -> Search:
        verdict = next((v for v in Verdict if v == self.query.get("verdict")), None)
        text = self.query.get("q", "").strip()[:MAX_SEARCH_LENGTH]
        user, entry = (self.query.get(name, "").strip() for name in ("user", "context"))
        only = RunFilter.parse(user or None, [entry] if entry else [])
        agent, run = (self.query.get(name, "") for name in ("agent", "run"))
        return Search(text, agent, verdict, only, self.period, run)

    @cached_property
    def period(self) -> Period:
        """The time range of a list. Each end is a time, a date, or how long ago."""
        since, until = (self.query.get(name, "").strip() or None for name in ("since", "until"))
        return Period(*time_range(since, until, self.zone))

    def omits_archived(self, period: Period) -> bool:
        return omits_archived(self.actor, period.since)

    def calls_url(self, period: Period | None = None, **filters: object) -> str:
        """The list of exactly the calls that were counted."""
        ends = period._asdict().items() if period else ()
        return url("calls", **filters, **{name: end and show_timestamp(end) for name, end in ends})

    def field_time(self, timestamp: datetime | None, *, round_up: bool = False) -> str:
        """Format a time for a `datetime-local` field, in whole seconds."""
        if timestamp is None:
            return ""
        timestamp += timedelta(microseconds=999_999 if round_up else 0)
        return timestamp.astimezone(self.zone).replace(tzinfo=None).isoformat(timespec="seconds")

    @property
    def required_reason(self) -> str:
        """The form's reason. Raises Misuse if it has only spaces or invisible characters."""
        reason = self.form.get("reason", "")
        if not any(not (each.isspace() or filters.contains_hidden(each)) for each in reason):
            raise Misuse(self.language.gettext("Give a reason. Spaces alone do not count."))
        return reason

    def query_int(self, name: str) -> int:
        """Return a query parameter as a whole number, or 0 if it is not one."""
        given = self.query.get(name, "")
        return int(given) if given.isascii() and given.isdigit() and len(given) < 18 else 0

    def paginate(self, items: list[Any], size: int = PAGE_SIZE, name: str = "page") -> "Paginator":
        return Paginator(self, items, size, name)

    def format_time(self, timestamp: datetime, *skeletons: str) -> str:
        """Format a time in the project's time zone, with one part for each CLDR skeleton."""
        local = timestamp.astimezone(self.zone)
        return " ".join(self.language.time(local, skeleton) for skeleton in skeletons)

    def exact_time(self, timestamp: datetime) -> str:
        return f"{self.format_time(timestamp, 'yMMMd', 'Hms')} {timestamp.astimezone(self.zone):%Z}"

    def relative_time(self, timestamp: datetime) -> str:
        seconds = (timestamp.astimezone(UTC) - self.now).total_seconds()
        if abs(seconds) > MAX_RELATIVE_SECONDS:
            return self.format_time(timestamp, "yMMMd")
        return self.language.relative_time(seconds)

    def _template_globals(self) -> dict[str, Any]:
        return super()._template_globals() | {"viewer": self.viewer, "actor": self.actor}


class Paginator:
    """One page of a list that is all in memory, such as the project's operations."""

    def __init__(self, request: SignedInRequest, items: list[Any], size: int, name: str) -> None:
        number = min(request.query_int(name), max(0, len(items) - 1) // size)
        self.items = items[number * size : (number + 1) * size]
        self.first, self.total = number * size + 1, len(items)
        self.last = number * size + len(self.items)
        self.previous = request.url_with(**{name: number - 1}) if number else None
        self.next = request.url_with(**{name: number + 1}) if self.last < self.total else None
