"""Limits that uvicorn lacks: on slow clients, on huge headers, and on the connection count."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from reachgate.base.units import show_duration
from reachgate.policy.declarations.server import ServerSettings

MAX_HEAD_BYTES = 64 * 1024
HEAD_TOO_LARGE = f"A request's line and headers are at most {MAX_HEAD_BYTES >> 10} KiB."
_TLS_CLOSE_SECONDS = 1


class BoundedConnection(HttpToolsProtocol):
    """A connection whose client has `client_timeout` to send a request or read a response."""

    def __init__(self, settings: Callable[[], ServerSettings], **parts: Any) -> None:
        super().__init__(**parts)
        self._settings = settings
        self._read_timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None
        self._request_complete = False
        self._head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > self._settings().max_connections:
            self._reject(503, "The server has too many connections. Nothing was done. Retry in 1s.")
        else:
            self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._read_timer, self._write_timer)):
            timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._request_complete = False
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self._reject(431, HEAD_TOO_LARGE)
        elif not self._request_complete and self._read_timer is None:
            self._await_request()

    def on_message_begin(self) -> None:
        self._request_complete = False
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        # After an early refusal uvicorn's timer is gone, so ours must wait for the next request.
        self._request_complete, self._head_bytes = not self.cycle.response_complete, 0
        if self._read_timer:
            self._read_timer.cancel()
            self._read_timer = None
        super().on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self.loop.call_later(
            self._settings().client_timeout, self.transport.abort
        )

    def resume_writing(self) -> None:
        if self._write_timer:
            self._write_timer.cancel()
        super().resume_writing()

    def shutdown(self) -> None:
        super().shutdown()
        if self.transport.is_closing() and not self.flow.write_paused:
            # Closing TLS waits for the client's close_notify, which an idle client never sends.
            self._write_timer = self.loop.call_later(_TLS_CLOSE_SECONDS, self.transport.abort)

    def _await_request(self) -> None:
        self._read_timer = self.loop.call_later(self._settings().client_timeout, self._time_out)

    def _time_out(self) -> None:
        if self._is_responding:  # The client is waiting for an earlier response.
            self._await_request()
        else:
            limit = show_duration(self._settings().client_timeout)
            self._reject(408, f"The request did not arrive within {limit}. Nothing was done.")

    @property
    def _is_responding(self) -> bool:
        cycle = self.cycle
        return bool(
            self.pipeline or (cycle and not cycle.more_body and not cycle.response_complete)
        )

    def _reject(self, status: int, detail: str) -> None:
        """Send an error and close. If a response is still due, only close, to avoid a mix-up."""
        if not self.transport.is_closing() and not self._is_responding:
            body = json.dumps({"detail": detail}).encode()
            head = b"content-type: application/json\r\nconnection: close\r\nretry-after: 1\r\n"
            length = b"content-length: %d\r\n\r\n" % len(body)
            self.transport.write(STATUS_LINE[status] + head + length + body)
        self.transport.close()
