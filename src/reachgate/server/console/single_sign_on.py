"""Signing in to the console with the company's OpenID provider."""

import logging
import secrets
from urllib.parse import quote, unquote

from anyio import from_thread
from fastapi import Response

from reachgate.admin.logins import keep_verified_token
from reachgate.base.errors import NotFound
from reachgate.base.phrases import phrase
from reachgate.policy.declarations.server import SignInSpec
from reachgate.server.auth.claims import person_of
from reachgate.server.auth.provider import OpenIdProvider, SignInAttempt, refusal
from reachgate.server.console.request import ROOT, AnonymousRequest, local_address, url
from reachgate.server.console.routing import Pages
from reachgate.server.console.sign_in import enter, refuse
from reachgate.server.http.errors import Rejection, Unauthenticated

log = logging.getLogger("reachgate")

ATTEMPT_SECONDS = 600
_MAX_ADDRESS_LENGTH = 2000
"""Browsers drop a cookie of over 4 KB."""

pages = Pages(public=True, queue="provider")


@pages.get("/sign-in/start")
def start(request: AnonymousRequest) -> Response:
    """Send the browser to the provider."""
    spec, attempt = _spec(request), _attempt(request, secrets.token_urlsafe(32))
    try:
        address = from_thread.run(_provider(request, spec).authorization_url, attempt)
    except Rejection as error:
        return _fail(request, error)
    response, wanted = request.redirect(address), quote(request.query.get("next", ROOT), safe="")
    value = f"{attempt.secret}.{wanted if len(wanted) <= _MAX_ADDRESS_LENGTH else ''}"
    request.set_cookie(response, _cookie(attempt.value("state")), value, ATTEMPT_SECONDS)
    return response


@pages.get("/sign-in/callback")
def callback(request: AnonymousRequest) -> Response:
    """Finish a sign-in. Only the browser that began it gets a session."""
    spec, state = _spec(request), request.query.get("state", "")
    secret, _, wanted = request.http.cookies.get(_cookie(state), "").partition(".")
    attempt = _attempt(request, secret)
    if not secret or not secrets.compare_digest(state.encode(), attempt.value("state").encode()):
        return refuse(request, "state")
    try:
        session = _sign_in(request, spec, attempt)
        response = enter(request, session, local_address(unquote(wanted)), spec.session_life)
    except Rejection as error:
        response = _fail(request, error)
    request.set_cookie(response, _cookie(state), "", 0)
    return response


def _sign_in(request: AnonymousRequest, spec: SignInSpec, attempt: SignInAttempt) -> str:
    """Return the secret of a new session."""
    query, provider = request.query, _provider(request, spec)
    if query.get("iss", provider.spec.issuer) != provider.spec.issuer:  # RFC 9207
        raise Unauthenticated(phrase("The answer is from another provider."))
    if not query.get("code"):
        raise refusal(query.get("error", "with no code"), query.get("error_description"))
    id_token, payload = from_thread.run(provider.redeem, attempt, query["code"])
    deployment, policy = request.state.deployment, request.project.policy
    name, claims = person_of(policy.people, spec, payload)
    end = float(payload["exp"])
    from_thread.run(keep_verified_token, deployment, policy, name, id_token, end, "id_token")
    return request.sessions.sign_in_by_provider(name, claims, spec.session_life)


def _spec(request: AnonymousRequest) -> SignInSpec:
    if (spec := request.project.policy.settings.server.sign_in) is None:
        raise NotFound(request.language.gettext("There is no such page."))
    return spec


def _provider(request: AnonymousRequest, spec: SignInSpec) -> OpenIdProvider:
    return request.state.identities.tokens.provider(spec)


def _attempt(request: AnonymousRequest, secret: str) -> SignInAttempt:
    return SignInAttempt(secret, request.state.url(request.http.scope) + url("sign-in", "callback"))


def _cookie(state: str) -> str:
    """Each attempt has its own cookie, so that two tabs can sign in at once."""
    return f"reachgate_attempt_{state[:8]}"


def _fail(request: AnonymousRequest, error: Rejection) -> Response:
    mask = request.state.pipeline.secrets.mask
    log.warning("A sign-in failed: %s", mask.text(error.detail))
    detail = mask.text(request.language.words(error.detail))
    if isinstance(error, Unauthenticated):
        return refuse(request, "refused", detail)
    return refuse(request, "unavailable", detail, 503)
