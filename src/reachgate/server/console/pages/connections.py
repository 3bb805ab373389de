"""The page that lists connected tools, and disconnects them."""

from fastapi import Response

from reachgate.admin.logins import Logins
from reachgate.server.console.request import SignedInRequest, url
from reachgate.server.console.routing import Pages

pages = Pages(for_users=True, queue="connect")


@pages.get("/connections")
def listing(request: SignedInRequest) -> Response:
    logins, wanted = Logins(request.actor), request.search.text.casefold()
    found = logins.logins()
    own = [each for each in found if each.user == request.viewer]
    others = [
        each
        for each in found
        if each.user != request.viewer and wanted in f"{each.tool} {each.user or ''}".casefold()
    ]
    connected = {
        each.tool
        for each in found
        if each.state == "connected" and each.user in (None, request.viewer)
    }
    return request.render(
        "connections",
        own=own,
        others=request.paginate(others),
        connectable=[tool for tool in logins.connectable() if tool not in connected],
        manages=logins.manages,
    )


@pages.post("/connections/revoke")
def revoke(request: SignedInRequest) -> Response:
    tool, user = request.form.get("tool", ""), request.form.get("user")
    is_ended = Logins(request.actor).revoke_login(tool, user=user).at_provider
    return request.done("disconnected" if is_ended else "disconnected_here", url("connections"))
