"""What the adapter needs to know about one call, and about the MCP client that made it."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from reachgate.adapters.base import Progress
from reachgate.adapters.errors import ToolError
from reachgate.base.values import Json

CLIENT_KEY = "mcp"
"""The key of the `Client` in `CallRequest.passing`."""
ELICIT = "elicitation/create"
MAX_ANSWER_SECONDS = 600

Ask = Callable[[Mapping[str, Json]], Awaitable[Json]]
"""A function that sends elicitation requests to the client, and returns the answers by key."""


@dataclass(frozen=True)
class Client:
    """The MCP client behind a call."""

    trace: Mapping[str, str] = field(default_factory=dict)
    """The only part of the client's `_meta` that goes upstream. No rule has checked the rest."""
    modes: frozenset[str] = frozenset()
    """The elicitation modes that the client supports: `form`, `url`."""
    ask: Ask | None = None


@dataclass(eq=False)
class UpstreamCall:
    run_id: str
    progress: Progress | None = None
    client: Client | None = None
    paused: Callable[[], AbstractContextManager[object]] = nullcontext
    idempotent: bool = False
    timeout: float = MAX_ANSWER_SECONDS
    """How long the server may work on the call, in seconds."""
    restart_timeout: Callable[[], None] | None = None


class ErrorResponse(ToolError):
    """A server's JSON-RPC error, which an MCP client gets unchanged."""

    def __init__(self, error: Mapping[str, Any]) -> None:
        super().__init__(error["message"], result={"error": dict(error)})
