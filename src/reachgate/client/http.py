"""Requests to a server, and its errors as the exceptions that an embedded gateway raises."""

import contextlib
import dataclasses
import functools
import os
import ssl
import urllib.parse
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

import httpx2
import pydantic_core
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from pydantic import TypeAdapter, ValidationError

from reachgate.adapters.network import NEVER_SENT
from reachgate.base.errors import Misuse, NotFound, NotPermitted, StoreUnavailable
from reachgate.base.forks import reset_after_fork
from reachgate.gateway.runtime.nesting import outer_call_header
from reachgate.project.problems import Problem, ProjectError

T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)
_CONNECT_SECONDS = 5


class Unanswered(StoreUnavailable):
    """A request got no answer from the gateway itself."""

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
    """Percent-encode text for a header, or for one segment of a path."""
    return urllib.parse.quote(text, safe="", errors="replace").replace(".", "%2E")


def parsed(kind: type[T], answer: Any, field: str | None = None) -> T:
    """The server's answer, or one field of it, as a value of that type. Raises Unanswered."""
    try:
        value: T = _in_utc(_adapter(kind).validate_python(answer[field] if field else answer))
    except (ValidationError, KeyError, TypeError):
        cause = "that address sent an answer that this version of reachgate cannot read"
        raise Unanswered(cause, may_have_arrived=True) from None
    return value


def _in_utc(value: Any) -> Any:
    """A record or a list of them, with `datetime.UTC` in its times in place of pydantic's zone."""
    if isinstance(value, list):
        return [_in_utc(item) for item in value]
    if is_tuple := hasattr(value, "_fields"):
        fields = value._asdict()
    elif dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        return value
    times = {name: at.astimezone(UTC) for name, at in fields.items() if isinstance(at, datetime)}
    if not times:
        return value
    return value._replace(**times) if is_tuple else dataclasses.replace(value, **times)


class ApiClient:
    """The HTTP client for a server's /api/v1. It raises only this package's errors."""

    def __init__(
        self, url: str, key: str, timeout: float, ca: str | os.PathLike[str] | None
    ) -> None:
        try:
            address = httpx2.URL(url)
        except (httpx2.InvalidURL, TypeError, ValueError):
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise Misuse("A server's address is like https://gate.example, with no password in it.")
        key = key.strip().removeprefix("\ufeff") if isinstance(key, str) else ""
        if not (key and key.isascii() and key.isprintable()):
            raise Misuse("That is not a key. Make one with: reachgate key create --agent ID")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise Misuse("`timeout` must be a positive number of seconds.")
        try:
            verify = ssl.create_default_context(cafile=ca) if ca else True
        except (OSError, TypeError, ValueError) as error:
            raise Misuse(f"`ca` must be a PEM file of certificates: {error}") from None
        self._new_client = functools.partial(
            httpx2.AsyncClient,
            base_url=f"{str(url).rstrip('/')}/api/v1",
            headers={
                "Authorization": f"Bearer {key}",
                "Content-Type": "application/json",
                "X-Reach-Integers": "number",
            },
            timeout=httpx2.Timeout(timeout, connect=_CONNECT_SECONDS),
            verify=verify,
            # A proxy named in the environment is for other machines, and must not get the key.
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),
        )
        self._address = address.netloc.decode()
        try:
            self._client = self._new_client()
        except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
            # The error's text is left out, as a proxy's address can hold a password.
            raise Misuse(
                f"The environment's proxy or TLS settings cannot be used ({type(error).__name__})."
            ) from None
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
        """Send JSON values or bytes. With `has_outcome`, a refused call is returned, not raised."""
        try:
            content = body if isinstance(body, bytes | None) else pydantic_core.to_json(body)
        except pydantic_core.PydanticSerializationError as error:
            raise Misuse(f"What was given cannot be written as JSON: {error}") from None
        encoded = {
            name: escaped(text) for name, text in (headers or {}).items() if text is not None
        }
        TraceContextTextMapPropagator().inject(encoded)
        try:
            request = self._client.build_request(
                method,
                path,
                content=content,
                params={name: value for name, value in (query or {}).items() if value is not None},
                headers=encoded,
            )
        except (httpx2.InvalidURL, TypeError, ValueError) as error:
            raise Misuse(f"The request cannot be sent: {error}") from None
        try:
            with outer_call_header() as header:
                request.headers.update(header)
                response = await self._client.send(request)
        except httpx2.RequestError as error:
            cause = f"{self._address} gave no answer ({str(error) or type(error).__name__})"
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
        if code == 422 and "problems" in fields:
            raise ProjectError(parsed(list[Problem], fields, "problems"))
        if "detail" in fields and (response.is_client_error or code == 503):
            raise _ERRORS.get(code, Misuse)(fields["detail"])
        # A proxy's page, or the server's own failure. Only a refusal shows that nothing ran.
        cause = f"{self._address} answered {code} {response.reason_phrase}"
        raise Unanswered(cause, may_have_arrived=not 300 <= code < 500)

    async def close(self) -> None:
        await self._client.aclose()
