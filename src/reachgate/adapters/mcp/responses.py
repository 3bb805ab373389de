"""Checks of a server's HTTP responses: an error for each status, and limits on the body."""

from collections.abc import AsyncIterator

import httpx2
from mcp import types

from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.adapters.errors import (
    AsksForLogin,
    Interrupted,
    Misconfigured,
    ToolError,
    Unreachable,
)
from reachgate.adapters.mcp.call import ErrorResponse
from reachgate.adapters.mcp.pipes import parse
from reachgate.adapters.mcp.repair import repaired
from reachgate.adapters.network import NEVER_SENT
from reachgate.base.text import N_

_TOO_LARGE = f"it is larger than {MAX_RESULT_BYTES >> 20} MiB"


class HttpFailure(httpx2.RequestError):
    """An error that carries a ToolError through the SDK, which passes on only network errors."""

    def __init__(self, failure: ToolError, status: int | None = None) -> None:
        super().__init__("The request failed")  # It goes into a span, so it quotes nothing.
        self.failure, self.status = failure, status


class UnreadableResponse(httpx2.RequestError):
    pass


def failure(cause: BaseException | None) -> ToolError | None:
    """Return the ToolError for a network error, unless it only says that the connection broke."""
    if isinstance(cause, HttpFailure):
        return cause.failure
    if isinstance(cause, NEVER_SENT):
        return Unreachable(
            N_("its server cannot be reached: %(error)s.")
            % {"error": str(cause) or type(cause).__name__}
        )
    return None


def wrap_body(response: httpx2.Response) -> None:
    """Limit the size of each message in a response, and repair it."""
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    if not _is_compressed(response):
        response.stream = (_EventLines if is_event_stream(response) else _WholeBody)(
            response.stream
        )


def is_event_stream(response: httpx2.Response) -> bool:
    return bool(response.headers.get("content-type", "").lower().startswith("text/event-stream"))


async def check_status(response: httpx2.Response, *, in_session: bool) -> None:
    """Raise HttpFailure for a status that the SDK would not report, or not with its number."""
    status, sent = response.status_code, response.request.headers
    error: ToolError
    # A server of MCP 2025-11-25 or earlier may refuse `server/discover`, or fail on it.
    is_probe = sent.get("mcp-method") == "server/discover"
    if status in (401, 403) and not is_probe:
        kind = AsksForLogin if status == 401 and "authorization" not in sent else Misconfigured
        error = kind(f"its server refused the credentials (HTTP {status}).")
    elif status == 429:
        wait = response.headers.get("retry-after", "")
        seconds = float(wait) if wait.isdecimal() and len(wait) < 8 else None
        error = Unreachable("its server is busy (HTTP 429).", retry_after=seconds)
    elif status >= 500 and not is_probe:
        error = Interrupted(N_("its server failed (HTTP %(status)s).") % {"status": status})
    elif _is_compressed(response):
        raise HttpFailure(Interrupted("its server compressed an answer, and was asked not to."))
    elif response.is_client_error and in_session:
        error = await _error_in(response)
    else:
        return
    raise HttpFailure(error, status)


async def _error_in(response: httpx2.Response) -> ErrorResponse:
    message = await parse(await response.aread())
    if isinstance(message, types.JSONRPCError):
        return ErrorResponse(message.error.model_dump(exclude_none=True))
    text = f"its server answered with HTTP {response.status_code}."
    return ErrorResponse({"code": types.INTERNAL_ERROR, "message": text})


def _is_compressed(response: httpx2.Response) -> bool:
    return bool(response.headers.get("content-encoding", "identity") != "identity")


class _RepairedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def aclose(self) -> None:
        await self._stream.aclose()


class _WholeBody(_RepairedStream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        body = bytearray()
        async for chunk in self._stream:
            body += chunk
            if len(body) > MAX_RESULT_BYTES:
                raise UnreadableResponse(_TOO_LARGE)
        yield await repaired(bytes(body))


class _EventLines(_RepairedStream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        line = bytearray()
        async for chunk in self._stream:
            lines = []
            for piece in chunk.splitlines(keepends=True):
                line += piece
                if len(line) > MAX_RESULT_BYTES:
                    raise UnreadableResponse(_TOO_LARGE)
                if piece.endswith((b"\r", b"\n")):
                    lines.append(await _repaired_line(bytes(line)))
                    line.clear()
            yield b"".join(lines)
        yield await _repaired_line(bytes(line))


async def _repaired_line(line: bytes) -> bytes:
    if not line.startswith(b"data:"):
        return line
    data = line.rstrip(b"\r\n")
    return b"data:" + await repaired(data.removeprefix(b"data:")) + line[len(data) :]
