"""Provider-neutral types for function calling: tools, a model's turn, and replies."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from reachgate.base.values import to_json
from reachgate.policy.offers import Offer

Json = dict[str, Any]

_MAX_EXAMPLES = 3
# OpenAI and Anthropic reject a whole request if one tool has these at the top of its schema.
_BANNED_AT_TOP_LEVEL = ("oneOf", "anyOf", "allOf", "enum", "not")


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class ToolCall:
    id: str | None
    name: str
    arguments: Any
    """A mapping, or JSON text as the model wrote it, which may be garbled."""


@dataclass(frozen=True)
class Turn:
    """One response from a model."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    native: str | None = None
    """The turn in the provider's own format, with the signatures that must be sent back."""
    cut_short: str = ""
    """Why the model could not finish, if it could not."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Reply(NamedTuple):
    position: int
    """The position of the reply's call in the turn."""
    call: ToolCall
    body: Json
    """`status`, `request_id` and `time`, with whichever of `message` and `result` there is."""

    @property
    def is_error(self) -> bool:
        return bool(self.body["status"] != "done")

    @property
    def text(self) -> str:
        return to_json(self.body)


class Format(NamedTuple):
    """The functions that convert to and from one provider's format."""

    tools: Callable[[Sequence[Tool]], list[Json]]
    read: Callable[[Any], Turn]
    """Reads plain values. Raises LookupError, TypeError or AttributeError for another format."""
    write: Callable[[Sequence[Reply]], list[Json]]
    """Writes the replies, which are given in the order in which they finished."""


def cut_short_reason(stop: object, *reasons: str) -> str:
    """Return the text for `Turn.cut_short`: empty unless `stop` is one of `reasons`."""
    return f"its answer was cut off ({stop})" if stop in reasons else ""


def tool_from_offer(offer: Offer) -> Tool:
    """Convert an offer to a tool. Its description includes the policy's terms and examples."""
    schema = json.loads(json.dumps(offer.parameters))
    schema.pop("$schema", None)
    schema.setdefault("properties", {})
    lifted = {key: schema.pop(key) for key in _BANNED_AT_TOP_LEVEL if key in schema}
    for branches in (lifted.get(key, ()) for key in ("oneOf", "anyOf", "allOf")):
        for branch in (branch for branch in branches if isinstance(branch, Mapping)):
            for name, shape in branch.get("properties", {}).items():
                schema["properties"].setdefault(name, shape if len(branches) == 1 else {})
    lines = [
        offer.description.strip(),
        offer.terms,
        f"The arguments must also fit this schema: {to_json(lifted)}" if lifted else "",
        *(f"Example: {to_json(example)}" for example in offer.examples[:_MAX_EXAMPLES]),
    ]
    return Tool(offer.wire_name, "\n".join(filter(None, lines)) or offer.name, schema)


def join_text(parts: Sequence[Mapping[str, Any]], key: str) -> str:
    """Join the text that the parts have under `key`."""
    return "\n".join(part[key] for part in parts if part.get(key))
