"""The formats by name, and reading a message that may be made of an SDK's objects."""

from collections.abc import Mapping
from typing import Any

from reachgate.base.errors import Misuse
from reachgate.base.text import quote, series
from reachgate.formats import anthropic, gemini, openai
from reachgate.formats.turns import Format, Turn

FORMATS: dict[str, Format] = {
    "openai": openai.CHAT,
    "openai-responses": openai.RESPONSES,
    "anthropic": anthropic.MESSAGES,
    "gemini": gemini.CONTENT,
}
# What a model wrote. It can be nested without end, and is for the gateway to judge.
_ARGUMENTS = ("arguments", "input", "args")


def find_format(name: str) -> Format:
    if name not in FORMATS:
        raise Misuse(f"There is no format {quote(name)}. Use {series(FORMATS)}.")
    return FORMATS[name]


def read_turn(message: Any, format: str) -> Turn:
    """A message in another format is an error: taken as one with no calls, it would end a loop."""
    read = find_format(format).read
    try:
        return read(_plain(message))
    except (LookupError, TypeError, AttributeError):
        raise Misuse(
            f"This {type(message).__name__} is not a model's message in the format {format}. "
            f"Pass the whole response, or its message, and name its format: {series(FORMATS)}."
        ) from None


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # Each SDK's objects are pydantic's, and yield their fields.
        value = dict(iter(value))
    if isinstance(value, Mapping):
        return {key: item if key in _ARGUMENTS else _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
