"""Requests to a server, and its answers as the exceptions that a local gateway would raise."""

import contextlib
import functools
import os
import ssl
import urllib.parse
from collections.abc import Mapping
from typing import Any

import httpx2
import pydantic_core
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from reachgate.adapters.network import NEVER_SENT
from reachgate.base.errors import Misuse, NotFound, NotPermitted, StoreUnavailable
from reachgate.base.forks import reset_after_fork

_CONNECT_SECONDS = 5


class Unanswered(StoreUnavailable):
    """No answer came from the gateway itself."""

    def __init__(self, cause: str, *, may_have_arrived: bool) -> None:
        super().__init__(cause)
        self.may_have_arrived = may_have_arrived


class Throttled(StoreUnavailable):
    """The key has asked for too much at once."""


class WrongKey(NotPermitted):
    """The key is unknown, expired or revoked."""


class RequestTooLarge(Misuse):
    """The request is over one of the server's limits of size."""


_ERRORS: dict[int, type[Exception]] = {
    401: WrongKey,
    403: NotPermitted,
    404: NotFound,
    408: StoreUnavailable,
    413: RequestTooLarge,
    429: Throttled,
    431: RequestTooLarge,
    503: StoreUnavailable,
}


def escaped(text: str) -> str:
    """For a header, or one segment of a path."""
    return urllib.parse.quote(text, safe="", errors="replace").replace(".", "%2E")


class ApiClient:
    def __init__(
        self, url: str, key: str, timeout: float, ca: str | os.PathLike[str] | None
    ) -> None:
        try:
            address = httpx2.URL(url)
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise Misuse("A server's address is like https://gate.example, with no password in it.")
        key = (key or "").strip().removeprefix("\ufeff")
        if not (key and key.isascii() and key.isprintable()):
            raise Misuse("That is not a key. Make one with: reachgate key create --agent ID")
        self._new_client = functools.partial(
            httpx2.AsyncClient,
            base_url=f"{url.rstrip('/')}/api/v1",
            headers={"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
            timeout=httpx2.Timeout(timeout, connect=_CONNECT_SECONDS),
            verify=ssl.create_default_context(cafile=ca) if ca else True,
            # A proxy named in the environment is for other machines, and must not get the key.
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),
        )
        self._place = address.netloc.decode()
        self._client = self._new_client()
        reset_after_fork(self, ApiClient._after_fork)

    def _after_fork(self) -> None:
        self._client = self._new_client()  # On a shared connection, answers would be mixed up.

    async def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str | None] | None = None,
        has_outcome: bool = False,
    ) -> Any:
        """`body` is JSON values, or bytes. With `has_outcome`, a refused call is an answer too."""
        try:
            content = body if isinstance(body, bytes | None) else pydantic_core.to_json(body)
        except pydantic_core.PydanticSerializationError as error:
            raise Misuse(f"What was given cannot be written as JSON: {error}") from None
        said = {name: escaped(text) for name, text in (headers or {}).items() if text is not None}
        TraceContextTextMapPropagator().inject(said)
        try:
            response = await self._client.request(
                method,
                path,
                content=content,
                params={name: value for name, value in (query or {}).items() if value is not None},
                headers=said,
            )
        except httpx2.RequestError as error:
            cause = f"{self._place} gave no answer ({str(error) or type(error).__name__})"
            raise Unanswered(cause, may_have_arrived=not isinstance(error, NEVER_SENT)) from None
        return self._read(response, has_outcome)

    def _read(self, response: httpx2.Response, has_outcome: bool) -> Any:
        code, answer = response.status_code, None
        with contextlib.suppress(ValueError):
            answer = pydantic_core.from_json(response.content)
        fields = answer if isinstance(answer, dict) else {}
        if has_outcome and "request_id" in fields:
            return answer
        if code == 204 or (response.is_success and answer is not None and not has_outcome):
            return answer
        if "detail" in fields and (response.is_client_error or code == 503):
            raise _ERRORS.get(code, Misuse)(fields["detail"])
        # A proxy's page, or the server's own failure. Only a refusal shows that nothing ran.
        cause = f"{self._place} answered {code} {response.reason_phrase}"
        raise Unanswered(cause, may_have_arrived=not 300 <= code < 500)

    async def close(self) -> None:
        await self._client.aclose()
