"""A pair of pipes as the message stream that the SDK's dispatcher reads and writes.

The SDK's own stdio streams do not limit the size of a message, and leave a request waiting for
ever if its response cannot be read. Its client also starts the server itself, without the reaper.
"""

import asyncio
import codecs
import contextlib
import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import IO

import anyio
import pydantic_core
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.shared.message import ServerMessageMetadata, SessionMessage

from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.adapters.mcp.repair import LARGE_MESSAGE_BYTES, repaired
from reachgate.adapters.threads import in_thread
from reachgate.base.large_values import parse_cooperatively

UNREADABLE = "The message cannot be read"
_KEPT_BYTES = 256
"""How much is kept of each end of a line that is too long. The message's id is at one of them."""
_ID = rb'"id"\s*:\s*(0|-?[1-9]\d{0,17}|"[\w.:-]{1,100}")'
_PROTOCOL_KEY = re.compile(rb'"(?:jsonrpc|result)"')
_ID_FIRST = re.compile(rb'\s*\{\s*(?:"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*,\s*)*' + _ID)
_ID_LAST = re.compile(_ID + rb'\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$')


@dataclass
class MessageWriter(ObjectSendStream[SessionMessage]):
    """Writes one message a line. It never waits, so a stuck peer cannot delay a timeout."""

    pipe: asyncio.StreamWriter

    async def send(self, item: SessionMessage) -> None:
        if self.pipe.is_closing():
            raise anyio.ClosedResourceError
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        self.pipe.write(line.encode() + b"\n")

    async def aclose(self) -> None:
        self.pipe.close()


@dataclass
class MessageReader(ObjectReceiveStream[SessionMessage | Exception]):
    """Reads one message a line. A line that cannot be read fails only its own request."""

    pipe: asyncio.StreamReader
    client: MessageWriter | None
    """Where to report an unreadable request. Without it, lines are taken to be responses."""

    async def receive(self) -> SessionMessage:
        while True:
            if self.client:  # Take no more requests while the client does not read its responses.
                with contextlib.suppress(OSError):
                    await self.client.pipe.drain()
            line, is_whole = await read_line(self.pipe)
            if not line:
                raise anyio.EndOfStream
            if is_whole and (message := await parse(line if self.client else await repaired(line))):
                # Handlers find the line in `context.request`, where HTTP puts its request.
                return SessionMessage(message, ServerMessageMetadata(request_context=line))
            error = parse_error(line, is_whole)
            is_log = is_whole and not _PROTOCOL_KEY.search(line)  # A log's line can have an id too.
            if self.client is None and error.id is not None and not is_log:
                return SessionMessage(error)
            if self.client and line.strip():
                await self.client.send(SessionMessage(error))

    async def aclose(self) -> None:
        """Do nothing: `open_streams` closes the pipe."""


@contextlib.asynccontextmanager
async def open_streams(
    source: IO[bytes], sink: IO[bytes], *, is_server: bool
) -> AsyncIterator[tuple[MessageReader, MessageWriter]]:
    """Open both pipes as message streams, and close them at the end."""
    loop = asyncio.get_running_loop()
    outgoing, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), sink
    )
    async with MessageWriter(asyncio.StreamWriter(outgoing, protocol, None, loop)) as writer:
        reader, incoming = await read_pipe(source, MAX_RESULT_BYTES)
        with contextlib.closing(incoming):
            yield MessageReader(reader, writer if is_server else None), writer


async def read_pipe(
    pipe: IO[bytes], limit: int
) -> tuple[asyncio.StreamReader, asyncio.BaseTransport]:
    reader = asyncio.StreamReader(limit)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    return reader, transport


async def read_line(reader: asyncio.StreamReader) -> tuple[bytes, bool]:
    """Return a line, and whether it is whole. A line past the limit keeps only its two ends."""
    ends = b""
    while True:
        try:
            line = await reader.readuntil(b"\n")
        except asyncio.LimitOverrunError as error:
            part = await reader.readexactly(error.consumed)
            ends = (ends or part)[:_KEPT_BYTES] + (ends + part[-_KEPT_BYTES:])[-_KEPT_BYTES:]
            continue
        except asyncio.IncompleteReadError as error:
            line = error.partial
        except OSError:
            return b"", True
        return (ends + line[-_KEPT_BYTES:], False) if ends else (line, True)


async def parse(line: bytes) -> types.JSONRPCMessage | None:
    """Return the line's JSON-RPC message, or None if it holds none."""
    line = line.removeprefix(codecs.BOM_UTF8)
    try:
        if len(line) < LARGE_MESSAGE_BYTES:
            fields = pydantic_core.from_json(line)
        else:
            fields = await in_thread(parse_cooperatively, line)
        if not isinstance(fields, dict):
            return None
        model: type[types.JSONRPCMessage]
        if "method" in fields:
            model = types.JSONRPCNotification if fields.get("id") is None else types.JSONRPCRequest
        else:
            model = types.JSONRPCError if fields.get("error") else types.JSONRPCResponse
        return model.model_validate({**fields, "jsonrpc": "2.0"})
    except (ValueError, RecursionError):
        return None


def parse_error(line: bytes, is_whole: bool) -> types.JSONRPCError:
    """Return the error for a message that cannot be read, with its id if that can be found."""
    found = _ID_FIRST.match(line[:_KEPT_BYTES]) or _ID_LAST.search(line[-_KEPT_BYTES:])
    cause = (
        "it is not valid JSON-RPC, or is nested too deeply"
        if is_whole
        else f"it is larger than {MAX_RESULT_BYTES >> 20} MiB"
    )
    return types.JSONRPCError(
        jsonrpc="2.0",
        id=json.loads(found[1]) if found else None,
        error=types.ErrorData(code=types.PARSE_ERROR, message=f"{UNREADABLE}: {cause}."),
    )
