"""JSON Schema validation in bounded time: agents choose the values."""

import contextvars
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema_rs

from reachgate.base.errors import Refused
from reachgate.base.text import clip, quote
from reachgate.base.values import canonical
from reachgate.policy.arguments.shapes import Schema

MAX_PATTERN_STEPS = 4_000_000
"""The most work for a pattern that backtracks: a text's length, times the places to try it."""

_too_costly = contextvars.ContextVar[str | None]("too_costly", default=None)


class _UniqueItems:
    """The keyword `uniqueItems`. The library's own takes quadratic time over large integers."""

    def __init__(self, schema: Schema, wanted: Any, where: Any) -> None:
        self._wanted = wanted is True

    def validate(self, items: Any) -> None:
        is_checked = self._wanted and isinstance(items, list)
        if is_checked and len(set(map(canonical, items))) < len(items):
            raise ValueError("The list has non-unique elements")


class _BoundedPattern:
    """`pattern`, in a schema that has one whose time can grow with the square of a text."""

    def __init__(self, schema: Schema, pattern: str, where: Any) -> None:
        self._pattern = pattern
        self._max_length = schema.get("maxLength")
        self._is_slow = _is_slow(pattern)

    def validate(self, text: Any) -> None:
        if not isinstance(text, str) or len(text) > (self._max_length or len(text)):
            return  # `maxLength` refuses it.
        tries = MAX_PATTERN_STEPS >> len(text).bit_length() if self._is_slow else 1_000_000
        for error in _pattern_validator(self._pattern, tries + 10).iter_errors(text):
            if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded):
                _too_costly.set(self._pattern)  # Under `not`, an error alone would let it pass.
            raise ValueError(f"The text does not match {quote(self._pattern)}")


@lru_cache(maxsize=1024)
def _pattern_validator(pattern: str, tries: int) -> jsonschema_rs.Validator:
    options = jsonschema_rs.FancyRegexOptions(backtrack_limit=tries)
    return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=options)


def _is_slow(pattern: str) -> bool:
    """Whether it has a look-around or a back-reference, and is tried at every place in a text."""
    if pattern.startswith("^") and "|" not in pattern:
        return False
    try:
        linear = jsonschema_rs.RegexOptions()
        jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=linear)
    except jsonschema_rs.ValidationError:
        return True
    return False


def _patterns(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(schema.get("pattern"), str):
        yield schema["pattern"]
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from _patterns(inner)


def validator(schema: Schema, mask: str | None = None) -> jsonschema_rs.Validator:
    """Compile a schema without fetching anything. Raises ValueError with the cause."""
    keywords: dict[str, Any] = {"uniqueItems": _UniqueItems}
    try:
        compiled = jsonschema_rs.validator_for(schema, offline=True, mask=mask, keywords=keywords)
        if not any(map(_is_slow, _patterns(schema))):
            return compiled
        keywords["pattern"] = _BoundedPattern
        return jsonschema_rs.validator_for(schema, offline=True, mask=mask, keywords=keywords)
    except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError) as error:
        where = ".".join(map(str, getattr(error, "instance_path", ())))
        cause = f"{where}: {error.message}" if where else error.message
        raise ValueError(f"This is not a usable JSON Schema: {clip(cause, 300)}.") from None


def is_valid(compiled: jsonschema_rs.Validator, arguments: dict[str, Any]) -> bool:
    """Raises Refused if a pattern could not be tried in full."""
    if _too_costly.get():
        _too_costly.set(None)
    valid = compiled.is_valid(arguments)
    if pattern := _too_costly.get():
        raise Refused(f"A text is too long to check against the pattern {quote(pattern)}.")
    return valid
