"""What travels with one call, between the client that made it and the server that runs it."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from reachgate.adapters.base import Progress
from reachgate.adapters.errors import ToolError
from reachgate.adapters.mcp.definitions import Json

CLIENT_KEY = "mcp"
"""Where the front puts its `Client` in `Intent.passing`."""
ELICIT = "elicitation/create"
MAX_ANSWER_SECONDS = 600

Ask = Callable[[Mapping[str, Json]], Awaitable[Json]]
"""Puts elicitation requests to the client's user, and returns the answers by the same keys."""


@dataclass(frozen=True)
class Client:
    """The MCP client behind a call."""

    trace: Mapping[str, str] = field(default_factory=dict)
    """All of its `_meta` that goes upstream. The rest would be arguments that no rule has seen."""
    modes: frozenset[str] = frozenset()
    """How its user can be asked: `form`, `url`."""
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


class ErrorResponse(ToolError):
    """The server answered with a protocol error, which an MCP client gets as it is."""

    def __init__(self, error: Mapping[str, Any]) -> None:
        super().__init__(error["message"], result={"error": dict(error)})
