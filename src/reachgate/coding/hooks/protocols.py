"""The clients that have hooks, and what their protocols have in common."""

import contextlib
import json

from reachgate.base.errors import Misuse
from reachgate.base.text import visible
from reachgate.base.values import Json
from reachgate.coding.hooks.claude_code import ClaudeCodeProtocol
from reachgate.coding.hooks.codex import CodexProtocol
from reachgate.coding.hooks.events import HookProtocol
from reachgate.coding.hooks.gemini import GeminiProtocol

PROTOCOLS: dict[str, HookProtocol] = {
    "claude-code": ClaudeCodeProtocol(),
    "codex": CodexProtocol(),
    "gemini": GeminiProtocol(),
}
MAX_EVENT_BYTES = 64 * 1024 * 1024
_BLOCK = 2
"""The exit status that blocks a call. The clients run the tool after any other."""


def parse_event(event: bytes) -> Json:
    """Parse an event. Raises Misuse."""
    if len(event) > MAX_EVENT_BYTES:
        raise Misuse(f"An event has at most {MAX_EVENT_BYTES >> 20} MiB.")
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(raw := json.loads(event), dict):
            return raw
    raise Misuse("An event is a JSON object.")


def failure(client: str, event: bytes, cause: str) -> tuple[int, str]:
    """The exit status and the text after a failure. It blocks a tool, but never a prompt."""
    text = "reachgate: " + "\n".join(map(visible, cause.split("\n")))
    with contextlib.suppress(Misuse, KeyError):
        protocol, name = PROTOCOLS[client], parse_event(event)["hook_event_name"]
        if name and name in (protocol.prompt_event, protocol.end_event):
            return 0, json.dumps({"systemMessage": text}) + "\n"
    return _BLOCK, f"{text}\n"
