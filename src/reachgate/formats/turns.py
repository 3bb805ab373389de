"""Provider-neutral types for function calling: tools, a model's turn, and replies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from reachgate.base.values import Json, to_json
from reachgate.formats.images import Image, split_images
from reachgate.formats.schemas import portable, with_wire_names
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.offers import Offer

_MAX_EXAMPLES = 3
MAX_TOOLS = 128
"""The most tools that OpenAI and DeepSeek take in one request. No provider's limit is lower."""
# The stop reasons of a whole answer, with those of OpenAI-compatible servers. Providers keep
# adding reasons for failure, so any other reason counts as one.
_FINISHED = {
    *("stop", "tool_calls", "function_call", "completed"),
    *("end_turn", "stop_sequence", "tool_use", "compaction"),
    *("tool_call", "eos", "eos_token", "end", "complete", "finished", "normal"),
}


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
    """Why the model could not finish, if it could not. Its last call may then be incomplete."""
    discarded: bool = False
    """Whether the provider says that none of the calls may run."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Reply(NamedTuple):
    call: ToolCall
    body: Json
    """`status`, `request_id` and `time`, with whichever of `message` and `result` there is."""

    @property
    def is_error(self) -> bool:
        return bool(self.body["status"] != "done")

    def split(self) -> tuple[Json, list[Image]]:
        """The body with a note in place of each image, and the images."""
        result, images = split_images(self.body.get("result"))
        return self.body | {"result": result} if "result" in self.body else self.body, images


class Format(NamedTuple):
    """The functions that convert to and from one provider's format."""

    tools: Callable[[Sequence[Tool]], list[Json]]
    read: Callable[[Any], Turn]
    """Reads plain values. Raises LookupError, TypeError or AttributeError for another format."""
    write: Callable[[Sequence[Reply]], list[Json]]
    """Writes the replies, given in the order of the calls: some models pair them by position."""
    max_tools: int | None = None
    needs_identifiers: bool = False
    """Whether each argument's name must be an identifier."""


def cut_short_reason(stop: object) -> str:
    """Return the text for `Turn.cut_short`, from a provider's stop reason if it gave one."""
    stop = getattr(stop, "value", stop)
    return f"its answer was cut off ({stop})" if stop and str(stop).lower() not in _FINISHED else ""


def tool_from_offer(offer: Offer) -> Tool:
    """Convert an offer to a tool. Its description includes the policy's terms and examples."""
    schema, note = portable(offer.parameters, offer.wire_names)
    shape = Shape(offer.parameters)
    examples = (with_wire_names(e, shape, offer.wire_names) for e in offer.examples[:_MAX_EXAMPLES])
    lines = [
        offer.description.strip(),
        offer.terms,
        note,
        *(f"Example: {to_json(example)}" for example in examples),
    ]
    return Tool(offer.wire_name, "\n".join(filter(None, lines)) or offer.name, schema)


def join_text(parts: Sequence[Mapping[str, Any]], key: str) -> str:
    """Join the text that the parts have under `key`."""
    return "\n".join(part[key] for part in parts if part.get(key))
