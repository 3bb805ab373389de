"""Events and answers, in one form for all clients, and the protocol that translates them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from reachgate.base.errors import Misuse
from reachgate.base.text import quote
from reachgate.base.values import Json, to_json


@dataclass(frozen=True)
class Origin:
    """The process that a client started for one event."""

    environment: Mapping[str, str]
    parent_pid: int


@dataclass(frozen=True)
class ToolUse:
    """A call of a client's own tool, with the names that Claude Code would give it."""

    id: str
    """The same in the events before and after the call."""
    name: str
    arguments: Json
    folder: str
    """Where the call runs."""

    def renamed(self, tools: Mapping[str, tuple[str, Mapping[str, str]]]) -> "ToolUse":
        """Translate by a table of each tool's new name, and the new names of its arguments."""
        name, names = tools.get(self.name, (self.name, {}))
        # An argument that already has a new name is not one that the client's tool reads.
        kept = {key: v for key, v in self.arguments.items() if key not in names.values()}
        arguments = {names.get(key, key): value for key, value in kept.items()}
        return ToolUse(self.id, name, arguments, self.folder)


@dataclass(frozen=True)
class Prompted:
    text: str
    """The part of the prompt that the client did not write. It can be empty."""


@dataclass(frozen=True)
class Calling:
    use: ToolUse


@dataclass(frozen=True)
class Called:
    use: ToolUse
    result: Any = None
    error: str | None = None
    cut_off: bool = False
    ran: bool = True
    """False if the client itself refused the call."""


Event = Prompted | Calling | Called


@dataclass(frozen=True)
class Permission:
    verdict: Literal["allow", "ask", "deny"]
    reason: str = ""
    changed: Json = field(default_factory=dict)
    """The arguments that normalising changed or added."""


@dataclass(frozen=True)
class Replacement:
    """What the model gets in place of a tool's result."""

    result: Any
    note: str

    @property
    def text(self) -> str:
        body = self.result if isinstance(self.result, str | None) else to_json(self.result)
        return "\n\n".join(filter(None, (body, self.note))) or "The result is empty."


Answer = Permission | Replacement | None


class HookProtocol:
    """One client's events, answers and settings."""

    title: str
    agent: str
    """The default agent."""
    prompt_event: str
    tool_events: Sequence[str]
    end_event: str | None = None
    settings: Json = {}
    """The client's other settings that the hook needs."""

    def handler(self, command: str, seconds: int, *, blocks: bool) -> Json:
        """The entry in the client's settings that runs a command, whose failure `blocks` or not."""
        return {"type": "command", "command": command, "timeout": seconds}

    def read(self, raw: Json) -> Event:
        """Translate one of the client's events. Raises Misuse if it lacks a field."""
        raise NotImplementedError

    def write(self, raw: Json, answer: Permission | Replacement) -> Json:
        """Translate the answer to an event."""
        raise NotImplementedError

    def workspace(self, raw: Json, origin: Origin) -> str:
        """The folder that the user opened. Only a conversation's first event is asked."""
        return str(required(raw, "cwd"))

    def can_ask(self, raw: Json, origin: Origin) -> bool:
        """Whether the verdict `ask` keeps the call from running until a person agrees."""
        return False

    def is_unattended(self, origin: Origin) -> bool:
        """Whether the client may turn an `ask` into a refusal, as nobody sits at it."""
        return False


def required(raw: Mapping[str, Any], name: str, kind: type = str) -> Any:
    if not isinstance(raw.get(name), kind):
        raise Misuse(f"The event has no usable {quote(name)}.")
    return raw[name]
