"""The logins part of `Gateway.connect`. Each method uses one route of the server."""

from reachgate.adapters.login.declarations import TokenType
from reachgate.admin.logins import Login, Revocation
from reachgate.client.admin import RemoteHost
from reachgate.client.http import parsed


class RemoteLogins:
    """The methods of `admin.logins.Logins`, which the server calls for this key."""

    def __init__(self, host: RemoteHost) -> None:
        self._request = host.request

    def logins(self, tool: str | None = None, *, user: str | None = None) -> list[Login]:
        return parsed(list[Login], self._request("GET", "/logins", tool=tool, user=user))

    def start_login(
        self, tool: str, *, user: str | None = None, session: str, redirect_uri: str
    ) -> str:
        body = {"tool": tool, "user": user, "session": session, "redirect_uri": redirect_uri}
        return parsed(str, self._request("POST", "/logins/start", body), "url")

    def finish_login(
        self, tool: str, *, user: str | None = None, session: str, callback_url: str
    ) -> None:
        body = {"tool": tool, "user": user, "session": session, "callback_url": callback_url}
        self._request("POST", "/logins/finish", body)

    def revoke_login(self, tool: str, *, user: str | None = None) -> Revocation:
        body = {"tool": tool, "user": user}
        return parsed(Revocation, self._request("POST", "/logins/revoke", body))

    def set_user_token(
        self,
        user: str,
        token: str,
        *,
        type: TokenType = "access_token",
        expires_in: float | str = "1h",
    ) -> None:
        body = {"user": user, "token": token, "type": type, "expires_in": expires_in}
        self._request("POST", "/logins/user-token", body)
