"""A tool's authentication header, and the OAuth token that it may hold."""

import asyncio
import base64
import math
import time
from typing import Any
from urllib.parse import quote_plus, urlencode

from reachgate.adapters.errors import Interrupted, Misconfigured, ToolError, Unreachable
from reachgate.adapters.http.connection import HttpConnection
from reachgate.adapters.http.declarations import FORM, Auth
from reachgate.base.secrets import Secrets

RENEW_EARLY_SECONDS = 30


class Credentials:
    def __init__(self, auth: Auth | None, connection: HttpConnection, secrets: Secrets) -> None:
        self._auth = auth
        self._connection = connection
        self._secrets = secrets
        self._header: dict[str, str] = {}
        self._expires_at = math.inf
        self._renewing = asyncio.Lock()
        if auth is None:
            return
        if auth.type == "oauth":
            self._expires_at = -math.inf
        elif auth.type == "basic":
            self._header = self._basic(auth.user, auth.password)
        elif not (token := auth.token.strip()):
            raise Misconfigured("its token is empty")
        else:
            secrets.add(token)
            bearer = auth.type == "bearer"
            self._header = {"Authorization": f"Bearer {token}"} if bearer else {auth.name: token}

    async def header(self, timeout: float) -> dict[str, str]:
        """The authentication header. Concurrent calls share one request for a new token."""
        async with self._renewing:
            if self._auth and time.monotonic() >= self._expires_at:
                await self._renew(self._auth, timeout)
        return self._header

    def invalidate(self, header: dict[str, str]) -> bool:
        """Drop a token that the server rejected, and say whether a new one may help."""
        if self._auth is None or self._auth.type != "oauth":
            return False
        if header is self._header:
            self._expires_at = -math.inf
        return True

    def _basic(self, user: str, password: str) -> dict[str, str]:
        encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
        self._secrets.add(encoded, encoded.rstrip("="))
        return {"Authorization": f"Basic {encoded}"}

    async def _renew(self, auth: Auth, timeout: float) -> None:
        """Get a new token (RFC 6749, section 4.4). If this fails, the call was not sent."""
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(timeout / 2):
                granted = await self._request_token(auth, timeout)
        except TimeoutError:
            raise Unreachable("no OAuth token: the server did not answer in time.") from None
        except ToolError as error:
            is_temporary = isinstance(error, Interrupted | Unreachable)
            kind = Unreachable if is_temporary else Misconfigured
            raise kind(f"no OAuth token: {error}", retry_after=error.retry_after) from None
        token = granted.get("access_token") if isinstance(granted, dict) else None
        if not token or not isinstance(token, str):
            raise Misconfigured("no OAuth token: the answer has no access_token")
        self._secrets.add(token)
        self._header = {"Authorization": f"Bearer {token}"}
        try:
            lifetime = float(granted["expires_in"])
        except (KeyError, TypeError, ValueError):
            lifetime = math.inf  # It is used until the server refuses it.
        self._expires_at = asked_at + lifetime - min(RENEW_EARLY_SECONDS, lifetime / 2)

    async def _request_token(self, auth: Auth, timeout: float) -> Any:
        form = {
            "grant_type": "client_credentials",
            "scope": " ".join(auth.scope),
            "audience": auth.audience,
        }
        headers = {"Content-Type": FORM}
        if auth.send_in == "body":
            form |= {"client_id": auth.client_id, "client_secret": auth.client_secret}
        else:
            headers |= self._basic(quote_plus(auth.client_id), quote_plus(auth.client_secret))
        content = urlencode({key: value for key, value in form.items() if value}).encode()
        reply = await self._connection.send("POST", auth.token_url, headers, content, timeout)
        if error := reply.failure():
            raise error
        return reply.value()
