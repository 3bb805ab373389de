"""One request and its size-limited response. Each error says whether the request was sent."""

import logging
import ssl
from collections.abc import Mapping
from contextvars import ContextVar
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path

import httpx2

from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.adapters.errors import Interrupted, Misconfigured, Unreachable
from reachgate.adapters.http.responses import HttpResponse
from reachgate.adapters.network import NEVER_SENT
from reachgate.base.text import N_

MAX_CONNECT_SECONDS = 10
MAX_ERROR_BYTES = 256 * 1024


# httpx2 logs each URL, and ours can hold a secret. The host program's own requests still log.
_sending = ContextVar("sending", default=False)
logging.getLogger("httpx2").addFilter(lambda record: not _sending.get())


class HttpConnection:
    def __init__(self, ca_file: Path | None) -> None:
        try:
            self.verify = ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as error:
            raise Misconfigured(f"its ca_file cannot be used: {error.strerror}") from None
        self._client = httpx2.AsyncClient(
            verify=self.verify,
            headers={"User-Agent": "reachgate", "Accept": "application/json, */*;q=0.8"},
            # No cookies: all agents share the client, and must not get each other's.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            # Close idle connections before servers do (often 5 s), or a write may be `unknown`.
            limits=httpx2.Limits(max_connections=100, keepalive_expiry=4),
        )

    async def send(
        self,
        method: str,
        url: str | httpx2.URL,
        headers: Mapping[str, str],
        content: bytes | None,
        timeout: float,
    ) -> HttpResponse:
        """Send one request. Connecting times out first, so an unsent write is never `unknown`."""
        connect_seconds = min(MAX_CONNECT_SECONDS, timeout / 4)
        sending = _sending.set(True)
        try:
            request = self._client.build_request(
                method,
                url,
                headers=[(name.encode(), value.encode()) for name, value in headers.items()],
                content=content,
                timeout=httpx2.Timeout(None, connect=connect_seconds, pool=connect_seconds),
            )
            response = await self._client.send(request, stream=True)
            try:
                return HttpResponse(response, await _read(response))
            finally:
                await response.aclose()
        except httpx2.InvalidURL as error:
            raise Misconfigured(f"the request cannot be sent: {error}") from None
        except httpx2.LocalProtocolError:
            raise Misconfigured("a header in its config is not one line of text") from None
        except NEVER_SENT as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Misconfigured(
                    N_("the server's certificate is not trusted: %(error)s") % {"error": error}
                ) from None
            raise Unreachable(
                N_("the server cannot be reached: %(error)s.") % {"error": _cause(error)}
            ) from None
        except httpx2.RequestError as error:
            raise Interrupted(f"no whole answer came: {_cause(error)}.") from None
        finally:
            _sending.reset(sending)

    async def close(self) -> None:
        await self._client.aclose()


async def _read(response: httpx2.Response) -> bytes | None:
    """Read a body, or None past the limit. httpx2 decompresses only 1 MiB at a time."""
    limit = MAX_RESULT_BYTES if response.is_success else MAX_ERROR_BYTES
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > limit:
            return None
    return bytes(content)


def _cause(error: Exception) -> str:
    return str(error).rstrip(".") or type(error).__name__
