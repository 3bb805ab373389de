"""The page at which a person connects a tool. The console's session says who they are."""

from fastapi import Response

from reachgate.admin.logins import Logins
from reachgate.server.console.request import SignedInRequest, url
from reachgate.server.console.routing import Pages

pages = Pages(for_users=True, queue="connect")


def _account(request: SignedInRequest) -> tuple[Logins, str, str | None]:
    """The tool and the user. A link's `user` only tells a forwarded link apart, to refuse it."""
    logins, tool = Logins(request.actor), request.path["tool"]
    user = request.query.get("user", request.viewer) if logins.login_of(tool).is_per_user else None
    logins.require_connecting(tool, user)
    return logins, tool, user


@pages.get("/connect/{tool}")
def show(request: SignedInRequest) -> Response:
    logins, tool, user = _account(request)
    states = [each.state for each in logins.logins(tool, user=user) if each.user == user]
    return request.render("connect", tool=tool, user=user, states=states, provider=None)


@pages.post("/connect/{tool}")
def start(request: SignedInRequest) -> Response:
    logins, tool, user = _account(request)
    back = request.state.url(request.http.scope) + url("connect", tool, "callback")
    provider = logins.start_login(tool, user=user, session=request.token, redirect_uri=back)
    response = request.render("connect", tool=tool, user=user, states=[], provider=provider)
    response.headers["Refresh"] = f"0; url={provider}"  # The CSP stops a form's redirect elsewhere.
    return response


@pages.get("/connect/{tool}/callback")
@pages.get("/connect/{tool}/callback/{issuer}")
def finish(request: SignedInRequest) -> Response:
    logins, tool, user = _account(request)
    callback = request.state.url(request.http.scope) + request.current_url
    logins.finish_login(tool, user=user, session=request.token, callback_url=callback)
    return request.redirect(url("connect", tool))


@pages.post("/connect/{tool}/revoke")
def revoke(request: SignedInRequest) -> Response:
    logins, tool, user = _account(request)
    logins.revoke_login(tool, user=user)
    return request.redirect(url("connect", tool))
