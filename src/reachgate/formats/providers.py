"""The formats by name, and reading a message that may be made of an SDK's objects."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from reachgate.base.errors import Misuse
from reachgate.base.text import quote, series
from reachgate.base.values import Json
from reachgate.formats import anthropic, gemini, openai
from reachgate.formats.overflow import within_limit
from reachgate.formats.turns import Format, Turn, tool_from_offer
from reachgate.policy.offers import Offer

FORMATS: dict[str, Format] = {
    "openai": openai.CHAT,
    "openai-responses": openai.RESPONSES,
    "anthropic": anthropic.MESSAGES,
    "gemini": gemini.CONTENT,
}
# Keys that hold a model's arguments. These can be nested to any depth, so the gateway checks them.
_ARGUMENTS = ("arguments", "input", "args")


def find_format(name: str) -> Format:
    if name not in FORMATS:
        raise Misuse(f"There is no format {quote(name)}. Use {series(FORMATS)}.")
    return FORMATS[name]


def tool_definitions(offers: Iterable[Offer], format: str) -> list[Json]:
    """The offers as a provider takes them. There are no more than its limit."""
    found = find_format(format)
    if found.needs_identifiers:
        offers = (dataclasses.replace(offer, wire_names=offer.identifiers) for offer in offers)
    tools = list(map(tool_from_offer, offers))
    return found.tools(within_limit(tools, found.max_tools))


def read_turn(message: Any, format: str) -> Turn:
    """Read a model's turn. The wrong format is an error, as a turn with no calls ends a loop."""
    read = find_format(format).read
    try:
        return read(_to_plain_values(message))
    except (LookupError, TypeError, AttributeError):
        raise Misuse(
            f"This {type(message).__name__} is not a model's message in the format {format}. "
            f"Pass the whole response, or its message, and name its format: {series(FORMATS)}."
        ) from None


def _to_plain_values(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # Each SDK's objects are pydantic's, and yield their fields.
        value = dict(iter(value))
    if isinstance(value, Mapping):
        return {
            key: item if key in _ARGUMENTS else _to_plain_values(item)
            for key, item in value.items()
        }
    return list(map(_to_plain_values, value)) if isinstance(value, list | tuple) else value
