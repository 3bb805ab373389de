"""Calls that a server's tool makes back to that server, through `Gateway.connect`.

The client sends a random token, which the server in the same process exchanges for the tool's
context. A token works once, and only while its request lasts, so an agent cannot make or reuse one.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Iterator

from reachgate.gateway.runtime.concurrency import RunningTool, running_tool
from reachgate.gateway.runtime.loop import blocked_loops

HEADER = "x-reach-nested"

_contexts: dict[str, tuple[RunningTool, tuple[asyncio.AbstractEventLoop, ...]]] = {}


@contextlib.contextmanager
def outer_call_header() -> Iterator[dict[str, str]]:
    """The header for one request that a running tool makes. Outside a tool, there is none."""
    outer = running_tool.get()
    if outer is None:
        yield {}
        return
    token = secrets.token_hex(16)
    _contexts[token] = outer, blocked_loops.get()
    try:
        yield {HEADER: token}
    finally:
        _contexts.pop(token, None)


@contextlib.contextmanager
def inside_outer_call(token: str) -> Iterator[None]:
    """Nest a request's calls in the tool call that sent the token. An unknown token is ignored."""
    outer, blocked = _contexts.pop(token, (None, ()))
    tool_before, loops_before = running_tool.set(outer), blocked_loops.set(blocked)
    try:
        yield
    finally:
        running_tool.reset(tool_before)
        blocked_loops.reset(loops_before)
