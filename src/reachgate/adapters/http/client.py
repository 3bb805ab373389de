"""A tool's server: its fixed URL, its credentials, and which redirects are followed."""

from pathlib import Path
from typing import TYPE_CHECKING

import httpx2

from reachgate.adapters.errors import ToolError, Unreachable
from reachgate.adapters.http.connection import HttpConnection
from reachgate.adapters.http.credentials import Credentials
from reachgate.adapters.http.declarations import SAFE_METHODS, HttpConfig
from reachgate.adapters.http.responses import HttpResponse
from reachgate.adapters.http.templates import Request
from reachgate.base.secrets import Secrets
from reachgate.policy.rules.patterns import glob

if TYPE_CHECKING:
    from reachgate.adapters.login.accounts import Account

MAX_REDIRECTS = 5


class HttpClient:
    def __init__(self, config: HttpConfig, folder: Path, secrets: Secrets) -> None:
        self._config = config
        self._origin = _origin(httpx2.URL(config.url))
        self._other_hosts = [glob(host.lower()) for host in config.redirect_hosts]
        self._connection = HttpConnection(
            folder / Path(config.ca_file).expanduser() if config.ca_file else None
        )
        self.verify = self._connection.verify
        self._credentials = Credentials(config.auth, self._connection, secrets)

    async def send(
        self, request: Request, timeout: float, account: "Account | None" = None
    ) -> HttpResponse:
        """Send a request, follow redirects, and return the last response. Raises `errors`."""
        if account is None:
            return await self._send(request, await self._credentials.header(timeout), timeout)
        token = await account.token()
        for is_last in (False, True):
            reply = await self._send(request, {"Authorization": f"Bearer {token}"}, timeout)
            account.keep_masked()
            had_token = "authorization" in reply.response.request.headers
            if not (had_token and account.is_refusal(reply.response)):
                return reply
            if not is_last:
                token = await account.token_after(token, reply.response)
        raise account.refusal()

    async def _send(
        self, request: Request, auth_header: dict[str, str], timeout: float
    ) -> HttpResponse:
        base = self._config.url
        url = (base.rstrip("/") if request.target.startswith("/") else base) + request.target
        headers = {
            name.lower(): value.strip()
            for part in (self._config.headers, request.headers, auth_header)
            for name, value in part.items()
        }
        for _ in range(MAX_REDIRECTS + 1):
            reply = await self._connection.send(
                request.method, url, headers, request.content, timeout
            )
            if reply.status == 401 and headers and self._credentials.invalidate(auth_header):
                raise Unreachable("the server answered 401 Unauthorized to its OAuth token.")
            following = reply.response.next_request
            if following is None or not self._follows(request, reply, following.url):
                return reply
            url = str(following.url)
            if _origin(following.url) != self._origin:
                # Any header may be a credential. None is sent on later redirects, either.
                headers, request = {}, request._replace(content=None)
        raise ToolError(f"the server redirected more than {MAX_REDIRECTS} times.")

    def _follows(self, request: Request, reply: HttpResponse, to: httpx2.URL) -> bool:
        """Whether to follow a redirect. The rules have not seen its target, so few are."""
        here = reply.response.request.url
        if request.method not in SAFE_METHODS and reply.status not in (307, 308):
            return False
        if to.userinfo or to.scheme not in ("https", here.scheme):
            return False
        if _origin(to) == self._origin:
            return request.follow_redirects or _without_final_slash(to) == _without_final_slash(
                here
            )
        listed = any(matches(to.host) for matches in self._other_hosts)
        return request.follow_redirects and listed and request.method in SAFE_METHODS

    async def close(self) -> None:
        await self._connection.close()


def _origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _without_final_slash(url: httpx2.URL) -> tuple[bytes, bytes]:
    return url.raw_path.partition(b"?")[0].removesuffix(b"/"), url.query
