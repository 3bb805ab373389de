"""The logins part of `Gateway.connect`. Each method uses one route of the server."""

from reachgate.adapters.login.declarations import TokenType
from reachgate.admin.logins import Login, Revocation, checked_token_life, checked_user
from reachgate.client.admin import RemoteHost
from reachgate.client.http import parsed


class RemoteLogins:
    """The methods of `admin.logins.Logins`, which the server calls for this key."""

    def __init__(self, host: RemoteHost) -> None:
        self._request = host.request

    def logins(self, tool: str | None = None, *, user: str | None = None) -> list[Login]:
        return parsed(
            list[Login], self._request("GET", "/logins", tool=tool, user=checked_user(user))
        )

    def start_login(
        self, tool: str, *, user: str | None = None, session: str, redirect_uri: str
    ) -> str:
        body = {**_account(tool, user), "session": session, "redirect_uri": redirect_uri}
        return parsed(str, self._request("POST", "/logins/start", body), "url")

    def finish_login(
        self, tool: str, *, user: str | None = None, session: str, callback_url: str
    ) -> None:
        body = {**_account(tool, user), "session": session, "callback_url": callback_url}
        self._request("POST", "/logins/finish", body)

    def revoke_login(self, tool: str, *, user: str | None = None) -> Revocation:
        return parsed(Revocation, self._request("POST", "/logins/revoke", _account(tool, user)))

    def set_user_token(
        self,
        user: str,
        token: str,
        *,
        type: TokenType = "access_token",
        expires_in: float | str = "1h",
    ) -> None:
        seconds = checked_token_life(user, token, expires_in)
        body = {"user": user, "token": token, "type": type, "expires_in": seconds}
        self._request("POST", "/logins/user-token", body)


def _account(tool: str, user: str | None) -> dict[str, str | None]:
    return {"tool": tool, "user": checked_user(user)}
