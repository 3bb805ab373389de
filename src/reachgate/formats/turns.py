"""Function calling, apart from any provider: tools as a model sees them, its turn, the replies."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from reachgate.base.values import to_json
from reachgate.policy.offers import Offer

Json = dict[str, Any]

_MOST_EXAMPLES = 3
# OpenAI and Anthropic turn down a whole request if one tool has these at the top of its schema.
_NOT_AT_THE_TOP = ("oneOf", "anyOf", "allOf", "enum", "not")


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
    """What a model said at one time."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    native: str | None = None
    """The provider's own form, with the signatures that it wants to be given back."""
    cut_short: str = ""
    """Why the model could not finish, if it could not."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Reply(NamedTuple):
    position: int
    """Of its call in the turn."""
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
    """One provider's shapes."""

    tools: Callable[[Sequence[Tool]], list[Json]]
    read: Callable[[Any], Turn]
    """From plain values. Raises LookupError, TypeError or AttributeError for another shape."""
    write: Callable[[Sequence[Reply]], list[Json]]
    """The replies come in the order in which they finished."""


def unfinished(stop: object, *reasons: str) -> str:
    """For `Turn.cut_short`, if the provider stopped the model for one of these reasons."""
    return f"its answer was cut off ({stop})" if stop in reasons else ""


def tool_of(offer: Offer) -> Tool:
    """The description has all that the model needs to get the call right the first time."""
    schema = json.loads(json.dumps(offer.parameters))
    schema.pop("$schema", None)
    schema.setdefault("properties", {})
    lifted = {key: schema.pop(key) for key in _NOT_AT_THE_TOP if key in schema}
    for branches in (lifted.get(key, ()) for key in ("oneOf", "anyOf", "allOf")):
        for branch in (branch for branch in branches if isinstance(branch, Mapping)):
            for name, shape in branch.get("properties", {}).items():
                schema["properties"].setdefault(name, shape if len(branches) == 1 else {})
    lines = [
        offer.description.strip(),
        offer.terms,
        f"The arguments must also fit this schema: {to_json(lifted)}" if lifted else "",
        *(f"Example: {to_json(example)}" for example in offer.examples[:_MOST_EXAMPLES]),
    ]
    return Tool(offer.wire_name, "\n".join(filter(None, lines)) or offer.name, schema)


def joined(parts: Sequence[Mapping[str, Any]], key: str) -> str:
    """The text that those parts have under a key."""
    return "\n".join(part[key] for part in parts if part.get(key))
